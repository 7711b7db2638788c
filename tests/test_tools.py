"""phantom, noise, compare, info, convert, selftest and the help."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from images import clean_image, noisy_ct, noisy_image, write_ct
from PIL import Image
from skimage.data import shepp_logan_phantom
from skimage.metrics import peak_signal_noise_ratio, structural_similarity


def test_phantom_is_scikit_images(deepprior):
    deepprior("phantom", "--size", 400, "-o", "p.npy")
    phantom = np.load("p.npy")
    assert (phantom.min(), phantom.max()) == (0, 1)
    assert np.mean(abs(phantom - shepp_logan_phantom()) > 0.01) < 0.01

    deepprior("phantom", "--size", 400, "-o", "p.png")
    assert abs(np.asarray(Image.open("p.png")) - 255 * phantom).max() < 0.51


def test_noise_is_seeded_and_differs_between_slices(deepprior):
    np.save("flat.npy", np.full((2, 2, 100, 100), 5, np.float32))
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        deepprior("noise", "flat.npy", "--sigma", 2, "--seed", seed, "-o", f"{name}.npy")
    a, b, c = (np.load(f"{name}.npy").reshape(4, -1) for name in "abc")
    assert np.array_equal(a, b)
    assert a.std() == pytest.approx(2, rel=0.02)
    assert a.mean() == pytest.approx(5, abs=0.05)
    assert abs(np.corrcoef(np.vstack([a, c])) - np.eye(8)).max() < 0.05


@pytest.mark.parametrize(("scale", "kept"), [(1, (0, 1)), (100, (30, 70))])
def test_clip_keeps_the_range(deepprior, scale, kept):
    np.save("in.npy", clean_image() * scale)
    deepprior("noise", "in.npy", "--sigma", scale, "--clip", "-o", "out.npy")
    assert (np.load("out.npy").min(), np.load("out.npy").max()) == pytest.approx(kept)


def test_clamping_is_told(deepprior):
    np.save("in.npy", np.zeros((50, 50), np.uint8))
    assert "clamped" in deepprior("noise", "in.npy", "--sigma", 9, "-o", "out.npy").stderr


@pytest.mark.parametrize(
    ("convert", "peak"),
    [
        (lambda x: x, 1),
        (lambda x: (255 * x).astype(np.uint8), 255),
        (lambda x: 1000 * x - 500, 400),
        (lambda x: np.dstack([x, x[::-1] / 2, x**2]), 1),
    ],
)
def test_compare_agrees_with_scikit_image(deepprior, convert, peak):
    image, truth = convert(noisy_image((45, 61))), convert(clean_image(45, 61))
    np.save("image.npy", image)
    np.save("truth.npy", truth)
    found = deepprior.json("compare", "image.npy", "truth.npy")
    a, b, axis = image.astype(float), truth.astype(float), 2 if image.ndim == 3 else None
    assert found["psnr"] == pytest.approx(peak_signal_noise_ratio(b, a, data_range=peak))
    ssim = structural_similarity(a, b, data_range=peak, channel_axis=axis)
    assert found["ssim"] == pytest.approx(ssim)
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((a - b) ** 2)))
    assert found["mean_shift"] == pytest.approx(np.mean(a - b))


def test_compare_covers_every_volume(deepprior):
    image = np.zeros((2, 5, 20, 20))
    np.save("truth.npy", image)
    image[1, 4] = 1
    np.save("image.npy", image)
    found = deepprior.json("compare", "image.npy", "truth.npy", "--data-range", 10)
    assert found["psnr"] == pytest.approx(30)
    assert deepprior.json("compare", "image.npy", "image.npy")["psnr"] == np.inf
    assert re.search(r"psnr +inf", deepprior("compare", "image.npy", "image.npy").stdout)


def test_compare_names_both_shapes(deepprior):
    np.save("a.npy", clean_image(20, 30))
    np.save("b.npy", clean_image(30, 20))
    assert re.search(
        "a.npy.*20 x 30.*b.npy.*30 x 20", deepprior.refuses("compare", "a.npy", "b.npy")
    )


def test_info_describes_each_series(deepprior):
    write_ct(Path("scan/localizer"), noisy_ct(side=32), series=1)
    for z in range(3):
        write_ct(Path(f"scan/{z}"), noisy_ct(z, 128), series=2, position=z)
    found = deepprior.json("info", "scan")
    assert (found["shape"], found["type"], found["series"]) == ([3, 128, 128], "uint16", 2)
    assert found["geometry"]["spacing"] == [0.5, 0.5, 2]
    assert found["range"][0] < -900 and found["range"][1] > 100
    assert found["sigma"] == pytest.approx(20, rel=0.15)
    assert [series["shape"] for series in found["all_series"]] == [[32, 32], [3, 128, 128]]
    assert deepprior.json("info", "scan", "--series", 1)["shape"] == [32, 32]
    assert "CONFIDENTIAL" not in deepprior("info", "scan").stdout + str(found)

    deepprior("convert", "scan", "--series", 2, "-o", "second.npy")
    assert "--series" in deepprior.refuses("compare", "second.npy", "scan", status=2)
    assert deepprior.json("compare", "second.npy", "scan", "--series", 2)["rmse"] == 0


def test_convert_through_a_window(deepprior):
    np.save("hu.npy", np.array([[-1000, -160, 140, 240]], np.int16))
    assert "--window" in deepprior.refuses("convert", "hu.npy", "-o", "a.png", status=2)
    for window in "soft", "40,400":
        deepprior("convert", "hu.npy", "--window", window, "-o", "a.png", "--force")
        assert np.asarray(Image.open("a.png")).tolist() == [[0, 0, 191, 255]]


def test_selftest_passes(deepprior):
    assert re.fullmatch(r"([1-9]\d*) of \1 checks passed\n", deepprior("selftest", "-q").stdout)


def test_a_full_standard_output_is_an_error(deepprior):
    with Path("/dev/full").open("w") as full:
        assert subprocess.run([deepprior.path, "--help"], stdout=full).returncode == 1


def test_the_docs_and_the_man_page_have_every_option(deepprior):
    commands = re.findall(r"^  (\w+) ", deepprior("--help").stdout, re.M)
    helps = "".join(deepprior(command, "--help").stdout for command in commands)
    options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", helps, re.M))
    assert {"--sigma", "--clip", "--output"} < options
    assert max(map(len, helps.splitlines())) <= 80
    manual = deepprior("manual").stdout.replace("\\-", "-")
    for text in manual, (ROOT / "docs/command.md").read_text():
        assert [word for word in [*commands, *options] if word not in text] == []


@pytest.mark.parametrize(
    ("line", "offered"),
    [("den", ["denoise"]), ("denoise --eff", ["--effort"]), ("denoise --effort f", ["fast"])],
)
def test_completion(deepprior, line, offered):
    script = deepprior("completion").stdout + (
        f"COMP_WORDS=(deepprior {line}); COMP_CWORD={len(line.split())};"
        '_deepprior deepprior "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered
