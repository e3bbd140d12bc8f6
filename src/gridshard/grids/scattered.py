"""The ground that a mesh or some stations cover, and the nearest of their points to any place."""

import numpy as np

from gridshard.grids.grid import Grid, unit_vectors
from gridshard.grids.points import search_tree

# A point covers the ground around it as far as its eighth nearest neighbour.
_NEIGHBOUR = 8
_MOST_SURVEYED = 50_000  # points that are enough to tell whether all of them cover the globe
_PROBES = 20_000


class ScatteredPoints:
    def __init__(self, grid: Grid, most: int | None = None) -> None:
        """With `most`, keep only a random sample of that many points."""
        latitude, longitude = (degrees[0] for degrees in grid.coordinates("regridding"))
        self._numbers = np.flatnonzero(np.isfinite(latitude + longitude))
        if most and len(self._numbers) > most:
            self._numbers = np.random.default_rng(0).choice(self._numbers, most, replace=False)
        # Neighbours on the globe are made neighbours in memory, which halves the time to build the tree.
        squares = (latitude[self._numbers] + 90) // 1 * 360 + longitude[self._numbers] % 360
        self._numbers = self._numbers[np.argsort(squares.astype(np.uint16), kind="stable")]
        self._tree = search_tree(unit_vectors(latitude[self._numbers], longitude[self._numbers]))
        some = np.arange(0, len(self._numbers), max(1, len(self._numbers) // 2000))
        self.usual_reach = float(np.median(self._reach(some)))  # as a chord of the unit sphere

    def nearest(self, places: np.ndarray, slack: float, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For unit vectors: each one's nearest point, and whether it is within `slack` times its reach."""
        distance, found = self._tree.query(places, distance_upper_bound=self.usual_reach, workers=threads)
        far = np.flatnonzero(np.isinf(distance))
        distance[far], found[far] = self._tree.query(places[far], workers=threads)
        doubted, which = np.unique(found[far], return_inverse=True)
        near = np.ones(len(places), bool)
        near[far] = distance[far] / slack <= self._reach(doubted).clip(self.usual_reach)[which]
        return self._numbers[found], near

    def _reach(self, points: np.ndarray) -> np.ndarray:
        if len(self._numbers) == 1:
            return np.zeros(len(points))
        return self._tree.query(self._tree.data[points], [min(_NEIGHBOUR + 1, len(self._numbers))])[0][:, 0]


def cover_the_globe(grid: Grid) -> bool:
    """Whether no place lies far from all the points, as land does on an ocean's mesh."""
    turns = np.arange(_PROBES) + 0.5  # a Fibonacci lattice
    probes = unit_vectors(np.degrees(np.arcsin(1 - 2 * turns / _PROBES)), turns * 180 * (3 - 5**0.5))
    points = ScatteredPoints(grid, _MOST_SURVEYED)
    # A search from far outside a region is slow, so a few probes come first.
    return all(points.nearest(tried, slack=2)[1].all() for tried in (probes[::499], probes))


def nearest_points(grid: Grid, places: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest point to each of these unit vectors, and whether the points cover that place."""
    found, near = ScatteredPoints(grid).nearest(places, 1, threads)
    return found, near if near.all() else near | cover_the_globe(grid)


def widest_gap_in_longitude(grid: Grid) -> float:
    """In degrees. Points with no wider gap than this circle the globe."""
    return float(np.degrees(ScatteredPoints(grid, _MOST_SURVEYED).usual_reach))
