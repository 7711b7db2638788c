"""PNG, JPEG and TIFF."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from scans import assert_same, converted, load, random_array, save

ORIENTATION = 0x112


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("result", ["out.png", "out.tif"])
def test_alpha_is_untouched(deepprior, channels, result):
    array = random_array((9, 11, channels), "u1")
    save("in.png", array)
    deepprior("noise", "in.png", "--sigma", 20, "-o", result)
    assert_same(load(result)[..., -1], array[..., -1])
    assert (load(result)[..., 0] != array[..., 0]).mean() > 0.8
    assert "transparency" in deepprior.refuses("convert", "in.png", "-o", "out.jpg", status=2)


def test_equal_channels_are_grey(deepprior):
    grey = random_array((9, 11), "u1")
    save("in.png", np.dstack([grey] * 3))
    assert_same(converted(deepprior, "in.png"), grey)
    deepprior("noise", "in.png", "--sigma", 20, "-o", "out.png")
    assert load("out.png").shape == (9, 11, 3)
    assert not np.ptp(load("out.png"), axis=2).any()


def test_png_keeps_text_and_resolution(deepprior):
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "kept")
    Image.new("L", (4, 4)).save("in.png", pnginfo=text, dpi=(254, 254))
    deepprior("convert", "in.png", "-o", "out.png")
    with Image.open("out.png") as image:
        assert (image.info["Title"], image.info["dpi"]) == ("kept", (254, 254))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("shape", [(17, 23), (17, 23, 3)])
def test_jpeg_matches_pillow(deepprior, shape, progressive):
    Image.fromarray(random_array(shape, "u1")).save("in.jpg", progressive=progressive)
    assert np.abs(converted(deepprior, "in.jpg") - load("in.jpg").astype(int)).max() <= 1
    assert (
        np.abs(converted(deepprior, "in.jpg", to="out.jpg") - load("in.jpg").astype(int)).mean() < 2
    )


def test_orientation_survives_a_chain_of_formats(deepprior):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    Image.new("L", (8, 5)).save("0.jpg", exif=exif)
    names = ["0.jpg", "1.jpg", "2.png", "3.png", "4.tif", "5.jpg"]
    for source, result in pairwise(names):
        deepprior("convert", source, "-o", result)
    with Image.open(names[-1]) as image:
        assert (image.size, image.getexif()[ORIENTATION]) == ((8, 5), 6)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 32)},
        {"rowsperstrip": 7, "byteorder": ">"},
        {"compression": "zlib", "predictor": True},
        {"bigtiff": True},
        {"planarconfig": "separate", "tile": (16, 16)},
    ],
)
def test_tiff_layouts(deepprior, options):
    array = random_array((2, 37, 45, 3), "u2")
    stored = np.moveaxis(array, 3, 1) if "planarconfig" in options else array
    tifffile.imwrite("in.tif", stored, photometric="rgb", **options)
    assert_same(converted(deepprior, "in.tif"), array)
    assert_same(converted(deepprior, "in.tif", to="out.tif"), stored)


@pytest.mark.parametrize(
    "flavour", [{"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}]
)
def test_hyperstacks_keep_their_axes_and_description(deepprior, flavour):
    array = random_array((2, 5, 2, 6, 7), "u2")
    tifffile.imwrite("in.tif", array, byteorder=">", metadata={"axes": "TZCYX"}, **flavour)
    assert_same(converted(deepprior, "in.tif"), array)
    volumes = array.swapaxes(1, 2).reshape(4, 5, 6, 7)
    assert_same(converted(deepprior, "in.tif", to="out.nii"), volumes)
    assert_same(converted(deepprior, "in.tif", to="out.tif"), array)
    with tifffile.TiffFile("in.tif") as before, tifffile.TiffFile("out.tif") as after:
        assert after.pages[0].description == before.pages[0].description
        # ImageJ would take uncompressed planes to be adjacent.
        assert (after.pages[1].compression != 1) == after.is_imagej


def test_imagej_spacing_reaches_nifti_and_returns(deepprior):
    metadata = {"axes": "ZYX", "spacing": 30, "unit": "um"}
    array = random_array((5, 6, 7), "u1")
    tifffile.imwrite("in.tif", array, imagej=True, resolution=(0.1, 0.05), metadata=metadata)
    deepprior("convert", "in.tif", "-o", "a.nii")
    assert_same(converted(deepprior, "a.nii", to="b.tif"), array)
    assert deepprior.json("info", "b.tif")["geometry"]["spacing"] == pytest.approx(
        [0.01, 0.02, 0.03]
    )


def test_pages_of_several_sizes(deepprior):
    first, second = random_array((8, 9), "u1"), random_array((5, 6), "f4")
    tifffile.imwrite("in.tif", first)
    tifffile.imwrite("in.tif", second, append=True)
    deepprior("convert", "in.tif", "-o", "out.tif")
    assert_same(converted(deepprior, "out.tif", "--series", 2), second)
    assert "--series" in deepprior("convert", "out.tif", "-o", "first.npy").stderr
    assert_same(np.load("first.npy"), first)


def test_folder_of_slices_in_natural_order(deepprior):
    volume = random_array((12, 6, 7), "u2")
    Path("scan").mkdir()
    names = [f"bone2_{number}_16bit.tif" for number in range(1, 13)]
    for name, image in zip(names, volume, strict=True):
        save(f"scan/{name}", image)
    save("scan/bone2_preview.tif", np.zeros((3, 3), "u1"))
    Path("scan/bone2.log").write_text("[System]")
    said = deepprior("convert", "scan", "-o", "out").stderr
    assert "bone2_preview.tif" in said and "bone2.log" in said
    assert_same(np.stack([load(f"out/{name}") for name in names]), volume)
    assert_same(converted(deepprior, "scan", to="stack.tif"), volume)

    save(f"scan/{names[4]}", volume[0, 1:])
    assert names[4] in deepprior.refuses("convert", "scan", "-o", "other")
