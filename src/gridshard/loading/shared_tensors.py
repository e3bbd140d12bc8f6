"""Sending tensors from a DataLoader's worker to the training process.

torch copies each tensor into new shared memory, at the cost of a fault per page. Writing it to an in-memory
file is quicker, and a small tensor travels fastest inside the pickled message.
"""

import math
import mmap
import os
from collections.abc import Iterable
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch

_SENT_AS_BYTES = 65_536


class SharedTensor:
    """Built in a worker from consecutive parts of an array, and unpickled as the whole tensor."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, parts: Iterable[np.ndarray]) -> None:
        self._shape, self._dtype = shape, dtype
        self._content: np.ndarray | Any
        if math.prod(shape) * dtype.itemsize < _SENT_AS_BYTES or not hasattr(os, "memfd_create"):
            self._content = np.concatenate(list(parts), axis=None).reshape(shape)
            return
        with open(os.memfd_create("gridshard-batch"), "wb") as file:
            for part in parts:
                file.write(np.ascontiguousarray(part).data)
            self._content = DupFd(file.fileno())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._content, self._shape, self._dtype)


def _unpacked(content: Any, shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
    if isinstance(content, np.ndarray):
        return torch.from_numpy(content)
    with open(content.detach(), "r+b") as file:
        return torch.from_numpy(np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0)))
