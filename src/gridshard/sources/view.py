"""A source as a lazy xarray object."""

import functools
from collections.abc import Mapping
from contextlib import closing, nullcontext
from typing import Any

import dask.array
import numpy as np
import xarray
from xarray.backends.locks import NETCDFC_LOCK

from gridshard.digest import digest
from gridshard.remote.access import Access, grant
from gridshard.sources.calendars import as_dates
from gridshard.sources.series import Series

_CHUNK_BYTES = 64_000_000
_MOST_CHUNK_BYTES = 1_000_000_000


def as_data_array(series: Series, access: Mapping[str, Access]) -> xarray.DataArray:
    depth = series.chunking.steps
    # A dask chunk covers whole chunks of the file, unless that takes too much memory.
    steps = depth * max(1, _CHUNK_BYTES // (depth * series.decoded_step_bytes))
    steps = max(1, min(steps, _MOST_CHUNK_BYTES // series.step_bytes))
    shape = (*series.present.shape, len(series.channels), *series.grid.shape)
    values = dask.array.map_blocks(
        functools.partial(_read_chunk, series, access),
        name=f"gridshard-{digest(series)}",
        chunks=dask.array.core.normalize_chunks((steps, -1, -1, -1, -1), shape),
        meta=np.empty((0,) * len(shape), np.float32),
    )
    return xarray.DataArray(
        values, _coordinates(series), ("time", "member", "channel", "y", "x"), name="source"
    )


def _read_chunk(series: Series, access: Mapping[str, Access], block_info: Mapping[None, Any]) -> np.ndarray:
    """Read one dask chunk. It opens its own files, so dask can run it on any thread or process."""
    grant(access)
    part = series.select(np.arange(*block_info[None]["array-location"][0]))
    # The same graph may read other files through xarray, and netCDF's C library is not thread-safe.
    with NETCDFC_LOCK if part.chunking.uses_netcdf_library else nullcontext(), closing(part.open()) as reader:
        values = reader.read(range(len(part)), range(series.present.shape[1]))
    valid = np.isfinite(values)
    held = part.present.shape[1]
    valid[:, :held] &= part.present[:, :, None, None, None]
    valid[:, held:] = False
    return np.where(valid, values, np.float32(np.nan))


def _coordinates(series: Series) -> dict[str, Any]:
    coordinates: dict[str, Any] = {
        "time": as_dates(series.times, series.calendar) if series.calendar else series.times,
        "member": np.arange(series.present.shape[1]),
        **({"member_label": ("member", list(series.members))} if len(series.members) > 1 else {}),
        "channel": [channel.name for channel in series.channels],
        "units": ("channel", [channel.units for channel in series.channels]),
    }
    grid = series.grid
    if grid.latitude is not None and grid.longitude is not None and not grid.moving:
        coordinates["latitude"] = (
            ("y", grid.latitude[:, 0]) if grid.is_regular else (("y", "x"), grid.latitude)
        )
        coordinates["longitude"] = (
            ("x", grid.longitude[0]) if grid.is_regular else (("y", "x"), grid.longitude)
        )
    if not grid.points:
        coordinates |= {name: axis for name, axis in (("y", grid.y), ("x", grid.x)) if axis is not None}
    return coordinates
