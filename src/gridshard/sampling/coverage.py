"""Where a plan's patches fall."""

import numpy as np

_MOST_COUNTED = 90, 180  # the most rows and columns at which patches are counted


def counted_cells(grid: tuple[int, int]) -> list[np.ndarray]:
    return [
        np.arange(0, length, -(-length // most)) for length, most in zip(grid, _MOST_COUNTED, strict=True)
    ]


def coverage(plan: np.ndarray, grid: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """How many patches cover each of a few evenly spaced cells."""
    rows, cols = counted_cells(grid)
    twice = np.concatenate([cols, cols + grid[1]])  # for patches that wrap
    top, bottom = np.searchsorted(rows, [plan["row"], plan["row"] + size[0]])
    left, right = np.searchsorted(twice, [plan["col"], plan["col"] + size[1]])
    # Mark each patch's corners with +1 and -1. Cumulative sums along both axes then fill the patch with 1.
    marks = np.zeros((len(rows) + 1, len(twice) + 1), np.int64)
    for row, col, sign in (top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1):
        np.add.at(marks, (row, col), sign)
    return marks.cumsum(0).cumsum(1)[:-1, :-1].reshape(len(rows), 2, -1).sum(1)
