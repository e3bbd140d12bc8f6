"""From a table's rows to its values by time and station."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas

from gridshard.config.source import Table
from gridshard.errors import GridshardError, listing
from gridshard.grids.grid import Grid, wrap_degrees
from gridshard.grids.points import has_moved
from gridshard.sources.calendars import time_text
from gridshard.sources.conventions.tables.cells import Cells, distinct_texts, first_row
from gridshard.sources.conventions.tables.numbers import read_numbers
from gridshard.sources.conventions.tables.times import read_times
from gridshard.sources.files.stations import in_one_spelling, place_text, station_grid

CALENDAR = "proleptic_gregorian"
_PLACE_DIGITS = 4  # 11 m. Without names, rows whose degrees round to the same are of one station.
# A table that exceeds both is too sparse, like a ship's track.
_MOST_SPARSE_CELLS, _MOST_CELLS_PER_ROW = 2**26, 50


@dataclass(frozen=True)
class StationRows:
    times: np.ndarray
    grid: Grid
    positions: np.ndarray  # of each row in (time, station), flattened. No two are the same.
    values: Mapping[str, np.ndarray]  # by column, for each row
    units: Mapping[str, str]
    unusable: Mapping[str, str]  # why each other column is no variable

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), self.grid.shape[1]

    def by_time_and_station(self, name: str) -> np.ndarray:
        values = np.full(self.shape, np.nan, self.values[name].dtype)
        values.reshape(-1)[self.positions] = self.values[name]
        return values


def station_rows(cells: Cells, settings: Table, duplicates: str) -> StationRows:
    keys = cells.keys
    if not len(cells.columns[keys.time[0]]):
        raise GridshardError("it has no rows. Narrow `files`, or fetch it again.")
    times, steps = read_times(cells, settings)
    names = [name for name in cells.columns if name in keys.place or name not in keys.all]
    values, unusable = read_numbers(cells, names, settings)
    for name in (name for name in unusable if name in keys.place or not values.keys() - keys.place):
        raise GridshardError(f"'{name}': {unusable[name]}")
    grid, stations = _stations(cells, [values.pop(name) for name in keys.place])
    if not values:
        raise GridshardError(f"it has no column of values, only {listing(keys.all)}. Narrow `files`.")
    if len(times) * grid.shape[1] > max(_MOST_SPARSE_CELLS, _MOST_CELLS_PER_ROW * len(steps)):
        raise GridshardError(
            f"its {len(steps):,} rows have {len(times):,} times and {grid.shape[1]:,} stations, so "
            "nearly every value would be missing. Check `table`, or bring the rows to common times first."
        )
    rows = StationRows(
        times, grid, steps.astype(np.int64) * grid.shape[1] + stations, values, cells.units, unusable
    )
    return _without_repeats(rows, cells, duplicates)


def _stations(cells: Cells, degrees: list[np.ndarray]) -> tuple[Grid, np.ndarray]:
    """The stations, sorted by name, and the position of each row's among them."""
    for name, own, most in zip(cells.keys.place, degrees, (90, 360), strict=False):
        for row in np.flatnonzero(np.abs(own) > most if cells.keys.station else ~(np.abs(own) <= most))[:1]:
            raise GridshardError(
                f"{cells.where(row)} has {own[row]:g} in '{name}'. Give degrees, from -{most} to {most}."
            )
    labels, codes = _names(cells, cells.keys.station) if cells.keys.station else _names_of_places(*degrees)
    names, positions = np.unique(labels, return_inverse=True)
    stations = positions.astype(np.int32)[codes]
    places = np.full((2, len(names)), np.nan)
    if degrees:
        latitude, longitude = degrees
        # A station's place may be given in only some of its rows. The first of them counts.
        first = np.full(len(names), len(stations))
        placed = np.flatnonzero(np.isfinite(latitude + longitude))
        np.minimum.at(first, stations[placed], placed)
        known = first < len(stations)
        places[:, known] = latitude[first[known]], longitude[first[known]]
        others = np.flatnonzero((latitude != places[0, stations]) | (longitude != places[1, stations]))
        there = np.array([latitude[others], longitude[others]], np.float64)
        for row in others[has_moved(places[:, stations[others]], there)][:1]:
            raise GridshardError(
                f"{cells.where(row)} has the station '{names[stations[row]]}' at "
                f"{place_text(np.array([latitude[row], longitude[row]]))}, but "
                f"{cells.where(first[stations[row]])} has it at {place_text(places[:, stations[row]])}. "
                "Correct one, or make each place a station with `table: {station: false}`."
            )
    return station_grid(names, places), stations


def _names(cells: Cells, column: str) -> tuple[np.ndarray, np.ndarray]:
    texts, codes = distinct_texts(cells.columns[column])
    # A Parquet file may list names that none of its rows has.
    counts = np.bincount(codes, minlength=len(texts))
    is_used = counts > 0
    names = np.array(texts.to_pylist(), str)
    if (is_nameless := is_used & (names == "")).any():
        raise GridshardError(
            f"{cells.where(first_row(is_nameless, codes))} names no station in '{column}'. Correct it."
        )
    commonest_first = np.argsort(-counts, kind="stable")
    names[commonest_first] = in_one_spelling(names[commonest_first].tolist(), {})
    return np.where(is_used, names, names[codes[0]]), codes


def _names_of_places(latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Name stations by their place, such as `47.5,11.25`. Also return each row's index among the names."""
    codes, places = pandas.factorize(latitude.astype(np.float64) + 1j * longitude)
    rounded = np.round([places.real, wrap_degrees(places.imag)], _PLACE_DIGITS) + 0.0  # which turns -0 into 0
    return np.array(["{:.7g},{:.7g}".format(*place) for place in rounded.T]), codes


def _without_repeats(rows: StationRows, cells: Cells, duplicates: str) -> StationRows:
    """Join the rows that one station has for one time. A missing value contradicts no other."""
    is_taken = np.zeros(rows.shape, bool)
    is_taken.reshape(-1)[rows.positions] = True
    if np.count_nonzero(is_taken) == len(rows.positions):
        return rows
    positions, groups = np.unique(rows.positions, return_inverse=True)
    values, unusable = {}, dict(rows.unusable)
    for name, own in rows.values.items():
        held = np.flatnonzero(np.isfinite(own))[:: -1 if duplicates == "last" else 1]
        filled, first = np.unique(groups[held], return_index=True)
        values[name] = np.full(len(positions), np.nan, own.dtype)
        values[name][filled] = own[held[first]]
        for row in held[own[held] != values[name][groups[held]]][:1] if duplicates == "error" else ():
            step, station = divmod(rows.positions[row], rows.shape[1])
            assert rows.grid.labels is not None
            unusable[name] = (
                f"{cells.where(held[groups[held] == groups[row]][0])} and {cells.where(row)} have different "
                f"values for the station '{rows.grid.labels[0, station]}' at "
                f"{time_text(rows.times[step], CALENDAR)}. Correct one, or set `duplicates: first` or `last`."
            )
    return replace(rows, positions=positions, values=values, unusable=unusable)
