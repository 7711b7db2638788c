#!/usr/bin/env python3
"""Measures denoising quality beside other methods, and prints the tables of docs/quality.md.

Needs NumPy, SciPy, Pillow and scikit-image, and the package bm3d for that method. The data folder
holds ct/*_low.npy and ct/*_full.npy in HU, natural/set12/*.png and natural/cbm3d9/*.png.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, optimize, special
from skimage import restoration

Array = NDArray[np.float64]
Scores = dict[str, float]
TISSUES = ((-1100, -900), (-900, -500), (-140, -60), (0, 200), (300, 3000))
EFFORTS = ("fast", "normal", "best")


@dataclass
class Case:
    name: str
    inputs: list[Array]
    score: Callable[..., Scores]  # of the results; the first score picks a peer's setting
    sigma: float  # told to the peers
    known: bool = False  # whether deepprior is told it too


def psnr(image: Array, truth: Array, low: float = 0, high: float = 255) -> float:
    error = image.clip(low, high) - truth.clip(low, high)
    return float(10 * np.log10((high - low) ** 2 / max(np.mean(error**2), 1e-10)))


def ct_case(name: str, low: Array, full: Array) -> Case:
    body = ndimage.gaussian_filter(full, 3) > -400
    lung = ndimage.binary_erosion(ndimage.binary_fill_holes(body) & ~body, iterations=3)
    smooth = ndimage.gaussian_filter(full, 1.5)
    tissues = [ndimage.binary_erosion((smooth > a) & (smooth < b)) for a, b in TISSUES]

    def relief(image: Array) -> Array:
        return np.asarray(ndimage.gaussian_filter(image, 0.7) - ndimage.gaussian_filter(image, 4))

    peaks = relief(full)
    vessels = lung & (peaks == ndimage.maximum_filter(peaks, 5)) & (peaks > 40) & (peaks < 100)

    def score(result: Array) -> Scores:
        # The full-dose image shares a quarter of the low-dose noise, so a quarter is put back.
        fair = 0.75 * result + 0.25 * low
        shifts = [abs((result - low)[mask].mean()) for mask in tissues if mask.sum() > 500]
        scores = {"PSNR": psnr(fair, full, -160, 240), "shift, HU": max(shifts)}
        if lung.sum() >= 10_000:
            scores["lung PSNR"] = psnr(fair[lung], full[lung], -1350, 150)
            scores["vessels kept"] = relief(result)[vessels].mean() / peaks[vessels].mean()
        return scores

    return Case(name, [low], score, float((low - full)[body].std() / 0.75**0.5))


def ct_pairs(data: Path) -> Iterator[tuple[str, Array, Array]]:
    for path in sorted(data.glob("ct/*_low.npy")):
        name = path.name.removesuffix("_low.npy")
        full = np.load(path.with_name(f"{name}_full.npy"))
        yield name, np.load(path).astype(float), full.astype(float)


def ct(data: Path) -> Iterator[Case]:
    return (ct_case(*pair) for pair in ct_pairs(data))


def lesion_case(name: str, low: Array, full: Array, centres: NDArray[np.bool_]) -> Case:
    plain = ct_case(name, low, full)
    discs = ndimage.distance_transform_edt(~centres) <= 5
    lesions = -25 * ndimage.gaussian_filter(1.0 * discs, 0.8)

    def score(without: Array, added: Array) -> Scores:
        kept = (added - without)[discs].mean() / lesions[discs].mean()
        return {"PSNR": plain.score(without)["PSNR"], "contrast kept": kept}

    return Case(name, [low, low + lesions], score, plain.sigma)


def lesion(data: Path) -> Iterator[Case]:
    """Discs of -25 HU, 10 pixels wide, added to uniform soft tissue."""
    for name, low, full in ct_pairs(data):
        smooth = ndimage.gaussian_filter(full, 3)
        spread = ndimage.maximum_filter(smooth, 15) - ndimage.minimum_filter(smooth, 15)
        centres = np.zeros(low.shape, bool)
        centres[::24, ::24] = True
        centres &= (smooth > 0) & (smooth < 200) & (spread < 40)
        if centres.sum() >= 3:
            yield lesion_case(name, low, full, centres)


def natural(name: str, noisy: Array, truth: Array, sigma: float, known: bool = False) -> Case:
    return Case(name, [noisy], lambda result: {"PSNR": psnr(result, truth)}, sigma, known)


def pictures(folder: Path, mode: str) -> Iterator[tuple[str, Array, np.random.Generator]]:
    for seed, path in enumerate(sorted(folder.glob("*.png")), 1):
        truth = np.asarray(Image.open(path).convert(mode), float)
        yield path.stem, truth, np.random.default_rng(seed)


def gaussian(folder: str, mode: str, sigma: float, known: bool) -> Callable[[Path], Iterator[Case]]:
    def cases(data: Path) -> Iterator[Case]:
        for name, truth, rng in pictures(data / "natural" / folder, mode):
            yield natural(name, truth + rng.normal(0, sigma, truth.shape), truth, sigma, known)

    return cases


def kinds(data: Path) -> Iterator[Case]:
    for name, truth, rng in pictures(data / "natural" / "set12", "L"):
        first, second = rng.normal(size=(2, *truth.shape))
        for kind, noisy in {
            "sigma 5": truth + 5 * first,
            "sigma 50": truth + 50 * first,
            "Poisson, 30 photons": rng.poisson(truth / 8.5) * 8.5,
            "Rician, sigma 20": np.hypot(truth + 20 * first, 20 * second),
        }.items():
            yield natural(f"{name} {kind}", noisy, truth, float((noisy - truth).std()))


def ct_noise(shape: tuple[int, ...]) -> Array:
    """Of deviation 1, with back-projection's spectrum, and independent from slice to slice."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(shape[-1]), np.fft.fftfreq(shape[-2])))
    gain = np.sqrt(frequency) * np.exp(-((frequency / 0.35) ** 2))
    noise = np.fft.ifft2(np.fft.fft2(np.random.default_rng(0).normal(size=shape)) * gain).real
    return np.asarray(noise / noise.std())


def volume_case(name: str, spacing: int) -> Case:
    rng, picks = np.random.default_rng(7), [4, 12, 20]
    z, y, x = np.mgrid[: 24 * spacing : spacing, -128:128, -128:128]
    body = np.hypot(y / 100, x / 118) < 1
    truth = np.where(body, 40.0, -1000.0)
    for _ in range(60 + 72 * spacing):
        centre = rng.uniform((-10, -80, -80), (24 * spacing + 10, 80, 80))
        radii = np.exp(rng.uniform(0.5, 3.2)) * rng.uniform(0.6, 1.4, 3)
        reach = sum(((a - c) / r) ** 2 for a, c, r in zip((z, y, x), centre, radii, strict=True))
        truth[body & (reach < 1)] = rng.choice([-100, 0, 20, 65, 100, 160, 540])
    truth = ndimage.gaussian_filter(truth, (0.5 / spacing, 0.8, 0.8))
    noisy = truth + ct_noise(truth.shape) * np.linspace(20, 35, 24)[:, None, None]

    def score(whole: Array, *slices: Array) -> Scores:
        shared, apart = (
            psnr(result[body[picks]], truth[picks][body[picks]], -160, 240)
            for result in (whole[picks], np.stack(slices))
        )
        return {"PSNR": shared, "PSNR with a fit for each slice": apart}

    return Case(name, [noisy, *noisy[picks]], score, 27)


def volumes(_: Path) -> Iterator[Case]:
    """Ellipsoids in 24 slices, whose noise grows from 20 to 35 HU. For deepprior's methods only."""
    yield volume_case("thin", 1)
    yield volume_case("thick", 6)


def edges(_: Path) -> Iterator[Case]:
    """Discs whose edges rise from 10% to 90% in 2.05 pixels, under 20 HU of CT-like noise."""
    y, x = np.mgrid[:256, :256]
    radius = np.hypot(y % 64 - 31.5, x % 64 - 31.5)
    contrasts = np.array([25, 100, 1000, 25])[(y // 64 + x // 64) % 4]
    truth = contrasts * special.ndtr((16 - radius) / 0.8)

    def profile(r: Array, width: float, step: float, floor: float) -> Array:
        return np.asarray(floor + step * special.ndtr((16 - r) * 2.563 / width))

    def score(result: Array) -> Scores:
        scores = {"PSNR": float(10 * np.log10(400**2 / np.mean((result - truth) ** 2)))}
        for contrast in (25, 100, 1000):
            near = (contrasts == contrast) & (abs(radius - 16) < 10)
            fit = optimize.curve_fit(profile, radius[near], result[near], (2, contrast, 0))
            scores[f"edge at {contrast} HU, pixels"] = fit[0][0]
        return scores

    yield Case("discs", [truth + 20 * ct_noise(truth.shape)], score, 20)


SUITES = {
    "ct": ct,
    "lesion": lesion,
    "set12": gaussian("set12", "L", 25, known=True),
    "blind": gaussian("set12", "L", 25, known=False),
    "clean": gaussian("set12", "L", 0, known=False),
    "colour": gaussian("cbm3d9", "RGB", 25, known=True),
    "kinds": kinds,
    "edges": edges,
    "volumes": volumes,
}


def run_peer(method: str, noisy: Array, sigma: float) -> Array:
    axis = -1 if noisy.ndim == 3 else None
    if method == "tv":
        result = restoration.denoise_tv_chambolle(noisy, 0.8 * sigma, channel_axis=axis)
    elif method == "nlm":
        result = restoration.denoise_nl_means(
            noisy, 5, 6, 0.7 * sigma, sigma=sigma, channel_axis=axis
        )
    else:
        import bm3d

        result = 255 * (bm3d.bm3d_rgb if axis else bm3d.bm3d)(noisy / 255, sigma / 255)
    return np.asarray(result, float)


def run_deepprior(command: Path, method: str, noisy: Array, sigma: float) -> Array:
    options = ["--effort" if method in EFFORTS else "--method", method]
    if sigma and method in EFFORTS:
        options += ["--sigma", str(sigma)]
    with tempfile.TemporaryDirectory() as folder:
        source, result = f"{folder}/noisy.npy", f"{folder}/result.npy"
        np.save(source, noisy.astype(np.float32))
        subprocess.run([command, "denoise", source, "-o", result, "--quiet", *options], check=True)
        return np.asarray(np.load(result), float)


def measure(case: Case, method: str, command: Path) -> Scores:
    if method in (*EFFORTS, "paper"):
        sigma = case.sigma * case.known
        return case.score(*(run_deepprior(command, method, x, sigma) for x in case.inputs))
    # The peers get the strength that turns out best against the truth.
    factors = (1,) if method == "bm3d" and case.known else (0.7, 0.85, 1, 1.2, 1.5)
    tries = (
        case.score(*(run_peer(method, x, factor * case.sigma) for x in case.inputs))
        for factor in factors
    )
    return max(tries, key=lambda scores: scores["PSNR"])


def print_table(rows: dict[str, dict[str, Scores]], methods: list[str], key: str) -> None:
    values = {
        n: [row[m][key] for m in methods] for n, row in rows.items() if key in row[methods[0]]
    }
    if len(values) > 1:
        values["mean"] = list(np.mean(list(values.values()), axis=0))
    print(f"\n| {key} |", " | ".join(methods), "|")
    print("| --- " * (len(methods) + 1) + "|")
    for name, numbers in values.items():
        print(f"| {name} |", " | ".join(f"{number:.2f}" for number in numbers), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument(
        "--methods", nargs="+", default=["normal"], choices=(*EFFORTS, "paper", "bm3d", "nlm", "tv")
    )
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--command", type=Path, default=Path("build/deepprior"))
    args = parser.parse_args()
    rows = {
        case.name: {method: measure(case, method, args.command) for method in args.methods}
        for case in SUITES[args.suite](args.data)
        if any(part in case.name for part in args.only)
    }
    if not rows:
        parser.error(f"no case of {args.suite} is in {args.data}")
    for key in dict.fromkeys(key for row in rows.values() for key in row[args.methods[0]]):
        print_table(rows, args.methods, key)


if __name__ == "__main__":
    main()
