"""The command `sweep`, its folder and its report."""

import csv
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from browser import browse
from images import clean_image

import deepprior as dp

SMALL = ("a.npy", "--sigma", 0.1, "--inits", "1111,4x31", "--steps", 6, "--quiet")
STORED = Path(__file__).parent / "stored" / "sweep-1"


@pytest.fixture(autouse=True)
def image(deepprior):
    np.save("a.npy", clean_image(24, 32))


def rows(folder):
    """Without the seconds."""
    with Path(folder, "results.csv").open(newline="") as file:
        head, *body = csv.reader(file)
    assert ",".join(head) == "image,init,seed,best_psnr,best_step,final_psnr,seconds"
    return [row[:-1] for row in body]


def test_sharded_resumed_and_whole_sweeps_agree(deepprior):
    deepprior("sweep", *SMALL, "-o", "whole", "--threads", 2)
    assert [row[1] for row in rows("whole")] == ["1111", "4131", "4231", "4331", "4431"]

    call = [deepprior.path, "sweep", *map(str, SMALL), "-o", "shards", "--threads", "1", "--shard"]
    shards = [subprocess.Popen([*call, f"{i}/3"]) for i in range(3)]
    assert [shard.wait(120) for shard in shards] == [0, 0, 0]
    assert rows("shards") == rows("whole")

    lost, damaged, *kept = sorted(Path("shards/runs").iterdir())
    lost.unlink()
    damaged.write_text(damaged.read_text()[:300])
    times = [path.stat().st_mtime_ns for path in kept]
    deepprior("sweep", *SMALL, "-o", "shards", "--threads", 3)
    assert rows("shards") == rows("whole")
    assert [path.stat().st_mtime_ns for path in kept] == times


def test_a_row_is_what_denoise_gives(deepprior):
    deepprior("noise", "a.npy", "--sigma", 0.1, "--clip", "-o", "n.npy")
    words = ("--init", 1111, "--steps", 8, "--seed", 1, "--stop", "none", "--curve", "c.csv")
    deepprior("denoise", "n.npy", "--method", "paper", "--truth", "a.npy", *words, "-o", "d.npy")
    curve = np.loadtxt("c.csv", delimiter=",", skiprows=1)[:, 2]
    for folder, source in (("s", ("a.npy", "--sigma", 0.1)), ("t", ("n.npy", "--truth", "a.npy"))):
        deepprior("sweep", *source, "--inits", 1111, "--steps", 8, "--seeds", 2, "-o", folder)
        expected = [1, curve.max(), curve.argmax() + 1, curve[-1]]
        assert [float(cell) for cell in rows(folder)[1][2:]] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_finished_runs_outlive_the_process(deepprior, how, status):
    words = ["sweep", "a.npy", "--sigma", "0.1", "--steps", "5", "-o", "s", "--threads", "1"]
    with subprocess.Popen([deepprior.path, *words], stderr=subprocess.DEVNULL) as sweep:
        while not list(Path("s").glob("runs/0*.json")) and sweep.poll() is None:
            time.sleep(0.02)
        sweep.send_signal(how)
    assert sweep.returncode == status
    assert "0 new runs, 1 from before" in deepprior(*words, "--shard", "0/256").stderr
    assert 1 <= len(rows("s")) < 256


def test_other_settings_are_refused(deepprior):
    words = ("--sigma", 0.1, "--inits", 1111, "--steps", 1, "-o", "s")
    deepprior("sweep", "a.npy", *words)
    assert "--lr" in deepprior.refuses("sweep", "a.npy", *words, "--lr", 0.01)
    np.save("a.npy", 1 - clean_image(24, 32))
    assert "other images" in deepprior.refuses("sweep", "a.npy", *words)
    Path("s/sweep.json").unlink()
    assert "not from a sweep" in deepprior.refuses("sweep", "a.npy", *words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--inits", "1115"), "four digits"),
        (("--inits", "11111"), "four digits"),
        (("--inits", ","), "four digits"),
        (("--prune",), "sigma or a truth"),
        (("--sigma", 0.1, "--truth", "a.npy"), "sigma or a truth"),
        (("a.npy",), "rename"),
    ],
)
def test_wrong_calls(deepprior, words, cause):
    assert cause in deepprior.refuses("sweep", "a.npy", *words, "-o", "s", status=2)


def test_a_truth_without_values_is_refused(deepprior):
    np.save("empty.npy", np.full_like(np.load("a.npy"), np.nan))
    words = ("--truth", "empty.npy", "--inits", 1111, "--steps", 2, "-o", "s")
    assert "no pixel is finite" in deepprior.refuses("sweep", "a.npy", *words)


def test_a_folder_of_format_1_opens_whole(deepprior):
    shutil.copytree(STORED, "s")
    expected = Path("s/results.csv").read_text()
    Path("s/results.csv").unlink()
    words = ("s/ramp.npy", "--sigma", 0.1, "--inits", "1111,4431", "--steps", 3, "-o", "s")
    assert "0 new runs, 2 from before" in deepprior("sweep", *words).stderr
    assert Path("s/results.csv").read_text() == expected


PAGE = """
    const cells = id => [...document.querySelectorAll(`#${id} td`)].map(cell => cell.textContent);
    const count = selector => document.querySelectorAll(selector).length;
    return {
      sections: [...document.querySelectorAll("section")].map(section => section.id),
      ranges: cells("ranges"), effects: cells("effects"), injected: count("img"),
      canvases: count("canvas"), boxes: count("#steps rect"),
    }"""


def test_the_report_and_the_table_keep_names_as_text(deepprior):
    name = '=<img src=x onerror=alert(1)>,"b".npy'
    np.save(name, np.stack([clean_image(24, 32) ** power for power in (1, 2, 3)], -1))
    words = ("--sigma", 0.1, "--inits", "1111,4431", "--seeds", 2, "--steps", 6, "-o", "s")
    deepprior("sweep", "a.npy", name, *words)
    table = rows("s")
    assert table[-1][0] == "'" + name
    best = np.array([float(row[3]) for row in table]).reshape(2, 2, 2)  # image, code, seed

    page = browse(PAGE, "s/report.html")
    assert len(page["sections"]) == 8 and page["injected"] == 0
    assert page["ranges"][6] == name
    assert float(page["ranges"][4]) == pytest.approx(best[0].mean(1).max(), abs=0.006)
    effect = (best[:, 0] - best.mean(1)).mean(0)
    shown = [float(part) for part in page["effects"][1].split("±")]
    assert shown == pytest.approx([effect.mean(), effect.std(ddof=1)], abs=0.007)
    assert page["canvases"] == 2 * 2 * 2 * 7 and page["boxes"] == 7


def test_without_a_truth_there_are_snapshots_and_no_psnr(deepprior):
    deepprior("sweep", "a.npy", "--inits", 4431, "--steps", 3, "-o", "s")
    assert rows("s") == [["a.npy", "4431", "0", "", "", ""]]
    assert browse(PAGE, "s/report.html")["sections"] == ["losses", "snapshots", "weights"]
    assert len(json.loads(next(Path("s/runs").iterdir()).read_text())["loss"]) == 3


def test_python_gives_the_same_rows(deepprior):
    words = ("--inits", "1111,4x31", "--steps", 6, "--prune")
    deepprior("sweep", "a.npy", "--sigma", 0.1, *words, "-o", "s")
    trials = dp.sweep([np.load("a.npy")], 0.1, inits="1111,4x31", steps=6, prune=True)
    found = [[str(trial.init), f"{trial.best_psnr:.3f}"] for trial in trials]
    assert found == [row[1:4:2] for row in rows("s")]
    assert trials[0].psnr.max() == pytest.approx(trials[0].best_psnr)
