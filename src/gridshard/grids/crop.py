"""Choosing a source's cells."""

from dataclasses import replace

import numpy as np

from gridshard.config.source import Crop
from gridshard.errors import GridshardError
from gridshard.grids.axes import eastward
from gridshard.grids.grid import JUMP, Grid, circles_the_globe, east_of
from gridshard.grids.matching import RowsAndCols


def choose_cells(grid: Grid, crop: Crop | None, periodic: bool | None) -> tuple[Grid, RowsAndCols]:
    """Apply `crop`. Return the cropped grid, and the rows and columns of `grid` that it takes."""
    periodic = False if grid.points else periodic
    circles = circles_the_globe(grid) if periodic is None else periodic
    rows, cols = _crop(grid, crop or Crop(), circles)
    chosen, order = _running_eastward(grid.take(rows, cols))
    if periodic is None:
        circles = circles_the_globe(chosen)
    return replace(chosen, periodic=circles and len(cols) == grid.shape[1]), (rows, cols[order])


def _running_eastward(grid: Grid) -> tuple[Grid, np.ndarray]:
    """Put the columns of a latitude-longitude grid in order: 0, 5, 350, 355 become -10, -5, 0, 5."""
    stored = np.arange(grid.shape[1])
    if grid.longitude is None or not grid.is_regular or len(stored) < 2:
        return grid, stored
    longitude = grid.longitude[0]
    gaps = np.diff(longitude, append=longitude[0]) % 360  # the last one closes the circle
    has_jump = gaps[:-1].max() > max(gaps[-1], JUMP * np.median(gaps))
    if gaps.sum() < 540 and not has_jump:  # eastward, and once around the globe at most
        return grid, stored
    order, degrees = eastward(longitude)
    if circles_the_globe(grid):
        order, degrees = stored[::-1], np.unwrap(longitude[::-1], period=360)
    degrees = degrees - 360 * (degrees[-1] >= 360)
    return replace(grid.take(np.arange(grid.shape[0]), order), longitude=degrees[None]), order


def _crop(grid: Grid, crop: Crop, circles: bool) -> RowsAndCols:
    rows = _index_range(crop.rows, grid.shape[0], "rows", wraps=False)
    cols = _index_range(crop.cols, grid.shape[1], "cols", wraps=circles)
    if not crop.latitude and not crop.longitude:
        return rows, cols
    inside = np.broadcast_to(grid.within(crop.latitude, crop.longitude, "`crop` in degrees"), grid.shape)
    inside = inside[np.ix_(rows, cols)]
    if not inside.any():
        raise GridshardError(f"`crop` leaves no cell of the grid ({grid}). Widen it.")
    if grid.points:
        return rows, cols[inside[0]]
    if not grid.is_regular:
        return rows[_covering_range(inside.any(1), wraps=False)], cols[
            _covering_range(inside.any(0), circles and not crop.cols)
        ]
    rows, cols = rows[inside.any(1)], cols[inside.any(0)]
    if crop.longitude:
        east = east_of(grid.coordinates("`crop`")[1][0, cols], crop.longitude[0])
        cols = cols[np.argsort(east, kind="stable")]
    return rows, cols


def _index_range(bounds: tuple[int, int] | None, size: int, key: str, wraps: bool) -> np.ndarray:
    first, end = bounds or (0, size)
    if wraps and end < first:
        end += size
    if not first < min(end, size) or end > (first + size if wraps else size):
        raise GridshardError(
            f"`crop` {key} {list(bounds or ())} do not fit the grid's {size} {key}. Give [start, stop] "
            f"between 0 and {size}. As in a Python slice, stop is excluded."
        )
    return np.arange(first, end) % size


def _covering_range(wanted: np.ndarray, wraps: bool) -> np.ndarray:
    """Return the shortest range of consecutive positions that covers all the wanted ones."""
    at = np.flatnonzero(wanted)
    if not wraps or wanted.all():
        return np.arange(at[0], at[-1] + 1)
    gaps = np.diff(at, prepend=at[-1] - len(wanted))
    return (at[gaps.argmax()] + np.arange(len(wanted) - gaps.max() + 1)) % len(wanted)
