"""Taking some of a grid's rows and columns, in any order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridshard.grids.grid import Grid
from gridshard.sources.indexing import pick
from gridshard.sources.series import Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Operation, Steps


@dataclass(frozen=True)
class TakeCells(Operation):
    rows: np.ndarray
    cols: np.ndarray

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return pick(pick(inputs[0], 2, self.rows), 3, self.cols)


def with_cells(series: Series, rows: np.ndarray, cols: np.ndarray, grid: Grid) -> Series:
    """`grid` is that of the result."""
    return Computed.of_each_channel(series, TakeCells(rows, cols), grid)
