"""Points that lie on rings of latitude, as those of reduced Gaussian and HEALPix grids do."""

from dataclasses import replace

import numpy as np

from gridshard.grids.areas import halfway_edges
from gridshard.grids.grid import TOLERANCE, Grid

_RING_DIGITS = 4  # latitudes that round to the same lie on one ring
_MOST_RINGS = 40_000  # more than a grid of 1 km has


def with_rings(grid: Grid) -> Grid:
    """Note the rings that a grid's points form, if any, and give them areas if they have none.

    This comes before any crop, after which the whole grid could no longer be recognized.
    """
    if grid.latitude is None or grid.longitude is None:
        return grid
    rounded, longitude, count = grid.latitude[0].round(_RING_DIGITS), grid.longitude[0], grid.shape[1]
    latitudes, counts = np.unique(rounded, return_counts=True)
    if not 1 < len(latitudes) <= min(count / 3, _MOST_RINGS) or not np.isfinite(latitudes).all():
        return grid
    ring, side = np.searchsorted(latitudes, rounded), (len(latitudes) + 1) // 4
    if count == 12 * side**2 and counts[0] == counts[-1] == 4:
        grid, areas = replace(grid, healpix_side=side), np.full(count, 4 * np.pi / count)
    elif (widths := _widths(latitudes, counts, ring, longitude)) is not None:
        edges, heights = _edges_and_heights(latitudes)
        grid = replace(grid, rings=np.column_stack([edges[:-1], edges[1:], widths]))
        areas = (heights * np.radians(widths))[ring]
    else:
        return grid
    return replace(grid, areas=areas[None]) if grid.areas is None else grid


def _widths(
    latitudes: np.ndarray, counts: np.ndarray, ring: np.ndarray, longitude: np.ndarray
) -> np.ndarray | None:
    """The degrees between the points of each ring. None unless rings and points are evenly spaced."""
    if np.ptp(np.diff(latitudes)) > 5 * TOLERANCE * np.diff(latitudes).mean():
        return None
    order = np.lexsort((longitude % 360, ring))
    widths = np.full(len(latitudes), np.nan)
    for n, own in enumerate(np.split(longitude[order] % 360, np.cumsum(counts)[:-1])):
        steps = np.sort(np.diff(own, append=own[0] + 360))[:-1]  # the widest may lie outside a region
        if len(steps) and not np.ptp(steps) < 5 * TOLERANCE * steps.mean():
            return None
        widths[n] = steps.mean() if len(steps) else np.nan
    known = np.isfinite(widths) & (counts >= min(3, counts.max()))
    return np.interp(latitudes, latitudes[known], widths[known])


def _edges_and_heights(latitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitudes between these ascending rings, and each ring's span in the sine of latitude."""
    from scipy.special import roots_legendre  # imported late: it is slow to load

    sines, weights = roots_legendre(len(latitudes))
    if np.allclose(np.degrees(np.arcsin(sines)), latitudes, rtol=0, atol=2e-3):
        return np.r_[-90, np.degrees(np.arcsin(np.cumsum(weights[:-1]) - 1)), 90], weights
    edges = halfway_edges(latitudes).clip(-90, 90)
    return edges, np.diff(np.sin(np.radians(edges)))


def ring_corners(rings: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """(point, 4, 2): the latitude and longitude of each corner of the box around these points."""
    south, north, width = rings[np.searchsorted(rings[1:, 0], latitude)].T
    return box_corners(south, north, longitude - width / 2, longitude + width / 2)


def box_corners(south: np.ndarray, north: np.ndarray, west: np.ndarray, east: np.ndarray) -> np.ndarray:
    return np.array([[south, west], [south, east], [north, east], [north, west]]).transpose(2, 0, 1)
