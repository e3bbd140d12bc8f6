"""Files that each have some of a source's stations, which are known by their names."""

import functools
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.source import Crop
from gridshard.errors import Duplicates, GridshardError
from gridshard.grids.crop import choose_cells
from gridshard.grids.grid import Grid
from gridshard.grids.matching import RowsAndCols
from gridshard.grids.points import has_moved, point_grid
from gridshard.sources.files.header import Variable
from gridshard.sources.files.series import FileSeries

_ONE_ROW = np.arange(1)


def station_grid(names: np.ndarray, places: np.ndarray) -> Grid:
    """Return the grid of these stations.

    `places` is (2, station): latitudes and longitudes, NaN if unknown.
    """
    latitude, longitude = places if np.isfinite(places).any() else (None, None)
    return replace(point_grid(len(names), latitude, longitude), labels=names[None])


def in_one_spelling(names: Iterable[str], spellings: dict[str, str]) -> np.ndarray:
    """Spell each name as it was first seen, ignoring case: `BRNO` becomes `Brno` if that came first.

    `spellings` holds the names seen so far, and the new ones are added to it.
    """
    return np.array(
        [spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name) for name in names]
    )


def united_stations(
    variables: Sequence[Variable], crop: Crop | None
) -> tuple[Grid, dict[int, RowsAndCols], dict[int, np.ndarray]]:
    """All stations sorted by name, after `crop`. A station lies where the first of `variables` has it.

    By the `id` of each variable's grid, also return the cells to take from it, and where they go.
    """
    by_grid = {id(variable.grid): variable for variable in variables}
    spellings: dict[str, str] = {}
    own_names = {}
    for key, variable in by_grid.items():
        if variable.grid.labels is None:
            raise GridshardError(
                f"'{variable.name}' in {variable.stored.file.path} has no station names, but the other files "
                "have them. Narrow `files`, or make a source of each."
            )
        own = _names(variable.grid)
        own_names[key] = in_one_spelling(own.tolist(), spellings) if variable.stored.table_settings else own
    names = functools.reduce(np.union1d, own_names.values(), np.array([], str))
    places, placed_by = np.full((2, len(names)), np.nan), np.empty(len(names), object)
    positions = {key: np.searchsorted(names, own) for key, own in own_names.items()}
    for key, variable in by_grid.items():
        at, own, path = positions[key], _places(variable.grid), variable.stored.file.path
        for n in np.flatnonzero(has_moved(places[:, at], own))[:1]:
            raise GridshardError(
                f"the station '{names[at[n]]}' lies at {place_text(places[:, at[n]])} in {placed_by[at[n]]}, "
                f"but at {place_text(own[:, n])} in {path}. Correct one, or give it another name there."
            )
        is_new = np.isnan(places[0, at])
        places[:, at[is_new]], placed_by[at[is_new]] = own[:, is_new], path
    grid, (_, kept) = choose_cells(station_grid(names, places), crop, periodic=False)
    after_crop = np.full(len(names), -1)
    after_crop[kept] = np.arange(len(kept))
    cells = {key: (_ONE_ROW, np.flatnonzero(after_crop[at] >= 0)) for key, at in positions.items()}
    return grid, cells, {key: after_crop[at[cells[key][1]]] for key, at in positions.items()}


def at_stations(series: FileSeries, wanted: Grid) -> FileSeries:
    """The series at the wanted stations: without its others, and missing at those that it lacks.

    If the two have no station name in common, the series is returned unchanged, since its points may still
    match by place.
    """
    if wanted.labels is None or series.grid.labels is None:
        return series
    own = _names(series.grid)
    if all(part.stored.table_settings for part in series.slices):
        own = in_one_spelling([*_names(wanted).tolist(), *own.tolist()], {})[wanted.shape[1] :]
    names, ours, theirs = np.intersect1d(_names(wanted), own, return_indices=True)
    if not len(names):
        return series
    before, now = _places(wanted)[:, ours], _places(series.grid)[:, theirs]
    for n in np.flatnonzero(has_moved(before, now))[:1]:
        raise GridshardError(
            f"the station '{names[n]}' lies at {place_text(now[:, n])}, and in training it lay at "
            f"{place_text(before[:, n])}. Correct its place, or give it another name."
        )
    slices = (
        replace(part, stations=ours if part.stations is None else ours[part.stations])
        for part in series.with_cells(_ONE_ROW, theirs).slices
    )
    return replace(series, grid=wanted, slices=tuple(slices))


def conflict_error(series: FileSeries, later: int, step: int, channel: int, station: int) -> GridshardError:
    """The error for two files that disagree on a station's value. `later` indexes the second one's slice."""
    earlier = [
        part.stored.origin.path
        for part in series.slices[:later]
        if channel in part.channels
        and all(held is None or at in held for at, held in ((station, part.stations), (step, part.steps)))
    ]
    return Duplicates(
        f"{' or '.join(earlier[:3])} and {series.slices[later].stored.origin.path} have different values of "
        f"'{series.channels[channel].name}' for the station '{_names(series.grid)[station]}' at "
        f"{series.when(step)}. Set `duplicates: first` or `last`, or narrow `files`.",
        {"duplicates": "first"},
    )


def place_text(place: np.ndarray) -> str:
    return "({:.7g}, {:.7g})".format(*place)


def _names(grid: Grid) -> np.ndarray:
    assert grid.labels is not None
    return grid.labels[0]


def _places(grid: Grid) -> np.ndarray:
    if grid.latitude is None or grid.longitude is None:
        return np.full((2, grid.shape[1]), np.nan)
    return np.concatenate([grid.latitude, grid.longitude])
