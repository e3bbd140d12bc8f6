"""Projected grids: placing their axes, and the latitudes and longitudes that follow from those."""

import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridshard.grids.grid import Grid, geographic_grid
from gridshard.grids.grid_mappings import axis_scale, crs_of

_MOST_PLACED_CELLS = 2**25  # latitudes and longitudes for more cells would take gigabytes
_LEAST_UNSTATED_METRES = 200


def with_degrees(grid: Grid) -> Grid:
    """Add the latitudes and longitudes of a grid that has only a projection.

    Scans leave this to the merge, so that it is done once for an archive and not once for each file.
    """
    if grid.latitude is not None or grid.y is None or grid.x is None:
        return grid
    if not grid.projection:
        return _with_degrees_of_mapping(grid, grid.y, grid.x)
    import pyproj  # imported late: most grids have no projection

    x, y = np.meshgrid(grid.x, grid.y)
    longitude, latitude = _on_earth(*pyproj.Proj(grid.projection)(x, y, inverse=True))
    if np.isnan(latitude).all():
        return grid
    located = geographic_grid(
        grid.shape, latitude, longitude % 360 if grid.longitudes_from_zero else longitude
    )
    return replace(grid, latitude=located.latitude, longitude=located.longitude)


def _on_earth(longitude: np.ndarray, latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    in_space = ~np.isfinite(latitude)  # the corners of a satellite's image
    latitude[in_space] = longitude[in_space] = np.nan
    return longitude, latitude


def _with_degrees_of_mapping(grid: Grid, y: np.ndarray, x: np.ndarray) -> Grid:
    """Add latitudes and longitudes from the grid's CF grid mapping.

    The grid is returned unchanged if PROJ does not know the mapping, or the axes' units are unclear.
    """
    described = json.loads(grid.cf_attributes or "{}")
    if "mapping" not in described or len(y) * len(x) > _MOST_PLACED_CELLS:
        return grid
    import pyproj

    units = [described[axis].get("units", "").lower() for axis in "xy"]
    try:
        crs = crs_of(described["mapping"], units[0])
        across, down = (axis_scale(axis_units, crs, described["mapping"]) for axis_units in units)
        degrees = crs.geodetic_crs if crs.is_projected and crs.prime_meridian.longitude == 0 else "EPSG:4326"
        inverse = pyproj.Transformer.from_crs(crs, degrees, always_xy=True)
        longitude, latitude = _on_earth(*inverse.transform(*np.meshgrid(x * across, y * down)))
    except (pyproj.exceptions.ProjError, KeyError, TypeError, ValueError):
        return grid
    # An axis without units is taken for metres only if its steps are large. Small steps could be cell
    # numbers, kilometres or radians.
    is_unclear = (
        not units[0] and crs.is_projected and np.abs(np.diff(x)).max(initial=0) < _LEAST_UNSTATED_METRES
    )
    if is_unclear or not 0 <= np.nanmax(np.abs(latitude), initial=-1) <= 90:
        return grid
    return replace(grid, latitude=latitude, longitude=longitude, degrees_from_mapping=True)


def project(projection: str, longitudes: list[float], latitudes: list[float]) -> np.ndarray | None:
    """Return the points' x and y as (2, point), or None if PROJ cannot work them out."""
    import pyproj

    try:
        points = np.array(pyproj.Proj(projection)(longitudes, latitudes), np.float64)
    except pyproj.exceptions.ProjError:
        return None
    return points if np.isfinite(points).all() else None


def grid_within_corners(
    shape: tuple[int, int],
    projection: str,
    corners: Mapping[str, tuple[float, float]],
    cell: tuple[float, float] | None,
) -> Grid | None:
    """Place an image whose first row is at the top, or return None if its corners do not place it.

    `corners` maps LL, UL, UR or LR to a longitude and latitude. `cell` is a cell's height and width.
    """
    if not ({"LL", "UR"} <= set(corners) or {"UL", "LR"} <= set(corners)):
        return None
    points = project(projection, *map(list, zip(*corners.values(), strict=True)))
    if points is None:
        return None
    upper, left = (np.array([name[n] == side for name in corners]) for n, side in ((0, "U"), (1, "L")))
    x, y = points
    axes = []
    for size, first, last, stated in zip(
        shape,
        (y[upper].mean(), x[left].mean()),
        (y[~upper].mean(), x[~left].mean()),
        cell or (0, 0),
        strict=True,
    ):
        # Corners should be the image's outer ones, but some writers give the centres of the corner cells.
        # The stated cell size is right either way, unless it is in other units than the projection.
        step = (last - first) / size
        if abs(abs(last - first) - size * stated) <= 1.5 * stated:
            step = np.copysign(stated, step)
        if step == 0:
            return None
        axes.append((first + last) / 2 + step * (np.arange(size) - (size - 1) / 2))
    return Grid(shape, y=axes[0], x=axes[1], projection=projection)
