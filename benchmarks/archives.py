"""The benchmarks' input."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np

_DISTINCT = 13  # frames a channel, which then repeat: making them all would take longer than the benchmarks


def frame(channel: int, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Heavy-tailed noise at the magnitude of vorticity. Like real float32 fields, it barely compresses."""
    random = np.random.default_rng([channel, step % _DISTINCT])
    return np.sinh(random.standard_normal(shape, np.float32)) * 2e-5 * (channel + 1)


def write_blosc(path: Path, shape: tuple[int, int, int, int]) -> None:
    """AtmoDist's layout, (channel, time, y, x), chunked by frame."""
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", shape, "f4", chunks=(1, 1, *shape[2:]), **hdf5plugin.Blosc("lz4"))
        for channel in range(shape[0]):
            _fill(data, (channel,), channel, shape[1])


def write_netcdf(
    path: Path, shape: tuple[int, int, int, int], deflate: bool, first: int = 0, names: Sequence[str] = ()
) -> None:
    """The same values as variables, by default c0, c1, ..., six-hourly from step `first` of the year 2000."""
    channels, steps, ny, nx = shape
    names = names or [f"c{channel}" for channel in range(channels)]
    axes = {
        "time": (6.0 * np.arange(first, first + steps), "hours since 2000-01-01"),
        "latitude": (90 - 180 * (np.arange(ny) + 0.5) / ny, "degrees_north"),
        "longitude": (360 * np.arange(nx) / nx, "degrees_east"),
    }
    storage = {"compression": "zlib", "complevel": 1, "shuffle": True} if deflate else {}
    with netCDF4.Dataset(path, "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].setncatts({"units": units, "standard_name": name})
        for name in names:
            file.createVariable(name, "f4", tuple(axes), chunksizes=(1, ny, nx), **storage)
    with h5py.File(path, "r+") as file:
        for channel, name in enumerate(names):
            _fill(file[name], (), channel, steps)


def _fill(data: h5py.Dataset, prefix: tuple[int, ...], channel: int, steps: int) -> None:
    for step in range(min(steps, _DISTINCT)):
        data[*prefix, step] = frame(channel, step, data.shape[-2:])
        data.flush()
        skipped, chunk = data.id.read_direct_chunk((*prefix, step, 0, 0))
        for later in range(step + _DISTINCT, steps, _DISTINCT):
            data.id.write_direct_chunk((*prefix, later, 0, 0), chunk, skipped)


def deflated_copy(netcdf: Path, path: Path, shape: tuple[int, int, int, int]) -> None:
    """The very chunks of a deflated NetCDF file, in AtmoDist's layout."""
    with h5py.File(netcdf) as source, h5py.File(path, "w") as file:
        data = file.create_dataset(
            "data", shape, "f4", chunks=(1, 1, *shape[2:]), compression="gzip", shuffle=True
        )
        for channel, step in np.ndindex(shape[:2]):
            data.id.write_direct_chunk(
                (channel, step, 0, 0), source[f"c{channel}"].id.read_direct_chunk((step, 0, 0))[1]
            )


def write_tiny_grid(path: Path, steps: int) -> None:
    """Four variables of Gaussian noise on 3 x 4 cells, hourly."""
    with netCDF4.Dataset(path, "w") as file:
        for name, size in ("time", steps), ("y", 3), ("x", 4):
            file.createDimension(name, size)
        file.createVariable("time", "f8", ("time",)).units = "hours since 1900-01-01"
        file["time"][:] = np.arange(steps)
        for n in range(4):
            values = np.random.default_rng(n).standard_normal((steps, 3, 4), np.float32)
            file.createVariable(f"c{n}", "f4", ("time", "y", "x"))[:] = values
