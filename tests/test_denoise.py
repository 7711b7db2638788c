"""`deepprior denoise` on one input: its records, its refusals, and Ctrl-C."""

import csv
import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from images import QUICK, clean_image, noisy_ct, noisy_image, write_ct
from safetensors.numpy import load_file

CALL = ("denoise", "in.npy", "-o", "out.npy")
ENDLESS = ("--steps", 1000000)  # so that a refusal which waited for the fit would time out


@pytest.fixture(autouse=True)
def inputs(deepprior):
    np.save("in.npy", noisy_image())
    np.save("truth.npy", clean_image())


def test_the_result_is_cleaner_and_its_record_true(deepprior):
    fit = ("--effort", "fast", "--steps", 150, "--seed", 2**64 - 1)
    record = deepprior.json(*CALL, *fit, "--truth", "truth.npy", "--curve", "curve.csv")
    measured = deepprior.json("compare", "out.npy", "truth.npy")
    assert measured["psnr"] > deepprior.json("compare", "in.npy", "truth.npy")["psnr"] + 3
    assert {key: record[key] for key in measured} == pytest.approx(measured)
    assert (record["method"], record["steps"], record["seed"]) == ("auto", 150, 2**64 - 1)
    assert record["options"] == {"effort": "fast", "steps": "150", "seed": str(2**64 - 1)}
    assert record["sigma"] == pytest.approx(0.05, rel=0.15)
    for key in "chosen_step", "stop_reason", "seconds", "device", "kernels", "precision", "version":
        assert record[key]
    assert len(Path("curve.csv").read_text().splitlines()) == 151


def test_paper_stops_at_the_best_step_of_its_curve(deepprior):
    paper = ("--method", "paper", "--init", 1111, "--steps", 8, "--stop", "truth", "--average", 0)
    record = deepprior.json(*CALL, *paper, "--truth", "truth.npy", "--curve", "curve.csv")
    rows = list(csv.DictReader(Path("curve.csv").read_text().splitlines()))
    assert list(rows[0]) == ["step", "loss", "psnr", "psnr_averaged"]
    assert [int(row["step"]) for row in rows] == list(range(1, 9))
    best = max(rows, key=lambda row: float(row["psnr"]))
    assert record["chosen_step"] == int(best["step"])
    assert record["psnr"] == pytest.approx(float(best["psnr"]), abs=0.001)


@pytest.mark.parametrize("method", [QUICK, ("--method", "paper", "--steps", 2)])
def test_only_the_seed_changes_the_bytes(deepprior, method):
    def result(*more):
        assert deepprior(*CALL, *method, "--force", "--quiet", *more).stdout == ""
        return Path("out.npy").read_bytes()

    first = result("--threads", 1)
    assert result("--threads", 2, "--truth", "truth.npy", "--report", "r.html") == first
    assert result("--seed", 1) != first


def test_a_saved_model_gives_the_same_result(deepprior):
    deepprior(*CALL, *QUICK, "--save-model", "m.safetensors")
    assert load_file("m.safetensors")
    again = ("denoise", "in.npy", "-o", "again.npy", "--effort", "fast")
    assert deepprior.json(*again, "--model", "m.safetensors")["steps"] == 0
    assert np.array_equal(np.load("again.npy"), np.load("out.npy"))


def test_a_4d_file_goes_volume_by_volume(deepprior):
    volumes = noisy_image((2, 4, 48, 48))
    np.save("in.npy", volumes)
    np.save("truth.npy", np.broadcast_to(clean_image(48, 48), volumes.shape))
    np.save("second.npy", volumes[1])
    record = deepprior.json(*CALL, *QUICK, "--truth", "truth.npy")
    assert [fit["volume"] for fit in record["fits"]] == [1, 2]
    assert record["psnr"] == pytest.approx(
        deepprior.json("compare", "out.npy", "truth.npy")["psnr"]
    )
    deepprior("denoise", "second.npy", "-o", "alone.npy", *QUICK)
    assert np.array_equal(np.load("alone.npy"), np.load("out.npy")[1])


def test_each_series_of_a_folder_is_denoised(deepprior):
    for series, z in (1, 0), (2, 0), (2, 1):
        write_ct(Path(f"scan/{series}-{z}"), noisy_ct(series + z), series, z)
    Path("scan/notes.txt").write_text("no image")
    done = deepprior("denoise", "scan", "-o", "clean", *QUICK, "--json", "-")
    assert "notes.txt" in done.stderr and "CONFIDENTIAL" not in done.stdout
    record = json.loads(done.stdout)
    assert (record["series"], len(record["fits"])) == (2, 2)

    def series_uids(folder):
        return [pydicom.dcmread(path).SeriesInstanceUID for path in Path(folder).rglob("*.dcm")]

    deepprior("denoise", "scan", "-o", "same", *QUICK, "--threads", 1)
    deepprior("denoise", "scan", "-o", "other", *QUICK, "--keep-noise", 0.5)
    assert (len(series_uids("clean")), len(set(series_uids("clean")))) == (3, 2)
    assert set(series_uids("same")) == set(series_uids("clean"))
    assert not set(series_uids("other")) & set(series_uids("clean"))


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--bogus", "--bogus"),
        ("--clip", "--clip"),
        ("-z", "-z"),
        ("--steps", "--steps"),
        ("--force=yes", "--force"),
        ("--steps 0", "--steps"),
        ("--steps 2.5", "--steps"),
        ("--sigma 0", "--sigma"),
        ("--sigma nan", "--sigma"),
        ("--lr 1e99", "--lr"),
        ("--seed -1", "--seed"),
        ("--keep-noise 2", "--keep-noise"),
        ("--effort fas", "normal|fast|best"),
        ("--window 40", "CENTRE,WIDTH"),
        ("--shard 2/2", "I/N"),
        ("--axes ZYX", "--axes"),
        ("--init 4431", "--method paper"),
        ("--stop auto", "--method paper"),
        ("--method paper --effort normal", "--effort"),
        ("--method paper --save-model m", "--save-model"),
        ("--method paper --init 1251", "1251"),
        ("--method paper --stop truth", "--truth"),
        ("--model m --steps 5", "--steps"),
        ("--data-range 1", "--truth"),
        ("--resume", "batch"),
        ("--json ./out.npy", "two outputs"),
        ("--json - --curve -", "two outputs"),
        ("truth.npy", "folder"),
    ],
)
def test_a_wrong_call_exits_2(deepprior, words, named):
    assert named in deepprior.refuses(*CALL, *words.split(), status=2)


@pytest.mark.parametrize("words", ["", "clean", "denoise in.npy", "denoise -o x.npy", "info a b"])
def test_an_incomplete_call_exits_2(deepprior, words):
    deepprior.refuses(*words.split(), status=2)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("missing.npy -o out.npy", "missing.npy"),
        ("empty -o out.npy", "empty"),
        ("cut.npy -o out.npy", "truncated"),
        ("text -o out.npy", "text"),
        ("in.npy -o nowhere/out.npy", "nowhere"),
        ("in.npy -o out.npy --report nowhere/r.html", "nowhere"),
        ("in.npy -o out.npy --json text", "--force"),
        ("in.npy -o out.npy --truth small.npy", "small.npy"),
        ("in.npy -o out.npy --device cuda", "CUDA"),
    ],
)
def test_bad_input_is_refused_before_the_fit(deepprior, words, named):
    Path("empty").touch()
    Path("text").write_text("not an image")
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:999])
    np.save("small.npy", clean_image(8, 8))
    assert named in deepprior.refuses("denoise", *words.split(), *ENDLESS, timeout=30)


@pytest.mark.parametrize("model", ["missing", "truth.npy", "."])
def test_a_bad_model_is_refused(deepprior, model):
    assert model in deepprior.refuses(*CALL, "--model", model)


def test_too_little_memory_is_refused(deepprior):
    np.save("in.npy", noisy_image((1024, 1024)))

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))

    paper = ("--method", "paper", "--tile", 1024, "--threads", 1, *ENDLESS)
    assert "memory" in deepprior.refuses(*CALL, *paper, preexec_fn=limit, timeout=30)


@pytest.mark.parametrize("words", ["-o in.npy", "-o truth.npy", "--json in.npy", "--curve link"])
def test_an_input_is_never_overwritten(deepprior, words):
    Path("link").symlink_to("truth.npy")
    before = [Path(name).read_bytes() for name in ("in.npy", "truth.npy")]
    done = deepprior(*CALL, *QUICK, "--truth", "truth.npy", "--force", *words.split(), status=None)
    assert done.returncode in (1, 2) and "input" in done.stderr
    assert [Path(name).read_bytes() for name in ("in.npy", "truth.npy")] == before


def test_an_output_is_replaced_only_with_force(deepprior):
    Path("out.npy").write_text("mine")
    assert "--force" in deepprior.refuses(*CALL, *QUICK)
    assert Path("out.npy").read_text() == "mine"
    deepprior(*CALL, *QUICK, "--force")
    assert np.load("out.npy").shape == (64, 64)


def test_a_hostile_name_stays_on_one_line(deepprior):
    assert "a?b?[31m" in deepprior.refuses("denoise", "a\nb\x1b[31m", "-o", "out.npy")


def test_only_a_terminal_gets_a_bar(deepprior):
    terminal, device = pty.openpty()
    subprocess.run([deepprior.path, *CALL, *map(str, QUICK)], stderr=device, check=True)
    assert b"\r\x1b[Kin.npy [" in os.read(terminal, 9999)
    os.close(terminal)
    os.close(device)
    assert "\x1b" not in deepprior(*CALL, *QUICK, "--force").stderr
    assert deepprior(*CALL, *QUICK, "--force", "--quiet").stderr == ""


@pytest.mark.parametrize("method", [(), ("--method", "paper", "--stop", "none")])
def test_ctrl_c_saves_the_best_result_so_far(deepprior, method):
    with deepprior.fitting(*CALL, *method, *ENDLESS, "--json", "run.json") as process:
        process.send_signal(signal.SIGINT)
        assert "best result so far" in process.stderr.read()
    assert process.returncode == 130
    assert np.isfinite(np.load("out.npy")).all()
    assert 0 < json.loads(Path("run.json").read_text())["steps"] < ENDLESS[1]


def test_a_second_ctrl_c_exits_at_once(deepprior):
    np.save("in.npy", noisy_image((2000, 2000)))  # seconds to apply, between the two
    with deepprior.fitting(*CALL, *ENDLESS, "--sigma", 0.05, "--threads", 1) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not Path("out.npy").exists()
