"""Damaged inputs, full disks and kills: a clear error, and nothing lost."""

import resource
import struct
import subprocess
import time
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scans import assert_same, ct_image, load, random_array, save, save_images

SUFFIXES = [".npy", ".png", ".jpg", ".tif", ".nii", ".nii.gz", ".dcm"]
IMAGE = random_array((64, 64), "u1")


def save_series(folder, count=3, pixels=IMAGE):
    save_images(folder, {f"{z}.dcm": ct_image(pixels, z) for z in range(count)})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_cut_at_ten_lengths(deepprior, suffix):
    path = Path("in" + suffix)
    save(path.name, IMAGE)
    whole = path.read_bytes()
    for length in [0, 3, 20, 140, 400, *(len(whole) * n // 5 for n in (2, 3, 4)), -9, -1]:
        path.write_bytes(whole[:length])
        assert path.name in deepprior.refuses("convert", path, "-o", "out.npy")


def test_cut_stack_is_not_a_shorter_stack(deepprior):
    np.save("in.npy", np.stack([IMAGE] * 5))
    deepprior("convert", "in.npy", "-o", "in.tif")
    whole = Path("in.tif").read_bytes()
    for length in range(1, 10):
        Path("in.tif").write_bytes(whole[: len(whole) * length // 10])
        assert "truncated" in deepprior.refuses("convert", "in.tif", "-o", "out.npy")


def claim(suffix, shape):
    """A small file whose header claims `shape`."""
    path = Path("in" + suffix)
    if suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
    elif suffix == ".nii":
        header = nibabel.Nifti2Header()
        header.set_data_shape(shape[::-1])
        path.write_bytes(header.binaryblock + bytes(64))
    elif suffix == ".dcm":
        sizes = dict(zip(["Columns", "Rows", "NumberOfFrames"], shape[::-1], strict=False))
        save_images(".", {path: ct_image(IMAGE, **sizes)})
    else:
        save(path.name, IMAGE)
        whole = path.read_bytes()
        chunk = b"IHDR" + struct.pack(">II", *shape) + whole[24:29]
        path.write_bytes(whole[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + whole[33:])
    return path


@pytest.mark.parametrize("suffix", [".npy", ".nii", ".dcm", ".png"])
def test_claims_are_checked_against_the_limits_and_the_file(deepprior, suffix):
    assert "limit" in deepprior.refuses("info", claim(suffix, (60000, 60000)))
    assert "truncated" in deepprior.refuses("info", claim(suffix, (16000, 16000)))
    if suffix != ".png":
        assert "limit" in deepprior.refuses("info", claim(suffix, (100001, 8, 8)))


@pytest.mark.parametrize("suffix", [*SUFFIXES, ""])
@pytest.mark.parametrize("room", [0, 3000])
def test_full_disk_keeps_the_old_output(deepprior, suffix, room):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    save_series("scan", 1)
    deepprior("convert", "scan", "-o", "out" + suffix)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    message = deepprior.refuses(
        "convert", "scan", "-o", "out" + suffix, "--force", preexec_fn=fill_disk
    )
    assert "free some space" in message
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("name", ["out", "out.nii.gz"])
def test_kill_leaves_no_output_and_the_next_run_tidies_up(deepprior, name):
    save_series("scan", 60, random_array((256, 256), "i2"))
    words = ["noise", "scan", "--sigma", "1", "-o", name]
    with subprocess.Popen([deepprior.path, *words]) as process:
        while process.poll() is None and not any(
            has_data(path) for path in Path().glob(".*.partial")
        ):
            time.sleep(0.001)
        process.kill()
    assert list(Path().glob(".*.partial")) and not Path(name).exists()
    deepprior(*words)
    assert {path.name for path in Path().iterdir()} == {"scan", name}


def has_data(path):
    try:
        return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    except FileNotFoundError:
        return False


def test_inputs_are_never_replaced(deepprior):
    save_series("study/scan")
    Path("link.dcm").symlink_to("study/scan/0.dcm")
    for source, result in [
        ("study/scan", "study/scan"),
        ("study/scan", "study"),
        ("study", "study/scan"),
        ("study/scan/0.dcm", "link.dcm"),
    ]:
        assert "input" in deepprior.refuses("convert", source, "-o", result, "--force")


def test_force_replaces_a_folder_of_slices_and_no_other(deepprior):
    save_series("scan", 2)
    save_series("out", 5)
    assert "--force" in deepprior.refuses("convert", "scan", "-o", "out")
    Path("out/thesis.txt").write_text("years of work")
    assert "other files" in deepprior.refuses("convert", "scan", "-o", "out", "--force")
    Path("out/thesis.txt").unlink()
    deepprior("convert", "scan", "-o", "out", "--force")
    assert len(list(Path("out").iterdir())) == 2


def test_replaced_file_stays_private(deepprior):
    save("in.png", IMAGE)
    Path("out.npy").touch(0o600)
    deepprior("convert", "in.png", "-o", "out.npy", "--force")
    assert Path("out.npy").stat().st_mode & 0o777 == 0o600
    assert_same(load("out.npy"), IMAGE)
