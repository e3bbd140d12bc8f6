"""Stores on a server, and meshes."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray
from archives import frame
from reading import epochs
from timing import Row, Setting, gridshard, measure, program

import gridshard as library

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import serving

QUARTER_DEGREE = "gridtype=lonlat\nxsize=1440\nysize=721\nxfirst=0\nxinc=0.25\nyfirst=90\nyinc=-0.25\n"


def write_store(path: Path, variables: int, steps: int, shape: tuple[int, int]) -> None:
    """Hourly, with a chunk for each step, as ERA5's public copies have."""
    axes = {
        "time": np.arange(steps).astype("M8[h]").astype("M8[ns]"),
        "latitude": np.linspace(90, -90, shape[0]),
        "longitude": np.arange(shape[1]) * 360 / shape[1],
    }
    for n in range(variables):
        values = xarray.DataArray(
            np.stack([frame(n, step, shape) for step in range(steps)]), axes, name=f"v{n}"
        )
        values.to_zarr(path, mode="a", zarr_format=2, encoding={f"v{n}": {"chunks": (1, *shape)}})


def fetched_bytes(setting: Setting) -> Iterator[str]:
    write_store(store := setting.folder / "input.zarr", 10, 480, (181, 360))
    needed = sum((store / f"v3/{step}.0.0").stat().st_size for step in range(48))
    dataset = {"kind": "windows", "fields": {"x": {}}}
    with serving(setting.folder) as server:
        source = {"files": f"{server.url}/input.zarr", "variables": ["v3"]}
        gridshard(
            {"sources": {"s": source}, "splits": {"train": 0.1}, "datasets": {"d": dataset}}, setting.folder
        )
    fetched = sum(size for _, size in server.sent)
    work = "one variable of ten and a tenth of the steps"
    yield f"| {work} | {fetched:,} bytes | its chunks | {needed:,} bytes | {fetched / needed:.3g}x |"


def served_statistics(setting: Setting) -> Iterator[Row]:
    write_store(setting.folder / "input.zarr", 4, 120, (721, 1440))
    with serving(setting.folder, delay=0.05) as server:
        url = f"{server.url}/input.zarr"
        ours, theirs, tuned = setting.alternate(
            partial(gridshard, {"sources": {"s": {"files": url, "statistics": {}}}}, setting.folder),
            partial(program, "xarray_served_statistics", setting.folder, url, 1),
            partial(program, "xarray_served_statistics", setting.folder, url, 10),
        )
    found = json.loads((setting.folder / "results/sources/s/moments.json").read_text())["channels"]
    assert np.allclose([found[name]["std"] for name in theirs.said], list(theirs.said.values()), rtol=1e-4)
    yield Row("statistics of 2 GB of Zarr, with 50 ms of delay per request", "xarray and dask", ours, theirs)
    yield Row("the same", "those, with ten chunks to a task", ours, tuned)


def mesh_weights(setting: Setting) -> Iterator[Row]:
    folder, turns = setting.folder, np.arange(1_000_000) + 0.5
    places = {
        "lat": ("cell", np.degrees(np.arcsin(1 - 2 * turns / len(turns))), {"units": "degrees_north"}),
        "lon": ("cell", turns * 180 * (3 - 5**0.5) % 360, {"units": "degrees_east"}),
    }
    xarray.Dataset({"number": ("cell", turns.astype("f4"))}, places).to_netcdf(folder / "mesh.nc")
    (folder / "grid.txt").write_text(QUARTER_DEGREE)
    source = {"files": "mesh.nc", "transforms": [{"regrid": {"resolution": 0.25, "method": "nearest"}}]}
    dataset = {"kind": "windows", "fields": {"x": {}}, "normalize": {"method": "none"}, "format": "memmap"}
    cdo = "cdo -s -P 2 gennn,grid.txt mesh.nc weights.nc"
    whole, alone, theirs = setting.alternate(
        partial(gridshard, {"sources": {"s": source}, "datasets": {"d": dataset}}, folder),
        partial(epochs, "mesh_weights", folder, "mesh.nc", "weights.npz"),
        partial(measure, cdo.split(), folder),
    )
    with xarray.open_dataset(folder / "weights.nc") as weights:
        ours = library.open(folder / "results/datasets/d")[0]["x"].ravel()
        assert np.mean(ours == weights.src_address.values - 0.5) > 0.9999, "cdo's neighbours differ"
    yield Row("nearest-neighbour weights, from a million points to 0.25 degrees", "cdo gennn", alone, theirs)
    yield Row("a whole build with those weights", "cdo gennn", whole, theirs)
