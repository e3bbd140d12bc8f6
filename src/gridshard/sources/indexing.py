"""Indexing by positions without a copy, where the positions allow that."""

from collections.abc import Sequence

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


def outer_index(positions: Sequence[np.ndarray]) -> tuple[slice | np.ndarray, ...]:
    """As `np.ix_`, but with slices where those do, since they are many times as fast."""
    indices = tuple(map(as_index, positions))
    scattered = [axis for axis, index in enumerate(indices) if not isinstance(index, slice)]
    if not scattered:
        return indices
    first, end = scattered[0], scattered[-1] + 1
    return *indices[:first], *np.ix_(*positions[first:end]), *indices[end:]
