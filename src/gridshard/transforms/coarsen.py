"""`coarsen`: the mean of each block of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gridshard.grids.areas import area_weights
from gridshard.grids.blocks import block_sums, coarser_grid
from gridshard.grids.grid import Grid
from gridshard.quantities.averages import averaged
from gridshard.quantities.quantity import Quantity
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Operation, Steps


@dataclass(frozen=True)
class BlockMean(Operation):
    fine: Grid
    factors: tuple[int, int]
    quantity: Quantity

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return averaged(self.quantity, self._mean, inputs[0])

    def _mean(self, values: np.ndarray) -> np.ndarray:
        area, factors = self._area, self.factors
        if (valid := np.isfinite(values)).all():
            return block_sums(values * area, factors) / self._block_area
        return block_sums(np.where(valid, values, 0) * area, factors) / block_sums(valid * area, factors)

    @cached_property
    def _area(self) -> np.ndarray:
        area = area_weights(self.fine.as_stated())
        # A cell without coordinates has no area, but a block of such cells still has a mean.
        return np.broadcast_to(1.0 if area is None else area.clip(1e-30), self.fine.shape)

    @cached_property
    def _block_area(self) -> np.ndarray:
        return block_sums(self._area, self.factors)


def apply(settings: int | tuple[int, int], source: Labelled, context: Context) -> Labelled:
    series, factors = source.series, as_pair(settings)
    if not context.is_replay:
        series.grid.check_unbroken("a block")
    coarse = coarser_grid(series.grid, factors)
    return source.with_series(Computed.averaging(series, partial(BlockMean, series.grid, factors), coarse))


def as_pair(factors: int | tuple[int, int]) -> tuple[int, int]:
    return (factors, factors) if isinstance(factors, int) else factors
