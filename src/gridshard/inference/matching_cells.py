"""Finding training's cells on the grid of new files, which may be flipped, rolled, or not yet cropped."""

import itertools

import numpy as np

from gridshard.config.source import Crop
from gridshard.errors import GridshardError, collected_warnings
from gridshard.grids.crop import choose_cells
from gridshard.grids.grid import Grid, wrap_degrees
from gridshard.grids.matching import RowsAndCols, match_cells
from gridshard.grids.points import COUNT, match_points


def training_cells(new: Grid, trained: Grid, crop: Crop | None) -> RowsAndCols:
    """Where each row and column of `trained`, which is after `crop`, lies in `new`."""
    if trained.moving and new.moving:
        new, trained = Grid(new.shape), Grid(trained.shape)
    if trained.latitude is None and trained.y is None and not trained.points:  # nothing placed training's
        new = Grid(new.shape, place=new.place)
    if trained.points and new.points:
        return np.arange(1), _training_points(new, trained)
    try:
        return match_cells(trained, new)
    except ValueError as error:
        why = str(error)
    for rows, cols in _candidates(new, trained, crop) if crop else ():
        try:
            own_rows, own_cols = match_cells(trained, new.take(rows, cols))
        except ValueError:
            continue
        return rows[own_rows], cols[own_cols]
    raise GridshardError(f"their grid is not training's: {why}. Regrid them to training's grid.")


def _training_points(new: Grid, trained: Grid) -> np.ndarray:
    """New files may lack the mesh that `grid` gave training's. Their points then go by position."""
    ours, theirs = dict(trained.place), dict(new.place)
    by_position = any(each.latitude is None for each in (new, trained))
    by_position &= new.labels is None or trained.labels is None
    try:
        for key in ours.keys() & theirs.keys() if by_position else ours.keys() & theirs.keys() - {COUNT}:
            if ours[key] != theirs[key]:
                raise ValueError(f"its {key} is {theirs[key]}, not {ours[key]}")
        assert trained.x is not None
        return trained.x.astype(np.intp) if by_position else match_points(trained, new)
    except ValueError as error:
        raise GridshardError(f"their points are not training's: {error}. Regrid them to those.") from None


def _candidates(new: Grid, trained: Grid, crop: Crop) -> list[RowsAndCols]:
    """A crop by row numbers would take other cells of a flipped grid, so the coordinates decide."""
    if new.is_regular and trained.is_regular:
        (latitude, longitude), (old_latitude, old_longitude) = (
            each.coordinates("`crop`") for each in (new, trained)
        )
        order = np.argsort(longitude[0] % 360)
        return [
            (_span(latitude[:, 0], old_latitude[:, 0]), order[_arc(longitude[0, order], old_longitude[0])])
        ]
    found = []
    for rows, cols in itertools.product(*((np.arange(size), np.arange(size)[::-1]) for size in new.shape)):
        try:
            with collected_warnings():
                own_rows, own_cols = choose_cells(new.take(rows, cols), crop, None)[1]
        except GridshardError:
            continue
        found.append((rows[own_rows], cols[own_cols]))
    return found


def _span(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """All the rows between the ends of `old`, so that a finer grid does not pass for training's."""
    ends = [int(np.abs(new - each).argmin()) for each in (old.min(), old.max())]
    return np.arange(min(ends), max(ends) + 1)


def _arc(ascending: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The same for columns, eastward from the westernmost of `old`."""
    ordered = np.sort(old % 360)
    west = int(np.diff(ordered, prepend=ordered[-1] - 360).argmax())
    first, last = (
        int(np.abs(wrap_degrees(ascending - each)).argmin()) for each in (ordered[west], ordered[west - 1])
    )
    return (first + np.arange((last - first) % len(ascending) + 1)) % len(ascending)
