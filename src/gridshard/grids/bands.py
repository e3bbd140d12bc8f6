"""Cells that are bounded by parallels and meridians, arranged to find the one at any place."""

from typing import Self

import numpy as np

from gridshard.grids.axes import axes_of
from gridshard.grids.grid import Grid
from gridshard.grids.outlines import Outlines

_TURN = 2 * np.pi
_ROW_STRIDE = 8  # more than a turn, so that one ascending array holds the longitudes of all layouts
_LEAST_GAP = 0.01  # of a cell's width; less comes from rounded coordinates


class Bands:
    """The globe as bands of latitude, each divided into slots. A slot is a cell, or a gap between cells.

    Bands with the same slots share a layout. Slots are counted on around the globe, so that a longitude
    beyond the date line has a later slot. All angles are radians.
    """

    def __init__(
        self,
        edges: np.ndarray,
        layouts: np.ndarray,
        first_cells: np.ndarray,
        boxes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        """`boxes` has each box's layout, west edge, east edge and number.

        A cell's number is its box's number plus its band's entry in `first_cells`.
        """
        self.edges, self._layouts, self._first_cells = edges, layouts, first_cells
        order = np.lexsort((boxes[1] % _TURN, boxes[0]))
        layout, west, east, number = (values[order] for values in boxes)
        following = np.arange(1, len(order) + 1)
        is_last = np.diff(layout, append=-1) != 0
        following[is_last] = np.searchsorted(layout, layout[is_last])
        room = west[following] % _TURN + _TURN * is_last - west % _TURN
        has_gap = room > (east - west) * (1 + _LEAST_GAP)
        empty = np.setdiff1d(np.arange(layouts.max() + 1), layout)
        layout = np.r_[layout, layout[has_gap], empty]
        west = np.r_[west, east[has_gap], np.zeros(len(empty))] % _TURN
        order = np.lexsort((west, layout))
        self._wests, self._numbers = west[order], np.r_[number, np.full(len(west) - len(number), -1)][order]
        self._keys = layout[order] * _ROW_STRIDE + self._wests
        counts = np.bincount(layout)
        self._starts, self._counts = (np.cumsum(counts) - counts)[layouts], counts[layouts]

    @classmethod
    def of_axes(cls, grid: Grid) -> Self:
        rows, cols = axes_of(grid)
        sides = np.radians(cols.edges)
        return cls(
            np.radians(np.r_[-90, rows.edges, 90]),
            np.r_[1, np.zeros_like(rows.order), 1],
            np.r_[0, rows.order * grid.shape[1], 0],
            (np.zeros_like(cols.order), sides[:-1], sides[1:], cols.order),
        )

    @classmethod
    def of_boxes(cls, boxes: Outlines) -> Self:
        diagonals = np.concatenate([np.radians(boxes.degrees(cells)[:, ::2]) for cells in boxes.batches()])
        (south, west), (north, east) = diagonals.transpose(1, 2, 0)
        edges = np.unique(np.r_[-np.pi / 2, south, north, np.pi / 2])
        bands = np.arange(len(edges) - 1)
        return cls(
            edges, bands, np.zeros_like(bands), (np.searchsorted(edges, south), west, east, boxes.cells)
        )

    def band_at(self, latitude: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges[1:-1], latitude, "right")

    def slot_at(self, band: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        turns = np.floor(longitude / _TURN)
        keys = self._layouts[band] * _ROW_STRIDE + (longitude - turns * _TURN)
        within = np.searchsorted(self._keys, keys, "right") - 1 - self._starts[band]
        return turns.astype(np.intp) * self._counts[band] + within

    def west_of(self, band: np.ndarray, slot: np.ndarray) -> np.ndarray:
        turns, within = np.divmod(slot, self._counts[band])
        return self._wests[self._starts[band] + within] + turns * _TURN

    def cell_in(self, band: np.ndarray, slot: np.ndarray) -> np.ndarray:
        """Return the number of the cell in each slot, or -1 for a gap."""
        numbers = self._numbers[self._starts[band] + slot % self._counts[band]]
        return np.where(numbers < 0, -1, numbers + self._first_cells[band])
