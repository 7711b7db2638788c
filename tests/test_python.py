"""The Python package, with the command as its oracle."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from images import QUICK, QUICK_OPTIONS, clean_image, noisy_image

import deepprior as dp
from deepprior import _c

NOISY = noisy_image()
COLOUR = np.moveaxis(noisy_image((3, 48, 48)), 0, -1)
ARRAYS = {
    "float32": NOISY,
    "float64 with NaN": np.where(NOISY > 0.82, np.nan, NOISY * np.float64(np.pi)),
    "float16": NOISY.astype(np.float16),
    "clipped uint8": (400 * NOISY - 110).clip(0, 255).astype(np.uint8),
    "big-endian int16": (1000 * NOISY - 500).astype(">i2"),
    "int64": (1e12 * NOISY).astype(np.int64),
    "strided": noisy_image((128, 64))[::-2].T,
    "colour": COLOUR,
    "alpha": (255 * np.dstack([COLOUR, COLOUR[..., 0]])).astype(np.uint8),
    "volume": noisy_image((4, 48, 48)),
    "4-D": noisy_image((2, 2, 48, 48)),
}


def quick(image):
    return dp.denoise(image, threads=2, **QUICK_OPTIONS)


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", ARRAYS)
def test_the_same_bytes_as_the_command(deepprior, kind):
    image = ARRAYS[kind]
    np.save("in.npy", image)
    deepprior("denoise", "in.npy", "-o", "out.npy", *QUICK)
    deepprior("noise", "in.npy", "-o", "more.npy", "--sigma", 3, "--seed", 5)
    clean = quick(image)
    assert_same(image, np.load("in.npy"))
    assert clean.tobytes() != image.tobytes()
    assert_same(clean, np.load("out.npy"))
    assert_same(dp.add_noise(image, 3, seed=5), np.load("more.npy"))
    assert dp.estimate_noise(image) == pytest.approx(deepprior.json("info", "in.npy")["sigma"])
    metrics = deepprior.json("compare", "out.npy", "in.npy")
    assert vars(dp.compare(clean, image)) == pytest.approx(metrics)


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 5, "sigma": 0.04, "keep_noise": 0.3, "lr": 0.002, "seed": 3, "precision": "fp32"},
        {"steps": 3, "method": "paper", "init": 1111, "stop": "none", "average": 0.5},
    ],
)
def test_the_same_options_as_the_command(deepprior, options):
    np.save("in.npy", NOISY)
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    record = deepprior.json("denoise", "in.npy", "-o", "out.npy", *words)
    result = dp.fit(NOISY, **options)
    assert_same(result.image, np.load("out.npy"))
    assert {"note": "", **record}.items() > {**result.record, "sigma": record["sigma"]}.items()


def test_channel_axis():
    first = dp.denoise(np.moveaxis(COLOUR, -1, 0), channel_axis=0, **QUICK_OPTIONS)
    assert_same(np.moveaxis(first, 0, -1), quick(COLOUR))


def test_a_model_is_saved_loaded_and_applied(deepprior):
    result = dp.fit(NOISY, **QUICK_OPTIONS)
    result.model.save("model")
    assert_same(dp.Model.load("model").apply(NOISY, effort="fast"), result.image)
    np.save("in.npy", NOISY)
    deepprior("denoise", "in.npy", "-o", "out.npy", "--model", "model", "--effort", "fast")
    assert_same(np.load("out.npy"), result.image)


def test_progress_reports_and_can_stop():
    seen = []

    def watch(state):
        seen.append(state)
        return state.step < 5

    result = dp.fit(NOISY, method="paper", steps=100, truth=clean_image(), progress=watch)
    assert result.record["stop_reason"] == "interrupted" and result.model is None
    assert [state.step for state in seen if state.psnr > 0][:5] == [1, 2, 3, 4, 5]
    assert max(state.step for state in seen) == result.record["steps"] == 5
    assert sorted(seen, key=lambda state: state.done) == seen
    assert seen[-1].finished and seen[-1].done == 1


def test_ctrl_c_from_another_thread_ends_the_fit():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        dp.denoise(NOISY, steps=1000000)
    signal.signal(signal.SIGINT, previous)


def test_a_note_is_a_warning():
    with pytest.warns(dp.ResultWarning):
        assert_same(dp.denoise(np.ones((9, 9))), np.ones((9, 9)))


@pytest.mark.parametrize(
    ("image", "options", "exception", "named"),
    [
        (NOISY + 1j, {}, TypeError, "complex"),
        (np.ma.masked_less(NOISY, 0.3), {}, TypeError, "NaN"),
        (NOISY[0], {}, ValueError, "rows"),
        (NOISY[:0], {}, ValueError, "empty"),
        (NOISY, {"stepz": 1}, TypeError, "stepz"),
        (NOISY, {"effort": "most"}, ValueError, "best"),
        (NOISY, {"sigma": 0}, ValueError, "sigma"),
        (NOISY, {"steps": 2**32 + 1}, ValueError, "steps"),
        (NOISY, {"init": 1111}, ValueError, "paper"),
        (NOISY, {"truth": NOISY[1:]}, ValueError, "truth"),
        (NOISY, {"positions": [0, 1]}, ValueError, "positions"),
        (NOISY, {"model": dp.Model(b"junk")}, ValueError, "model"),
        (NOISY, {"device": "cuda"}, RuntimeError, "CUDA"),
        (NOISY, {"progress": lambda state: 1 / 0}, ZeroDivisionError, "zero"),
    ],
)
def test_errors_are_ordinary_exceptions(image, options, exception, named):
    with pytest.raises(exception, match=named):
        dp.denoise(image, **options)


def test_two_threads_at_once():
    with ThreadPoolExecutor(2) as pool:
        for found, image in zip(pool.map(quick, [NOISY, COLOUR]), [NOISY, COLOUR], strict=True):
            assert_same(found, quick(image))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_after_the_parent_has_used_it(start):
    expected = quick(NOISY)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_same(pool.apply_async(quick, [NOISY]).get(60), expected)
    assert_same(quick(NOISY), expected)


def test_the_structures_match_the_header(tmp_path):
    checks = ["#include <deepprior.h>"]
    for name in (
        "Error",
        "Image",
        "Scan",
        "Stack",
        "Compute",
        "Options",
        "Progress",
        "Record",
        "Metrics",
    ):
        ours, theirs = getattr(_c, name), f"dp_{name.lower()}"
        checks.append(f'_Static_assert(sizeof({theirs}) == {ctypes.sizeof(ours)}, "");')
        for field, _ in ours._fields_:
            offset = getattr(ours, field).offset
            checks.append(f'_Static_assert(offsetof({theirs}, {field}) == {offset}, "");')
    source = Path(tmp_path, "layout.c")
    source.write_text("\n".join(checks))
    subprocess.run(["cc", "-fsyntax-only", "-I", ROOT / "include", source], check=True)
