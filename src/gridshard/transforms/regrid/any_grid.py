"""Conservative and bilinear weights for grids that are not latitude-longitude ones."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from gridshard.grids.axes import axes_of
from gridshard.grids.band_overlaps import Overlaps, band_overlaps
from gridshard.grids.bands import Bands
from gridshard.grids.grid import Grid
from gridshard.grids.outlines import POINTS_AT_ONCE, Outlines, outlines_of
from gridshard.grids.polygon_overlaps import polygon_overlaps
from gridshard.grids.quadrilaterals import Quadrilaterals
from gridshard.threads import ordered_map
from gridshard.transforms.regrid.weights import COORDINATE_ROUNDING, Weights, sparse

_NO_AREA = 1e-18  # on the unit sphere: less than a square centimetre


def conservative(source: Grid, target: Grid, threads: int) -> Weights:
    old, new = (None if grid.is_regular else outlines_of(grid) for grid in (source, target))
    shape = math.prod(target.shape), math.prod(source.shape)
    old_cells, new_cells, shares = _joined(_overlaps(source, old, target, new, threads))
    areas = _areas(target, new, threads)
    covered = np.bincount(new_cells, shares, shape[0])
    # Rounded corners leave hairline gaps, and a cell must still count as whole for `min_valid: 1`.
    areas = np.where(covered > areas * (1 - COORDINATE_ROUNDING), covered, areas)
    shares /= np.where(areas > _NO_AREA, areas, np.inf)[new_cells]
    matrix = sparse(shares, new_cells, old_cells, shape)
    if new and new.originals is not None:
        matrix = matrix[new.originals]
    return Weights((matrix,), needs_all_cells=False)


def _overlaps(
    one: Grid, own: Outlines | None, other: Grid, theirs: Outlines | None, threads: int
) -> Iterator[Overlaps]:
    """Yield the areas that two grids' cells share. A latitude-longitude grid has None for its outlines."""
    if any(outlines and not len(outlines.cells) for outlines in (own, theirs)):
        return iter(())
    if own and (theirs is None or theirs.are_boxes):
        bands = Bands.of_boxes(theirs) if theirs else Bands.of_axes(other)
        # Among finer cells, an outline is cut into more pieces.
        points = POINTS_AT_ONCE * min(1, len(own.cells) / math.prod(other.shape))
        return ordered_map(partial(band_overlaps, own, bands), own.batches(points), threads)
    if own and theirs and not own.are_boxes:
        return polygon_overlaps(own, theirs, threads)
    return ((ours, others, areas) for others, ours, areas in _overlaps(other, theirs, one, own, threads))


def _joined(batches: Iterator[Overlaps]) -> Overlaps:
    """The cells' numbers take 32 bits, which saves a third of the memory."""
    types = np.int32, np.int32, np.float64
    columns: list[list[np.ndarray]] = [[np.zeros(0, dtype)] for dtype in types]
    for batch in batches:
        for column, values, dtype in zip(columns, batch, types, strict=True):
            column.append(values.astype(dtype).ravel())
    return np.concatenate(columns.pop(0)), np.concatenate(columns.pop(0)), np.concatenate(columns.pop(0))


def _areas(grid: Grid, outlines: Outlines | None, threads: int) -> np.ndarray:
    areas = np.zeros(grid.shape)
    if outlines is None:
        rows, cols = axes_of(grid)
        heights, widths = np.diff(np.sin(np.radians(rows.edges))), np.diff(np.radians(cols.edges))
        areas[np.ix_(rows.order, cols.order)] = np.outer(heights, widths)
    else:
        batches = ordered_map(outlines.areas, outlines.batches(), threads)
        areas.flat[outlines.cells] = np.concatenate([[], *batches])
    return areas.ravel()


def bilinear(source: Grid, target: Grid, threads: int) -> Weights:
    quadrilaterals = Quadrilaterals(source)
    latitude, longitude = (
        np.broadcast_to(degrees, target.shape).ravel() for degrees in target.coordinates("regridding")
    )

    def shares_of(new: np.ndarray) -> list[Overlaps]:
        found = quadrilaterals.shares(latitude[new], longitude[new])
        return [(old, new[inside].repeat(4), shares) for inside, old, shares in found]

    placed = np.flatnonzero(np.isfinite(latitude + longitude))
    batches = np.array_split(placed, 1 + 4 * len(placed) // POINTS_AT_ONCE)
    old, new, shares = _joined(chain.from_iterable(ordered_map(shares_of, batches, threads)))
    return Weights(
        (sparse(shares, new, old, (len(latitude), math.prod(source.shape))),), needs_all_cells=True
    )
