"""Blending tiles into one map."""

import functools

import numpy as np

from gridshard.errors import unknown

BLENDS = ("mean", "hann")


def check_blend(blend: str) -> None:
    if blend not in BLENDS:
        raise unknown("`blend`,", str(blend), BLENDS)


class Mosaic:
    """A running weighted mean of tiles of (..., y, x). It keeps no tile, unless that is the whole map."""

    def __init__(self, shape: tuple[int, int], blend: str) -> None:
        self._shape, self._blend = shape, blend
        self._mean: np.ndarray | None = None
        # None as long as the only tile has been one whole map, which needs no blending.
        self._weights: np.ndarray | None = None

    def add(self, tile: np.ndarray, row: int, col: int) -> None:
        (height, width), nx = tile.shape[-2:], self._shape[1]
        if self._mean is None and (height, width, col) == (*self._shape, 0):
            self._mean = tile
            return
        if self._mean is None or self._weights is None:
            whole = (
                np.full((*tile.shape[:-2], *self._shape), np.nan, "f4") if self._mean is None else self._mean
            )
            self._weights = np.isfinite(whole) * _window(self._blend, *self._shape)
            self._mean = np.where(np.isfinite(whole), whole, np.float32(0))
        window, first = _window(self._blend, height, width), min(width, nx - col)
        across_seam = slice(first, width), slice(width - first)
        for own, there in (slice(first), slice(col, col + first)), across_seam:
            mean, total = (array[..., row : row + height, there] for array in (self._mean, self._weights))
            valid = np.isfinite(values := tile[..., own])
            weight = valid * window[:, own]
            total += weight
            mean += np.where(valid, values - mean, 0) * np.divide(weight, total, out=weight, where=valid)

    def values(self) -> np.ndarray:
        """NaN where no tile had a value."""
        assert self._mean is not None
        return (
            self._mean
            if self._weights is None
            else np.where(self._weights > 0, self._mean, np.float32(np.nan))
        )


@functools.lru_cache(maxsize=4)
def _window(blend: str, height: int, width: int) -> np.ndarray:
    """Hann's window is taken at the cells' centres, so a cell at the grid's edge still has some weight."""
    if blend == "mean":
        return np.ones((height, width), np.float32)
    down, across = (np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2 for size in (height, width))
    return np.outer(down, across).astype(np.float32)
