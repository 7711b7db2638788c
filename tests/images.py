"""Small inputs for the tests of the command and the Python package."""

import numpy as np
import pydicom

QUICK = ("--effort", "fast", "--steps", 10)
QUICK_OPTIONS = {"effort": "fast", "steps": 10}


def clean_image(height=64, width=64):
    """A bright disc on a dim ground, from 0.3 to 0.7."""
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.where(np.hypot(y, x) < 0.6, 0.7, 0.3).astype(np.float32)


def noisy_image(shape=(64, 64), seed=0, sigma=0.05):
    """The disc, in the last two axes, with white noise."""
    noise = np.random.default_rng(seed).normal(0, sigma, shape)
    return (clean_image(*shape[-2:]) + noise).astype(np.float32)


def write_ct(path, hounsfield, series=1, position=0):
    """A CT slice of a patient whose details must reach no report or record."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.SOPInstanceUID = f"1.2.3.{series}.{position + 1}"
    dataset.StudyInstanceUID = "1.2.3"
    dataset.SeriesInstanceUID = f"1.2.3.{series}"
    dataset.SeriesNumber = series
    dataset.Modality = "CT"
    dataset.PatientName = dataset.PatientID = dataset.SeriesDescription = "CONFIDENTIAL"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.ImagePositionPatient = [0, 0, 2 * position]
    dataset.PixelSpacing = [0.5, 0.5]
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1024
    stored = np.rint(hounsfield + 1024).clip(0).astype(np.uint16)
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def noisy_ct(seed=0, side=64):
    """Soft tissue at 100 HU in air at -900, with noise of 20 HU."""
    return 2500 * noisy_image((side, side), seed, sigma=0.008) - 1650
