"""The `.npy` files of gridshard's own store."""

import numpy as np

from gridshard.sources.formats import Box
from gridshard.sources.header import Stored


class _File:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, stored: Stored, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        # Mapped anew each time, or every page ever touched would count towards the job's memory.
        return np.array(np.load(self._path, mmap_mode="r")[box])

    def close(self) -> None:
        """Nothing stays open between reads."""


open_file = _File
