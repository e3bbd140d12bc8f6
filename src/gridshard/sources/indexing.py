"""Indexing by positions without a copy, where the positions allow that."""

import numpy as np


def pick(values: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    """Like `values.take`, but return a view if the positions are consecutive, upward or downward."""
    return values[(slice(None),) * axis + (as_index(positions),)]


def as_index(positions: np.ndarray) -> slice | np.ndarray:
    """The positions as a slice if they are consecutive, and otherwise as they are."""
    first, last = int(positions[0]), int(positions[-1])
    direction = 1 if last >= first else -1
    if len(positions) == 1 or (positions[1:] - positions[:-1] == direction).all():
        return slice(first, last + direction if last + direction >= 0 else None, direction)
    return positions
