#!/usr/bin/env python3
"""Measures the noise estimate against known noise, and prints the tables of docs/noise.md.

    bench/noise.py build/libdeepprior.so DATA

DATA holds natural/set12/*.png, and pairs ct/*_low.npy and ct/*_full.npy in HU.
"""

import argparse
import ctypes
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Array = NDArray[np.floating[Any]]

# In flat tissue the quarter-dose noise measures this many times (quarter dose - full dose).
LOW_DOSE_NOISE = 1.07


class CImage(ctypes.Structure):
    _fields_ = (
        ("height", ctypes.c_int),
        ("width", ctypes.c_int),
        ("channels", ctypes.c_int),
        ("pixels", ctypes.c_void_p),
    )


def estimate(library: ctypes.CDLL, image: Array) -> Array:
    """The estimated deviation at each pixel."""
    pixels = np.ascontiguousarray(image, np.float32)
    levels, sigma = np.empty_like(pixels), ctypes.c_double()
    described = CImage(*pixels.shape, 1, pixels.ctypes.data)
    status = library.dp_estimate_noise(
        ctypes.byref(described), ctypes.byref(sigma), ctypes.c_void_p(levels.ctypes.data), None
    )
    if status != 0:
        raise RuntimeError(f"dp_estimate_noise failed with status {status}")
    return levels.astype(np.float64)


def corrupt(clean: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array, Array | float]]:
    """Yields a name, the noisy image and its true deviation."""
    white = rng.normal(size=clean.shape)
    for sigma in (5, 25, 50):
        yield f"white, {sigma}", clean + sigma * white, sigma
    yield "white, 25, clipped to 8 bits", np.rint(clean + 25 * white).clip(0, 255), 25
    yield "Poisson, peak 32", 8.0 * rng.poisson(clean / 8), np.sqrt(8 * clean + 1)
    yield "Rician, 20", np.hypot(clean + 20 * white, rng.normal(0, 20, clean.shape)), 20
    ramp = np.linspace(10, 30, clean.shape[1])
    yield "white, from 10 to 30 across", clean + ramp * white, ramp
    for width in (0.5, 1.0, 1.5):
        blurred = ndimage.gaussian_filter(white, width, mode="wrap")
        yield f"15, blurred by {width} pixels", clean + 15 * blurred / blurred.std(), 15


def report_pictures(library: ctypes.CDLL, folder: Path) -> None:
    rng = np.random.default_rng(2022)
    ratios: dict[str, list[float]] = {}
    clean_levels = []
    for path in sorted(folder.glob("*.png")):
        clean = np.asarray(Image.open(path).convert("L"), np.float64)
        clean_levels.append(estimate(library, clean).max())
        for name, noisy, truth in corrupt(clean, rng):
            ratios.setdefault(name, []).append(float(np.median(estimate(library, noisy) / truth)))
    print("| noise added | lowest | median | highest |\n| --- | --- | --- | --- |")
    for name, values in ratios.items():
        print(f"| {name} | {min(values):.2f} | {np.median(values):.2f} | {max(values):.2f} |")
    print(f"\nWith nothing added, the highest level read is {max(clean_levels):.1f}.\n")


def report_ct(library: ctypes.CDLL, folder: Path) -> None:
    print("| slice | true level, HU | body | lungs | ms |\n| --- | --- | --- | --- | --- |")
    for path in sorted(folder.glob("*_low.npy")):
        name = path.name.removesuffix("_low.npy")
        low, full = (np.load(folder / f"{name}_{dose}.npy") * 1.0 for dose in ("low", "full"))
        noise = LOW_DOSE_NOISE * (low - full)
        truth = np.sqrt(ndimage.gaussian_filter(noise**2, 6))
        start = time.thread_time()
        ratio = estimate(library, low) / truth.clip(1e-3)
        milliseconds = 1000 * (time.thread_time() - start)
        tissue = ndimage.gaussian_filter(full, 3) > -400
        body = ndimage.binary_erosion(tissue, iterations=4)
        lungs = ndimage.binary_erosion(ndimage.binary_fill_holes(tissue) & ~tissue, iterations=3)
        cells = [
            f"{ratio[mask].mean():.2f} ± {ratio[mask].std():.2f}" if mask.sum() > 10_000 else ""
            for mask in (body, lungs)
        ]
        level = np.median(truth[body])
        print(f"| {name} | {level:.0f} | {cells[0]} | {cells[1]} | {milliseconds:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("library", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    library = ctypes.CDLL(str(args.library.resolve()))
    report_pictures(library, args.data / "natural" / "set12")
    report_ct(library, args.data / "ct")


if __name__ == "__main__":
    main()
