"""Inverse problems: the image behind what a linear operator measured."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _c
from ._arrays import Array, Volume, all_slices, channels_last, check_array, resized_like
from ._denoise import ProgressCallback, _Run, _set_truth, _settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


class InverseOptions(TypedDict, total=False):
    """The keyword options of the inverse problems, as the command's. None means the default."""

    sigma: float | None
    tv: float | None
    effort: Literal["fast", "normal", "best"] | None
    steps: int | None
    lr: float | None
    stop: Literal["auto", "truth", "none"] | None
    average: float | None
    seed: int | None
    threads: int | None
    device: Literal["auto", "cpu", "cuda"] | None
    precision: Literal["auto", "fp32", "bf16"] | None
    channel_axis: int | None
    truth: ArrayLike | None
    data_range: float | None
    progress: ProgressCallback | None


# Makes the operator for slices of this height and width.
Maker = Callable[[int, int, _c.Compute, _c.Operator], None]


@contextlib.contextmanager
def _operator(make: Maker, view: Array, compute: _c.Compute) -> Iterator[_c.Operator]:
    operator = _c.Operator()
    try:
        make(view.shape[-3], view.shape[-2], compute, operator)
        yield operator
    finally:
        _c.operator_release(operator)


def _pairs(source: Array, result: Array, axis: int | None) -> Iterator[Volume]:
    sources, results = channels_last(source, axis), channels_last(result, axis)
    if sources.shape[:-3] != results.shape[:-3] or sources.shape[-1] != results.shape[-1]:
        raise ValueError(f"cannot tell the channels of {source.shape}; drop alpha, or pass slices")
    return (Volume(results[i], sources[i]) for i in np.ndindex(sources.shape[:-4]))


def _solve(
    data: ArrayLike, make: Maker, options: InverseOptions, *, fbp: bool = False, real: bool = False
) -> Array:
    if unknown := options.keys() - InverseOptions.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    values: dict[str, Any] = dict(options)
    callback, axis = values.pop("progress", None), values.get("channel_axis")
    array, settings = check_array(data), _settings(values)
    settings.method = _c.METHOD_FBP if fbp else 0
    view = channels_last(array, axis)
    with _operator(make, view, settings.compute) as operator:
        size = (operator.height - 2 * operator.margin, operator.width - 2 * operator.margin)
        image, axis = resized_like(array, axis, size, blank=real)
        _set_truth(settings, values, image, axis)
        run = _Run(settings, callback, math.prod(view.shape[:-4]), operator)
        for volume in _pairs(array, image, axis):
            run.fit(volume)
    run.warn(stacklevel=4)
    return image


def _plane(values: ArrayLike, name: str) -> Volume:
    volume = all_slices(check_array(values), None)
    if volume.scan.slices > 1:
        raise ValueError(f"the {name} must be one image, not {np.shape(values)}")
    return volume


def inpaint(image: ArrayLike, mask: ArrayLike, **options: Unpack[InverseOptions]) -> Array:
    """Fills in the pixels where `mask` is zero, or the image is NaN.

    The others come back unchanged, unless `sigma` gives their noise.
    """
    plane = _plane(mask, "mask")
    return _solve(image, lambda _h, _w, _compute, op: _c.mask_operator(plane.slice(0), op), options)


def upscale(image: ArrayLike, factor: int, **options: Unpack[InverseOptions]) -> Array:
    """The image, `factor` times as large, that Lanczos downsampling would turn into this one."""
    if not 0 < factor < 2**31:
        raise ValueError(f"factor cannot be {factor}")
    return _solve(image, lambda h, w, *rest: _c.downsample_operator(h, w, factor, *rest), options)


def deblur(image: ArrayLike, psf: ArrayLike, **options: Unpack[InverseOptions]) -> Array:
    """Undoes a blur. `psf` is its kernel, or a Gaussian's standard deviation in pixels."""
    if np.ndim(psf) == 0:
        width = check_array(psf).item()
        return _solve(image, lambda h, w, *rest: _c.gaussian_operator(h, w, width, *rest), options)
    kernel = _plane(np.atleast_2d(psf), "kernel")
    return _solve(
        image, lambda h, w, *rest: _c.blur_operator(h, w, kernel.slice(0), *rest), options
    )


def _beam(
    views: int,
    angles: ArrayLike | None,
    arc: float | None,
    spacing: float | None,
    fan: float | None,
) -> _c.Beam:
    beam = _c.Beam(views, arc=arc or 0, spacing=spacing or 0, source_distance=fan or 0)
    if angles is not None:
        degrees = np.asarray(angles, np.float32)  # as the command reads them
        if degrees.shape != (views,):
            raise ValueError(f"there are {views} views, but the angles' shape is {degrees.shape}")
        beam.angles = (ctypes.c_double * views)(*degrees)
    return beam


def _set_detectors(beam: _c.Beam, detectors: int, centre: float | None) -> None:
    beam.detectors = detectors
    beam.shift = 0 if centre is None else centre - detectors // 2


def project(
    image: ArrayLike,
    views: int | None = None,
    *,
    angles: ArrayLike | None = None,
    arc: float | None = None,
    detectors: int | None = None,
    centre: float | None = None,
    spacing: float | None = None,
    source_distance: float | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> Array:
    """The sinogram, as float32 views x detectors: scikit-image's `radon`, transposed.

    views, arc: this many views, evenly over 180 degrees (360 for a fan) or `arc`.
    angles: or one view at each of these, in degrees.
    centre: the detector, from 0, that the axis of rotation falls on.
    spacing: of the detectors' rays at the axis, in pixels.
    source_distance: from the axis, in pixels, for a fan beam onto a flat detector.
    """
    if views is None:
        if angles is None:
            raise ValueError("give views or angles")
        views = np.size(angles)
    beam = _beam(views, angles, arc, spacing, source_distance)

    def make(height: int, width: int, compute: _c.Compute, operator: _c.Operator) -> None:
        _set_detectors(beam, detectors or _c.beam_detectors(beam, height, width), centre)
        _c.radon_operator(height, width, beam, compute, operator)

    array, compute = check_array(image), _settings({"threads": threads}).compute
    with _operator(make, channels_last(array, channel_axis), compute) as operator:
        size = (beam.views, beam.detectors)
        sinogram, axis = resized_like(array, channel_axis, size, blank=True)
        for volume in _pairs(array, sinogram, axis):
            _c.measure_scan(operator, volume.scan)
            volume.store_result()
    return sinogram


def reconstruct(
    sinogram: ArrayLike,
    method: Literal["dip", "fbp"] = "dip",
    *,
    angles: ArrayLike | None = None,
    arc: float | None = None,
    size: int | None = None,
    centre: float | None = None,
    spacing: float | None = None,
    source_distance: float | None = None,
    **options: Unpack[InverseOptions],
) -> Array:
    """The float32 image, `size` pixels a side, behind views x detectors or a stack of them.

    The geometry is that of `project`. NaN marks what was not measured.
    """
    if method not in ("dip", "fbp"):
        raise ValueError(f"method must be dip or fbp, not {method!r}")

    def make(views: int, detectors: int, compute: _c.Compute, operator: _c.Operator) -> None:
        beam = _beam(views, angles, arc, spacing, source_distance)
        _set_detectors(beam, detectors, centre)
        side = size or _c.beam_span(beam)
        _c.radon_operator(side, side, beam, compute, operator)

    return _solve(sinogram, make, options, fbp=method == "fbp", real=True)
