"""`coarsen`: the mean of each block of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.grid import Grid, wrap_degrees
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Operation, Steps


@dataclass(frozen=True)
class BlockMean(Operation):
    fine: Grid
    factors: tuple[int, int]

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        values, area = inputs[0], self._area
        if (valid := np.isfinite(values)).all():
            return _block_sums(values * area, self.factors) / self._block_area
        return _block_sums(np.where(valid, values, 0) * area, self.factors) / _block_sums(
            valid * area, self.factors
        )

    @cached_property
    def _area(self) -> np.ndarray:
        area = self.fine.as_stated().area_weights()
        # A cell at a pole has next to no area, but a block of such cells still has a mean.
        return np.broadcast_to(1.0 if area is None else area.clip(1e-30), self.fine.shape)

    @cached_property
    def _block_area(self) -> np.ndarray:
        return _block_sums(self._area, self.factors)


def apply(settings: int | tuple[int, int], source: Labelled, context: Context) -> Labelled:
    series, factors = source.series, as_pair(settings)
    coarse = coarser_grid(series.grid, factors)
    return source.with_series(Computed.of_each_channel(series, BlockMean(series.grid, factors), coarse))


def as_pair(factors: int | tuple[int, int]) -> tuple[int, int]:
    return (factors, factors) if isinstance(factors, int) else factors


def coarser_grid(grid: Grid, factors: tuple[int, int]) -> Grid:
    """Each block lies at the plain mean of its cells' coordinates."""
    grid.check_has_rows("a coarser grid")
    _check_divides(grid.shape, factors)

    def own_factors(values: np.ndarray) -> tuple[int, int]:
        return min(factors[0], values.shape[0]), min(factors[1], values.shape[1])

    def mean(values: np.ndarray) -> np.ndarray:
        return _block_sums(values, own_factors(values)) / np.prod(own_factors(values))

    latitude = longitude = None
    if grid.latitude is not None and grid.longitude is not None:
        down, across = own_factors(grid.longitude)
        # Count from each block's first cell, since a block may lie across the seam.
        first = grid.longitude[::down, ::across]
        east = wrap_degrees(grid.longitude - first.repeat(down, 0).repeat(across, 1))
        latitude, longitude = mean(grid.latitude), first + mean(east)
    return replace(
        grid,
        shape=(grid.shape[0] // factors[0], grid.shape[1] // factors[1]),
        latitude=latitude,
        longitude=longitude,
        y=None if grid.y is None else mean(grid.y[:, None])[:, 0],
        x=None if grid.x is None else mean(grid.x[None])[0],
    )


def _check_divides(shape: tuple[int, int], factors: tuple[int, int]) -> None:
    blocks = f"its {shape[0]} x {shape[1]} cells do not divide into blocks of {factors[0]} x {factors[1]}."
    if shape[0] < factors[0] or shape[1] < factors[1]:
        raise GridshardError(f"{blocks} Take smaller blocks.")
    sides = zip(("rows", "cols"), shape, factors, strict=True)
    if crops := [f"{key}: [0, {size - size % factor}]" for key, size, factor in sides if size % factor]:
        raise GridshardError(f"{blocks} They would with `crop: {{{', '.join(crops)}}}`.")


def _block_sums(values: np.ndarray, factors: tuple[int, int]) -> np.ndarray:
    """Add in a fixed order, which NumPy's sum over several axes does not promise."""
    down, across = factors
    rows = sum((values[..., n::down, :] for n in range(1, down)), values[..., ::down, :])
    return sum((rows[..., n::across] for n in range(1, across)), rows[..., ::across])
