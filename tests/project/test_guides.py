"""The guides in docs/contributing.md, applied to a copy of the project exactly as they are written.

Every section titled "Adding a ..." is run. A function in CHECKS then judges what it has built.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, close, noise, refused, whole, write

import gridshard
from gridshard.config.reference import reference

PAGE = (ROOT / "docs/contributing.md").read_text()
GUIDES = dict(re.findall(r"^### Adding an? ([^\n]+)\n(.*?)(?=^##+ |\Z)", PAGE, re.MULTILINE | re.DOTALL))
PROJECT = "src", "workflow", "profiles", "envs"
EXAMPLE = "results/datasets/example"
AIR = 280 + 5 * noise(6, 4, 8)
AIR[2, 1, 3] = AIR[3, 1, 3] = AIR[5, 0, 0] = np.nan


def run(command):
    """In the current folder, with the copy of gridshard that lies there."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path("src").resolve()), str(ROOT / "tests")]),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def apply_block(language, text):
    """As the table at the head of the guides says."""
    first, *lines = text.splitlines(keepends=True)
    if language == "sh":
        run(["sh", "-ec", text])
    elif language == "diff":
        path = Path(re.fullmatch(r"\+\+\+ (\S+)\n", first)[1])
        old, new = ("".join(line[1:] or "\n" for line in lines if line[0] != other) for other in "+-")
        content = "\n" + path.read_text()
        assert content.count(f"\n{old}") == 1, f"{path} must have these lines once:\n{old}"
        path.write_text(content.replace(f"\n{old}", f"\n{new}")[1:])
    else:
        path = Path(re.fullmatch(r"# (\S+)\n", first)[1])
        assert not path.exists(), f"{path} exists already"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(lines))


def served(feature):
    """The example dataset, all of it as a batch in time order, and a feature's physical (time, y, x)."""
    data = gridshard.open(EXAMPLE)
    batch = whole(data)
    batch = {name: values[np.argsort(batch["index"])] for name, values in batch.items()}
    return data, batch, data.denormalize(feature, batch[feature], batch[f"{feature}_mask"]).squeeze()


def check_transform():
    close(served("x")[2], np.maximum(AIR, 280))
    assert "| `floor` |" in reference()


def check_kind():
    data, batch, physical = served("change")
    change = np.diff(AIR, axis=0)
    close(physical, change, 1e-4)
    close(batch["change"][:, 0], np.nan_to_num(change) / np.nanstd(AIR.astype("f8")), 1e-4)
    close(batch["change_mask"][:, 0], np.isfinite(change))
    close(data.normalize("change", change[:, None]), batch["change"], 1e-4)
    close(data.to_xarray("change", batch["change"], batch).t.values, change, 1e-4)
    mixed = gridshard.mix([data, data])
    close(mixed.denormalize("change", batch["change"], batch["change_mask"])[:, 0], change, 1e-4)
    data.save_preprocessor("model.gridshard")
    preprocessor = gridshard.load_preprocessor("model.gridshard")
    new = preprocessor.inputs("input.nc")
    close(preprocessor.denormalize("change", new["change"], new["change_mask"])[:, 0], change, 1e-4)
    assert "kind: change" in reference()


def check_file_format():
    close(served("x")[2], AIR)
    Path("short.npy").write_bytes(Path("input.npy").read_bytes()[:-4])
    with refused("truncated"):
        gridshard.open_source("short.npy", array="data", axes=["time", "y", "x"])


def check_layout():
    data, _, physical = served("x")
    close(physical, AIR, 1e-4)
    assert data.manifest["features"]["x"]["stored_dtype"] == "float16"
    assert Path(EXAMPLE, "train.records.npy").exists()


def check_stage():
    found = json.loads(Path("results/maxima/air/maxima.json").read_text())["highest"]
    assert found == {"t": np.nanmax(AIR)}
    assert re.search(r"highest +3 ", Path("before.txt").read_text())  # two steps of 128 bytes to a block
    assert "Nothing to do" in Path("after.txt").read_text()


CHECKS = {
    "stage": check_stage,
    "transform": check_transform,
    "kind": check_kind,
    "file format": check_file_format,
    "layout": check_layout,
}


@pytest.mark.parametrize("title", GUIDES | CHECKS)
def test_a_guide_works_as_it_is_written(title):
    for name in PROJECT:
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "Snakefile", ".")
    write("input.nc", {"t": AIR}, attrs={"t": {"units": "K"}})
    np.save("input.npy", AIR)
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", GUIDES[title], re.MULTILINE | re.DOTALL):
        apply_block(language, text)
    run([sys.executable, "-c", f"import runpy; runpy.run_path({__file__!r})['CHECKS'][{title!r}]()"])
