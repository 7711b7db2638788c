"""Several inputs into a folder: failures, --resume and --shard."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from images import QUICK, noisy_ct, noisy_image, write_ct
from PIL import Image

NAMES = ["a.npy", "b.npy", "c.npy"]
BATCH = ("denoise", *NAMES, "-o", "out", *QUICK)


@pytest.fixture(autouse=True)
def inputs(deepprior):
    for seed, name in enumerate(NAMES):
        np.save(name, noisy_image(seed=seed))


def results(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def written(done):
    return [line.split()[2].strip(":") for line in done.stderr.splitlines() if " wrote " in line]


def test_each_input_keeps_its_name_and_format(deepprior):
    Image.fromarray((255 * noisy_image()).astype(np.uint8)).save("photo", "PNG")
    write_ct(Path("IM1"), noisy_ct())
    write_ct(Path("scan/1"), noisy_ct())
    records = deepprior.json("denoise", "a.npy", "photo", "IM1", "scan/", "-o", "out", *QUICK)
    assert [record["input"] for record in records] == ["IM1", "a.npy", "photo", "scan"]
    formats = {p.name: deepprior.json("info", p)["format"] for p in Path("out").glob("[!.]*")}
    assert formats == {"a.npy": "NPY", "photo.png": "PNG", "IM1": "DICOM", "scan": "DICOM"}
    deepprior("denoise", "a.npy", "-o", "alone/", *QUICK)
    assert results("alone") == {"a.npy": results()["a.npy"]}


def test_one_bad_file_does_not_stop_the_rest(deepprior):
    Path("b.npy").write_text("damaged")
    done = deepprior(*BATCH, "--json", "-", status=1)
    assert sorted(results()) == ["a.npy", "c.npy"]
    ending = ["deepprior: failed: b.npy", "deepprior: 1 of 3 inputs failed"]
    assert done.stderr.splitlines()[-2:] == ending
    assert ["error" in record for record in json.loads(done.stdout)] == [False, True, False]


@pytest.mark.parametrize(
    ("words", "named"),
    [("./a.npy", "both"), ("--report r.html", "--report"), ("--method paper --init 1191", "1191")],
)
def test_a_wrong_call_fails_once(deepprior, words, named):
    assert named in deepprior.refuses("denoise", *NAMES, "-o", "out", *words.split(), status=2)


def test_inputs_in_the_output_folder_are_safe(deepprior):
    before = results(".")
    deepprior("denoise", *NAMES, "-o", ".", *QUICK, "--force", status=1)
    assert results(".") == before


def test_shards_cover_the_batch_in_any_order(deepprior):
    deepprior(*BATCH)
    first = deepprior("denoise", *NAMES, "-o", "shared", *QUICK, "--shard", "0/2")
    second = deepprior("denoise", *NAMES[1:], NAMES[0], "-o", "shared", *QUICK, "--shard", "1/2")
    assert (written(first), written(second)) == (["shared/a.npy", "shared/c.npy"], ["shared/b.npy"])
    assert results("shared") == results()


def test_resume_skips_only_what_is_the_same(deepprior):
    first = deepprior.json(*BATCH)
    assert deepprior.json(*BATCH, "--resume", "--threads", 1) == first

    Path("out/a.npy").unlink()
    assert written(deepprior(*BATCH, "--resume")) == ["out/a.npy"]

    np.save("b.npy", noisy_image(seed=9))
    Path("out/c.npy").write_text("edited")
    before = results()
    assert deepprior(*BATCH, "--resume", status=1).stderr.count("--force") == 2
    assert results() == before
    assert written(deepprior(*BATCH, "--resume", "--force")) == ["out/b.npy", "out/c.npy"]
    assert len(written(deepprior(*BATCH, "--resume", "--force", "--seed", 1))) == 3


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_resume_redoes_what_was_cut_short(deepprior, ending):
    np.save("a.npy", np.ones((8, 8)))  # needs no fit
    with deepprior.fitting(*BATCH, "--steps", 1000000, label="b.npy") as process:
        process.send_signal(ending)
    assert sorted(results()) == NAMES[: 2 if ending == signal.SIGINT else 1]
    with deepprior.fitting(*BATCH, "--steps", 1000000, "--resume", label="b.npy") as process:
        process.kill()

    rest = ("denoise", *NAMES[1:], *QUICK, "--resume", "-o")
    assert written(deepprior(*rest, "out")) == ["out/b.npy", "out/c.npy"]
    deepprior(*rest, "whole")
    assert results("whole").items() < results().items()
    assert sorted(path.name for path in Path("out").iterdir()) == [".deepprior", *NAMES]
