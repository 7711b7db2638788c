"""The public test files, against their oracles."""

import csv
import hashlib
import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from scans import assert_same, converted, load, read_folder, save_images

# tifffile needs another package for these: LZW, zstd and 12 bits.
NEEDS_CODECS = ("lzw", "zstd", "12b", "predict", "tiled")


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def errors_of(path):
    """What dciodvfy finds."""
    report = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
    return {line for line in report.splitlines() if line.startswith("Error")}


def single_files(data):
    with (data / "formats/dicom_index.csv").open() as index:
        rows = list(csv.DictReader(index))
    return [row for row in rows if row["file"].startswith(("dicom/", "dicom_ct"))]


def test_dicom_values(deepprior, data):
    lossless = load(data / "formats/dicom_ct_syntaxes/LittleEndianExplicit.dcm")
    for row in single_files(data):
        slope = float(row["slope"].replace("None", "") or 1)
        intercept = float(row["intercept"].replace("None", "") or 0)
        values = converted(deepprior, data / "formats" / row["file"])
        stored = np.rint((values - intercept) / slope) + 0.0 if row["slope"] else values
        expected = row["sha256_16_of_stored_values_as_le_float64"]
        if row["file"].startswith("dicom_ct_syntaxes/JPEGProcess") and slope > 1:
            # Decoders of lossy JPEG round differently, and pydicom lacks some.
            assert np.abs(values - lossless).mean() < 20, row["file"]
        elif not expected.startswith("not decoded"):
            digest = hashlib.sha256(stored.astype("<f8").tobytes()).hexdigest()
            assert digest[:16] == expected, row["file"]


def test_derived_files_add_no_error(deepprior, data):
    need("dciodvfy")
    for row in single_files(data):
        source = data / "formats" / row["file"]
        values = converted(deepprior, source)
        assert_same(converted(deepprior, source, to="out.dcm"), values)
        if "Deflated" in row["file"] or "_dfl" in row["file"]:
            continue  # dciodvfy cannot read the source
        # A source's UID is cited as it is, even an invalid one.
        cited = pydicom.dcmread(source).get("SOPInstanceUID") or "none cited"
        assert all(cited in line for line in errors_of("out.dcm") - errors_of(source)), row["file"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ExplVR_BigEndNoMeta.dcm", "Plan"),
        ("ExplVR_LitEndNoMeta.dcm", "Plan"),
        ("MR_truncated.dcm", "truncated"),
        ("no_meta.dcm", "does not start as a DICOM file"),
        ("rtplan.dcm", "RTPlan"),
        ("rtstruct.dcm", "RTStructureSet"),
    ],
)
def test_refusals_name_the_cause(deepprior, data, name, cause):
    assert cause in deepprior.refuses(
        "convert", data / "formats/dicom_refuse" / name, "-o", "a.npy"
    )


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("ge_head_tilt", [12]),
        ("philips_phantom_study", [1, 6, 6]),
        ("tiny_pcir", [1, 1, 1, 1, 1, 4, 5]),
    ],
)
def test_folders_become_derived_series(deepprior, data, name, lengths):
    need("dciodvfy")
    folder = data / "formats/dicom_series" / name
    files = [pydicom.dcmread(path) for path in folder.rglob("*") if path.is_file()]
    sources = {image.get("SOPInstanceUID"): image for image in files}
    deepprior("convert", folder, "-o", "out")
    series = [read_folder(path) for path in {path.parent for path in Path("out").rglob("*.dcm")}]
    assert sorted(map(len, series)) == lengths
    assert len({image.SeriesInstanceUID for images in series for image in images}) == len(lengths)
    for images in series:
        heights = [image.get("ImagePositionPatient", [0] * 3)[2] for image in images]
        assert heights == sorted(heights)
        for image in images:
            source = sources[image.SourceImageSequence[0].ReferencedSOPInstanceUID]
            assert_same(image.pixel_array, source.pixel_array)
            for kept in ["ImagePositionPatient", "ImageOrientationPatient", "GantryDetectorTilt"]:
                assert image.get(kept) == source.get(kept)
            assert errors_of(image.filename) <= errors_of(source.filename)


@pytest.mark.parametrize(
    "name",
    [
        "philips_phantom_study/S1000",
        "philips_phantom_study/S2020",
        "tiny_pcir/98892001/CT5N",
        "tiny_pcir/77654033/CT2",
    ],
)
def test_nifti_agrees_with_dcm2niix(deepprior, data, name):
    need("dcm2niix")
    folder = data / "formats/dicom_series" / name
    subprocess.run(["dcm2niix", "-f", "peer", "-o", ".", folder], check=True, capture_output=True)
    assert_same(converted(deepprior, folder, to="out.nii"), load("peer.nii"))
    ours, peer = nibabel.load("out.nii").header, nibabel.load("peer.nii").header
    assert ours.get_sform() == pytest.approx(peer.get_sform(), abs=1e-3)
    assert ours.get_qform() == pytest.approx(peer.get_qform(), abs=1e-3)


def test_nifti_values(deepprior, data):
    for path in (data / "formats/nifti").iterdir():
        assert_same(converted(deepprior, path), load(path))
        assert_same(converted(deepprior, path, to="out.nii.gz"), load(path))


def test_tiff_values(deepprior, data):
    for path in (data / "formats/tiff").iterdir():
        values = converted(deepprior, path)
        deepprior("convert", path, "-o", "out.tif", "--force")
        assert_same(converted(deepprior, "out.tif"), values)
        if "palette" in path.name:
            assert_same(values, np.asarray(Image.open(path).convert("RGB")))
            continue
        with tifffile.TiffFile(path) as tiff:
            series = tiff.series[0]
            try:
                expected = series.asarray()
            except (ValueError, ImportError, NotImplementedError):
                assert any(word in path.name for word in NEEDS_CODECS)
                continue
        assert_same(values, np.moveaxis(expected, 0, 2) if series.axes == "SYX" else expected)


def as_rgba(pixels):
    """Pillow keeps only the high byte of 16-bit colour."""
    pixels = np.atleast_3d(pixels >> 8 if pixels.itemsize == 2 else pixels).astype("u1")
    return np.asarray(
        Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels).convert("RGBA")
    )


def test_png_values(deepprior, data):
    for path in (data / "formats/png").iterdir():
        values = converted(deepprior, path)
        deepprior("convert", path, "-o", "out.png", "--force")
        assert_same(converted(deepprior, "out.png"), values)
        assert values.itemsize == (2 if path.stem.endswith("16") else 1)
        with Image.open(path) as image:
            if image.mode == "I;16":
                assert_same(np.atleast_3d(values)[..., 0], np.asarray(image))
            else:
                # Pillow misreads colour keys at depths other than 8.
                channels = 3 if image.mode != "P" and "transparency" in image.info else 4
                expected = np.asarray(image.convert("RGBA"))
                assert_same(as_rgba(values)[..., :channels], expected[..., :channels])


def test_padding_comes_back_from_a_denoised_series(deepprior, data):
    folder = data / "formats/dicom_series/ge_head_tilt"
    save_images("scan", dict(enumerate(read_folder(folder)[4:7])))
    deepprior("denoise", "scan", "-o", "out", "--effort", "fast", "--steps", 50)
    for source, result in zip(read_folder("scan"), read_folder("out"), strict=True):
        padding = source.pixel_array == source.PixelPaddingValue
        assert_same(result.pixel_array == source.PixelPaddingValue, padding)
        assert padding.any() and (result.pixel_array != source.pixel_array).any()
