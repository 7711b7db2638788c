"""Between any NumPy array and the library's stacks of float32 slices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _c

Array = NDArray[Any]


def _guess_channel_axis(shape: tuple[int, ...]) -> int | None:
    """As the command reads a .npy file."""
    if len(shape) >= 3 and (shape[-1] == 3 or (shape[-1] <= 4 and min(shape[-3:-1]) >= 16)):
        return -1
    return None


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """What an integer type holds, as floats within it."""
    if dtype.kind == "b":
        return 0, 1
    info = np.iinfo(dtype)
    return info.min, float(np.floor(np.nextafter(float(info.max + 1), 0)))


class Volume:
    """Slices x height x width x channels, as float32, with room for a result.

    The result goes into `values`, which is also what is read unless `data` is given.
    """

    def __init__(self, values: Array, data: Array | None = None) -> None:
        self.values, self._in_place = values, data is None
        with np.errstate(over="ignore"):
            self.source = np.ascontiguousarray(values if data is None else data, np.float32)
        self.result = np.empty(values.shape, np.float32)
        stack = _c.Stack(*self.source.shape, self.source.ctypes.data, self.result.ctypes.data)
        self._stack = _c.ResizingStack(stack, *values.shape[1:3])
        self.scan = _c.resizing_scan(self._stack)
        if values.dtype.kind != "f":
            self.scan.lowest, self.scan.highest = _limits(values.dtype)

    def slice(self, index: int) -> _c.Image:
        return _c.Image(*self.source.shape[1:], self.source[index].ctypes.data)

    def store_result(self) -> None:
        """Into `values`. Pixels that came back as they went in keep their exact value."""
        dtype = self.values.dtype
        for values, source, result in zip(self.values, self.source, self.result, strict=True):
            if self._in_place:
                changed = np.isfinite(source) & (result != source)
            else:
                changed = result != values.astype(np.float32)
            if dtype.kind != "f":
                result = np.rint(result, dtype=np.float64).clip(*_limits(dtype))
            elif dtype.itemsize == 2:
                result = result.clip(-65504, 65504)
            np.copyto(values, result, "unsafe", where=changed)


def check_array(image: ArrayLike) -> Array:
    if isinstance(image, np.ma.MaskedArray):
        raise TypeError("mark missing pixels with NaN: image.astype(float).filled(np.nan)")
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise TypeError(f"an image holds real numbers, not {array.dtype}")
    if array.size == 0:
        raise ValueError(f"the image is empty: its shape is {array.shape}")
    return array


def channels_last(array: Array, channel_axis: int | None) -> Array:
    """A view with at least the axes slices, height, width and channels, and without alpha."""
    axis = _guess_channel_axis(array.shape) if channel_axis is None else channel_axis
    view = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    if view.ndim < 3:
        raise ValueError(f"an image needs rows and columns; the shape is {array.shape}")
    if view.ndim == 3:
        view = view[None]
    channels = view.shape[-1]
    if channels in (2, 4) and array.dtype == np.uint8:
        return view[..., :-1]
    return view if channels in (1, 3) else np.moveaxis(view, -1, 0)[..., None]


def volumes(array: Array, channel_axis: int | None) -> Iterator[Volume]:
    view = channels_last(array, channel_axis)
    return (Volume(view[index]) for index in np.ndindex(view.shape[:-4]))


def resized_like(
    array: Array, channel_axis: int | None, size: tuple[int, int], *, blank: bool
) -> tuple[Array, int | None]:
    """A new array with slices of this size: float32 zeros, or with each pixel repeated."""
    axis = _guess_channel_axis(array.shape) if channel_axis is None else channel_axis
    sides = [i for i in range(array.ndim) if axis is None or i != axis % array.ndim][-2:]
    for side, length in zip(sides, size, strict=True):
        array = array.take(np.arange(length) * array.shape[side] // length, side)
    return np.zeros(array.shape, np.float32) if blank else array, axis


def all_slices(array: Array, channel_axis: int | None) -> Volume:
    """Every volume of the array as one, to be read only."""
    view = channels_last(array, channel_axis)
    return Volume(view.reshape(-1, *view.shape[-3:]))


def peak_of(truth: Array, data_range: float | None) -> float:
    """0 leaves it to the library, which does not know the type."""
    if data_range is None:
        return 255 if truth.dtype == np.uint8 else 0
    if not data_range > 0:
        raise ValueError(f"data_range must be above 0, not {data_range}")
    return data_range
