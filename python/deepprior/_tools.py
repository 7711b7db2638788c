"""Noise, test images and metrics."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _c
from ._arrays import Array, Volume, all_slices, channels_last, check_array, peak_of, volumes


@dataclass(frozen=True)
class Metrics:
    """`mean_shift` is the image's mean minus the truth's. `data_range` is the peak used."""

    psnr: float
    ssim: float
    rmse: float
    mean_shift: float
    data_range: float


def phantom(size: int = 256) -> NDArray[np.float32]:
    """The Shepp-Logan phantom, with values from 0 to 1."""
    pixels = np.empty((size, size), np.float32)
    _c.phantom(size, pixels.ctypes.data)
    return pixels


def add_noise(
    image: ArrayLike, sigma: float, *, seed: int = 0, channel_axis: int | None = None
) -> Array:
    """A copy with white Gaussian noise. Integer types are rounded and clamped."""
    noisy = check_array(image).copy()
    for volume in volumes(noisy, channel_axis):
        _c.add_scan_noise(volume.scan, sigma, seed)
        volume.store_result()
        seed += volume.scan.slices * _c.SEEDS_PER_SLICE
    return noisy


def estimate_noise(image: ArrayLike, *, channel_axis: int | None = None) -> float:
    """The noise's typical deviation, 0 if there is none. For a volume, in its middle slice."""
    view = channels_last(check_array(image), channel_axis)
    first = view[(0,) * (view.ndim - 4)]
    middle, sigma = Volume(first[len(first) // 2][None]), ctypes.c_double()
    _c.estimate_noise(middle.slice(0), sigma, None)
    return sigma.value


def compare(
    image: ArrayLike,
    truth: ArrayLike,
    *,
    data_range: float | None = None,
    channel_axis: int | None = None,
) -> Metrics:
    """PSNR, SSIM (as scikit-image's, slice by slice), RMSE and the mean shift.

    The peak is `data_range`, else 255 for uint8, 1 if the truth lies in [0, 1], else its range.
    Pixels that are not finite take no part.
    """
    image, truth = check_array(image), check_array(truth)
    if image.shape != truth.shape:
        raise ValueError(f"the shapes differ: {image.shape} against {truth.shape}")
    a, b, metrics = all_slices(image, channel_axis), all_slices(truth, channel_axis), _c.Metrics()
    _c.compare_scans(a.scan, b.scan, peak_of(truth, data_range), metrics)
    return Metrics(**_c.as_dict(metrics))
