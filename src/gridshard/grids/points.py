"""Points on the sphere: their areas, and finding the same ones in another order."""

from typing import Any

import numpy as np

from gridshard.grids.grid import TOLERANCE, Grid, Place, check_frame, unit_vectors

COUNT = "number of points"  # a key of a grid's `place`: the number of points before any crop
_CELLS_AT_ONCE = 2**16
_SAME_STATION = 1e-4  # radians: one that has moved by over 600 m is another station
_SAME_POINT = 2e-6  # radians, or 13 m: float32 degrees are no more exact


def point_grid(
    count: int,
    latitude: np.ndarray | None = None,
    longitude: np.ndarray | None = None,
    areas: np.ndarray | None = None,
    place: Place = (),
) -> Grid:
    check_frame((1, count))

    def row(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else np.asarray(values, np.float64).reshape(1, count)

    return Grid(
        (1, count),
        row(latitude),
        row(longitude),
        x=np.arange(count, dtype=np.float64),
        place=((COUNT, str(count)), *place),
        points=True,
        areas=row(areas),
    )


def search_tree(vectors: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # imported late: it is slow to load, and few builds need it

    return KDTree(vectors, leafsize=40, balanced_tree=False, compact_nodes=False)


def match_labels(reference: Grid, other: Grid) -> np.ndarray | None:
    """As `match_points`, by the stations' names. None unless `other` has each of them."""
    if reference.labels is None or other.labels is None:
        return None
    ours, theirs = reference.labels[0], other.labels[0]
    order = np.argsort(theirs)
    found = order[np.searchsorted(theirs, ours, sorter=order).clip(max=len(order) - 1)]
    return found if np.array_equal(theirs[found], ours) else None


def has_moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Whether places are too far apart to be one station. Each array has latitudes, and then longitudes."""
    return np.linalg.norm(unit_vectors(*before) - unit_vectors(*after), axis=-1) > _SAME_STATION


def match_points(reference: Grid, other: Grid) -> np.ndarray:
    """Where each point of `reference` lies in `other`. Raises ValueError if one is not there."""
    by_label = match_labels(reference, other)
    if reference.latitude is None or other.latitude is None:
        if by_label is None and reference.labels is not None and other.labels is not None:
            raise ValueError("its stations have other names")
        return np.arange(reference.shape[1]) if by_label is None else by_label
    ours, theirs = (unit_vectors(*grid.coordinates("matching"))[0] for grid in (reference, other))
    if by_label is not None and not (np.linalg.norm(ours - theirs[by_label], axis=1) > _SAME_STATION).any():
        return by_label
    found, moved = np.arange(len(ours)), np.ones(len(ours), bool)
    free = np.isfinite(theirs[:, 0])
    # A point with the same index and place in both grids needs no search, even if another point lies there
    # too.
    if len(ours) == len(theirs):
        moved = np.linalg.norm(ours - theirs, axis=1) > _SAME_POINT
        free = moved
    if not moved.any():
        return found
    if not free.any() or np.isnan(ours[moved]).any():
        raise ValueError("some of its points have no coordinates")
    spacing = search_tree(ours[np.isfinite(ours[:, 0])]).query(ours[moved], [2])[0][:, 0]
    allowed = (TOLERANCE * spacing).clip(_SAME_POINT, _SAME_STATION)
    distance, nearest = search_tree(theirs[free]).query(ours[moved])
    if (distance > allowed).any() or len(np.unique(nearest)) < len(nearest):
        raise ValueError("its points lie elsewhere")
    found[moved] = np.flatnonzero(free)[nearest]
    return found


def polygon_areas(corners: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the areas of spherical polygons.

    `corners` are unit vectors, and `cells` is (cell, corner), padded with -1.
    """
    areas = np.zeros(len(cells))
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        own = cells[start : start + _CELLS_AT_ONCE]
        areas[start : start + len(own)] = np.abs(signed_areas(corners[np.where(own < 0, own[:, :1], own)]))
    return areas


def signed_areas(outlines: np.ndarray) -> np.ndarray:
    """Return the areas of polygons, given as (cell, point, 3) unit vectors. Clockwise ones are negative."""
    return np.nansum(triangle_areas(outlines[:, :1], outlines[:, 1:-1], outlines[:, 2:]), 1)


def triangle_areas(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return the signed areas of spherical triangles, by the formula of Van Oosterom and Strackee."""
    volume = (a * np.cross(b - a, c - a)).sum(-1)
    return 2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(-1))


def shared_among_corners(areas: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Give each of a cell's corners an equal part of its area."""
    used = cells >= 0
    return np.bincount(cells[used], np.repeat(areas / used.sum(1).clip(1), used.sum(1)), count)
