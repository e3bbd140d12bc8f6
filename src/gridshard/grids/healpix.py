"""The outlines of HEALPix cells. In the HEALPix projection they are squares that stand on a corner."""

import numpy as np

from gridshard.grids.grid import degrees_of, unit_vectors


def is_healpix(side: int, latitude: np.ndarray, longitude: np.ndarray) -> bool:
    """Whether these points are centres of the HEALPix grid that has so many cells along a face's side."""
    places = np.array(_projected(latitude, longitude)) * side / 45
    return bool(np.abs(places - np.rint(places)).max() < 0.1)


def outline_length(side: int) -> int:
    """How many points an outline has. The edges of larger cells bend more."""
    return 8 * min(max(64 // side, 1), 8)


def healpix_outlines(side: int, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """(cell, point, 2) degrees around the cells with these centres, to be joined by great circles."""
    x, y = (np.rint(place * side / 45)[:, None] for place in _projected(latitude, longitude))
    around = np.linspace(0, 4, outline_length(side), endpoint=False)
    x, y = (x + np.abs(around - 2) - 1) * 45 / side, (y + 1 - np.abs((around + 1) % 4 - 2)) * 45 / side
    middle = _middle_of_face(longitude)[:, None]
    shrink = (2 - np.abs(y) / 45).clip(1e-12, 1)
    polar = np.sign(y) * (90 - 2 * np.degrees(np.arcsin(shrink / 6**0.5)))
    latitudes = np.where(shrink < 1, polar, np.degrees(np.arcsin((y / 67.5).clip(-1, 1))))
    points = unit_vectors(latitudes, middle + (x - middle) / shrink)
    # A curve holds 4/3 of the area of the triangle under it. So every second point is moved out by a third,
    # and the cells keep their equal areas.
    ends, middles = points[:, ::2], points[:, 1::2]
    across = np.cross(ends, np.roll(ends, -1, 1) - ends)
    middles += across * ((middles * across).sum(-1) / (across * across).sum(-1) / 3)[..., None]
    return degrees_of(points)


def _projected(latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y in the HEALPix projection, in degrees.

    Beyond y = 45, each face shrinks towards its middle meridian.
    """
    shrink = (6**0.5 * np.sin(np.radians(90 - np.abs(latitude)) / 2)).clip(max=1)
    middle = _middle_of_face(longitude)
    y = np.where(shrink < 1, np.sign(latitude) * 45 * (2 - shrink), 67.5 * np.sin(np.radians(latitude)))
    return middle + (longitude - middle) * shrink, y


def _middle_of_face(longitude: np.ndarray) -> np.ndarray:
    return longitude // 90 * 90 + 45
