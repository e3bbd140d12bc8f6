"""What the cache saves comes back the same, and nothing in it can run code."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import CACHE, build, config, dataset_files, noise, pairs, write

from gridshard import serial
from gridshard.cli import main
from gridshard.files import write_checked
from gridshard.layouts.manifest import SplitOutline
from gridshard.pipeline.stage import Cost, JobId

FILE = Path("saved")
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
KEYS = st.integers() | st.text() | st.tuples(st.text(), st.integers())
DTYPES = (
    npst.scalar_dtypes() | npst.unicode_string_dtypes() | st.just(np.dtype([("a", ">u2"), ("b", "f4", (3,))]))
)
ARRAYS = npst.arrays(DTYPES, npst.array_shapes(min_dims=0, min_side=0, max_side=3))
OWN = st.builds(Cost) | st.builds(JobId, st.text(), st.text())
VALUES = st.recursive(
    SCALARS | ARRAYS | ARRAYS.map(np.transpose) | OWN,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


def described(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if type(value) in (list, tuple, dict):
        return type(value), list(map(described, value.items() if isinstance(value, dict) else value))
    return type(value), repr(value)


@given(VALUES)
def test_a_value_comes_back_with_its_types(value):
    serial.save(FILE, value)
    assert described(serial.load(FILE)) == described(value)


def test_what_is_shared_is_saved_once_and_a_model_knows_its_set_keys():
    array, outline = np.arange(1000.0), SplitOutline(steps=1, period=[], runs=1, anchors=1, planned=1)
    serial.save(FILE, [array, outline, array, np.float32(2)])
    first, model, second, scalar = serial.load(FILE)
    assert first is second and first.flags.writeable and FILE.stat().st_size < 9000
    assert model == outline and "members" not in model.model_fields_set and type(scalar) is np.float32


@pytest.mark.parametrize(
    "crafted",
    [
        {"@": "subprocess:Popen", "args": "touch hit", "shell": True},
        {"@": "gridshard.runner.slurm:subprocess"},
        {"@": "gridshard.pipeline.cache:Path"},
        {"@": "gridshard.files:write_bytes", "path": "hit", "content": ""},
        {"@": "array", "dtype": "O", "shape": [1]},
        {"@": "array", "dtype": [{"@": "tuple", "items": ["a", "O"]}], "shape": [1]},
    ],
)
def test_only_gridshards_own_data_is_loaded(crafted):
    write_checked(FILE, json.dumps(crafted).encode() + b"\n" + bytes(8))
    with pytest.raises(serial.Unreadable):
        serial.load(FILE)
    assert not Path("hit").exists()


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("hit",)


def test_no_command_loads_a_pickle_from_an_output_folder():
    write("a.nc", {"a": noise(8, 6, 12)})
    build(config(pairs()))
    for path in [path for path in CACHE.rglob("*") if path.is_file()]:
        write_checked(path, pickle.dumps(MakesAFolder()))
    assert main(["verify"]) == main(["clean", "-n"]) == main(["info"]) == 0
    build(config(pairs(seed=1)))
    build(config(pairs(seed=1)) | {"output": "clean"})
    assert dataset_files() == dataset_files("clean") and main(["clean"]) == 0 and not Path("hit").exists()
