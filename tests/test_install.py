"""What `cmake --install` delivers, and the examples."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from conftest import BUILD, ROOT
from images import noisy_ct, noisy_image, write_ct

EXAMPLES = ROOT / "examples"


def run(*words, **options):
    return subprocess.check_output(words, text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_the_command_comes_with_its_manual_and_completion(prefix):
    assert run(prefix / "bin/deepprior", "--version").startswith("deepprior ")
    assert (prefix / "share/man/man1/deepprior.1").read_text().startswith(".TH DEEPPRIOR 1")
    assert "complete " in (prefix / "share/bash-completion/completions/deepprior").read_text()


def test_the_library_exports_the_header_and_no_more(prefix):
    header = (prefix / "include/deepprior.h").read_text()
    declared = re.findall(r"^DP_API [^(]*?(\w+)\(", header, re.M)
    library = next(prefix.rglob("libdeepprior.so.*.*.*"))
    assert sorted(run("nm", "-D", "--defined-only", library).split()[2::3]) == sorted(declared)


def test_the_c_example_builds_both_ways_and_runs(prefix, tmp_path):
    found = {**os.environ, "PKG_CONFIG_PATH": next(prefix.rglob("pkgconfig"))}
    flags = run("pkg-config", "--cflags", "--libs", "deepprior", env=found).split()
    run("cc", EXAMPLES / "denoise.c", *flags, "-o", tmp_path / "by-pkg-config")

    run("cmake", "-S", EXAMPLES, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    before, after = map(float, re.findall(r"([\d.]+) dB", run(tmp_path / "denoise")))
    assert after > before + 3


def test_the_pydicom_example(deepprior):
    write_ct(Path("slice.dcm"), noisy_ct())
    run(sys.executable, EXAMPLES / "with_pydicom.py", "slice.dcm", "clean.npy")
    centre = np.load("clean.npy")[24:40, 24:40]
    assert centre.mean() == pytest.approx(100, abs=5) and centre.std() < 10


def test_the_nibabel_example(deepprior):
    affine = np.diag([0.5, 0.5, 2, 1])
    nibabel.Nifti1Image(noisy_image((4, 64, 64)).T, affine).to_filename("scan.nii.gz")
    example = (sys.executable, EXAMPLES / "with_nibabel.py", "scan.nii.gz", "clean.nii.gz")
    assert "100%" in run(*example, stderr=subprocess.STDOUT)
    clean = nibabel.load("clean.nii.gz")
    assert np.array_equal(clean.affine, affine)
    assert clean.get_fdata()[24:40, 24:40].std() < 0.025
