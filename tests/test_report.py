"""The report, as a browser shows it."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from browser import browse
from images import QUICK, clean_image, noisy_ct, noisy_image, write_ct


def report(deepprior, image, *words):
    np.save("in.npy", image)
    deepprior("denoise", "in.npy", "-o", "out.npy", "--report", "r.html", *QUICK, *words)
    return np.load("out.npy")


def test_the_page_shows_what_happened(deepprior):
    noisy, truth = noisy_image((128, 128)), clean_image(128, 128)
    np.save("truth.npy", truth)
    clean = report(deepprior, noisy, "--steps", 100, "--truth", "truth.npy")
    page = browse("""
        set("centre", 0.5); set("width", 1);
        const row = id => Array.from({ length: 128 }, (_, x) => grey(id, 40, x));
        return {
          before: row("before"), after: row("after"), removed: row("removed"),
          level: levelMap(view)[64 * 128 + 64], noise: measureNoise(view, false),
          shifts: data.shifts, record: text("record"), picker: shown("picker"),
          plots: ["spectrum", "loss", "psnr", "profile"].filter(shown),
        }""")
    assert page["before"] == pytest.approx(255 * noisy[40], abs=0.6)
    assert page["after"] == pytest.approx(255 * clean[40], abs=0.6)
    removed = (noisy - clean).astype(float)
    assert np.corrcoef(page["removed"], removed[40])[0, 1] > 0.99
    assert page["level"] == pytest.approx(np.sqrt(np.mean(removed[57:72, 57:72] ** 2)), rel=0.01)
    before, after = (np.array(page["noise"][k]["spectrum"])[:, 1] for k in ("before", "after"))
    assert before.mean() == pytest.approx(0.05**2, rel=0.2)
    assert after[-1] < before[-1] / 4
    assert page["shifts"][0]["shift"] == pytest.approx(-removed.mean())
    assert "steps100" in page["record"]
    assert (page["plots"], page["picker"]) == (["spectrum", "loss", "psnr"], False)


def test_a_scan_has_working_controls_and_no_patient(deepprior):
    for z in range(3):
        write_ct(Path(f"scan/{z}"), noisy_ct(z), position=z)
    deepprior("denoise", "scan", "-o", "clean", "--report", "r.html", *QUICK)
    source = Path("r.html").read_text()
    assert "CONFIDENTIAL" not in source and "1.2.3" not in source
    assert set(re.findall(r"https?://[^\"' ]+|src=|href=", source)) == {
        "http://www.w3.org/2000/svg"
    }
    page = browse("""
        const soft = grey("after", 2, 2), middle = picture("before");
        set("slice", 2);
        const picked = [text("slice-label"), picture("before") !== middle];
        set("preset", "lung");
        const width = () => document.getElementById("after").getBoundingClientRect().width;
        const plain = width();
        set("zoom", 2); set("split", 20);
        return {
          soft, lung: grey("after", 2, 2), picked, zoom: width() / plain, shifts: text("shifts"),
          clip: document.getElementById("before-side").style.clipPath, profile: shown("profile"),
        }""")
    assert (page["soft"], page["lung"]) == (0, pytest.approx(76, abs=10))
    assert page["picked"] == ["slice 3 of 3", True]
    assert page["zoom"] == pytest.approx(4, rel=0.01)
    assert "80%" in page["clip"] and "soft" in page["shifts"] and page["profile"]


def test_a_file_name_stays_text(deepprior):
    name = "<!--<script><img src=x onerror=errors.push(1)>&amp;\"'é"
    np.save("in.npy", noisy_image())
    odd = Path("in.npy").rename(name + os.fsdecode(b"\xff"))
    deepprior("denoise", odd, "-o", "out.npy", "--report", "r.html", *QUICK)
    assert browse('return [text("name"), document.images.length]') == [name + "?", 0]


@pytest.mark.parametrize("shape", [(3000, 3000), (40, 800, 800), (5000, 24, 24), (2, 60000)])
def test_the_size_is_bounded(deepprior, shape):
    np.save("in.npy", np.ones(shape, np.uint8))
    deepprior("denoise", "in.npy", "-o", "out.npy", "--report", "r.html")
    assert Path("r.html").stat().st_size < 12e6
    if shape == (40, 800, 800):
        count, overview, centre = browse("""
            const label = i => (set("slice", i), text("slice-label"));
            return [data.views.length, label(3), label(4)]""")
        assert count == 8
        assert "slice 21 of 40, overview" in overview and "slice 21 of 40, central 512" in centre


def test_colour_with_missing_pixels_and_an_outlier(deepprior):
    image = np.moveaxis(noisy_image((3, 40, 50)), 0, -1).copy()
    image[0, 0], image[1, 1] = np.nan, 1e9
    report(deepprior, image)
    values = browse("return Array.from(view.before)")
    assert values[:3] == [None] * 3
    assert values[600:] == pytest.approx(image.ravel()[600:], abs=1e-3)
