#!/usr/bin/env python3
"""Measures the inverse problems beside classical methods, and prints the rows of docs/inverse.md.

Needs the deepprior package, SciPy, Pillow and scikit-image; the task `projector` needs only the
package and astra-toolbox. The data folder holds ct/*_full.npy in HU, natural/set12/*.png and
natural/set5/*.png.
"""

import argparse
import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import deepprior
from deepprior import _c

Array = NDArray[Any]
CT_SLICE = "L192_D45_3mm_076_full.npy"


class Projector:
    """The library's parallel-beam operator and its adjoint, called directly."""

    def __init__(self, size: int, views: int, threads: int) -> None:
        self.op = _c.Operator()
        _c.radon_operator(size, size, _c.Beam(views, size), _c.Compute(threads=threads), self.op)

    def _apply(self, address: int, values: Array, shape: tuple[int, int]) -> Array:
        source, result = np.ascontiguousarray(values, np.float32), np.empty(shape, np.float32)
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)
        function(self.op.context, source.ctypes.data, result.ctypes.data)
        return result

    def forward(self, image: Array) -> Array:
        return self._apply(self.op.forward, image, (self.op.data_height, self.op.data_width))

    def adjoint(self, data: Array) -> Array:
        return self._apply(self.op.adjoint, data, (self.op.height, self.op.width))


def psnr(image: Array, truth: Array, peak: float = 1) -> float:
    return float(10 * np.log10(peak**2 / np.mean((np.float64(image) - truth) ** 2)))


def show(
    case: str, solve: Callable[[], Array], score: Callable[[Array], float], peers: str
) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    result = solve()
    times = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
    print(f"| {case} | {score(result):.2f} | {peers} | {times} |", flush=True)
    return score(result)


def tv_reconstruction(projector: Projector, data: Array, weight: float, start: Array) -> Array:
    """Minimises |Ax - y|^2 / 2 + weight TV(x) over x >= 0, by Chambolle and Pock's iteration."""
    norm = projector.adjoint(projector.forward(np.ones_like(start))).max()
    pace = 0.02 / weight
    image, ahead = start, start
    dual, flow = np.zeros_like(data), np.zeros((2, *start.shape), np.float32)
    for _ in range(500):
        step = 0.5 / pace / norm
        dual = (dual + step * (projector.forward(ahead) - data)) / (1 + step)
        flow[0, :-1] += np.diff(ahead, axis=0) / (16 * pace)
        flow[1, :, :-1] += np.diff(ahead, axis=1) / (16 * pace)
        flow /= np.maximum(np.sqrt(flow[0] ** 2 + flow[1] ** 2) / weight, 1)
        divergence = flow[0] + flow[1] - np.roll(flow[0], 1, 0) - np.roll(flow[1], 1, 1)
        moved = np.maximum(image - pace * (projector.adjoint(dual) - divergence), 0)
        image, ahead = moved, 2 * moved - image
    return image


def tuned(score_at: Callable[[float], float], weight: float, ratio: float) -> float:
    """The best score on a geometric ladder of weights, climbed from this one."""
    best = score_at(weight)
    for factor in (ratio, 1 / ratio):
        start = weight
        while (score := score_at(weight * factor)) > best + 0.005:
            best, weight = score, weight * factor
        if weight != start:
            break
    return best


def sparse_views(
    name: str, truth: Array, views: int, noise: float, options: dict[str, Any]
) -> None:
    projector = Projector(len(truth), views, options["threads"] or 0)
    clean = projector.forward(truth)
    data = deepprior.add_noise(clean, noise * float(clean.mean()))
    fbp = deepprior.reconstruct(data, "fbp", threads=options["threads"])

    def tv_score(weight: float) -> float:
        return psnr(tv_reconstruction(projector, data, weight, fbp), truth)

    tv = tuned(tv_score, max(noise, 0.0003) * float(clean.mean()) * views / 5, 1.5)
    show(
        f"{name}, {views} views, {noise:.1%} noise",
        lambda: deepprior.reconstruct(data, **options),
        lambda image: psnr(image, truth),
        f"FBP {psnr(fbp, truth):.2f}, TV {tv:.2f}",
    )


def phantom(_: Path, options: dict[str, Any]) -> None:
    sparse_views("phantom", deepprior.phantom(256), 30, 0.025, options)


def ct(data: Path, options: dict[str, Any]) -> None:
    attenuation = np.maximum(np.load(data / "ct" / CT_SLICE).astype(np.float32) + 1000, 0)
    for noise in (0.025, 0):
        sparse_views("CT slice", attenuation / attenuation.max(), 60, noise, options)


def picture(path: Path, mode: str) -> Array:
    from PIL import Image

    return np.asarray(Image.open(path).convert(mode))


def inpaint_one(path: Path, options: dict[str, Any]) -> None:
    truth = picture(path, "L")
    known = np.random.default_rng(0).random(truth.shape) < 0.5
    show(
        f"Set12 {path.stem}, half the pixels",
        lambda: deepprior.inpaint(truth * known, known, **options),
        lambda image: psnr(image, truth, 255),
        "",
    )


def inpaint(data: Path, options: dict[str, Any]) -> None:
    for name in ("01", "09"):
        inpaint_one(data / "natural" / "set12" / f"{name}.png", options)


def upscale_one(path: Path, options: dict[str, Any]) -> tuple[float, float]:
    from PIL import Image

    truth = picture(path, "RGB")
    height, width = (side // 4 for side in truth.shape[:2])
    truth = truth[: 4 * height, : 4 * width]
    small = Image.fromarray(truth).resize((width, height), Image.Resampling.LANCZOS)

    def score(image: Array) -> float:
        luma = np.array([65.481, 128.553, 24.966]) / 255
        return psnr((image @ luma)[4:-4, 4:-4], (truth @ luma)[4:-4, 4:-4], 255)

    bicubic = score(np.asarray(small.resize((4 * width, 4 * height), Image.Resampling.BICUBIC)))
    ours = show(
        f"Set5 {path.stem}, 4x",
        lambda: deepprior.upscale(np.asarray(small), 4, **options),
        score,
        f"bicubic {bicubic:.2f}",
    )
    return ours, bicubic


def upscale(data: Path, options: dict[str, Any]) -> None:
    paths = sorted((data / "natural" / "set5").glob("*.png"))
    ours, bicubic = np.mean([upscale_one(path, options) for path in paths], axis=0)
    print(f"| Set5, mean | {ours:.2f} | bicubic {bicubic:.2f} | |")


def deblur_one(path: Path, options: dict[str, Any]) -> None:
    from scipy import ndimage
    from skimage.restoration import wiener

    # The blur wraps around, as Wiener's filter assumes. deepprior is not told.
    truth = picture(path, "L") / 255
    blurred = deepprior.add_noise(ndimage.gaussian_filter(truth, 1.6, mode="wrap"), 2 / 255)
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 6), 1.6, mode="constant")
    best = max(
        psnr(wiener(blurred, psf, balance, reg).clip(0, 1), truth)
        for balance in np.geomspace(1e-4, 1e-1, 25)
        for reg in (None, np.ones((1, 1)))
    )
    show(
        f"Set12 {path.stem}, blurred",
        lambda: deepprior.deblur(blurred, 1.6, **options),
        lambda image: psnr(image.clip(0, 1), truth),
        f"Wiener {best:.2f}",
    )


def deblur(data: Path, options: dict[str, Any]) -> None:
    for name in ("01", "02", "05"):
        deblur_one(data / "natural" / "set12" / f"{name}.png", options)


def least_cpu_time(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def projector(_: Path, __: dict[str, Any]) -> None:
    """On one thread, as ASTRA's CPU code has no more."""
    import astra

    size, views = 512, 180
    image, ours = deepprior.phantom(size), Projector(size, views, 1)
    own = least_cpu_time(lambda: ours.adjoint(ours.forward(image)))
    rays = astra.create_proj_geom("parallel", 1, size, np.arange(views) * np.pi / views)
    for kind in ("line", "linear"):
        pair = astra.OpTomo(astra.create_projector(kind, rays, astra.create_vol_geom(size, size)))
        other = least_cpu_time(lambda pair=pair: pair.BP(pair.FP(image)))  # type: ignore[misc]
        print(f"{1e3 * own:.1f} ms; ASTRA's {kind}: {1e3 * other:.0f} ms, {other / own:.1f} times")


def main() -> None:
    tasks = {task.__name__: task for task in (phantom, ct, inpaint, upscale, deblur, projector)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks)[:-1])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--effort", choices=("fast", "normal", "best"))
    arguments = parser.parse_args()
    for name in arguments.tasks:
        tasks[name](arguments.data, {"threads": arguments.threads, "effort": arguments.effort})


if __name__ == "__main__":
    main()
