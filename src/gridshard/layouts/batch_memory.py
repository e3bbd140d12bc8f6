"""The memory of batches. That of a batch which no one uses any more is used again for a later one.

The system clears all new memory first. For samples of a global model, that takes longer than filling them.
"""

import ctypes
import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

_ALIGNMENT = 64  # TensorFlow takes such an array without copying it
_LEAST_REUSED_BYTES = 4_000_000  # malloc itself reuses smaller blocks
_MOST_SPARE = 8  # blocks of one size


class BatchMemory:
    """Any thread may use it. Its spare blocks are freed along with it."""

    def __init__(self) -> None:
        self._spare: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=_MOST_SPARE))

    def empty(self, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT
        if size < _LEAST_REUSED_BYTES:
            block = np.empty(size, np.uint8)
            return np.ndarray(shape, dtype, block, -block.ctypes.data % _ALIGNMENT)
        try:
            block = self._spare[size].pop()
        except IndexError:
            block = np.empty(size, np.uint8)
        # The array refers to `loan`, and so does every view and tensor of it. It ends with the last of them.
        loan: Any = (ctypes.c_char * size).from_buffer(block.data)
        weakref.finalize(loan, _give_back, weakref.ref(self), block).atexit = False
        return np.ndarray(shape, dtype, loan, -block.ctypes.data % _ALIGNMENT)


def _give_back(owner: weakref.ref[BatchMemory], block: np.ndarray) -> None:
    if memory := owner():
        memory._spare[block.size].append(block)
