"""A source as a lazy xarray object."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import dask.array
import numpy as np
import xarray
from xarray.backends.locks import NETCDFC_LOCK

from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.digest import digest
from gridshard.sources.calendars import same_dates, to_dates
from gridshard.sources.catalog import build_series
from gridshard.sources.reader import Reader
from gridshard.sources.scan import scan_source
from gridshard.sources.series import Series

_CHUNK_BYTES = 64_000_000
_MOST_CHUNK_BYTES = 1_000_000_000


def open_view(keys: Mapping[str, Any]) -> xarray.DataArray:
    source = validate(Source, dict(keys))
    series = build_series(scan_source(source), source)
    depth = max(piece.stored.depth("time") for piece in series.pieces)
    # Whole chunks of the file, unless that is too much to hold.
    steps = depth * max(1, _CHUNK_BYTES // (depth * series.step_bytes))
    steps = max(1, min(steps, _MOST_CHUNK_BYTES // series.step_bytes))
    shape = (*series.present.shape, len(series.channels), *series.grid.shape)
    name = f"gridshard-{digest(series)}"
    starts = range(0, len(series), steps)
    graph = {
        (name, n, 0, 0, 0, 0): (_Block(series, range(start, min(start + steps, len(series)))),)
        for n, start in enumerate(starts)
    }
    chunks = dask.array.core.normalize_chunks((steps, -1, -1, -1, -1), shape)
    values = dask.array.Array(graph, name, chunks, dtype=np.float32)
    return xarray.DataArray(
        values, _coordinates(series), ("time", "member", "channel", "y", "x"), name="source"
    )


class _Block:
    """Opens its files when it is called, so it can go to any thread or process."""

    def __init__(self, series: Series, steps: range) -> None:
        self._series, self._members = series.select(np.array(steps)), range(series.present.shape[1])

    def __call__(self) -> np.ndarray:
        # The same graph may read other files through xarray, and netCDF's C library is not thread-safe.
        by_netcdf = any(piece.stored.format == "netcdf3" for piece in self._series.pieces)
        with NETCDFC_LOCK if by_netcdf else nullcontext(), Reader(self._series) as reader:
            values = reader.read(range(len(self._series)), self._members)
        valid = np.isfinite(values)
        held = self._series.present.shape[1]
        valid[:, :held] &= self._series.present[:, :, None, None, None]
        valid[:, held:] = False
        return np.where(valid, values, np.float32(np.nan))


def _coordinates(series: Series) -> dict[str, Any]:
    times = series.times
    if series.calendar:
        numpy_has_it = same_dates(series.calendar, "proleptic_gregorian", times[0], times[-1])
        times = times.astype("datetime64[s]") if numpy_has_it else to_dates(times, series.calendar)
    coordinates: dict[str, Any] = {
        "time": times,
        "member": np.arange(series.present.shape[1]),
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
    return coordinates
