"""The weights of each `method` of regridding."""

import itertools
from typing import Any

import numpy as np

from gridshard.grids.axes import SAME_PLACE, Axis, axes_of, is_global
from gridshard.grids.grid import Grid, circles_the_globe, unit_vectors
from gridshard.grids.points import search_tree
from gridshard.grids.scattered import nearest_points
from gridshard.transforms.regrid import any_grid
from gridshard.transforms.regrid.weights import Weights, sparse

_Neighbour = tuple[np.ndarray, np.ndarray]  # for each new point: a row or column, and its share


def overlap(source: Grid, target: Grid) -> bool:
    """False if the grids' latitudes, or the longitudes of two latitude-longitude grids, lie apart."""
    spans = []
    for grid in source, target:
        regular = grid.is_regular and min(grid.shape) > 1
        latitudes = axes_of(grid)[0].edges if regular else grid.coordinates("regridding")[0]
        spans.append((np.nanmin(latitudes), np.nanmax(latitudes)))
    if max(south for south, _ in spans) > min(north for _, north in spans):
        return False
    if not (source.is_regular and target.is_regular and min(target.shape) > 1):
        return True
    return bool(_overlaps(axes_of(source)[1], axes_of(target)[1]).nnz)


def conservative(source: Grid, target: Grid, threads: int = 1) -> Weights:
    if not (source.is_regular and target.is_regular):
        return any_grid.conservative(source, target, threads)
    return Weights(tuple(map(_overlaps, axes_of(source), axes_of(target))), needs_all_cells=False)


def _overlaps(old: Axis, new: Axis) -> Any:
    """The share of each new row or column that each old one covers."""
    if old.is_longitude:
        turns = 360 * (np.rint((new.edges[0] - old.edges[0]) / 360) + np.arange(-1, 3))
        old_edges, new_edges = [_snapped(old.edges + turn, new.edges) for turn in turns], new.edges
    else:
        old_edges, new_edges = (
            [np.sin(np.radians(_snapped(old.edges, new.edges)))],
            np.sin(np.radians(new.edges)),
        )
    pieces = []
    for edges in old_edges:
        cuts = np.union1d(edges, new_edges)
        cuts = cuts[(cuts >= max(edges[0], new_edges[0])) & (cuts <= min(edges[-1], new_edges[-1]))]
        ours, theirs = (
            np.searchsorted(axis_edges, cuts[:-1], side="right") - 1 for axis_edges in (edges, new_edges)
        )
        pieces.append((np.diff(cuts) / np.diff(new_edges)[theirs], new.order[theirs], old.order[ours]))
    shares, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
    return sparse(shares, rows, columns, (len(new.order), len(old.order)))


def _snapped(edges: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Edges that differ only by the rounding of float32 coordinates must leave no sliver between them."""
    nearest = onto[np.searchsorted((onto[1:] + onto[:-1]) / 2, edges)]
    return np.where(np.abs(edges - nearest) < min(2 * SAME_PLACE, np.diff(edges).min() / 10), nearest, edges)


def bilinear(source: Grid, target: Grid, threads: int = 1) -> Weights:
    if not source.is_regular:
        return any_grid.bilinear(source, target, threads)
    rows, cols = axes_of(source)
    latitude, longitude = target.coordinates("regridding")
    if is_global(source):
        latitude = latitude.clip(rows.centres[0], rows.centres[-1])
    if target.is_regular:
        matrices = [
            _matrix(_neighbours(axis, degrees.ravel()), len(axis.order))
            for axis, degrees in ((rows, latitude), (cols, longitude))
        ]
        return Weights(tuple(matrices), needs_all_cells=True)
    corners = itertools.product(_neighbours(rows, latitude.ravel()), _neighbours(cols, longitude.ravel()))
    cells = [(row * source.shape[1] + col, down * across) for (row, down), (col, across) in corners]
    return Weights((_matrix(cells, source.shape[0] * source.shape[1]),), needs_all_cells=True)


def _neighbours(axis: Axis, degrees: np.ndarray) -> list[_Neighbour]:
    """The centres on either side of each point. Both have the share 0 for a point outside the axis."""
    centres, order, degrees = axis.centres, axis.order, axis.near(degrees)
    if axis.circles:
        centres, order = (
            np.r_[centres[-1] - 360, centres, centres[0] + 360],
            np.r_[order[-1], order, order[0]],
        )
    upper = np.searchsorted(centres, degrees).clip(1, len(centres) - 1)
    above, below = degrees - centres[upper - 1], centres[upper] - degrees
    share = np.where(above < SAME_PLACE, 0, np.where(below < SAME_PLACE, 1, above / (above + below)))
    inside = (above > -SAME_PLACE) & (below > -SAME_PLACE)
    return [(order[upper - 1], np.where(inside, 1 - share, 0)), (order[upper], np.where(inside, share, 0))]


def _matrix(neighbours: list[_Neighbour], old_count: int) -> Any:
    old, shares = map(np.concatenate, zip(*neighbours, strict=True))
    count = len(neighbours[0][0])
    return sparse(shares, np.tile(np.arange(count), len(neighbours)), old, (count, old_count))


def nearest(source: Grid, target: Grid, threads: int = 1) -> Weights:
    cells, inside = nearest_cells(source, target, threads)
    matrix = _matrix([(cells, inside.astype(np.float64))], source.shape[0] * source.shape[1])
    return Weights((matrix,), needs_all_cells=True)


def nearest_cells(source: Grid, target: Grid, threads: int = 1) -> _Neighbour:
    """For each new cell: the nearest old one, both counted row by row, and whether it is on the old grid."""
    degrees = target.coordinates("regridding")
    placed = np.isfinite(degrees[0] + degrees[1]).ravel()
    latitude, longitude = map(np.nan_to_num, degrees)
    if source.points:
        cells, inside = nearest_points(source, unit_vectors(latitude, longitude).reshape(-1, 3), threads)
    else:
        search = _nearest_on_axes if source.is_regular else _nearest_by_tree
        cells, inside = search(
            source,
            *(np.broadcast_to(coordinate, target.shape).ravel() for coordinate in (latitude, longitude)),
        )
    return cells, placed & inside


def _nearest_on_axes(source: Grid, latitude: np.ndarray, longitude: np.ndarray) -> _Neighbour:
    rows, cols = axes_of(source)
    col = cols.nearest(longitude)
    # By great circle, the nearest point of that column's meridian lies a little towards the pole.
    apart, angle = np.radians(longitude - cols.centres[col]), np.radians(latitude)
    row = rows.nearest(np.degrees(np.arctan2(np.sin(angle), np.cos(angle) * np.cos(apart))))
    return rows.order[row] * source.shape[1] + cols.order[col], rows.holds(latitude) & cols.holds(longitude)


def _nearest_by_tree(source: Grid, latitude: np.ndarray, longitude: np.ndarray) -> _Neighbour:
    centres, points = unit_vectors(*source.coordinates("regridding")), unit_vectors(latitude, longitude)
    placed = np.flatnonzero(np.isfinite(centres).all(-1))
    distance, found = search_tree(centres.reshape(-1, 3)[placed]).query(points)
    cells = placed[found]
    if is_global(source):
        return cells, np.ones(len(cells), bool)
    # A point is outside if it lies over half a cell beyond the outermost centres.
    at = np.unravel_index(cells, source.shape)
    sides = np.stack([np.nan_to_num(np.gradient(centres, axis=axis)[at]) for axis in (0, 1)], -1)
    rough = np.flatnonzero(distance > np.linalg.norm(sides, axis=1).sum(-1))
    on_rim = [(at[axis] == 0) | (at[axis] == source.shape[axis] - 1) for axis in (0, 1)]
    rim = np.flatnonzero(on_rim[0] | on_rim[1])
    offsets = np.einsum("pac,pc->ap", np.linalg.pinv(sides[rim]), (points - centres[at])[rim])
    inside = np.ones(len(cells), bool)
    for axis in (0,) if circles_the_globe(source) else (0, 1):
        position = at[axis][rim] + offsets[axis]
        inside[rim] &= (position >= -0.5) & (position <= source.shape[axis] - 0.5)
    inside[rough] = False
    return cells, inside
