"""`orient`: rows and columns that run as another source's do."""

from gridshard.config.transforms import Orient
from gridshard.errors import GridshardError
from gridshard.grids.matching import match_cells
from gridshard.grids.orientation import Orientation, turned_like
from gridshard.transforms import Context, Labelled
from gridshard.transforms.cells import with_cells
from gridshard.transforms.conform import Like, relabelled
from gridshard.transforms.fitted import Learned


def apply(settings: Orient, source: Labelled, context: Context) -> Labelled:
    grid, like = (
        source.series.grid,
        context.learned.grid if context.learned else context.grid_of(settings.like),
    )
    for name, checked in ("it", grid), (f"'{settings.like}'", like):
        if checked.latitude is None and (checked.y is None or checked.x is None):
            raise GridshardError(
                f"{name} has no coordinates to go by. If it is a bare array, give its source an `extent`."
            )
    try:
        rows, cols = match_cells(like, grid)
    except ValueError as error:  # they are different grids
        if grid.points or like.points:
            raise GridshardError(
                f"its cells cannot be put in the same order as those of '{settings.like}': {error}. Use "
                "`regrid`."
            ) from None
        first = None if like.longitude is None else float(like.longitude[len(like.longitude) // 2, 0])
        rows, cols = turned_like(grid, Orientation.of(like), first)
    turned = with_cells(source.series, rows, cols, relabelled(grid.take(rows, cols), Like(grid=like)))
    return source.with_series(turned, Learned(like))
