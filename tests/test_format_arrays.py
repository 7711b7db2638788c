"""NPY, NIfTI, and what holds for every format."""

import gzip
import itertools
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scans import assert_same, converted, load, random_array, save

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
TYPES = {
    ".npy": [*INTEGERS, "?", "f2", "f4", "f8", "g"],
    ".tif": [*INTEGERS, "f2", "f4", "f8"],
    ".nii": [*INTEGERS, "f4", "f8"],
    ".nii.gz": ["i2", "f8"],
    ".png": ["u1", "u2"],
    ".dcm": ["u1", "u2", "i2"],
}
# Too little to change a float, but it sends every pixel through a scan's read and write.
NO_NOISE = ["--sigma", "1e-60", "--force"]


@pytest.mark.parametrize(("suffix", "dtype"), [(s, t) for s in TYPES for t in TYPES[s]])
def test_random_arrays_come_back_exactly(deepprior, suffix, dtype):
    rng = np.random.default_rng(list((suffix + dtype).encode()))
    flat = suffix in (".png", ".dcm")
    for seed in range(3):
        stack = rng.integers(2, 5, 0 if flat else seed)
        sides = [(1, 1), (rng.integers(1, 50), rng.integers(5, 50)), (7, 301)][seed]
        array = random_array((*stack, *sides), dtype, seed)
        if array.dtype.kind == "f" and seed:
            array.flat[:3] = np.nan, np.inf, -np.inf
        np.save("in.npy", array)
        assert_same(converted(deepprior, "in.npy", to="a" + suffix).squeeze(), array.squeeze())
        deepprior("noise", "a" + suffix, "-o", "b" + suffix, *NO_NOISE)
        result = converted(deepprior, "b" + suffix)
        assert_same(result, array)
        assert result.dtype == array.dtype


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u8"])
def test_changed_pixels_are_rounded_and_clamped(deepprior, dtype):
    np.save("float.npy", np.zeros((40, 50), "f4"))
    np.save("typed.npy", np.zeros((40, 50), dtype))
    deepprior("noise", "float.npy", "--sigma", 5, "-o", "noise.npy")
    said = deepprior("noise", "typed.npy", "--sigma", 5, "-o", "out.npy").stderr
    noise = np.load("noise.npy")
    if dtype[0] != "f":
        noise = np.rint(noise)
    if dtype[0] == "u":
        assert f"{(noise < 0).sum()} pixels" in said
        noise = noise.clip(0)
    assert_same(np.load("out.npy"), noise.astype(dtype))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", ["XY", "CYX", "YXZ", "ZYXC", "ZCYX", "XYZT", "YTCXZ"])
def test_npy_axes_in_any_order(deepprior, axes, order):
    sizes = {"T": 2, "Z": 4, "Y": 5, "X": 6, "C": 3}
    array = np.asarray(random_array([sizes[a] for a in axes], ">u2"), order=order)
    np.save("in.npy", array)
    upright = array.transpose([axes.index(a) for a in "TZYXC" if a in axes])
    assert_same(converted(deepprior, "in.npy", "--axes", axes, to="out.tif"), upright)
    deepprior("noise", "in.npy", "--axes", axes, "-o", "out.npy", *NO_NOISE)
    assert Path("out.npy").read_bytes()[128:] == Path("in.npy").read_bytes()[128:]
    assert_same(np.load("out.npy"), array)


def test_npy_larger_than_its_buffers_is_transposed(deepprior):
    array = random_array((1100, 1000, 5), "u8")
    np.save("in.npy", array)
    assert_same(
        converted(deepprior, "in.npy", "--axes", "YXZ", to="a.nii"), np.moveaxis(array, 2, 0)
    )
    assert_same(converted(deepprior, "in.npy", "--axes", "YXZ"), array)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((4, 4), complex), "complex"),
        (np.zeros((4, 4), object), "objects"),
        (np.zeros((4, 4), "i2,f4"), "records"),
        (np.zeros(9), "1-dimensional"),
        (np.zeros((0, 5)), "no pixels"),
    ],
)
def test_npy_that_is_no_image(deepprior, array, cause):
    np.save("in.npy", array)
    assert cause in deepprior.refuses("convert", "in.npy", "-o", "out.npy")


@pytest.mark.parametrize("axes", ["YX", "ZZX", "ZYQ", "TZC"])
def test_axes_that_do_not_fit(deepprior, axes):
    np.save("in.npy", np.zeros((2, 5, 6)))
    assert "--axes" in deepprior.refuses("info", "in.npy", "--axes", axes, status=2)


@pytest.mark.parametrize(
    ("kind", "order", "suffix"),
    list(itertools.product([nibabel.Nifti1Image, nibabel.Nifti2Image], "<>", [".nii", ".nii.gz"])),
)
def test_nifti_keeps_its_header_and_scale(deepprior, kind, order, suffix):
    stored = random_array((6, 5, 4, 3), "i2") // 2
    image = kind(stored, np.diag([2, 3, 4, 1]), kind.header_class(endianness=order), dtype="i2")
    image.header.set_slope_inter(0.3, -7)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    source, result = "in" + suffix, "out" + suffix
    nibabel.save(image, source)
    assert_same(converted(deepprior, source), load(source))
    assert deepprior.json("info", source)["geometry"]["spacing"] == [2, 3, 4]

    deepprior("noise", source, "--sigma", 3, "-o", result)
    assert (load(result) - load(source)).std() == pytest.approx(3, rel=0.15)
    read = gzip.decompress if suffix.endswith("gz") else bytes
    before, after = (read(Path(name).read_bytes()) for name in (source, result))
    assert after[: -stored.nbytes] == before[: -stored.nbytes]


def test_nifti_gzip_is_read_and_not_its_neighbour(deepprior):
    save("a.nii", np.zeros((2, 3, 5), "u1"))
    save("a.nii.gz", np.ones((2, 3, 5), "u1"))
    assert converted(deepprior, "a.nii.gz").all()


def test_long_sides_need_nifti_2(deepprior):
    array = random_array((2, 2, 40000), "u1")
    np.save("in.npy", array)
    assert_same(converted(deepprior, "in.npy", to="out.nii"), array)


def test_format_comes_from_the_content(deepprior):
    array = random_array((5, 6), "u1")
    save("in.tif", array)
    Path("in.tif").rename("in.png")
    assert_same(converted(deepprior, "in.png"), array)


def test_values_that_do_not_fit_need_a_window(deepprior):
    np.save("in.npy", np.array([[-1000, -160, 0, 240, 900]], "i2"))
    assert "--window" in deepprior.refuses("convert", "in.npy", "-o", "out.png", status=2)
    said = deepprior("convert", "in.npy", "--window", "40,400", "-o", "out.png").stderr
    assert load("out.png").tolist() == [[0, 0, 102, 255, 255]]
    assert "2 pixels" in said


def test_values_that_fit_are_not_stretched(deepprior):
    array = np.array([[0, 3, 4000]], "i4")
    np.save("in.npy", array)
    assert_same(converted(deepprior, "in.npy", to="out.png"), array)
