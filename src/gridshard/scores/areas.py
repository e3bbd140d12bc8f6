"""How much each cell counts in each region."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridshard.config.source import Crop
from gridshard.errors import GridshardError
from gridshard.grids.areas import area_weights
from gridshard.grids.grid import Grid


@dataclass(frozen=True)
class Areas:
    """Both arrays are (region, y, x), or (region, y, 1) where all the cells of a row count alike."""

    inside: np.ndarray
    weights: np.ndarray  # 0 outside the region
    wraps: bool  # the rows circle the globe

    @classmethod
    def of(cls, grid: Grid, regions: Mapping[str, Crop]) -> "Areas":
        """The first region is the whole grid. Stations count equally, as do cells of unknown size."""
        masks = [np.ones((grid.shape[0], 1), bool), *(_inside(grid, *region) for region in regions.items())]
        inside, areas = np.stack(np.broadcast_arrays(*masks)), area_weights(grid)
        weights = (inside * (1 if areas is None else areas)).astype(np.float32)
        return cls(np.broadcast_to(inside, weights.shape), weights, grid.periodic)

    def patch(self, rows: np.ndarray, cols: np.ndarray, width: int) -> "Areas":
        """Of a grid that is `width` columns wide."""
        cells = (
            slice(None),
            rows[:, None],
            cols % width if self.weights.shape[2] > 1 else np.zeros(1, np.intp),
        )
        return Areas(self.inside[cells], self.weights[cells], self.wraps and len(cols) == width)


def _inside(grid: Grid, name: str, box: Crop) -> np.ndarray:
    inside = np.ones((1, 1), bool)
    if box.latitude or box.longitude:
        inside = grid.within(box.latitude, box.longitude, f"the region '{name}'")
    for bounds, positions in zip(
        (box.rows, box.cols), np.ogrid[: grid.shape[0], : grid.shape[1]], strict=True
    ):
        if bounds:
            after, before = positions >= bounds[0], positions < bounds[1]
            inside = inside & (after & before if bounds[0] <= bounds[1] else after | before)
    if not inside.any():
        raise GridshardError(f"the region '{name}' has no cell of the grid ({grid}). Widen it.")
    return inside
