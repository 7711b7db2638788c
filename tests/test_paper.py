"""The method `paper`, through the command."""

import csv
from pathlib import Path

import numpy as np
import pytest

PAPER = ("--method", "paper", "--quiet")
QUICK = (*PAPER, "--init", 1111, "--lr", 0.01, "--average", 0.9)


def scene(height, width):
    y, x = np.mgrid[:height, :width]
    return 0.3 + 0.3 * x / width + 0.25 * (np.hypot(y - height / 2, x - width / 3) < height / 4)


def save_pair(truth, sigma):
    noisy = (truth + np.random.default_rng(0).normal(0, sigma, truth.shape)).astype(np.float32)
    np.save("truth.npy", truth.astype(np.float32))
    np.save("noisy.npy", noisy)
    return noisy


def rms(difference):
    return np.sqrt(np.nanmean(difference**2))


def column(name):
    with Path("curve.csv").open() as file:
        return np.array([float(row[name]) for row in csv.DictReader(file)])


def test_stops_by_itself_near_the_best(deepprior):
    save_pair(scene(64, 64), 0.15)
    words = ("denoise", "noisy.npy", *PAPER, "--truth", "truth.npy", "--force", "-o", "out.npy")
    record = deepprior.json(*words)
    assert record["stop_reason"] == "noise reached"
    deepprior(*words, "--stop", "none", "--steps", record["steps"] + 200, "--curve", "curve.csv")
    assert record["psnr"] == pytest.approx(column("psnr_averaged")[record["steps"] - 1], abs=0.01)
    assert record["psnr"] > column("psnr_averaged").max() - 0.5


@pytest.mark.parametrize("code", [4141, 4442])
def test_a_flat_start_is_waited_out(deepprior, code):
    save_pair(scene(64, 64), 0.15)
    words = ("--init", code, "--steps", 450, "--truth", "truth.npy", "--curve", "curve.csv")
    deepprior("denoise", "noisy.npy", *PAPER, *words, "-o", "out.npy")
    assert column("psnr")[40] < 20 and column("psnr").max() > 25


def test_stop_truth_keeps_the_best_step(deepprior):
    save_pair(scene(20, 24), 0.2)
    words = ("--stop", "truth", "--truth", "truth.npy", "--steps", 80, "--curve", "curve.csv")
    record = deepprior.json("denoise", "noisy.npy", *QUICK, *words, "-o", "out.npy")
    curve = column("psnr_averaged")
    assert record["chosen_step"] == curve.argmax() + 1 < 80
    assert record["psnr"] == pytest.approx(curve.max(), abs=0.01)


def test_hounsfield_units_odd_size_and_nan(deepprior):
    truth = 2000 * scene(45, 70) - 1000
    noisy = save_pair(truth, 150)
    noisy[10:14, 20:22] = np.nan
    np.save("noisy.npy", noisy)
    deepprior("denoise", "noisy.npy", *QUICK, "--stop", "none", "--steps", 120, "-o", "out.npy")
    result = np.load("out.npy")
    assert np.array_equal(np.isnan(result), np.isnan(noisy))
    assert rms(result - truth) < 0.5 * 150
    assert abs(np.nanmean(result - truth)) < 15


def test_tiles_leave_no_seam(deepprior):
    truth = scene(60, 160)
    save_pair(truth, 0.1)
    words = ("--tile", 64, "--stop", "none", "--steps", 120, "-o", "out.npy")
    assert deepprior.json("denoise", "noisy.npy", *QUICK, *words)["steps"] == 3 * 120
    error = np.load("out.npy") - truth
    assert rms(error) < 0.05
    jumps = np.sqrt((np.diff(error[:12], axis=1) ** 2).mean(0))[4:-4]  # above the disc
    assert jumps.max() < 3 * np.median(jumps)


def test_threads_and_truth_change_no_byte_but_the_seed_does(deepprior):
    save_pair(np.stack([scene(70, 130) ** power for power in (1, 2, 3)], -1), 0.1)
    runs = {
        "one": ("--threads", 1),
        "two": ("--threads", 2, "--truth", "truth.npy"),
        "seed": ("--seed", 1),
    }
    for name, words in runs.items():
        deepprior("denoise", "noisy.npy", *QUICK, "--steps", 4, *words, "-o", f"{name}.npy")
    one, two, seed = (Path(f"{name}.npy").read_bytes() for name in runs)
    assert one == two != seed


@pytest.mark.parametrize("image", [np.full((9, 7), 40.0), np.array([[3.0]])])
def test_a_constant_image_comes_back(deepprior, image):
    np.save("flat.npy", image)
    assert deepprior.json("denoise", "flat.npy", *PAPER, "-o", "out.npy")["steps"] == 0
    assert np.array_equal(np.load("out.npy"), image)


def test_divergence_is_an_error(deepprior):
    save_pair(scene(32, 32), 0.1)
    words = ("--lr", 1e30, "--stop", "none", "--steps", 30, "-o", "out.npy")
    assert "learning rate" in deepprior.refuses("denoise", "noisy.npy", *PAPER, *words)
