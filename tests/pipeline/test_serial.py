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


def varied(value, random):
    """A value of the same shape. Some of its parts are the very same objects, and others differ."""
    if random.random() < 0.2:
        return value
    if type(value) in (list, tuple):
        return type(value)(varied(item, random) for item in value)
    if type(value) is dict:
        return {key: varied(item, random) for key, item in value.items()}
    if isinstance(value, Cost):
        return Cost(random.choice([0, 0.0, -0.0, False, None, 7]))
    return np.flip(value).copy() if isinstance(value, np.ndarray) else value


@given(st.lists(VALUES, min_size=1, max_size=2), st.randoms(use_true_random=True))
def test_a_long_list_of_like_values_comes_back(models, random):
    values = [varied(random.choice(models), random) for _ in range(30)]
    serial.save(FILE, values)
    assert described(serial.load(FILE)) == described(values)


def test_like_objects_take_little_room_and_share_nothing_that_can_change():
    serial.save(FILE, [{"cost": Cost(5), "cells": np.zeros(2, "u1"), "notes": []} for _ in range(1000)])
    first, second, *_ = serial.load(FILE)
    first["cells"][0], first["new"] = 1, first["notes"].append(1)
    assert first["cost"] is second["cost"] and FILE.stat().st_size < 6000
    assert list(second) == ["cost", "cells", "notes"] and not second["cells"].any() and not second["notes"]
