"""`gridshard pack`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, build, close, config, flip, noise, same, whole, windows, write

import gridshard
from gridshard.cli import main

VALUES = noise(8, 6, 12)
DATASET = "results/datasets/d"


def built(format="memmap", **source):
    build(config(windows(format=format), str(write("a.nc", {"a": VALUES})), **source) | {"block_size": "1KB"})


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_copy_needs_nothing_beside_it(format):
    built(format, statistics={})
    Path("empty").mkdir()
    assert main(["pack", DATASET, "empty"]) == 0
    shutil.rmtree("results")
    assert main(["pack", "empty/manifest.json", "far/away"]) == 0
    shutil.rmtree("empty")
    data = gridshard.open("far/away")
    same(whole(data)["x"][:, 0, 0], VALUES)
    close(data.statistics("x")["mean"], [VALUES.mean(dtype="f8")])
    data.save_preprocessor("model.gridshard")
    assert main(["verify", "far/away"]) == main(["info", "far/away"]) == 0
    flip(
        max(
            Path("far").rglob("*.npy" if format == "memmap" else "*.tfrecords"),
            key=lambda path: path.stat().st_size,
        )
    )
    assert main(["verify", "far/away"]) == 1


def test_datasets_of_earlier_releases():
    for n, folder in enumerate(sorted(ROOT.glob("tests/released/format-*/datasets/*"))):
        assert main(["pack", str(folder), f"{n}/in/here"]) == main(["verify", f"{n}/in/here"]) == 0
        before, after = (gridshard.open(path) for path in (folder, f"{n}/in/here"))
        np.testing.assert_equal(whole(after), whole(before))
        assert after.manifest["format_version"] == before.manifest["format_version"]
    assert n > 10


@pytest.mark.parametrize("fault", ["damaged", "missing", "a file", "a full folder", "no dataset"])
def test_a_refusal_changes_nothing(fault, capsys):
    built()
    block = sorted(Path("results/sources/s/store").glob("?" * 20 + ".npy"))[-1]
    if fault == "damaged":
        flip(block)
    elif fault == "missing":
        block.unlink()
    elif fault == "a file":
        Path("copy").write_text("mine")
    elif fault == "a full folder":
        write("copy/.mine.nc", {"a": VALUES})
    before = everything()
    assert main(["pack", "results" if fault == "no dataset" else DATASET, "copy"]) == 1
    words = {"damaged": "checksum", "missing": "is missing", "no dataset": "manifest.json"}
    assert words.get(fault, "nothing is overwritten") in capsys.readouterr().err
    assert everything() == before
