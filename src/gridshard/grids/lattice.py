"""Which cells of a curvilinear grid are neighbours, also across its seam and a tripolar grid's fold."""

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import JUMP, Grid, degrees_of, unit_vectors
from gridshard.grids.points import search_tree

_RIM = 5  # rows or columns at each end, within which halos and their originals lie
_SAME_CELL = 0.05  # two cells are the same if closer than this fraction of the spacing
# The grid closes on itself if one more step past its rim lands within this fraction of a step from a cell.
_NEXT_CELL = 0.4
_SURVEYED_LINES = 32
_NO_DISTANCE = 1e-9  # on the unit sphere


class Lattice:
    """The cells' centres, with one more row and column on every side.

    Where the grid closes on itself, those are its own cells. Elsewhere, and where a cell has no coordinates,
    they are extrapolated.
    """

    def __init__(self, grid: Grid) -> None:
        centres = unit_vectors(*grid.coordinates("regridding"))
        spacings = _spacing(centres, 0), _spacing(centres, 1)
        centres[_are_blank(*spacings) | _are_blank(*spacings[::-1])] = np.nan
        self.placed = np.isfinite(centres[..., 0])
        # (y, x): each cell's number, or that of the one that it repeats.
        self.originals = _originals(centres, np.where(self.placed, np.fmin(*spacings), 0))
        cells = np.where(self.placed, self.originals, -1)
        centres = centres if self.placed.all() else _filled(centres)
        centres, cells = _padded(centres.swapaxes(0, 1), cells.T)
        # (y + 2, x + 2, 3) unit vectors, and the number of the cell at each, or -1.
        self.centres, self.cells = _padded(centres.swapaxes(0, 1), cells.T)

    def halfway_corners(self) -> np.ndarray:
        """(y + 1, x + 1, 2): the latitude and longitude amid each four centres."""
        between_rows = self.centres[1:] + self.centres[:-1]
        return degrees_of(between_rows[:, 1:] + between_rows[:, :-1])


def check_is_one_piece(grid: Grid, name: str) -> None:
    """Refuse a curvilinear grid whose rows or columns jump, as where the faces of a cube are stacked."""
    if grid.points or grid.is_regular:
        return
    for axis, line in enumerate(["row", "column"]):
        some = slice(None, None, 1 + grid.shape[1 - axis] // _SURVEYED_LINES)
        centres = unit_vectors(*(np.moveaxis(values, axis, 0)[:, some] for values in grid.coordinates(name)))
        steps = _distance(centres[1:], centres[:-1])
        beside = np.maximum(steps[:-2], steps[2:])
        jumps = (steps[1:-1] > JUMP * beside) & (np.minimum(steps[:-2], steps[2:]) > _NO_DISTANCE)
        for at in np.flatnonzero(jumps.mean(1) > 0.5)[:1]:
            raise GridshardError(
                f"the cells of {name} do not lie side by side: they jump after {line} {at + 1}. "
                "Keep one side of that with `crop`, or set `method: nearest`."
            )


def around(lattice: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """From (y + 1, x + 1, ...), the (cell, 4, ...) at the corners of these cells, in order around each."""
    rows, cols = np.divmod(cells[:, None], lattice.shape[1] - 1)
    return lattice[rows + np.array([0, 0, 1, 1]), cols + np.array([0, 1, 1, 0])]


def _distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    apart = one - other
    return np.sqrt(np.einsum("...c,...c", apart, apart))


def _spacing(centres: np.ndarray, axis: int) -> np.ndarray:
    """The distance to the nearer neighbour along an axis."""
    lines = centres.swapaxes(0, axis)
    steps = np.pad(_distance(lines[1:], lines[:-1]), ((1, 1), (0, 0)), constant_values=np.nan)
    return np.fmin(steps[1:], steps[:-1]).swapaxes(0, axis)


def _are_blank(along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Find the cells whose coordinates are a placeholder, such as 0, from their spacing along both axes.

    Such cells lie in the same place as a neighbour. So do the cells of a row at a pole, but that row lies a
    normal step from the next one.
    """
    repeats, steps = along < _NO_DISTANCE, across[across > _NO_DISTANCE]
    if not repeats.any() or not len(steps):
        return repeats
    return repeats & ~((across > _NO_DISTANCE) & (across < JUMP * np.median(steps)))


def _originals(centres: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Find the cell that each halo cell repeats.

    Where several cells lie in one place, the one farthest from the grid's rim is the original. Models often
    leave the others blank.
    """
    ny, nx = shape = centres.shape[:2]
    depth = np.minimum.outer(*(np.minimum(np.arange(size), np.arange(size)[::-1]) for size in shape)).ravel()
    spacing = spacing.ravel()
    rim = np.flatnonzero((depth < _RIM) & (spacing > _NO_DISTANCE))
    # A folded last row comes after the halo columns of the row that it repeats.
    rim = rim[np.lexsort((rim >= (ny - 1) * nx, -depth[rim]))]
    originals, points = np.arange(ny * nx), centres.reshape(-1, 3)[rim]
    if len(rim):
        distance, found = search_tree(points).query(points, 6)
        originals[rim] = rim[np.where(distance < _SAME_CELL * spacing[rim, None], found, len(rim)).min(1)]
    return originals[originals].reshape(shape)


def _filled(centres: np.ndarray) -> np.ndarray:
    """Place each cell without coordinates by stepping on from the nearest that has them."""
    from scipy.ndimage import distance_transform_edt  # imported late: it is slow to load

    def nearest(values: np.ndarray) -> np.ndarray:
        return distance_transform_edt(np.isnan(values[..., 0]), return_distances=False, return_indices=True)

    lacking = np.nonzero(np.isnan(centres[..., 0]))
    start = tuple(index[lacking] for index in nearest(centres))
    places = centres[start]
    for axis in 0, 1:
        steps = np.diff(centres, axis=axis, append=np.nan)
        known = tuple(index[start] for index in nearest(steps))
        places += steps[known] * (lacking[axis] - start[axis])[:, None]
    centres[lacking] = places / _distance(places, np.zeros(3))[:, None]
    return centres


def _padded(centres: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add a row before the first and one after the last."""
    rim, inner = centres[[0, -1]], centres[[1, -2]]
    beyond = 2 * np.einsum("...c,...c", rim, inner)[..., None] * rim - inner
    at_pole = _spacing(rim, 1) < _NO_DISTANCE  # a row that has shrunk to a point has nothing beyond it
    beyond[at_pole] = rim[at_pole]
    numbers = np.full(beyond.shape[:2], -1)
    rows = np.unique(np.r_[:_RIM, -_RIM:0] % len(centres))
    known = (cells[rows] >= 0) & np.isfinite(centres[rows, :, 0])
    asked = np.isfinite(beyond[..., 0]) & ~at_pole
    if known.any():
        points, distance, found = centres[rows][known], np.full(asked.shape, np.inf), np.zeros_like(numbers)
        distance[asked], found[asked] = search_tree(points).query(beyond[asked])
        closes = distance < _NEXT_CELL * _distance(rim, inner)
        beyond[closes], numbers[closes] = points[found[closes]], cells[rows][known][found[closes]]
    return np.concatenate([beyond[:1], centres, beyond[1:]]), np.concatenate(
        [numbers[:1], cells, numbers[1:]]
    )
