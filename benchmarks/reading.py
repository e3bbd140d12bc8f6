"""Feeding a model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
from archives import frame, write_netcdf
from peers import python_of
from timing import Cost, Row, Setting, gridshard, program

DATASET = "results/datasets/d"
SHARDS = {  # patch, patches a step, compression and epochs
    "410 KB, zlib": (160, 30, "zlib", 1),
    "9 KB, zlib": (24, 600, "zlib", 2),
    "410 KB, uncompressed": (160, 30, "none", 4),
    "9 KB, uncompressed": (24, 600, "none", 4),
}


def epochs(*arguments, **keys) -> Cost:
    cost = program(*arguments, **keys)
    return replace(cost, seconds=cost.said["seconds"])


def check_alike(*costs: Cost) -> None:
    first, *others = (cost.said for cost in costs)
    for other in others:
        assert first["samples"] == other["samples"], (first, other)
        assert math.isclose(first["total"], other["total"], rel_tol=1e-6), (first, other)


def shards(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 34, 640, 1280), deflate=False)
    for name, (side, per_step, compression, count) in SHARDS.items():
        dataset = {"kind": "pairs", "patch": [side, side], "per_step": per_step, "max_lag": 2, "shards": 8}
        gridshard(
            {
                "sources": {"s": {"files": "input.nc"}},
                "datasets": {"d": dataset | {"compression": compression}},
            },
            folder,
        )
        fronts = ["batches", "to_tensorflow"]
        *ours, theirs = setting.alternate(
            *(partial(epochs, "read_gridshard", folder, DATASET, "patch2", front, count) for front in fronts),
            partial(epochs, "read_tf_data", folder, DATASET, "patch2", count),
        )
        check_alike(*ours, theirs)
        for front, cost in zip(fronts, ours, strict=True):
            yield Row(f"`{front}`, records of {name}", "tf.data", cost, theirs)


def patches(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (4, 32, 512, 1024), deflate=False)
    dataset = {
        "kind": "windows",
        "fields": {"x": {}},
        "patch": [64, 64],
        "stride": [64, 64],
        "format": "memmap",
    }
    gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": dataset}}, folder)
    costs = setting.alternate(
        partial(epochs, "read_gridshard", folder, DATASET, "x", "batches", 1),
        partial(epochs, "read_xbatcher", folder, "input.nc", 64, 1, python=python_of("xbatcher")),
    )
    check_alike(*costs)
    yield Row("shuffled 4 x 64 x 64 patches from memmap", "xbatcher", *costs)


def nersc(setting: Setting) -> Iterator[Row]:
    if not setting.originals:
        return
    folder = setting.folder
    (folder / "train").mkdir()
    with h5py.File(folder / "train/1979.h5", "w") as file:
        fields = file.create_dataset("fields", (48, 20, 361, 720), "f4")
        for step in range(len(fields)):
            fields[step] = frame(0, step, fields.shape[1:])
    for name, value in ("means", 1e-6), ("stds", 3e-5):
        np.save(folder / f"{name}.npy", np.full((1, 20, 1, 1), value))
    costs = setting.alternate(
        partial(epochs, "read_nersc", folder), partial(epochs, "read_nersc", folder, setting.originals)
    )
    check_alike(*costs)
    yield Row("`compat.nersc`, 20 x 360 x 720 pairs", "nersc_data_loader.py", *costs)
