"""gridshard's own copies of input: an `.npy` file, followed by the CRC-32 of each (y, x) plane."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box


def append_checksums(path: Path, shape: tuple[int, ...]) -> None:
    size, count = 4 * math.prod(shape[-2:]), math.prod(shape[:-2])
    with path.open("r+b") as file:
        file.seek(-size * count, os.SEEK_END)
        file.write(_checksums(file.read(size) for _ in range(count)).tobytes())


def _checksums(planes: Iterable[bytes | memoryview]) -> np.ndarray:
    return np.fromiter(map(isal_zlib.crc32, planes), "<u4")


class _File:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        shape, planes = stored.shape, box[:-2]
        try:
            # Mapped anew each time, or every page ever touched would count towards the job's memory.
            words = np.memmap(self._path, "<u4", "r")
            end = len(words) - math.prod(shape[:-2])
            values = np.array(words[end - math.prod(shape) : end].view("<f4").reshape(shape)[planes])
            found = _checksums(each.data for each in values.reshape(-1, *shape[-2:]))
            if np.array_equal(found, words[end:].reshape(shape[:-2])[planes].ravel()):
                return values[..., box[-2], box[-1]]
        except (FileNotFoundError, ValueError):
            pass
        self._path.unlink(missing_ok=True)
        raise GridshardError(f"{self._path} is damaged or missing. Run again, and it is made anew.")

    def close(self) -> None:
        """Nothing stays open between reads."""


open_file = _File
