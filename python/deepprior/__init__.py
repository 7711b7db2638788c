"""Denoise a CT scan or any image with a network fitted to that data alone.

>>> noisy = deepprior.add_noise(deepprior.phantom(256), 0.05)
>>> clean = deepprior.denoise(noisy)
"""

from . import _c
from ._denoise import Model, Options, Progress, Result, ResultWarning, denoise, fit
from ._inverse import InverseOptions, deblur, inpaint, project, reconstruct, upscale
from ._sweep import Trial, sweep
from ._tools import Metrics, add_noise, compare, estimate_noise, phantom

__version__: str = _c.version().decode()

__all__ = [
    "InverseOptions",
    "Metrics",
    "Model",
    "Options",
    "Progress",
    "Result",
    "ResultWarning",
    "Trial",
    "add_noise",
    "compare",
    "deblur",
    "denoise",
    "estimate_noise",
    "fit",
    "inpaint",
    "phantom",
    "project",
    "reconstruct",
    "sweep",
    "upscale",
]
