"""The edges and the areas of cells: the file's own, or else from edges halfway between the centres."""

from dataclasses import replace

import numpy as np

from gridshard.grids.grid import TOLERANCE, Grid, unit_vectors, wrap_degrees
from gridshard.grids.points import polygon_areas

_GAUSSIAN_CAP = 0.27  # on a Gaussian grid, the outermost halfway edge is this many row heights from the pole
_SAME_EDGE = 1e-4  # degrees, which covers the rounding of float32
_SURVEYED_CELLS = 1000
_AREA_MISMATCH = 0.25  # corners are ignored if their areas and the centres' spacing differ by more


def area_weights(grid: Grid) -> np.ndarray | None:
    """Relative cell areas, at most 1, as (y, 1) or (y, x). None if they are unknown."""
    if grid.points or grid.areas is not None:
        areas = grid.areas
    elif grid.latitude is None or grid.longitude is None or grid.moving:
        areas = None
    elif grid.is_regular:
        areas = _regular_areas(grid, grid.latitude, grid.longitude)
    else:
        areas = _spanned_by_centres(grid)
        areas = areas if grid.cosine_areas else np.nan_to_num(areas)
    return areas / areas.max() if areas is not None and np.isfinite(areas).all() and areas.any() else None


def halfway_edges(centres: np.ndarray) -> np.ndarray:
    """Return the edges halfway between centres, and an outer one at each end: 0, 2, 4 give -1, 1, 3, 5."""
    middles = (centres[1:] + centres[:-1]) / 2
    return np.r_[2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]]


def cell_sides(grid: Grid, axis: int) -> np.ndarray:
    """(y, x, 3): the vector across each cell, towards the next row or column. NaN without neighbours."""
    centres = unit_vectors(*grid.coordinates("measuring cells"))
    steps = np.diff(centres, axis=axis, prepend=np.nan, append=np.nan)
    before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
    return np.where(np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2))


def with_edges(grid: Grid, latitude: np.ndarray | None, longitude: np.ndarray | None) -> Grid:
    """Give a latitude-longitude grid its file's (cell, 2) bounds, along each axis where they are sound."""
    latitudes, longitudes = grid.coordinates("cell edges")
    if latitude is not None and _are_own_edges(latitudes[:, 0], latitude := np.sort(latitude).clip(-90, 90)):
        grid = replace(grid, latitude_edges=latitude)
    if longitude is not None:
        around = np.sort(wrap_degrees(longitude - longitudes.T))
        centres = np.unwrap(longitudes[0], period=360)
        if _are_own_edges(centres, centres[:, None] + around):
            grid = replace(grid, longitude_edges=around)
    return grid


def with_corners(grid: Grid, latitude: np.ndarray, longitude: np.ndarray) -> Grid:
    """Give a curvilinear grid its file's (y, x, corner) bounds and their areas, if those are sound."""
    corners = unit_vectors(latitude, longitude).reshape(-1, 3)
    cells = np.arange(len(corners)).reshape(-1, latitude.shape[-1])
    areas, spanned = polygon_areas(corners, cells).reshape(grid.shape), _spanned_by_centres(grid)
    areas[np.isnan(latitude + longitude).any(-1)] = np.nan
    compared = (areas >= 0) & (spanned > 0)
    if not compared.any() or abs(np.median(areas[compared] / spanned[compared]) - 1) > _AREA_MISMATCH:
        return grid
    areas = np.nan_to_num(np.where(areas > 0, areas, spanned))
    return replace(grid, areas=areas, corners=packed_corners(latitude, longitude))


def packed_corners(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return corners in the form of `Grid.corners`.

    They are float32 if that loses nothing. An invalid corner has NaN for both its latitude and its longitude.
    """
    corners = np.stack([latitude, longitude], -1)
    corners[~((np.abs(latitude) <= 90.001) & np.isfinite(longitude))] = np.nan
    shorter = corners.astype(np.float32)
    return shorter if np.array_equal(shorter, corners, equal_nan=True) else corners


def lie_around_centres(corners: np.ndarray, grid: Grid) -> bool:
    """Whether a mesh's (cell, corner, 2) are those of its points, and not blank or in other units."""
    some = slice(None, None, 1 + len(corners) // _SURVEYED_CELLS)
    points = unit_vectors(*corners[some].astype(np.float64).transpose(2, 0, 1))
    centres = unit_vectors(*(degrees[0, some, None] for degrees in grid.coordinates("measuring cells")))
    reach, size = (
        np.fmax.reduce(np.linalg.norm(points - start, axis=-1), axis=1) for start in (centres, points[:, :1])
    )
    return bool(2 * np.count_nonzero(reach < 2 * size) > np.count_nonzero(np.isfinite(reach)))


def _are_own_edges(centres: np.ndarray, edges: np.ndarray) -> bool:
    """Whether the cells hold their centres and touch each other, and are not just the halfway ones."""
    if len(centres) < 2:
        return False
    order = np.argsort(centres)
    centres, (low, high) = centres[order], edges[order].T
    slack = TOLERANCE * (high - low)
    hold_centres = ((low - slack <= centres) & (centres <= high + slack) & (low < high)).all()
    touch = (np.abs(low[1:] - high[:-1]) <= slack[1:]).all()
    are_halfway = np.allclose(np.r_[low, high[-1]], halfway_edges(centres), rtol=0, atol=_SAME_EDGE)
    return bool(hold_centres and touch and not are_halfway)


def _regular_areas(grid: Grid, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    heights = _row_heights(grid, latitude[:, 0])[:, None]
    if grid.longitude_edges is not None:
        widths = np.ptp(grid.longitude_edges, axis=1)
    else:
        widths = _spacing(np.unwrap(longitude[0], period=360))
    is_even = np.ptp(widths) <= TOLERANCE * widths.max()
    return heights if is_even and grid.longitude_edges is None else heights * widths


def _row_heights(grid: Grid, centres: np.ndarray) -> np.ndarray:
    """Each row's span in the sine of latitude, to which its area is proportional."""
    if grid.latitude_edges is not None:
        return np.ptp(np.sin(np.radians(grid.latitude_edges)), axis=1)
    if grid.cosine_areas or len(centres) == 1:
        heights = _spacing(centres)
        is_even = np.ptp(heights) <= TOLERANCE * heights.max()
        return np.cos(np.radians(centres)).clip(0) * (1 if is_even else heights)
    edges = halfway_edges(centres)
    for end, inner in (0, 1), (-1, -2):
        if abs((90 - abs(edges[end])) / abs(edges[end] - edges[inner]) - _GAUSSIAN_CAP) < 0.01:
            edges[end] = np.copysign(90, edges[end])
    return np.abs(np.diff(np.sin(np.radians(edges.clip(-90, 90)))))


def _spacing(centres: np.ndarray) -> np.ndarray:
    return np.abs(np.gradient(centres)) if len(centres) > 1 else np.ones(1)


def _spanned_by_centres(grid: Grid) -> np.ndarray:
    """Estimate cell areas on the unit sphere from the centres' spacing. NaN without coordinates."""
    return np.linalg.norm(np.cross(cell_sides(grid, 0), cell_sides(grid, 1)), axis=-1)
