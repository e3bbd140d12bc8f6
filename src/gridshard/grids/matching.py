"""Finding the same cells in two grids, which may be flipped or rolled against each other."""

import numpy as np

from gridshard.grids.grid import (
    TOLERANCE,
    Grid,
    repeats_a_meridian,
    unit_vectors,
    wrap_degrees,
)
from gridshard.grids.points import match_points

RowsAndCols = tuple[np.ndarray, np.ndarray]


def without_repeat(grid: Grid) -> Grid:
    """Drop a last column that repeats the first. It would count twice in statistics and wrapped patches."""
    ny, nx = grid.shape
    return grid.take(np.arange(ny), np.arange(nx - 1)) if repeats_a_meridian(grid) else grid


def only_one_is_placed(one: Grid, other: Grid) -> bool:
    return (one.as_stated().latitude is None) != (other.as_stated().latitude is None)


def match_cells(reference: Grid, other: Grid) -> RowsAndCols:
    """Where each row and column of `reference` lies in `other`. Raises ValueError, saying what differs."""
    if reference.shape != other.shape:
        raise ValueError(f"it has {other}, not {reference}")
    if reference.as_stated().latitude is None and other.as_stated().latitude is None:
        return _match_by_axes(reference, other)
    if (reference.latitude is None) != (other.latitude is None) or reference.is_regular != other.is_regular:
        raise ValueError("its latitudes and longitudes are missing, or given in another way")
    ny, nx = reference.shape
    assert reference.latitude is not None and reference.longitude is not None
    assert other.latitude is not None and other.longitude is not None
    if reference.points or other.points:
        return np.arange(1), match_points(reference, other)
    if reference.is_regular:
        rows = _match_axis(reference.latitude[:, 0], other.latitude[:, 0], ny, "latitude")
        return rows, _match_axis(reference.longitude[0], other.longitude[0], nx, "longitude")
    ours, theirs = (
        unit_vectors(reference.latitude, reference.longitude),
        unit_vectors(other.latitude, other.longitude),
    )
    sides = [np.linalg.norm(np.diff(ours, axis=axis), axis=-1) for axis in (0, 1) if ours.shape[axis] > 1]
    allowed = max(TOLERANCE * min((np.nanmedian(side) for side in sides), default=0), 1e-7)
    for rows in np.arange(ny), np.arange(ny)[::-1]:
        for cols in np.arange(nx), np.arange(nx)[::-1]:
            if not (np.linalg.norm(theirs[np.ix_(rows, cols)] - ours, axis=-1) > allowed).any():
                return rows, cols
    raise ValueError("its latitudes and longitudes lie elsewhere")


def _match_by_axes(reference: Grid, other: Grid) -> RowsAndCols:
    _check_place(reference, other)
    if reference.points and other.points and reference.labels is not None and other.labels is not None:
        return np.arange(1), match_points(reference, other)
    ny, nx = reference.shape
    return _match_axis(reference.y, other.y, ny, "y"), _match_axis(reference.x, other.x, nx, "x")


def _check_place(reference: Grid, other: Grid) -> None:
    ours, theirs = (dict(grid.place) | {"the projection": grid.projection} for grid in (reference, other))
    for key in ours:
        if theirs.get(key, ours[key]) != ours[key]:
            raise ValueError(
                f"it lies elsewhere, with {key} '{theirs[key]:.80}' in place of '{ours[key]:.80}'"
            )


def _match_axis(ours: np.ndarray | None, theirs: np.ndarray | None, size: int, name: str) -> np.ndarray:
    if ours is None and theirs is None:
        return np.arange(size)
    if ours is None or theirs is None:
        raise ValueError(f"only one of the two has {name} coordinates")
    if np.array_equal(ours, theirs):
        return np.arange(size)
    mine, yours = ours, theirs
    gaps = np.abs(wrap_degrees(np.diff(ours)) if name == "longitude" else np.diff(ours))
    allowed = (
        TOLERANCE * np.minimum(np.r_[gaps[:1], gaps], np.r_[gaps, gaps[-1:]])
        if size > 1
        else np.full(1, 1e-4)
    )
    if name == "longitude":  # measure from just west of the first cell, so that no cell lies on the wrap
        mine, yours = ((longitudes - ours[0] + 2 * allowed[0]) % 360 for longitudes in (ours, theirs))
    found = np.empty(size, np.intp)
    found[np.argsort(mine, kind="stable")] = np.argsort(yours, kind="stable")
    wrong = np.flatnonzero(~(np.abs(yours[found] - mine) <= allowed))
    if len(wrong):
        raise ValueError(f"it has {name} {theirs[found[wrong[0]]]:g} in place of {ours[wrong[0]]:g}")
    return found
