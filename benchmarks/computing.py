"""Transforms: a chain beside cdo, and what more steps cost."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from archives import write_netcdf
from timing import Row, Setting, gridshard, measure

import gridshard as library

NAMES = ["u10", "v10", "t2m", "d2m", "msl", "tcwv"]
CHAIN = [
    {"derive": {"ws": "hypot(u10, v10)"}},
    {"resample": {"step": "6h"}},
    {"regrid": {"resolution": 1.5}},
]
CDO_GRID = "gridtype=lonlat\nxsize=240\nysize=121\nxfirst=0\nxinc=1.5\nyfirst=90\nyinc=-1.5\n"


def config(files: str, transforms: list) -> dict:
    dataset = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "shuffle": False}
    return {"sources": {"s": {"files": files, "transforms": transforms}}, "datasets": {"d": dataset}}


def write_hourly(path: Path, steps: int) -> None:
    """Deflated, on ERA5's grid."""
    write_netcdf(path, (len(NAMES), steps, 721, 1440), deflate=True, names=NAMES)
    with h5py.File(path, "r+") as file:
        file["time"][:] = np.arange(steps)
        file["latitude"][:] = np.linspace(90, -90, 721)


def transforms(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_hourly(path := folder / "input.nc", 120)
    (folder / "grid.txt").write_text(CDO_GRID)
    cdo = "cdo -s -P 2 remapcon,grid.txt -timselmean,6 -aexpr,ws=hypot(u10,v10) input.nc cdo.nc"
    costs = setting.alternate(
        partial(gridshard, config(path.name, CHAIN), folder),
        partial(measure, cdo.split(), folder),
        inputs=[path],
    )
    data = library.open(folder / "results/datasets/d")
    (batch,) = data.batches(len(data), shuffle=False)
    ours = data.denormalize("x", batch["x"])[:, 0]
    with netCDF4.Dataset(folder / "cdo.nc") as file:
        theirs = np.stack([file[name][:] for name in data.channels("x")], 1)
    assert ours.shape == (20, 7, 121, 240)
    assert (np.abs(ours - theirs) <= 1e-4 * theirs.std((0, 2, 3), keepdims=True)).all(), "cdo's values differ"
    yield Row("wind speed, 6-hourly means and regridding", "cdo", *costs)


def more_computed_steps(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    for steps in 120, 1200:
        write_netcdf(path := folder / f"{steps}.nc", (2, steps, 360, 720), deflate=True, names=NAMES[:2])
        with h5py.File(path, "r+") as file:
            file["time"][:] = np.arange(steps)
    yield _ten_times(setting, "that chain on 120 steps of 2 x 360 x 720", CHAIN, "120.nc", "1200.nc")

    for years in 1, 10:
        write_netcdf(path := folder / f"{years}.nc", (1, 365 * years, 360, 720), deflate=True)
        with h5py.File(path, "r+") as file:
            file["time"][:] = 24 * np.arange(365 * years)
    anomaly = [{"anomaly": {"by": "day", "smooth": 30}}]
    yield _ten_times(setting, "smoothed daily anomalies of a year of 360 x 720", anomaly, "1.nc", "10.nc")


def _ten_times(setting: Setting, work: str, chain: list, few: str, many: str) -> Row:
    runs = (partial(gridshard, config(name, chain), setting.folder) for name in (few, many))
    costs = setting.alternate(*runs, inputs=[setting.folder / name for name in (few, many)])
    for name in few, many:
        os.remove(setting.folder / name)
    return Row(work, "10 times the steps", *costs)
