"""The axes of a latitude-longitude grid: in ascending order, with the edges of their cells."""

from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.areas import halfway_edges
from gridshard.grids.grid import TOLERANCE, Grid, check_frame, circles_the_globe
from gridshard.grids.scattered import cover_the_globe, widest_gap_in_longitude

SAME_PLACE = 2e-5  # degrees; float32 holds a longitude no better


@dataclass(frozen=True)
class Axis:
    centres: np.ndarray  # ascending
    edges: np.ndarray  # one more than there are centres
    order: np.ndarray  # the row or column of each centre
    circles: bool = False
    is_longitude: bool = False

    def near(self, degrees: np.ndarray) -> np.ndarray:
        """Shift longitudes by multiples of 360 to lie near this axis.

        On an axis from -20 to 40, for example, 350 becomes -10.
        """
        west = (self.edges[0] + self.edges[-1]) / 2 - 180
        return (degrees - west) % 360 + west if self.is_longitude else degrees

    def holds(self, degrees: np.ndarray) -> np.ndarray:
        degrees = self.near(degrees)
        return (degrees >= self.edges[0] - SAME_PLACE) & (degrees <= self.edges[-1] + SAME_PLACE)

    def nearest(self, degrees: np.ndarray) -> np.ndarray:
        """Return the index of the nearest centre to each of these degrees."""
        return np.searchsorted((self.centres[1:] + self.centres[:-1]) / 2, self.near(degrees))


def is_global(grid: Grid) -> bool:
    """Whether a grid circles the globe, and comes within one spacing of both poles."""
    if grid.points:
        return cover_the_globe(grid)
    if grid.latitude is None or grid.shape[0] < 2 or not circles_the_globe(grid):
        return False
    reach = 90 - np.nanmax(np.abs(np.diff(grid.latitude, axis=0))) * (1 + TOLERANCE)
    return bool(np.nanmax(grid.latitude) >= reach and np.nanmin(grid.latitude) <= -reach)


def axes_of(grid: Grid) -> tuple[Axis, Axis]:
    latitude, longitude = grid.coordinates("regridding")
    rows = np.argsort(latitude[:, 0], kind="stable")
    if grid.latitude_edges is not None:
        edges = _shared(grid.latitude_edges[rows])
    else:
        edges = halfway_edges(latitude[rows, 0]).clip(-90, 90)
        if is_global(grid):
            edges[[0, -1]] = -90, 90
    cols, centres = eastward(longitude[0])
    circles = circles_the_globe(Grid((1, len(cols)), latitude[:1], centres[None]))
    if grid.longitude_edges is not None:
        around = _shared(centres[:, None] + grid.longitude_edges[cols])
        around[-1] = around[0] + 360 if circles else around[-1]
    elif circles:
        around = halfway_edges(np.r_[centres[-1] - 360, centres, centres[0] + 360])[1:-1]
    else:
        around = halfway_edges(centres)
    return Axis(latitude[rows, 0], edges, rows), Axis(centres, around, cols, circles, is_longitude=True)


def _shared(bounds: np.ndarray) -> np.ndarray:
    """From ascending (cell, 2) bounds to one edge between each two cells."""
    return np.r_[bounds[:, 0], bounds[-1, 1]]


def eastward(longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort longitudes eastward, starting after their widest gap. Return the order and the sorted values.

    The values have no jump: 0, 5, 350, 355 give 350, 355, 360, 365.
    """
    order = np.argsort(longitudes % 360, kind="stable")
    ascending = longitudes[order] % 360
    order = np.roll(order, -int(np.diff(ascending, prepend=ascending[-1] - 360).argmax()))
    return order, longitudes[order[0]] + (longitudes[order] - longitudes[order[0]]) % 360


def at_resolution(grid: Grid, degrees: float) -> Grid:
    """Return a regular grid at multiples of `degrees` within a grid's extent.

    It runs from north to south and from west to east.
    """
    latitude, longitude = grid.coordinates("`resolution`")
    whole = is_global(grid)
    south, north = (-90, 90) if whole else (np.nanmin(latitude), np.nanmax(latitude))
    circles = whole or circles_the_globe(grid)
    if circles and abs(360 / degrees - round(360 / degrees)) > 1e-6 * 360 / degrees:
        raise GridshardError(
            f"`resolution: {degrees:g}` does not divide the 360 degrees of the globe. Choose one that does."
        )
    west, east = (
        (0, 360 - degrees / 2) if circles else eastward(longitude[np.isfinite(longitude)])[1][[0, -1]]
    )
    # A grid that holds a pole, or whose points go all around the globe, gets all longitudes.
    if east - west > 360 - max(degrees, widest_gap_in_longitude(grid) if grid.points else 0):
        west, east = 0, 360 - degrees / 2
    first_row, first_col = (int(np.ceil((edge - SAME_PLACE) / degrees)) for edge in (south, west))
    last_row, last_col = (int(np.floor((edge + SAME_PLACE) / degrees)) for edge in (north, east))
    shape = last_row - first_row + 1, last_col - first_col + 1
    if min(shape) < 1:
        raise GridshardError(
            f"no multiple of {degrees:g} degrees lies within the source's grid ({grid}). Choose a finer "
            "`resolution`."
        )
    check_frame(shape, f"Give `regrid` a coarser `resolution` than {degrees:g} degrees, or `crop` the source")
    rows, cols = (
        np.arange(last_row, first_row - 1, -1) * degrees,
        np.arange(first_col, last_col + 1) * degrees,
    )
    new = Grid(shape, rows.round(10).clip(-90, 90)[:, None], cols.round(10)[None])
    return replace(new, periodic=circles_the_globe(new))
