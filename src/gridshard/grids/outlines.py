"""The outlines of the cells of any grid but a latitude-longitude one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, unit_vectors, wrap_degrees
from gridshard.grids.healpix import healpix_outlines, is_healpix, outline_length
from gridshard.grids.lattice import Lattice, around
from gridshard.grids.points import signed_areas
from gridshard.grids.rings import box_corners, ring_corners

POINTS_AT_ONCE = 2**15  # outline points per batch, which keeps a batch's arrays in the CPU cache
_STRAY_CORNER = 4  # a corner that is so many times as far from its centre as the halfway ones is a mistake


@dataclass(frozen=True)
class Outlines:
    """The outlines of a grid's cells. They are computed in batches, to save memory."""

    cells: np.ndarray  # those that have an outline, counted row by row. A cell that repeats another has none
    length: int  # points on each outline, some of which may be the same
    degrees: Callable[[np.ndarray], np.ndarray]  # from cells to (cell, point, 2) latitudes and longitudes
    # Edges are great circles, but a box has parallels between its corners SW, SE and NE, NW.
    are_boxes: bool = False
    originals: np.ndarray | None = None  # for every cell: itself, or the one that it repeats

    def batches(self, points: float = POINTS_AT_ONCE) -> Iterator[np.ndarray]:
        size = max(1, int(points / self.length))
        return (self.cells[start : start + size] for start in range(0, len(self.cells), size))

    def vectors(self, cells: np.ndarray) -> np.ndarray:
        return _vectors(self.degrees(cells))

    def areas(self, cells: np.ndarray) -> np.ndarray:
        if not self.are_boxes:
            return np.abs(signed_areas(self.vectors(cells)))
        (south, west), (north, east) = np.radians(self.degrees(cells)[:, ::2]).transpose(1, 2, 0)
        return (np.sin(north) - np.sin(south)) * (east - west)


def check_has_outlines(grid: Grid, name: str) -> None:
    if not grid.points or grid.corners is not None or grid.rings is not None:
        return
    latitude, longitude = grid.coordinates("regridding")
    if not (grid.healpix_side and is_healpix(grid.healpix_side, latitude[0], longitude[0])):
        raise GridshardError(
            f"`conservative` needs cells, and {name} has {grid.shape[1]} points without corners. Set `grid` "
            "to a mesh file that has their corners, or set `method: nearest`."
        )


def outlines_of(grid: Grid) -> Outlines:
    if not grid.points:
        return _of_rows_and_columns(grid, Lattice(grid))
    if grid.corners is not None:
        return _of_mesh(grid.corners[0])
    latitude, longitude = (degrees[0] for degrees in grid.coordinates("regridding"))
    every, rings, side = np.arange(grid.shape[1]), grid.rings, grid.healpix_side
    if rings is not None:
        return Outlines(every, 4, lambda cells: ring_corners(rings, latitude[cells], longitude[cells]), True)
    return Outlines(
        every, outline_length(side), lambda cells: healpix_outlines(side, latitude[cells], longitude[cells])
    )


def _vectors(degrees: np.ndarray) -> np.ndarray:
    return unit_vectors(degrees[..., 0], degrees[..., 1])


def _of_mesh(corners: np.ndarray) -> Outlines:
    def stated(cells: np.ndarray) -> np.ndarray:
        own = corners[cells].astype(np.float64)
        return np.where(np.isnan(own), own[:, :1], own)

    cells = np.flatnonzero(np.isfinite(corners[:, :3]).all((1, 2)))
    if corners.shape[1] == 4 and _are_boxes(corners[cells[:100]]) and _are_boxes(corners[cells]):
        return Outlines(cells, 4, lambda cells: _as_boxes(stated(cells)), are_boxes=True)
    return Outlines(cells, corners.shape[1], stated)


def _are_boxes(corners: np.ndarray) -> bool:
    """Whether the cells are bounded by parallels and meridians, as on a reduced grid.

    If their edges were taken for great circles, the rings would overlap and leave gaps.
    """
    steps = corners - np.roll(corners, 1, 1)
    if not len(corners) or not ((steps == 0).sum(1) == 2).all() or not (steps == 0).any(2).all():
        return False
    south, north = corners[..., 0].min(1), corners[..., 0].max(1)
    edges = np.union1d(south, north)
    return bool((edges[np.searchsorted(edges, south) + 1] == north).all())


def _as_boxes(corners: np.ndarray) -> np.ndarray:
    corners[..., 1] = corners[:, :1, 1] + wrap_degrees(corners[..., 1] - corners[:, :1, 1])
    (south, west), (north, east) = corners.min(1).T, corners.max(1).T
    return box_corners(south, north, west, east)


def _of_rows_and_columns(grid: Grid, lattice: Lattice) -> Outlines:
    halfway, originals = lattice.halfway_corners(), lattice.originals.ravel()
    known = np.isfinite(halfway[..., 0])
    usable = (lattice.placed & known[1:, 1:] & known[1:, :-1] & known[:-1, 1:] & known[:-1, :-1]).ravel()
    is_original = originals == np.arange(len(originals))
    if grid.corners is None:
        return Outlines(np.flatnonzero(usable & is_original), 4, partial(around, halfway), False, originals)
    corners = grid.corners.reshape(len(originals), -1, 2)
    is_stated = _are_sound(corners, lattice)

    def stated_or_halfway(cells: np.ndarray) -> np.ndarray:
        own, lacking = corners[cells].astype(np.float64), ~is_stated[cells]
        own[lacking] = around(halfway, cells[lacking])[:, np.arange(corners.shape[1]).clip(max=3)]
        return own

    cells = np.flatnonzero((usable | is_stated) & is_original)
    return Outlines(cells, corners.shape[1], stated_or_halfway, False, originals)


def _are_sound(corners: np.ndarray, lattice: Lattice) -> np.ndarray:
    """Which cells have all their corners, and near their centre. Those on a grid's rim often do not."""
    centres = lattice.centres.astype(np.float32)
    across = sum(
        np.linalg.norm(step, axis=-1)
        for step in (centres[2:, 1:-1] - centres[:-2, 1:-1], centres[1:-1, 2:] - centres[1:-1, :-2])
    )
    allowed, inner = np.ravel(across) * _STRAY_CORNER / 4 + 1e-6, centres[1:-1, 1:-1].reshape(-1, 3)
    sound = np.ones(len(corners), bool)
    for corner in corners.swapaxes(0, 1):
        sound &= np.linalg.norm(_vectors(corner.astype(np.float32)) - inner, axis=-1) <= allowed
    return sound


def block_corners(grid: Grid, factors: tuple[int, int]) -> np.ndarray | None:
    """The outer four corners of each block of cells. Files list a cell's corners in any order."""
    if grid.corners is None or min(grid.shape) < 2:
        return None
    lattice = Lattice(grid)
    outlines, halfway = _of_rows_and_columns(grid, lattice), lattice.halfway_corners()
    numbers, (down, across) = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape), factors
    corners = []
    for n, (row, col) in enumerate([(0, 0), (0, across - 1), (down - 1, across - 1), (down - 1, 0)]):
        cells = numbers[row::down, col::across].ravel()
        own = outlines.degrees(cells)
        apart = np.linalg.norm(_vectors(own) - _vectors(around(halfway, cells)[:, n, None]), axis=-1)
        corners.append(own[np.arange(len(cells)), apart.argmin(1)])
    return np.stack(corners, 1).reshape(grid.shape[0] // down, -1, 4, 2).astype(grid.corners.dtype)
