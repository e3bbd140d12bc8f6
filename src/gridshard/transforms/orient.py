"""`orient`: rows and columns that run as another source's do."""

from dataclasses import replace

import numpy as np

from gridshard.config.transforms import Orient
from gridshard.errors import GridshardError
from gridshard.sources.align import RowsAndCols, match_cells
from gridshard.sources.grid import Grid, circles_the_globe, wrap_degrees
from gridshard.sources.orientation import Orientation
from gridshard.transforms import Context, Labelled
from gridshard.transforms.cells import with_cells
from gridshard.transforms.fitted import Learned


def apply(settings: Orient, source: Labelled, context: Context) -> Labelled:
    grid, like = (
        source.series.grid,
        context.learned.grid if context.learned else context.grid_of(settings.like),
    )
    for name, each in ("it", grid), (f"'{settings.like}'", like):
        if each.latitude is None and (each.y is None or each.x is None):
            raise GridshardError(f"{name} has no coordinates to go by. Give a bare array its `extent`.")
    try:
        rows, cols = match_cells(like, grid)
    except ValueError as error:  # they are different grids
        if grid.points or like.points:
            raise GridshardError(
                f"it cannot take the order of '{settings.like}': {error}. Use `regrid`."
            ) from None
        rows, cols = _turned_like(grid, like)
    turned = with_cells(source.series, rows, cols, _relabelled(grid.take(rows, cols), like))
    return source.with_series(turned, Learned(like))


def _turned_like(grid: Grid, like: Grid) -> RowsAndCols:
    ours, theirs = Orientation.of(grid), Orientation.of(like)
    flip_rows, flip_cols = (
        None if None in pair else pair[0] != pair[1]
        for pair in ((ours.rows, theirs.rows), (ours.columns, theirs.columns))
    )
    # A grid around a pole has no north, but can still be the other's mirror image.
    mirror = {ours.mirrored, theirs.mirrored} == {True, False}
    if flip_rows is None:
        flip_rows = mirror != bool(flip_cols)
    elif flip_cols is None:
        flip_cols = mirror != flip_rows
    rows, cols = (
        np.arange(size)[:: -1 if flip else 1]
        for size, flip in zip(grid.shape, (flip_rows, flip_cols), strict=True)
    )
    if grid.longitude is not None and like.longitude is not None and circles_the_globe(grid):
        own, first = (
            grid.longitude[len(grid.longitude) // 2, cols],
            like.longitude[len(like.longitude) // 2, 0],
        )
        cols = np.roll(cols, -int(np.abs(wrap_degrees(own - first)).argmin()))
    return rows, cols


def _relabelled(grid: Grid, like: Grid) -> Grid:
    """Longitudes that run on without a jump, from near the other grid's first."""
    if grid.longitude is None or like.longitude is None or not (grid.is_regular and like.is_regular):
        return grid
    longitude = np.unwrap(grid.longitude, period=360)
    return replace(grid, longitude=longitude + 360 * np.rint((like.longitude[0, 0] - longitude[0, 0]) / 360))
