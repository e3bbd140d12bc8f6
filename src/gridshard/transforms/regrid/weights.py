"""Regridding weights: applying them, and their file."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import read_checked, write_checked

_ROUNDING = 1e-9  # of a cell's area
COORDINATE_ROUNDING = 1e-4  # of a cell's area: with float32 coordinates, half of a cell may come to less


@dataclass(frozen=True)
class Weights:
    """The share of each old cell in each new one. Where old cells cover a new one, its shares add up to 1.

    It is one sparse (new cell, old cell) matrix or, between latitude-longitude grids, one for the rows and
    one for the columns.
    """

    matrices: tuple[Any, ...]
    needs_all_cells: bool  # as interpolation does; an average makes do with the valid ones

    def remap(self, frames: np.ndarray, min_valid: float) -> np.ndarray:
        """From (frame, y, x) to (frame, new cell)."""
        valid = np.isfinite(frames)
        spoiled: np.ndarray | bool
        if valid.all():
            total, covered, spoiled = self._apply(frames), self._covered, False
        else:
            total, covered = self._apply(np.where(valid, frames, 0)), self._apply(valid)
            spoiled = self.needs_all_cells and self._absolute._apply(~valid) > 0
        slack = COORDINATE_ROUNDING if min_valid < 1 else _ROUNDING
        least = _ROUNDING if self.needs_all_cells else max(min_valid - slack, _ROUNDING)
        return np.where((covered < least) | spoiled, np.nan, total / covered)

    @functools.cached_property
    def nearest(self) -> "Weights":
        """Each new cell takes the one old cell that has the largest share in it."""

        def largest_only(matrix: Any) -> Any:
            new = np.arange(matrix.shape[0])
            return sparse(np.sign(matrix.sum(1)), new, np.ravel(matrix.argmax(1)), matrix.shape)

        return Weights(tuple(map(largest_only, self.matrices)), needs_all_cells=True)

    @functools.cached_property
    def _covered(self) -> np.ndarray:
        sizes = [matrix.shape[1] for matrix in self.matrices]
        return self._apply(np.ones((1, sizes[0], sizes[1] if len(sizes) == 2 else 1), bool))

    @functools.cached_property
    def _absolute(self) -> "Weights":
        return Weights(tuple(map(abs, self.matrices)), self.needs_all_cells)

    def _apply(self, frames: np.ndarray) -> np.ndarray:
        count = len(frames)
        if len(self.matrices) == 1:
            return (self.matrices[0] @ np.ascontiguousarray(frames.reshape(count, -1).T, np.float64)).T
        rows, cols = self.matrices
        by_row = rows @ np.ascontiguousarray(frames.swapaxes(0, 1), np.float64).reshape(rows.shape[1], -1)
        by_col = cols @ np.ascontiguousarray(by_row.reshape(-1, cols.shape[1]).T)
        return by_col.reshape(cols.shape[0], rows.shape[0], count).T.reshape(count, -1)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{part}{n}": np.asarray(getattr(matrix, part))
            for n, matrix in enumerate(self.matrices)
            for part in ("data", "indices", "indptr", "shape")
        }
        content = io.BytesIO()
        np.savez(content, count=len(self.matrices), needs_all_cells=self.needs_all_cells, **arrays)
        write_checked(path, content.getvalue())


@functools.lru_cache(maxsize=4)  # a file is named by what it holds
def load_weights(path: Path) -> Weights:
    if (content := read_checked(path)) is None:
        path.unlink(missing_ok=True)
        raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")
    saved = np.load(io.BytesIO(content))
    matrices = (
        _csr_array(
            tuple(saved[f"{part}{n}"] for part in ("data", "indices", "indptr")), tuple(saved[f"shape{n}"])
        )
        for n in range(saved["count"])
    )
    return Weights(tuple(matrices), bool(saved["needs_all_cells"]))


def sparse(shares: np.ndarray, new: np.ndarray, old: np.ndarray, shape: tuple[int, int]) -> Any:
    """A (new, old) matrix of the shares that are not 0."""
    used = slice(None) if shares.all() else shares != 0
    return _csr_array((shares[used], (new[used], old[used])), shape)


def _csr_array(content: tuple[Any, ...], shape: tuple[int, ...]) -> Any:
    import scipy.sparse  # imported late: it is slow to load, and a map of a plain grid does without it

    return scipy.sparse.csr_array(content, shape)
