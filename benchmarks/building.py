"""From raw files to statistics and datasets, beside other tools."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import yaml
from archives import deflated_copy, write_blosc, write_netcdf
from peers import python_of
from timing import Cost, Row, Setting, gridshard, measure, program, warm

import gridshard as library
from gridshard.files import read_json
from gridshard.threads import usable_cores

FLOOR, FIRST_BUILD = "the floor", "the first build"
SHAPE = (2, 128, 1280, 2560)
PAIRS = {
    "kind": "pairs",
    "patch": [160, 160],
    "per_step": 20,
    "max_lag": 31,
    "latitude": [-60, 60],
    "shards": 2,
}
BARE = {"files": "input.hdf5", "array": "data", "axes": ["channel", "time", "y", "x"]}


def blosc(setting: Setting) -> Iterator[Row]:
    write_blosc(setting.folder / "input.hdf5", SHAPE)
    yield from _pairs(setting, BARE, "pairs from Blosc HDF5")


def deflated(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", SHAPE, deflate=True)
    deflated_copy(folder / "input.nc", folder / "input.hdf5", SHAPE)
    yield from _pairs(setting, {"files": "input.nc"}, "pairs from deflated NetCDF")


def statistics(setting: Setting) -> Iterator[Row]:
    folder, python = setting.folder, python_of("xarray")
    write_netcdf(path := folder / "input.nc", SHAPE, deflate=True)
    ours, theirs = setting.alternate(
        lambda: gridshard({"sources": {"s": {"files": path.name, "statistics": {}}}}, folder),
        lambda: program("xarray_statistics", folder, path, python=python),
        inputs=[path],
    )
    _check_statistics(folder, theirs.said)
    yield Row("statistics of deflated NetCDF", "xarray and dask", ours, theirs)


def memmap(setting: Setting) -> Iterator[Row]:
    folder, python = setting.folder, python_of("anemoi")
    write_netcdf(path := folder / "input.nc", (4, 180, 721, 1440), deflate=False)
    recipe = {
        "name": "benchmark",
        "description": "Synthetic fields.",
        "attribution": "none",
        "licence": "none",
        "dates": {"start": "2000-01-01T00:00:00", "end": "2000-02-14T18:00:00", "frequency": "6h"},
        "input": {"netcdf": {"path": str(path)}},
        "statistics": {"end": "2000-02-14T18:00:00"},
        "build": {"group_by": 18},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    dataset = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "shuffle": False}

    def anemoi() -> Cost:
        shutil.rmtree(folder / "out.zarr", ignore_errors=True)
        return program("anemoi_create", folder, usable_cores(), python=python)

    def copy() -> Cost:
        (folder / "copy").unlink(missing_ok=True)
        return measure(["dd", f"if={path}", "of=copy", "bs=16M"], folder)

    def built(precision: int) -> Cost:
        datasets = {"d": dataset | {"precision": precision}}
        return gridshard({"sources": {"s": {"files": path.name}}, "datasets": datasets}, folder)

    def exported() -> Cost:
        settings = {"sources": {"s": {"files": path.name}}, "exports": {"e": {"format": "anemoi"}}}
        return gridshard(settings | {"output": "exported"}, folder)

    export, full, half, theirs, least = setting.alternate(
        exported,
        lambda: built(32),
        lambda: built(16),
        anemoi,
        copy,
        inputs=[path],
    )
    made, data = (
        program("anemoi_summary", folder, "out.zarr", python=python).said,
        library.open(folder / "results/datasets/d"),
    )
    _check_statistics(folder, made["channels"])
    total = np.abs(data.denormalize("x", data[5]["x"])).sum(dtype=float)
    assert made["steps"] == len(data) and math.isclose(made["total"], total, rel_tol=1e-5)
    ours = program("anemoi_summary", folder, "exported/exports/e.zarr", python=python).said
    _check_statistics(folder, ours["channels"])
    assert (ours["steps"], ours["total"]) == (made["steps"], made["total"])
    yield Row("3 GB of NetCDF to anemoi's format, with statistics", "anemoi-datasets", export, theirs)
    yield Row("3 GB of NetCDF to a 16-bit store, with statistics", "anemoi-datasets", half, theirs)
    yield Row("3 GB of NetCDF to a 32-bit store, with statistics", "anemoi-datasets", full, theirs)
    yield Row("3 GB of NetCDF to a 32-bit store, with statistics", FLOOR, full, least)


def _pairs(setting: Setting, source: dict, work: str) -> Iterator[Row]:
    folder = setting.folder

    def ours() -> Cost:
        warm(folder / source["files"])
        return gridshard({"sources": {"s": source}, "datasets": {"d": PAIRS}}, folder)

    def floor() -> Cost:
        warm(folder / "input.hdf5")
        cost = program("floor", folder, "input.hdf5", "results")
        return replace(cost, seconds=cost.said["seconds"])

    def original() -> Cost:
        warm(folder / "input.hdf5")
        return program("atmodist", folder, setting.originals, "input.hdf5")

    def normalized_anew() -> Cost:
        datasets = {"d": PAIRS | {"normalize": {"method": "zscore"}}}
        cost = gridshard({"sources": {"s": source}, "datasets": datasets}, folder, clean=False)
        gridshard({"sources": {"s": source}, "datasets": {"d": PAIRS}}, folder, clean=False)
        return cost

    built, least, again = setting.alternate(ours, floor, normalized_anew)
    _check_pairs(sorted(folder.glob("results/datasets/d/*.tfrecords")), folder, 1e-5)
    yield Row(work, FLOOR, built, least)
    yield Row(f"{work}, with another normalization", FIRST_BUILD, again, built)
    # The original takes turns of its own, since it fills the memory and so slows whatever runs after it.
    if setting.originals:
        costs = setting.alternate(ours, original)
        # It fits its constants in float32, so they agree with ours less closely.
        _check_pairs(sorted(folder.glob("original.*.tfrecords")), folder, 2e-2)
        yield Row(work, "atmodist_data_tool.py", *costs)


def _check_statistics(folder: Path, theirs: dict) -> None:
    ours = read_json(folder / "results/sources/s/moments.json")["channels"]
    assert set(ours) == set(theirs)
    for name, statistics in ours.items():
        assert all(
            abs(statistics[key] - theirs[name][key]) < 1e-4 * statistics["std"] for key in ("mean", "std")
        ), name


def _check_pairs(shards: list[Path], folder: Path, tolerance: float) -> None:
    """Every record is there, and some of them hold the input's values under gridshard's constants."""
    import tensorflow as tf

    fitted = read_json(folder / "results/datasets/d/normalization.json")["features"]["patch1"].values()
    mean, std, mean_log1p, std_log1p = (
        np.array([channel[key] for channel in fitted]) for key in ("mean", "std", "mean_log1p", "std_log1p")
    )
    count = 0
    with h5py.File(folder / "input.hdf5") as file:
        for count, raw in enumerate(tf.data.TFRecordDataset(list(map(str, shards)), "ZLIB"), 1):
            if count % 97:
                continue
            record = tf.train.Example.FromString(raw.numpy()).features.feature
            step = record["index"].int64_list.value[0] + record["label"].int64_list.value[0]
            row = round(record["lat_start"].float_list.value[0] / 180 * SHAPE[2])
            col = round(record["long_start"].float_list.value[0] / 360 * SHAPE[3])
            patch = file["data"][:, step, row : row + 160].take(range(col, col + 160), 2, mode="wrap")
            z = (patch.transpose(1, 2, 0) - mean) / std
            expected = (np.sign(z) * np.log1p(0.2 * np.abs(z)) - mean_log1p) / std_log1p
            found = np.frombuffer(record["patch2"].bytes_list.value[0], "<f4").reshape(160, 160, 2)
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    assert count == (SHAPE[1] - 31) * 20, f"{count} records"
