"""Denoises a NIfTI volume, with a progress bar: python with_nibabel.py scan.nii.gz clean.nii.gz"""

import sys

import nibabel
from tqdm import tqdm

import deepprior

source, target = sys.argv[1:]
scan = nibabel.Nifti1Image.from_filename(source)
slices = scan.get_fdata(dtype="float32").T  # nibabel's axes are x, y, z; slices go first
with tqdm(total=100) as bar:
    clean = deepprior.denoise(
        slices, effort="fast", progress=lambda state: bar.update(int(100 * state.done) - bar.n)
    )
nibabel.Nifti1Image(clean.T, scan.affine, scan.header).to_filename(target)
