"""Denoises one CT slice into an array of HU: python with_pydicom.py slice.dcm clean.npy

To write DICOM, use the command, which makes a proper derived series.
"""

import sys

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_rescale

import deepprior

source, target = sys.argv[1:]
dataset = pydicom.dcmread(source)
hounsfield = apply_rescale(dataset.pixel_array, dataset)
result = deepprior.fit(hounsfield, effort="fast")
np.save(target, result.image)
print(f"The noise was {result.record['sigma']:.1f} HU")
