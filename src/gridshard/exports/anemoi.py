"""`format: anemoi`: a dataset as anemoi-datasets 0.5 opens it, with train's statistics.

sources/conventions/anemoi.py reads such a store.
"""

from pathlib import Path
from typing import Any

import numpy as np

import gridshard
from gridshard import limits
from gridshard.errors import GridshardError, listing
from gridshard.exports.chunks import StoreLayout, chunk_shape, chunks_of
from gridshard.exports.measuring import Measured, Summary
from gridshard.exports.zarr_files import declare_array, finish_group, write_vector
from gridshard.grids.grid import Grid, wrap_degrees
from gridshard.quantities.periods import CALENDAR_PERIODS, DAY, median_length
from gridshard.quantities.units import same_dimension
from gridshard.sampling.splits import SplitSource
from gridshard.sources.calendars import same_dates
from gridshard.sources.conventions.anemoi import DIMS, PROCESSES, STATIONS, duration_text
from gridshard.sources.conventions.recorded import recorded_attribute
from gridshard.sources.series import Channel, Series

_VERSION = "0.22"  # of anemoi's format, as anemoi-datasets 0.5.47 writes it
_MOST_CHUNK_BYTES = 2**30  # a date that has more is divided by its variables
_PYTHONS_DATES = np.array(["0001-01-01", "9999-12-31"], "M8[s]").astype(np.int64)
_INSTEAD = "or use `format: zarr`"


def lay_out(source: SplitSource) -> StoreLayout:
    series = source.series
    rows = _rows(series)
    _check_places(series.grid)
    _check_amounts(series)
    in_train = np.isin(np.arange(len(series)), source.fitted_steps())
    if not in_train.any():
        raise GridshardError(
            "anemoi's statistics are computed from the split named train, which has no step of the source "
            f"({source.period()}). Change `splits`."
        )
    channels = np.arange(len(series.channels))
    chunks = chunks_of("data", channels, _variables_per_chunk(series), ["{row}"], ["{member}", "0"])
    return StoreLayout(tuple(chunks), rows, in_train)


def describe(folder: Path, source: SplitSource, measured: Measured | None) -> list[str]:
    assert measured is not None
    series, grid = source.series, source.series.grid
    rows, step = _rows(series), _step(series)
    dates = (series.times[0] + step * np.arange(rows[-1] + 1)).astype("M8[s]")
    names, cells = np.array([channel.name for channel in series.channels]), grid.shape[0] * grid.shape[1]
    sizes = dict(zip(DIMS, (len(dates), len(names), series.present.shape[1], cells), strict=True))
    declare_array(folder / "data", sizes, (1, *_variables_per_chunk(series), 1, cells), {})
    write_vector(folder / "dates", "time", dates)
    for name, degrees in zip(("latitudes", "longitudes"), grid.coordinates("anemoi"), strict=True):
        write_vector(folder / name, "cell", np.broadcast_to(degrees, grid.shape).ravel().astype("f8"))
    _write_statistics(folder, "", measured.values)
    _write_statistics(folder, f"statistics_tendencies_{duration_text(step)}_", measured.tendencies)

    is_constant, train = np.array(measured.constant_maps) != "", rows[source.fitted_steps()]
    attributes = {
        "version": _VERSION,
        "description": f"The source '{source.name}', written by gridshard {gridshard.__version__}.",
        "variables": names.tolist(),
        "variables_metadata": {
            channel.name: _metadata(channel) | ({"constant_in_time": True} if constant else {})
            for channel, constant in zip(series.channels, is_constant, strict=True)
        },
        "constant_fields": sorted(names[is_constant].tolist()),
        "allow_nans": bool(measured.has_missing.any() or not series.present.all()),
        "resolution": _resolution(grid),
        "field_shape": [cells] if grid.points else list(grid.shape),
        "proj_string": grid.projection or None,
        "frequency": duration_text(step),
        "start_date": str(dates[0]),
        "end_date": str(dates[-1]),
        "missing_dates": np.delete(dates, rows).astype(str).tolist(),
        "statistics_start_date": str(dates[train[0]]),
        "statistics_end_date": str(dates[train[-1]]),
    }
    if grid.labels is not None:
        attributes[STATIONS] = grid.labels[0].tolist()
    finish_group(folder, attributes | recorded_attribute(series))
    return _warnings(series, names, measured)


def _step(series: Series) -> int:
    """The source's own step, which still holds where most of its dates are missing."""
    return series.step or median_length(np.diff(series.times))


def _rows(series: Series) -> np.ndarray:
    """Each step's place among the store's dates, which are evenly spaced and Gregorian."""
    if series.constant or len(series) == 1:
        raise GridshardError(
            "anemoi's format needs a series of dates, and the source has one step. Join it to a source that "
            f"has more, as in `source: [weather, constants]`, {_INSTEAD}."
        )
    if series.calendar is None:
        raise GridshardError(
            f"anemoi's format needs dates, but {series.why_undated}. Give a bare array its `start` and "
            f"`step`, {_INSTEAD}."
        )
    first, last = series.times[[0, -1]]
    is_within_python = _PYTHONS_DATES[0] <= first and last <= _PYTHONS_DATES[1]
    if not (is_within_python and same_dates(series.calendar, "proleptic_gregorian", first, last)):
        raise GridshardError(
            f"anemoi's dates are Gregorian, and the source has the {series.calendar} calendar from "
            f"{series.when(0)} to {series.when(-1)}. Use `format: zarr`, which keeps any calendar."
        )
    rows, rests = np.divmod(series.times - first, _step(series))
    if rests.any() and _step(series) >= 28 * DAY:
        raise GridshardError(
            "anemoi's dates are evenly spaced, and months and years differ in length. Use `format: zarr`."
        )
    if rests.any():
        raise GridshardError(
            f"anemoi's dates must be evenly spaced. This source starts at {series.when(0)} and has a step of "
            f"{duration_text(_step(series))}, but {series.when(np.flatnonzero(rests)[0])} falls between two "
            f"such steps. `resample` the source, `exclude` the odd dates, {_INSTEAD}."
        )
    if rows[-1] >= limits.STEPS:
        raise GridshardError(
            f"with its gaps it would have {rows[-1] + 1:,} dates, and the limit is {limits.STEPS:,}. "
            f"Narrow `files`, {_INSTEAD}."
        )
    return rows


def _check_amounts(series: Series) -> None:
    """Refuse amounts that are not dated by the end of their period.

    anemoi assumes that they are. It would take the rain after a date for the rain before it, and a model
    would be given the future.
    """
    amounts = (channel for channel in series.channels if channel.quantity.kind == "amount")
    if early := [channel.name for channel in amounts if not _ends_at_its_date(channel)]:
        raise GridshardError(
            f"anemoi dates an amount by the end of its period, and {listing(early, 3)} is dated earlier. "
            f"Give the source the transform `resample` with `label: end`, {_INSTEAD}."
        )


def _ends_at_its_date(channel: Channel) -> bool:
    return channel.quantity.span is None or channel.quantity.span.position == 1


def _check_places(grid: Grid) -> None:
    if grid.moving:
        raise GridshardError(
            "anemoi's cells have fixed places, and this grid moves with time. Use `format: zarr`."
        )
    if grid.latitude is None or grid.longitude is None:
        fix = "Name the mesh's file with `grid`" if grid.points else "Give a bare array its `extent`"
        raise GridshardError(
            f"anemoi's format needs latitudes and longitudes, which this grid lacks. {fix}, {_INSTEAD}."
        )


def _variables_per_chunk(series: Series) -> tuple[int, ...]:
    return chunk_shape([len(series.channels)], series.grid.shape[0] * series.grid.shape[1], _MOST_CHUNK_BYTES)


def _write_statistics(folder: Path, prefix: str, summary: Summary) -> None:
    statistics = {"mean": summary.mean, "stdev": summary.std, "minimum": summary.low, "maximum": summary.high}
    for name, values in statistics.items():
        write_vector(folder / f"{prefix}{name}", "variable", values)


def _resolution(grid: Grid) -> float | str:
    """Degrees where one number says it. anemoi compares this when it joins datasets."""
    latitude, longitude = grid.coordinates("anemoi")
    steps = np.abs(np.r_[np.diff(latitude[:, 0]), wrap_degrees(np.diff(longitude[0]))])
    if grid.is_regular and len(steps) and np.allclose(steps, steps.mean(), rtol=1e-3, atol=0):
        return float(f"{steps.mean():.5g}")
    return f"{grid.shape[1]} points" if grid.points else "{}x{}".format(*grid.shape)


def _metadata(channel: Channel) -> dict[str, Any]:
    quantity = channel.quantity
    metadata: dict[str, Any] = {"mars": {"param": channel.variable, **_level_keys(channel)}}
    if channel.units:
        metadata["units"] = channel.units
    if quantity.kind == "amount":
        process, seconds = "accumulation", quantity.period
    else:
        process = {method: word for word, method in PROCESSES.items()}.get(quantity.time_method, "")
        seconds = span.seconds if (span := quantity.span or quantity.lead_span) else None
    # A running total covers another period at each date, which anemoi cannot state.
    if process and not quantity.is_running:
        metadata["process"] = process
        if seconds and seconds not in CALENDAR_PERIODS.values() and _ends_at_its_date(channel):
            metadata["period"] = ["0h", duration_text(seconds)]
    return metadata


def _level_keys(channel: Channel) -> dict[str, Any]:
    """In MARS's words, which have pressures in hPa. A kind of level that it has no word for gets none."""
    if channel.level is None:
        return {"levtype": "sfc"}
    if channel.model_level or channel.level_units.startswith("hybrid"):
        keys, level = {"levtype": "ml"}, channel.level
    elif same_dimension(channel.level_units, "hPa"):
        keys, level = {"levtype": "pl"}, str(channel.level_in("hPa"))
    else:
        keys, level = {}, channel.level
    try:
        return keys | {"levelist": int(number) if (number := float(level)).is_integer() else number}
    except ValueError:  # a name, such as that of a satellite's band
        return keys | {"levelist": level}


def _warnings(series: Series, names: np.ndarray, measured: Measured) -> list[str]:
    warnings = []
    if len(empty := names[measured.values.count == 0]):
        warnings.append(f"train has no value of {listing(empty)}, whose statistics are therefore NaN.")
    if not measured.tendencies.count.any():
        warnings.append("no two steps of train follow each other, so the statistics of tendencies are NaN.")
    if len(lacking := np.flatnonzero(~series.present.all(1))):
        warnings.append(
            f"{len(lacking):,} dates lack members, which are NaN. The first is {series.when(lacking[0])}."
        )
    return warnings
