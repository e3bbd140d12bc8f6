"""Points on the sphere: their areas, and finding the same ones in another order."""

from typing import Any

import numpy as np

from gridshard.grids.grid import TOLERANCE, Grid, Place, check_frame, unit_vectors

COUNT = "number of points"  # in a grid's `place`, which keeps it after a crop
_CELLS_AT_ONCE = 2**16
_RING_DIGITS = 4  # latitudes that round to the same lie on one ring
_MOST_RINGS = 40_000  # more than a grid of 1 km has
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
    ours, theirs = (unit_vectors(*each.coordinates("matching"))[0] for each in (reference, other))
    if by_label is not None and not (np.linalg.norm(ours - theirs[by_label], axis=1) > _SAME_STATION).any():
        return by_label
    found, moved = np.arange(len(ours)), np.ones(len(ours), bool)
    free = np.isfinite(theirs[:, 0])
    if len(ours) == len(theirs):  # what has stayed in its place needs no search, even if it has a twin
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
    """Of spherical polygons. `corners` are unit vectors, and `cells` is (cell, corner), padded with -1."""
    areas = np.zeros(len(cells))
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        own = cells[start : start + _CELLS_AT_ONCE]
        points = corners[np.where(own < 0, own[:, :1], own)]
        a, b, c = points[:, :1], points[:, 1:-1], points[:, 2:]
        # A fan of signed triangles, each by the formula of Van Oosterom and Strackee.
        volume = (a * np.cross(b - a, c - a)).sum(-1)
        halves = np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(-1))
        areas[start : start + len(own)] = np.abs(2 * np.nansum(halves, 1))
    return areas


def shared_among_corners(areas: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Give each of a cell's corners an equal part of its area."""
    used = cells >= 0
    return np.bincount(cells[used], np.repeat(areas / used.sum(1).clip(1), used.sum(1)), count)


def ring_areas(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray | None:
    """Each ring's area shared among its points, as on a reduced grid. None if they form no such rings."""
    rounded = latitude.round(_RING_DIGITS)
    rings, counts = np.unique(rounded, return_counts=True)
    if not 1 < len(rings) <= min(len(latitude) / 3, _MOST_RINGS) or not np.isfinite(rings).all():
        return None
    ring = np.searchsorted(rings, rounded)
    side = (len(rings) + 1) // 4
    if len(latitude) == 12 * side**2 and counts[0] == counts[-1] == 4:  # HEALPix, whose cells are all alike
        return np.full(len(latitude), 4 * np.pi / len(latitude))
    if np.ptp(np.diff(rings)) > 5 * TOLERANCE * np.diff(rings).mean():
        return None
    order = np.lexsort((longitude % 360, ring))
    widths = np.full(len(rings), np.nan)
    for n, own in enumerate(np.split(longitude[order] % 360, np.cumsum(counts)[:-1])):
        steps = np.sort(np.diff(own, append=own[0] + 360))[:-1]  # the widest may lie outside a region
        if len(steps) and not np.ptp(steps) < 5 * TOLERANCE * steps.mean():
            return None
        widths[n] = steps.mean() if len(steps) else np.nan
    known = np.isfinite(widths) & (counts >= min(3, counts.max()))
    widths = np.interp(rings, rings[known], widths[known])
    return (_ring_heights(rings) * np.radians(widths))[ring]


def _ring_heights(latitudes: np.ndarray) -> np.ndarray:
    """The span in sin(latitude) of each of these ascending rings."""
    from scipy.special import roots_legendre

    sines, weights = roots_legendre(len(latitudes))
    if np.allclose(np.degrees(np.arcsin(sines)), latitudes, rtol=0, atol=2e-3):
        return weights
    middles = (latitudes[1:] + latitudes[:-1]) / 2
    edges = np.r_[2 * latitudes[0] - middles[0], middles, 2 * latitudes[-1] - middles[-1]]
    return np.diff(np.sin(np.radians(edges.clip(-90, 90))))
