"""Makes and reads the files that the format tests use, without deepprior."""

from pathlib import Path

import nibabel
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import uid


def random_array(shape, dtype, seed=0):
    """Spans the whole type, so that 64-bit values need all their bits."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return (rng.normal(size=shape).astype(np.longdouble) * 100 / 3).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype.type, endpoint=True).astype(dtype)


def save(name, array):
    """Takes the axes in deepprior's order: slices, rows, columns, channels."""
    if name.endswith(".npy"):
        np.save(name, array)
    elif name.endswith(".tif"):
        tifffile.imwrite(name, array, photometric="minisblack")
    elif ".nii" in name:
        nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4), dtype=array.dtype), name)
    elif name.endswith(".dcm"):
        ct_image(array).save_as(name, enforce_file_format=True)
    else:
        Image.fromarray(array).save(name)


def load(name):
    name = str(name)
    if name.endswith(".npy"):
        return np.load(name)
    if name.endswith((".tif", ".tiff")):
        return tifffile.imread(name)
    if ".nii" in name:
        return np.asarray(nibabel.load(name, mmap=False).dataobj).T
    if name.endswith(".dcm"):
        return physical(pydicom.dcmread(name))
    with Image.open(name) as image:
        return np.asarray(image)


def converted(deepprior, source, *options, to="converted.npy"):
    deepprior("convert", source, "-o", to, "--force", *options)
    return load(to)


def assert_same(actual, expected):
    """Equal in shape and in every value, NaN included."""
    assert actual.shape == expected.shape
    assert np.array_equal(actual, expected, equal_nan=True)


def ct_image(pixels, z=0.0, series=1, bits=None, **attributes):
    image = pydicom.Dataset()
    colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    image.set_pixel_data(pixels, "RGB" if colour else "MONOCHROME2", 8 * pixels.itemsize)
    image.update(
        {
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": uid.generate_uid(entropy_srcs=[f"{series} {z} {attributes}"]),
            "StudyInstanceUID": "2.25.1",
            "FrameOfReferenceUID": "2.25.2",
            "SeriesInstanceUID": f"2.25.3{series}",
            "SeriesNumber": series,
            "Modality": "CT",
            "PatientName": "Secret^Name",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "ImagePositionPatient": [-10, -20, z],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [0.5, 0.75],
            "SliceThickness": 2,
            **({"BitsStored": bits, "HighBit": bits - 1} if bits else {}),
            **attributes,
        }
    )
    return image


def save_images(folder, images):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        image.save_as(Path(folder, str(name)), enforce_file_format=True)


def read_folder(folder):
    return [pydicom.dcmread(path) for path in sorted(Path(folder).iterdir())]


def physical(image):
    slope, intercept = image.get("RescaleSlope") or 1, image.get("RescaleIntercept") or 0
    return image.pixel_array * np.float64(slope) + np.float64(intercept)
