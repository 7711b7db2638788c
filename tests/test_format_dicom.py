"""DICOM files and folders that the tests make."""

import io
import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from scans import (
    assert_same,
    converted,
    ct_image,
    load,
    physical,
    random_array,
    read_folder,
    save_images,
)

PIXELS = random_array((9, 7), "i2") // 16
VOLUME = random_array((4, 9, 7), "i2") // 16


def item(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def write(image):
    save_images(".", {"in.dcm": image})


def write_compressed(image, syntax, frames, **options):
    image.PixelData = encapsulate(frames, **options)
    image.file_meta.TransferSyntaxUID = syntax
    write(image)


def encoded(pixels, codec, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, codec, **options)
    return stream.getvalue()


@pytest.mark.parametrize("implicit", [False, True])
def test_no_preamble_and_no_extension(deepprior, implicit):
    image = ct_image(PIXELS, RescaleSlope=2, RescaleIntercept=-1024)
    del image.file_meta
    image.save_as("IM1", implicit_vr=implicit)
    assert_same(converted(deepprior, "IM1"), PIXELS * 2 - 1024)
    deepprior("convert", "IM1", "-o", "IM2")
    assert_same(pydicom.dcmread("IM2").pixel_array, PIXELS)


def test_bits_above_those_stored_are_ignored(deepprior):
    write(ct_image((PIXELS & 0x0FFF) | 0x5000, bits=12))
    assert_same(converted(deepprior, "in.dcm"), PIXELS)
    assert "clamped" in deepprior("noise", "in.dcm", "--sigma", 3000, "-o", "out.dcm").stderr
    raw = np.frombuffer(pydicom.dcmread("out.dcm").PixelData, "i2")
    assert (raw.min(), raw.max()) == (-2048, 2047)


@pytest.mark.parametrize("shape", [(3, 9, 7), (9, 7, 3), (2, 5, 7, 3)])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_rle_and_odd_lengths(deepprior, shape, dtype):
    pixels = random_array(shape, dtype)
    image = ct_image(pixels)
    write(image)
    assert_same(converted(deepprior, "in.dcm", to="out.dcm"), pixels)
    image.compress(uid.RLELossless, encoding_plugin="pydicom")
    write(image)
    assert_same(converted(deepprior, "in.dcm", to="out.dcm"), pixels)


def test_jpeg_2000_frames_in_several_fragments(deepprior):
    pixels = random_array((3, 20, 24), "u2")
    frames = [encoded(frame, "JPEG2000", no_jp2=index > 0) for index, frame in enumerate(pixels)]
    write_compressed(
        ct_image(pixels), uid.JPEG2000Lossless, frames, fragments_per_frame=3, has_bot=False
    )
    assert_same(converted(deepprior, "in.dcm"), pixels)


def test_jpeg_2000_that_states_too_few_tile_parts(deepprior):
    sample = pydicom.data.get_testdata_file("GDCMJ2K_TextGBR.dcm", download=False)
    stream = next(pydicom.encaps.generate_frames(pydicom.dcmread(sample).PixelData))
    mended, parts = re.subn(rb"(?s)(\xff\x90\x00\x0a.{7})\x05", b"\\1\x06", stream)
    assert parts > 0
    assert_same(converted(deepprior, sample), np.asarray(Image.open(io.BytesIO(mended))))


def test_colour_jpeg_becomes_rgb_and_stays_marked_lossy(deepprior):
    pixels = random_array((16, 24, 3), "u1")
    stream = encoded(pixels, "JPEG", subsampling=0)
    image = ct_image(pixels, PhotometricInterpretation="YBR_FULL_422")
    write_compressed(image, uid.JPEGBaseline8Bit, [stream])
    expected = np.asarray(Image.open(io.BytesIO(stream)))
    assert np.abs(converted(deepprior, "in.dcm", to="out.dcm") - expected).max() <= 1
    result = pydicom.dcmread("out.dcm")
    assert (result.PhotometricInterpretation, result.LossyImageCompression) == ("RGB", "01")


@pytest.mark.parametrize(("model", "share"), [("YBR_FULL", 3), ("YBR_FULL_422", 2)])
def test_uncompressed_ycbcr(deepprior, model, share):
    image = ct_image(random_array((4, 6, 3), "u1"), PhotometricInterpretation=model)
    image.PixelData = image.PixelData[: 24 * share]
    write(image)
    assert np.abs(converted(deepprior, "in.dcm") - load("in.dcm")).max() <= 1


def test_palette_becomes_rgb(deepprior):
    indices, table = random_array((5, 6), "u1"), random_array((3, 256), "u2")
    image = ct_image(indices, PhotometricInterpretation="PALETTE COLOR")
    for colour, entries in zip(["Red", "Green", "Blue"], table, strict=True):
        image.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        image.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries.tobytes())
    write(image)
    assert_same(converted(deepprior, "in.dcm", to="out.dcm"), table.T[indices] >> 8)


@pytest.mark.parametrize(
    ("syntax", "name"), [(uid.MPEG4HP41, "MPEG-4"), (uid.HTJ2K, "High-Throughput")]
)
def test_missing_codec_is_named(deepprior, syntax, name):
    write_compressed(ct_image(PIXELS), syntax, [b"\0" * 64])
    assert name in deepprior.refuses("convert", "in.dcm", "-o", "out.npy")


def test_compressed_frame_smaller_than_claimed(deepprior):
    pixels = random_array((16, 16), "u1")
    write_compressed(ct_image(pixels), uid.JPEGBaseline8Bit, [encoded(pixels[:8], "JPEG")])
    assert "do not match" in deepprior.refuses("convert", "in.dcm", "-o", "out.npy")


def test_enhanced_frames_have_their_own_scale_and_place(deepprior):
    places, slopes = [4, 0, 6, 2], [1, 0.5, 2, 3]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-z)],
            CTImageFrameTypeSequence=[item(FrameType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"])],
        )
        for z, slope in zip(places, slopes, strict=True)
    ]
    write(
        ct_image(
            VOLUME, SOPClassUID=uid.EnhancedCTImageStorage, PerFrameFunctionalGroupsSequence=groups
        )
    )
    values = (VOLUME.T * slopes - places).T
    assert_same(converted(deepprior, "in.dcm"), values)
    assert_same(converted(deepprior, "in.dcm", to="out.tif"), values[np.argsort(places)])

    deepprior("noise", "in.dcm", "--sigma", 10, "-o", "out.dcm")
    assert (converted(deepprior, "out.dcm") - values).std() == pytest.approx(10, rel=0.15)
    frame = pydicom.dcmread("out.dcm").PerFrameFunctionalGroupsSequence[3]
    assert frame.CTImageFrameTypeSequence[0].FrameType[:2] == ["DERIVED", "PRIMARY"]


def test_derived_header(deepprior):
    source = ct_image(PIXELS, SpecificCharacterSet="ISO_IR 192", SeriesDescription="Sch" + "ä" * 30)
    source.add_new("LargestImagePixelValue", "SS", 2047)
    source.add_new(0x7FE10010, "LO", "AFTER THE PIXELS")
    write(source)
    for name, seed in [("a.dcm", 1), ("again.dcm", 1), ("b.dcm", 2)]:
        deepprior("noise", "in.dcm", "--sigma", 5, "--seed", seed, "-o", name)
    result, other = pydicom.dcmread("a.dcm"), pydicom.dcmread("b.dcm")
    assert Path("a.dcm").read_bytes() == Path("again.dcm").read_bytes()
    for keyword in ["SOPInstanceUID", "SeriesInstanceUID"]:
        assert len({image[keyword].value for image in (source, result, other)}) == 3
        assert result[keyword].value.is_valid
    for kept in ["StudyInstanceUID", "FrameOfReferenceUID", "PatientName", 0x7FE10010]:
        assert result[kept] == source[kept]
    assert result.file_meta.MediaStorageSOPInstanceUID == result.SOPInstanceUID
    assert result.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert result.ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
    assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert result.SeriesDescription.startswith("Sch") and "\ufffd" not in result.SeriesDescription
    assert result.SeriesDescription != source.SeriesDescription
    assert "LargestImagePixelValue" not in result
    assert "Secret" not in deepprior("info", "in.dcm").stdout


def test_folder_is_split_and_ordered_by_position(deepprior):
    places = [5, -3, 0, 1]
    axial = {
        f"IM{i}": ct_image(VOLUME[i], z, InstanceNumber=i, RescaleSlope=i + 1, RescaleIntercept=0)
        for i, z in enumerate(places)
    }
    localizer = ct_image(PIXELS, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="2.25.9")
    report.file_meta = localizer.file_meta
    save_images("scan", {**axial, "LOC": localizer, "SR": report})
    save_images("scan/more", {"IM0": ct_image(PIXELS[1:], series=2)})
    shutil.copy("scan/IM1", "scan/more/copy")
    Path("scan/notes.txt").write_text("hello")
    Path("scan/viewer.idx").write_bytes(b"\x08\0\0\0" * 50)

    said = deepprior("convert", "scan", "-o", "out").stderr
    assert all(name in said for name in ["scan/SR", "more/copy", "notes.txt", "viewer.idx"])
    series = sorted((read_folder(folder) for folder in Path("out").iterdir()), key=len)
    assert [len(images) for images in series] == [1, 1, 4]
    assert len({image.SeriesInstanceUID for images in series for image in images}) == 3
    assert [image.ImagePositionPatient[2] for image in series[2]] == sorted(places)
    expected = np.stack([physical(axial[f"IM{i}"]) for i in np.argsort(places)])
    assert_same(np.stack([physical(image) for image in series[2]]), expected)
    assert "--series" in deepprior.refuses("convert", "scan", "-o", "out.npy", status=2)


def test_repeated_positions_are_volumes(deepprior):
    save_images(
        "scan", {9 - i: ct_image(VOLUME[i], i % 2, AcquisitionNumber=i // 2) for i in range(4)}
    )
    assert_same(converted(deepprior, "scan"), VOLUME.reshape(2, 2, 9, 7))


@pytest.mark.parametrize("length", [0, 200, 500, -1])
def test_one_cut_slice_fails_the_folder(deepprior, length):
    save_images("scan", {f"{z}.dcm": ct_image(VOLUME[z], z) for z in range(4)})
    Path("scan/2.dcm").write_bytes(Path("scan/2.dcm").read_bytes()[:length])
    assert "2.dcm" in deepprior.refuses("convert", "scan", "-o", "out")


def test_tilted_voxels_keep_their_place_in_nifti(deepprior):
    tilted = [1, 0, 0, 0, 0.8, -0.6]
    save_images(
        "scan", {z: ct_image(VOLUME[z], 3 * z, ImageOrientationPatient=tilted) for z in range(4)}
    )
    assert_same(converted(deepprior, "scan", to="out.nii"), VOLUME[:, ::-1])
    column, row, z = 5, 2, 3
    patient = np.array([-10 + 0.75 * column, -20 + 0.4 * row, 3 * z - 0.3 * row, 1])
    placed = nibabel.load("out.nii").affine @ [column, 8 - row, z, 1]
    assert placed == pytest.approx(patient * [-1, -1, 1, 1], abs=1e-4)
