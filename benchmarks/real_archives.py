"""Archives of many small files, and the large samples of a global model."""

import json
import math
import os
import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from archives import write_netcdf
from peers import python_of
from timing import Cost, Row, Setting, added, gridshard, measure, program

from gridshard.threads import usable_cores

STORE = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "precision": 16}


def small_files(setting: Setting) -> Iterator[Row]:
    folder, python = setting.folder, python_of("xarray")
    for step in range(3300):
        write_netcdf(folder / f"{step:04}.nc", (1, 1, 200, 200), deflate=True, first=step)
    programs = (
        lambda files: gridshard({"sources": {"s": {"files": files}}, "datasets": {"d": STORE}}, folder),
        partial(program, "xarray_small_files", folder, python=python),
        partial(program, "small_files_floor", folder),
    )
    costs = setting.alternate(*(partial(run, files) for run in programs for files in ("0[012]*.nc", "*.nc")))
    ours, theirs, floor = map(added, costs[1::2], costs[::2])
    std = json.loads((folder / "results/sources/s/moments.json").read_text())["channels"]["c0"]["std"]
    assert math.isclose(std, theirs.said["std"], rel_tol=1e-3)
    yield Row("3,000 more small files to a 16-bit store", "xarray's `open_mfdataset`", ours, theirs)
    yield Row("the same", "h5py only reading each", ours, floor)


def whole_frames(setting: Setting) -> Iterator[Row]:
    folder, python = setting.folder, python_of("anemoi")
    write_netcdf(folder / "input.nc", (40, 18, 721, 1440), deflate=False)
    dataset = {"kind": "windows", "fields": {"x": {"offsets": [-1, 0, 1]}}, "format": "memmap"}
    exports = {"cube": {"source": "s", "format": "anemoi"}}
    gridshard(
        {"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": dataset}, "exports": exports}, folder
    )
    (folder / "input.nc").unlink()

    later: dict[str, list[float]] = {reader: [] for reader in ("gridshard", "anemoi", "copy")}

    def epoch(reader: str) -> Cost:
        cost = program(
            "read_frames", folder, reader, usable_cores(), python=python if reader == "anemoi" else None
        )
        later[reader].append(cost.said["later_seconds"])
        return replace(cost, seconds=cost.said["seconds"])

    def later_part(cost: Cost, reader: str) -> Cost:
        return replace(cost, seconds=statistics.median(later[reader]), runs=tuple(later[reader]))

    stored = [path for path in (folder / "results").rglob("*") if path.is_file()]
    ours, theirs, floor = setting.alternate(*(partial(epoch, reader) for reader in later), inputs=stored)
    assert ours.said["samples"] == theirs.said["samples"] == floor.said["samples"] == 16
    assert math.isclose(ours.said["total"], theirs.said["total"], rel_tol=1e-4)
    yield Row("16 samples of 3 x 40 x 721 x 1440, normalized", "anemoi-datasets", ours, theirs)
    yield Row("the same", "copying them", ours, floor)
    yield Row(
        "the last 12 of those", "copying them", later_part(ours, "gridshard"), later_part(floor, "copy")
    )


def write_tiny_files(folder: Path, count: int) -> None:
    """Five-minute steps of 16 x 16 cells, in a folder for each day. They are one file's bytes, changed."""
    axes = {"time": "minutes since 2020-01-01", "lat": "degrees_north", "lon": "degrees_east"}
    with netCDF4.Dataset(model := folder / "model", "w") as file:
        for (name, units), size in zip(axes.items(), (1, 16, 16), strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:], file[name].units = np.arange(size), units
        file.createVariable("rain", "f4", tuple(axes))[:] = 0
    with h5py.File(model) as file:
        time_at, rain_at = (file[name].id.get_offset() for name in ("time", "rain"))
    content, random = bytearray(model.read_bytes()), np.random.default_rng(0)
    for step in range(count):
        content[time_at : time_at + 8] = np.float64(5 * step).tobytes()
        content[rain_at : rain_at + 1024] = random.random(256, np.float32).tobytes()
        os.makedirs(
            day := folder / f"{'few' if step < count // 10 else 'more'}-{step // 288:03}", exist_ok=True
        )
        (day / f"{step:06}.nc").write_bytes(content)


def many_files(setting: Setting) -> Iterator[Row]:
    """The builds take minutes, so each runs once."""
    write_tiny_files(folder := setting.folder, 100_000)
    few, many = (
        {"sources": {"s": {"files": files}}, "datasets": {"d": STORE}} for files in ("few-*/*.nc", "*/*.nc")
    )
    yield Row("10,000 tiny files", "10 times the files", gridshard(few, folder), gridshard(many, folder))
    small = few | {"sources": {"s": {"files": "few-000/*.nc"}}, "output": "small"}
    gridshard(small, folder, clean=False)
    listing = "import glob, os; [os.stat(path) for path in glob.glob('*/*.nc')]"
    rerun, start, listed = setting.alternate(
        partial(gridshard, many, folder, clean=False),
        partial(gridshard, small, folder, clean=False),
        partial(measure, [sys.executable, "-c", listing], folder),
    )
    yield Row(
        "what 100,000 files add to a rerun with nothing to do", "listing them", added(rerun, start), listed
    )
