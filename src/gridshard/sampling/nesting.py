"""Patches over sources whose grids are whole-number coarsenings of the finest."""

import math
from collections.abc import Sequence

import numpy as np

from gridshard.config.datasets import Patched
from gridshard.errors import GridshardError
from gridshard.grids.blocks import coarser_grid
from gridshard.grids.matching import match_cells, only_one_is_placed
from gridshard.sampling.join import check_same_grid
from gridshard.sampling.splits import SplitSource

Pair = tuple[int, int]  # for rows, and for columns


def coarsenings(sources: Sequence[SplitSource]) -> list[Pair]:
    """How many cells of the finest grid make one of each source's. Refuses grids that do not nest."""
    for source in sources:
        source.series.grid.check_has_rows("`patch`")
    finest = max(sources, key=lambda source: math.prod(source.series.grid.shape))
    return [_coarsening(finest, source) for source in sources]


def common_edges(factors: Sequence[Pair]) -> Pair:
    """Return the spacing of the cell edges that all the grids share, in cells of the first grid."""
    down, across = (math.lcm(*own) // own[0] for own in zip(*factors, strict=True))
    return down, across


def check_on_edges(config: Patched, factors: Sequence[Pair]) -> None:
    edges = common_edges(factors)
    for key, sides in ("patch", config.patch), ("stride", config.stride):
        if sides and any(side % edge for side, edge in zip(sides, edges, strict=True)):
            fitting = [-(-side // edge) * edge for side, edge in zip(sides, edges, strict=True)]
            raise GridshardError(
                f"`{key}: {list(sides)}` would cut through cells of the coarsest grid. It counts cells of "
                f"the first field's grid, and must be a multiple of {list(edges)}, such as {fitting}."
            )


def _coarsening(finest: SplitSource, source: SplitSource) -> Pair:
    fine, grid = finest.series.grid, source.series.grid
    if fine.shape == grid.shape:
        check_same_grid(finest, source, "`patch`")
        return 1, 1
    factors = fine.shape[0] // grid.shape[0], fine.shape[1] // grid.shape[1]
    advice = (
        f"Give '{source.name}' the transform `regrid: {{to: {finest.name}, factor: {max(1, *factors)}}}`, or "
        "`crop` the two sources to match."
    )
    try:
        if (factors[0] * grid.shape[0], factors[1] * grid.shape[1]) != fine.shape:
            raise ValueError(f"it has {grid}, against {fine}")
        if only_one_is_placed(fine, grid):
            return factors  # only the shapes can be compared
        if any(
            (np.diff(positions) != 1).any() for positions in match_cells(coarser_grid(fine, factors), grid)
        ):
            advice = f"Give '{source.name}' the transform `orient: {{like: {finest.name}}}`."
            raise ValueError("its cells are in another order")
    except ValueError as error:
        raise GridshardError(
            f"`patch` needs one grid or nested ones, but the cells of '{source.name}' are not whole blocks "
            f"of cells of '{finest.name}': {error}. {advice}"
        ) from None
    return factors
