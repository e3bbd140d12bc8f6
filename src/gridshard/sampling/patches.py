"""Where patches may lie on a grid, and cutting them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard.config.datasets import Common, Patched
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.sampling.draws import random_below
from gridshard.sampling.nesting import common_edges
from gridshard.sampling.recipe import Recipe


@dataclass(frozen=True)
class Placement:
    """The settings that decide where patches lie."""

    patch: tuple[int, int] | None = None
    per_step: int = 1
    stride: tuple[int, int] | None = None
    latitude: tuple[float, float] | None = None
    longitude: tuple[float, float] | None = None
    rows: tuple[int, int] | None = None  # `rows` and `cols` bound a patch's first cell; ends are excluded
    cols: tuple[int, int] | None = None
    edges: tuple[int, int] = (1, 1)  # among nested grids, a patch starts at multiples of these

    @classmethod
    def of(cls, config: Common, recipe: Recipe) -> Self:
        if not isinstance(config, Patched):
            return cls()
        edges = common_edges([field.coarsening for field in recipe.fields])
        return cls(
            config.patch, config.per_step, config.stride, config.latitude, config.longitude, edges=edges
        )


@dataclass(frozen=True)
class Corners:
    """The cells at which a patch may start: every pair of `rows` and `cols`, or only the `chosen` pairs."""

    rows: np.ndarray
    cols: np.ndarray
    chosen: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows) * len(self.cols) if self.chosen is None else len(self.chosen)

    def numbered(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = np.divmod(numbers if self.chosen is None else self.chosen[numbers], len(self.cols))
        return self.rows[rows], self.cols[cols]

    def random(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.numbered(random_below(bits, len(self)))


def find_corners(grid: Grid, placement: Placement) -> Corners:
    if placement.patch is None:
        return Corners(np.zeros(1, np.int64), np.zeros(1, np.int64))
    grid.check_has_rows("`patch`")
    grid.check_unbroken("`patch`")
    (ny, nx), (height, width) = grid.shape, placement.patch
    if height > ny or width > nx:
        raise GridshardError(
            f"the patch, {height} x {width}, is larger than the grid, {ny} x {nx}. "
            "Give `patch` as [rows, columns] that fit."
        )
    down, across = placement.stride or placement.edges
    rows = _starts(ny, height, down)
    cols = np.arange(0, nx, across) if grid.periodic else _starts(nx, width, across)
    rows, cols = _between(rows, placement.rows), _between(cols, placement.cols)
    if not len(rows) or not len(cols):
        raise GridshardError(
            f"no {height} x {width} patch fits the {ny} x {nx} grid within the given ranges of rows and "
            "columns. Widen the ranges, or shrink the patch."
        )
    if not placement.latitude and not placement.longitude:
        return Corners(rows, cols)
    inside = grid.within(placement.latitude, placement.longitude, "bounding patches in degrees")
    for axis, centres in enumerate((rows + height // 2, (cols + width // 2) % nx)):
        inside = inside.take(centres, axis) if inside.shape[axis] > 1 else inside
    inside = np.broadcast_to(inside, (len(rows), len(cols)))
    if not inside.any():
        bounds = {key: list(value) for key in ("latitude", "longitude") if (value := getattr(placement, key))}
        raise GridshardError(
            f"no {height} x {width} patch has its centre within "
            f"{' and '.join(f'{k} {v}' for k, v in bounds.items())} "
            f"on this grid ({grid}). Widen the bounds, or shrink the patch."
        )
    if grid.is_regular:
        return Corners(rows[inside.any(1)], cols[inside.any(0)])
    return Corners(rows, cols, np.flatnonzero(inside))


def _between(starts: np.ndarray, bounds: tuple[int, int] | None) -> np.ndarray:
    return starts if bounds is None else starts[(starts >= bounds[0]) & (starts < bounds[1])]


def _starts(size: int, length: int, stride: int) -> np.ndarray:
    """Return the starts along one axis. The last is moved back to end at the edge, so no cell is left out."""
    return np.unique(np.append(np.arange(0, size - length, stride), size - length))


def cut_patch(frame: np.ndarray, row: int, col: int, size: tuple[int, int]) -> np.ndarray:
    """Cut a patch from (..., y, x). The result is a view, unless the patch wraps around in x."""
    strip = frame[..., row : row + size[0], :]
    over = col + size[1] - frame.shape[-1]
    return (
        strip[..., col : col + size[1]]
        if over <= 0
        else np.concatenate([strip[..., col:], strip[..., :over]], -1)
    )
