"""Where places lie between the centres of a curvilinear grid, for bilinear interpolation."""

from collections.abc import Iterator

import numpy as np

from gridshard.grids.axes import SAME_PLACE
from gridshard.grids.circles import Circles, circles_around
from gridshard.grids.grid import Grid, unit_vectors, wrap_degrees
from gridshard.grids.lattice import Lattice, around
from gridshard.grids.outlines import POINTS_AT_ONCE

_BULGE = 1.1  # an edge that is straight in degrees may leave the circle around the corners
_POLAR_RADII = 10  # Within this many cell radii of a pole, longitude changes too fast to interpolate in.
_POLAR_DEGREES = 5, 45  # the least and the greatest radius of that polar cap
# The positions of the places that lie in a quadrilateral, and (place, 4) cells and their shares.
_Shares = tuple[np.ndarray, np.ndarray, np.ndarray]


class Quadrilaterals:
    """The quadrilaterals that join the centres of each four neighbouring cells."""

    def __init__(self, grid: Grid) -> None:
        lattice = Lattice(grid)
        self._degrees = [degrees.ravel() for degrees in grid.coordinates("regridding")]
        known, self._cells = lattice.cells >= 0, lattice.cells
        self._whole = np.flatnonzero(known[1:, 1:] & known[1:, :-1] & known[:-1, 1:] & known[:-1, :-1])
        batches = np.array_split(self._whole, 1 + 4 * len(self._whole) // POINTS_AT_ONCE)
        circles = np.concatenate([circles_around(around(lattice.centres, batch)) for batch in batches])
        circles[:, 3] = circles[:, 3] * _BULGE + np.radians(SAME_PLACE)
        self._circles = Circles(circles)
        usual = np.degrees(np.median(circles[:, 3])) if len(circles) else 0
        self._polar_latitude = 90 - np.clip(_POLAR_RADII * usual, *_POLAR_DEGREES)

    def shares(self, latitude: np.ndarray, longitude: np.ndarray) -> Iterator[_Shares]:
        circles = np.column_stack([unit_vectors(latitude, longitude), np.zeros(len(latitude))])
        for found, place in self._circles.touching(circles):
            yield self._shares(found, place, latitude[place, None], longitude[place, None])

    def _shares(
        self, found: np.ndarray, place: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
    ) -> _Shares:
        """Return the bilinear weights, given pairs of a quadrilateral and a place that may lie in it."""
        cells = around(self._cells, self._whole[found])
        # The corners as complex numbers in a plane, with the place at 0.
        north, east = self._degrees[0][cells], wrap_degrees(self._degrees[1][cells] - longitude)
        corners = east + 1j * (north - latitude)
        polar = np.abs(latitude[:, 0]) > self._polar_latitude
        from_pole = 90 - np.sign(latitude[polar]) * north[polar]
        corners[polar] = from_pole * np.exp(1j * np.radians(east[polar])) - (90 - np.abs(latitude[polar]))
        across, down = _position_within(corners)
        inside = np.flatnonzero(np.isfinite(across + down))
        inside = inside[np.lexsort((found[inside], place[inside]))]
        inside = inside[np.diff(place[inside], prepend=-1) > 0]  # a place on an edge lies in two
        across, down = across[inside], down[inside]
        shares = [(1 - across) * (1 - down), across * (1 - down), across * down, (1 - across) * down]
        return place[inside], cells[inside], np.column_stack(shares)


def _position_within(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far across and down each quadrilateral the origin lies, from 0 to 1. NaN if outside."""

    def cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return one.real * other.imag - one.imag * other.real

    first, second, third, fourth = corners.T
    top, left, twist = second - first, fourth - first, first - second + third - fourth
    a, b, c = cross(twist, left), cross(top, left) + cross(twist, first), cross(top, first)
    position = np.full((2, len(corners)), np.nan)
    with np.errstate(all="ignore"):
        half = -(b + np.copysign(np.sqrt((b * b - 4 * a * c).clip(0)), b)) / 2
        for down in half / a, c / half:  # the roots of a quadratic, in the form that also holds for a = 0
            down = np.nan_to_num(down).clip(0, 1)
            start, way = first + left * down, top + twist * down
            across = np.nan_to_num((-start / way).real).clip(0, 1)
            fits = np.abs(start + way * across) < SAME_PLACE
            lengths = np.abs(way), np.abs(left + twist * across)
            for axis, share in enumerate([across, down]):
                # A place on an edge must take nothing from the far side, which may be missing.
                on_edge = np.abs(share - np.rint(share)) * lengths[axis] < SAME_PLACE
                position[axis, fits] = np.where(on_edge, np.rint(share), share)[fits]
    return position[0], position[1]
