"""The benchmarks' input."""

from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np


def frame(channel: int, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Heavy-tailed noise at the magnitude of vorticity. Like real float32 fields, it barely compresses."""
    return (
        np.sinh(np.random.default_rng([channel, step]).standard_normal(shape, np.float32))
        * 2e-5
        * (channel + 1)
    )


def write_blosc(path: Path, shape: tuple[int, int, int, int]) -> None:
    """AtmoDist's layout, (channel, time, y, x), chunked by frame."""
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", shape, "f4", chunks=(1, 1, *shape[2:]), **hdf5plugin.Blosc("lz4"))
        for channel, step in np.ndindex(shape[:2]):
            data[channel, step] = frame(channel, step, shape[2:])


def write_netcdf(path: Path, shape: tuple[int, int, int, int], deflate: bool, first: int = 0) -> None:
    """The same values as variables c0, c1, ..., six-hourly from step `first` of the year 2000."""
    channels, steps, ny, nx = shape
    axes = {
        "time": (6.0 * np.arange(first, first + steps), "hours since 2000-01-01"),
        "latitude": (90 - 180 * (np.arange(ny) + 0.5) / ny, "degrees_north"),
        "longitude": (360 * np.arange(nx) / nx, "degrees_east"),
    }
    storage = (
        {"compression": "zlib", "complevel": 1, "shuffle": True, "chunksizes": (1, ny, nx)} if deflate else {}
    )
    with netCDF4.Dataset(path, "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].setncatts({"units": units, "standard_name": name})
        for channel in range(channels):
            variable = file.createVariable(f"c{channel}", "f4", tuple(axes), **storage)
            for step in range(steps):
                variable[step] = frame(channel, first + step, (ny, nx))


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
