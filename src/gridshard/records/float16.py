"""Arrays as float16, which is how TFRecords hold them at `precision: 16`."""

import numpy as np

from gridshard import native

LARGEST = 65504
_ROUNDS_TO_INFINITY = 65520


def to_float16(values: np.ndarray) -> np.ndarray | None:
    """Round float32 values to the nearest float16. None if one of them does not fit."""
    if not native.kernels:
        return values.astype("<f2") if np.abs(values).max() < _ROUNDS_TO_INFINITY else None
    halves = np.empty(values.shape, np.uint16)
    too_large = native.kernels.to_float16(np.ascontiguousarray(values), values.size, halves)
    return None if too_large else halves.view("<f2")
