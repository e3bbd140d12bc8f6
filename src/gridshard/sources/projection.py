"""Projected grids: placing their axes, and the latitudes and longitudes that follow from those."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridshard.sources.grid import Grid, geographic_grid


def with_degrees(grid: Grid) -> Grid:
    """Add the latitudes and longitudes of a grid that has only a projection.

    Scans leave this to the merge, so that it is done once for an archive and not once for each file.
    """
    if not grid.projection or grid.latitude is not None or grid.y is None or grid.x is None:
        return grid
    import pyproj  # imported late: most grids have no projection

    x, y = np.meshgrid(grid.x, grid.y)
    longitude, latitude = pyproj.Proj(grid.projection)(x, y, inverse=True)
    in_space = ~np.isfinite(latitude)  # the corners of a satellite's image
    if in_space.all():
        return grid
    latitude[in_space] = longitude[in_space] = np.nan
    if grid.longitudes_from_zero:
        longitude %= 360
    located = geographic_grid(grid.shape, latitude, longitude)
    return replace(grid, latitude=located.latitude, longitude=located.longitude)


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
