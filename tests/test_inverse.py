"""The inverse problems, through the command and through Python."""

import json

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.transform import iradon, radon

import deepprior as dp

QUICK = ("--steps", 200, "--threads", 1)


def error(image, truth):
    return np.linalg.norm(image - np.float64(truth)) / np.linalg.norm(np.float64(truth))


def blobs(size=64):
    """Smooth, lopsided, and zero outside the circle."""
    y, x = np.mgrid[:size, :size] / size - 0.5
    spots = [(0.15, -0.1, 0.07), (-0.2, 0.05, 0.04), (0.02, 0.25, 0.05)]
    image = sum(np.exp(-((y - b) ** 2 + (x - a) ** 2) / (2 * s * s)) for a, b, s in spots)
    return np.float32(image * (np.hypot(x, y) < 0.47))


def shapes(size=64):
    y, x = np.mgrid[:size, :size] / size
    image = 0.2 + 0.2 * x + 0.4 * (np.hypot(x - 0.4, y - 0.45) < 0.25) + 0.2 * (x + 2 * y > 2)
    return np.float32(ndimage.gaussian_filter(image, 0.5))


def with_noise(data, sigma):
    return np.float32(data + np.random.default_rng(0).normal(0, sigma, data.shape))


@pytest.mark.parametrize("size", [128, 129])
def test_projection_and_fbp_agree_with_scikit_image(deepprior, size):
    np.save("image.npy", truth := dp.phantom(size))
    deepprior("project", "image.npy", "--views", 45, "-o", "views.npy")
    assert error(np.load("views.npy"), radon(truth, np.arange(45) * 4).T) < 0.02
    deepprior("reconstruct", "views.npy", "--method", "fbp", "-o", "fbp.npy")
    assert error(np.load("fbp.npy"), iradon(np.load("views.npy").T)) < 1e-4


def test_fbp_over_a_limited_arc_agrees_with_scikit_image():
    sinogram = dp.project(blobs(), 40, arc=120)
    assert error(dp.reconstruct(sinogram, "fbp", arc=120), iradon(sinogram.T, np.r_[:120:3])) < 1e-4


@pytest.mark.parametrize(
    "geometry",
    [
        {"arc": 360},
        {"arc": 250},
        {"centre": 35.3},
        {"spacing": 0.5},
        {"angles": np.r_[0:60:0.5, 60:180:2][::-1]},
        {"source_distance": 80},
        {"source_distance": 80, "arc": 240},
    ],
    ids=str,
)
def test_fbp_undoes_projection(geometry):
    sinogram = dp.project(blobs(), 180, **geometry)
    assert error(dp.reconstruct(sinogram, "fbp", **geometry), blobs()) < 0.03


def test_fan_rays_are_parallel_rays_at_other_angles():
    offsets = np.arange(81) - 40
    fan = dp.project(blobs(), angles=[30], detectors=81, source_distance=70)[0]
    slants = np.arctan(offsets / 70)
    parallel = dp.project(blobs(), angles=30 + np.degrees(slants), detectors=81)
    expected = [
        np.interp(70 * np.sin(s), offsets, v) for s, v in zip(slants, parallel, strict=True)
    ]
    assert error(fan, expected) < 0.02


@pytest.mark.parametrize(
    ("geometry", "share"), [({}, 0.6), ({"source_distance": 100}, 0.6), ({"arc": 130}, 0.8)]
)
def test_few_views_give_far_more_than_fbp(geometry, share):
    truth = dp.phantom(64)
    sinogram = with_noise(dp.project(truth, 20, **geometry), 0.2)
    result = dp.reconstruct(sinogram, steps=200, threads=1, **geometry)
    assert error(result, truth) < share * error(dp.reconstruct(sinogram, "fbp", **geometry), truth)


def test_many_noisy_views_are_not_overfitted():
    truth = shapes() * (blobs() > 0)
    sinogram = with_noise(dp.project(truth, 90), 1)
    result = dp.reconstruct(sinogram, steps=400, threads=1)
    assert error(result, truth) < 0.5 * error(dp.reconstruct(sinogram, "fbp"), truth)


def test_hounsfield_units_keep_their_negative_values():
    truth = 1000 * blobs() - 1000
    assert error(dp.reconstruct(dp.project(truth, 30), steps=100, threads=1), truth) < 0.02


def test_a_stack_of_sinograms_with_a_dead_detector(deepprior):
    truth = np.stack([blobs(), blobs().T, 0 * blobs()])
    sinograms = dp.project(truth, 40)
    sinograms[:, :, 25] = np.nan
    np.save("views.npy", sinograms)
    for how in [("--method", "fbp"), QUICK]:
        deepprior("reconstruct", "views.npy", "-fo", "out.npy", *how)
        assert error(np.load("out.npy"), truth) < 0.06


def test_inpainting_keeps_known_pixels_and_fills_the_rest(deepprior):
    truth = np.uint8(255 * np.dstack([shapes(), shapes().T, 1 - shapes()]))
    known = np.random.default_rng(0).random((64, 64)) < 0.5
    known[20:32, 18:34] = False
    Image.fromarray(truth * known[..., None]).save("holes.png")
    Image.fromarray(known).save("mask.png")
    deepprior("inpaint", "holes.png", "--mask", "mask.png", "-o", "out.png", *QUICK)
    result = np.asarray(Image.open("out.png"))
    assert np.array_equal(result[known], truth[known])
    assert error(result, truth) < 0.03
    assert np.array_equal(dp.inpaint(truth, known, steps=200, threads=2), result)


def test_inpainting_fills_nan_at_any_scale():
    for scale in (1e-25, 1e25):
        truth = np.float64(shapes()) * scale
        holes = np.where(np.eye(64), np.nan, truth)
        result = dp.inpaint(holes, np.ones((64, 64)), steps=30, threads=1)
        assert error(result, truth) < 0.01
        assert np.array_equal(result[~np.isnan(holes)], truth[~np.isnan(holes)])


def test_upscaling_undoes_pillows_lanczos_and_keeps_the_geometry(deepprior):
    small = Image.fromarray(shapes()).resize((16, 16), Image.LANCZOS)
    nibabel.save(nibabel.Nifti1Image(np.asarray(small).T, np.diag([2, 2, 5, 1])), "small.nii")
    deepprior("upscale", "small.nii", "--factor", 4, "-o", "large.nii", *QUICK)
    large = nibabel.load("large.nii")
    assert np.allclose(large.affine[:2], [[0.5, 0, 0, -0.75], [0, 0.5, 0, -0.75]])
    result = np.float32(large.get_fdata()).reshape(64, 64).T
    assert error(np.asarray(Image.fromarray(result).resize((16, 16), Image.LANCZOS)), small) < 1e-3
    plain = np.asarray(small.resize((64, 64), Image.LANCZOS))
    assert error(result, shapes()) < 0.8 * error(plain, shapes())
    assert np.array_equal(dp.upscale(np.asarray(small), 4, steps=200), result)


# Beside a black surround, the outermost pixels could belong to either side.
@pytest.mark.parametrize(("edges", "share"), [("reflect", 0.5), ("wrap", 0.5), ("constant", 0.7)])
def test_deblurring_needs_no_rule_for_the_edges(deepprior, edges, share):
    kernel = np.tril(np.ones((6, 5)))
    blurred = with_noise(ndimage.convolve(shapes(), kernel / kernel.sum(), mode=edges), 0.005)
    np.save("blurred.npy", blurred)
    np.savetxt("psf.txt", kernel)
    record = deepprior.json("deblur", "blurred.npy", "--psf", "psf.txt", "-o", "out.npy", *QUICK)
    assert record["method"] == "dip" and record["sigma"] == pytest.approx(0.005, rel=0.2)
    assert error(np.load("out.npy"), shapes()) < share * error(blurred, shapes())


def test_deblurring_does_not_blow_up_smooth_noise():
    noise = ndimage.gaussian_filter(with_noise(0 * shapes(), 0.06), 0.9)
    blurred = ndimage.gaussian_filter(shapes(), 1.6) + noise
    result = dp.deblur(blurred, 1.6, steps=200, threads=1)
    assert error(result, shapes()) < 1.2 * error(blurred, shapes())


def test_records_report_and_stopping_at_the_best_psnr(deepprior, tmp_path):
    np.save("truth.npy", blobs())
    np.save("views.npy", with_noise(dp.project(blobs(), 12), 0.3))
    sides = ("--curve", "curve.csv", "--report", "page.html", "--truth", "truth.npy")
    record = deepprior.json(
        "reconstruct", "views.npy", "-o", "a.npy", "--stop", "truth", *sides, *QUICK
    )
    curve = np.genfromtxt("curve.csv", delimiter=",", names=True)
    assert list(curve["step"]) == list(range(1, 201))
    assert record["psnr"] >= curve["psnr_averaged"].max() - 1e-3
    assert json.dumps(record["stop_reason"]) in (tmp_path / "page.html").read_text()


def test_a_stopped_fit_gives_its_estimate_so_far():
    with pytest.warns(dp.ResultWarning, match="rough estimate"):
        result = dp.reconstruct(dp.project(blobs(), 20), progress=lambda _: False)
    assert error(result, blobs()) < 0.1


def variation(image):
    return np.abs(np.diff(image)).mean()


def test_total_variation_smooths():
    noisy = with_noise(shapes(), 0.1)
    plain, smooth = (dp.deblur(noisy, 1, tv=tv, steps=60, threads=1) for tv in (0, 100))
    assert variation(smooth) < 0.9 * variation(plain)
    paper = {"method": "paper", "stop": "none", "steps": 25, "init": 1111, "average": 0}
    plain, smooth = (dp.denoise(noisy, tv=tv, threads=1, **paper) for tv in (0, 0.3))
    assert variation(smooth) < 0.7 * variation(plain)


@pytest.mark.parametrize(
    "text",
    [
        "0\n22.5\n90\n",
        "0, 22.5, 90",
        "\ufeffangle\r\n0\r\n\r\n22.5\r\n90 # last\r\n",
        "0;22,5;90",
        "[ 0.  22.5 90. ]",
        "0°\t2.25e1°\t+90°",
    ],
)
def test_angles_as_people_write_them(deepprior, tmp_path, text):
    np.save("image.npy", blobs())
    np.save("angles.npy", [0, 22.5, 90])
    (tmp_path / "angles.txt").write_bytes(text.encode())
    for angles in ("angles.txt", "angles.npy"):
        deepprior("project", "image.npy", "--angles", angles, "-fo", "views.npy")
        assert np.array_equal(np.load("views.npy"), dp.project(blobs(), angles=[0, 22.5, 90]))


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?"])
def test_a_spreadsheets_failed_cell_is_no_comment(deepprior, tmp_path, cell):
    np.save("image.npy", blobs())
    (tmp_path / "angles.txt").write_text(f"#ANGLES\n0\n{cell}\n90\n")
    message = deepprior.refuses("project", "image.npy", "--angles", "angles.txt", "-o", "views.npy")
    assert f'line 3: "{cell}"' in message


@pytest.mark.parametrize(
    ("call", "side", "status", "expected"),
    [
        ("inpaint --mask side.txt", np.ones((30, 20)), 1, ["20 x 30", "30 x 20"]),
        ("inpaint --mask side.txt", np.zeros((20, 30)), 1, ["zero everywhere"]),
        ("deblur --psf side.txt", np.ones((21, 5)), 1, ["20 x 30", "21 x 5"]),
        ("deblur --psf side.txt", [[1, -1]], 1, ["adds up to 0"]),
        ("deblur --psf 0", [], 2, ["deviation"]),
        ("reconstruct --angles side.txt", range(30), 1, ["20 x 30", "30 angles", "transpose"]),
        ("reconstruct --angles side.txt", np.linspace(0, np.pi, 20), 1, ["radians"]),
        ("reconstruct --angles side.txt", np.ones((20, 2)), 1, ["20 x 2"]),
        ("reconstruct --angles side.txt --arc 90", range(20), 2, ["--arc"]),
        ("reconstruct --method fbp --tv 1", [], 2, ["--tv"]),
        ("reconstruct --centre 31", [], 2, ["centre"]),
        ("reconstruct --source-distance 10", [], 2, ["too near"]),
        ("upscale --factor 2 --truth in.npy", [], 1, ["40 x 60", "20 x 30"]),
        ("project", [], 2, ["--views"]),
        ("denoise --tv 1", [], 2, ["paper"]),
    ],
)
def test_refusals_name_the_cause(deepprior, call, side, status, expected):
    np.save("in.npy", shapes()[:20, :30])
    np.savetxt("side.txt", side)
    message = deepprior.refuses(*call.split(), "in.npy", "-o", "out.npy", status=status)
    assert all(words in message for words in expected), message


def test_the_mask_is_never_overwritten(deepprior):
    np.save("in.npy", shapes())
    np.save("mask.npy", np.eye(64))
    deepprior.refuses("inpaint", "in.npy", "--mask", "mask.npy", "-fo", "mask.npy", status=None)
    assert np.array_equal(np.load("mask.npy"), np.eye(64))
