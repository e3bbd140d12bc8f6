"""Reusing the memory of batches that are no longer referenced.

The operating system zeroes all new memory. For samples of a global model, that takes longer than filling it.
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
    """A thread-safe pool of memory blocks. Its spare blocks are freed along with it."""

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
        # The array, and every view and tensor of it, keeps `loan` alive. When the last of them is freed, the
        # block returns to the pool.
        loan: Any = (ctypes.c_char * size).from_buffer(block.data)
        weakref.finalize(loan, _give_back, weakref.ref(self), block).atexit = False
        return np.ndarray(shape, dtype, loan, -block.ctypes.data % _ALIGNMENT)


def _give_back(owner: weakref.ref[BatchMemory], block: np.ndarray) -> None:
    if memory := owner():
        memory._spare[block.size].append(block)
