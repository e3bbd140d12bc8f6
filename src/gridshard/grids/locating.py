"""Finding a grid's cells in another grid, which may be larger, flipped or rolled."""

import itertools
from collections.abc import Iterator

import numpy as np

from gridshard.grids.grid import Grid, wrap_degrees
from gridshard.grids.matching import RowsAndCols, match_cells
from gridshard.grids.points import COUNT, match_points


def locate_cells(wanted: Grid, grid: Grid) -> RowsAndCols:
    """Where each row and column of `wanted` lies in `grid`. Raises ValueError, saying what differs."""
    if wanted.points and grid.points:
        return np.arange(1), _locate_points(wanted, grid)
    if wanted.moving and grid.moving:
        grid, wanted = Grid(grid.shape), Grid(wanted.shape)
    if not is_placed(wanted):  # only the shapes can be compared
        grid = Grid(grid.shape, place=grid.place)
    for rows, cols in _blocks_around(wanted, grid) if wanted.shape != grid.shape else ():
        try:
            own_rows, own_cols = match_cells(wanted, grid.take(rows, cols))
        except ValueError:
            continue
        return rows[own_rows], cols[own_cols]
    return match_cells(wanted, grid)


def is_placed(grid: Grid) -> bool:
    return grid.latitude is not None or grid.y is not None or grid.points


def _locate_points(wanted: Grid, grid: Grid) -> np.ndarray:
    """Return the index in `grid` of each wanted point.

    If either grid has no coordinates and there are no station names to compare, points are matched by their
    index in the file.
    """
    ours, theirs = dict(wanted.place), dict(grid.place)
    by_position = any(side.latitude is None for side in (grid, wanted))
    by_position &= grid.labels is None or wanted.labels is None
    for key in ours.keys() & theirs.keys() if by_position else ours.keys() & theirs.keys() - {COUNT}:
        if ours[key] != theirs[key]:
            raise ValueError(f"its {key} is {theirs[key]}, not {ours[key]}")
    assert wanted.x is not None
    return wanted.x.astype(np.intp) if by_position else match_points(wanted, grid)


def _blocks_around(wanted: Grid, grid: Grid) -> Iterator[RowsAndCols]:
    """Yield the rows and columns of `grid` that might be `wanted`, in each direction of both axes.

    Each candidate has one cell near its middle in the right place.
    """
    by_degrees = wanted.latitude is not None and grid.latitude is not None
    ours, theirs = _places(wanted, by_degrees), _places(grid, by_degrees)
    if ours is None or theirs is None or wanted.shape[1] > grid.shape[1]:
        return
    # A cell near the middle that has coordinates. An ocean grid has none over land.
    known = np.argwhere(np.isfinite(ours[0] + ours[1]))
    cell = tuple(known[np.abs(known - np.array(wanted.shape) / 2).sum(1).argmin()])
    down, across = (theirs[axis] - ours[axis][cell] for axis in (0, 1))
    distances = np.abs(down) + np.abs(wrap_degrees(across) if by_degrees else across)
    row, col = np.unravel_index(np.nanargmin(distances), grid.shape)
    for row_way, col_way in itertools.product((1, -1), repeat=2):
        rows = row + row_way * (np.arange(wanted.shape[0]) - cell[0])
        if rows.min() >= 0 and rows.max() < grid.shape[0]:
            yield rows, (col + col_way * (np.arange(wanted.shape[1]) - cell[1])) % grid.shape[1]


def _places(grid: Grid, by_degrees: bool) -> list[np.ndarray] | None:
    down, across = (grid.latitude, grid.longitude) if by_degrees else (grid.y, grid.x)
    if down is None or across is None:
        return None
    return [
        np.broadcast_to(coordinate, grid.shape)
        for coordinate in (down if by_degrees else down[:, None], across)
    ]
