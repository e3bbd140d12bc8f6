"""Copies of input, and climatologies: an `.npy` file, followed by the CRC-32 of each (y, x) plane."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box


@contextmanager
def writing_planes(path: Path, shape: tuple[int, ...]) -> Iterator[Callable[[], np.ndarray]]:
    """Create a float32 file, and yield a function that maps it anew. Dropping a map frees its pages."""
    with replacing(path) as partial:
        np.lib.format.open_memmap(partial, "w+", np.dtype("<f4"), shape)
        if hasattr(os, "posix_fallocate"):  # on a full disk, a mapped write kills the process
            with partial.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, partial.stat().st_size)
        yield lambda: np.load(partial, mmap_mode="r+")
        _append_checksums(partial, shape)


def read_planes(path: Path, shape: tuple[int, ...], planes: tuple[Any, ...]) -> np.ndarray:
    """`planes` indexes all the axes but the last two."""
    try:
        # Mapped anew each time, or every page ever touched would count towards the job's memory.
        words = np.memmap(path, "<u4", "r")
        end = len(words) - math.prod(shape[:-2])
        values = np.array(words[end - math.prod(shape) : end].view("<f4").reshape(shape)[planes], order="C")
        found = _checksums(plane.data for plane in values.reshape(-1, *shape[-2:]))
        if np.array_equal(found, words[end:].reshape(shape[:-2])[planes].ravel()):
            return values
    except (FileNotFoundError, ValueError):
        pass
    path.unlink(missing_ok=True)
    raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")


def shape_in_chunks(shape: tuple[int, ...], depth: int) -> tuple[int, ...]:
    """The shape of a file whose planes each hold `depth` whole steps. The last plane is padded."""
    return -(-shape[0] // depth), depth, math.prod(shape[1:])


def _append_checksums(path: Path, shape: tuple[int, ...]) -> None:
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
        if not stored.chunks:
            return read_planes(self._path, stored.shape, box[:-2])[..., box[-2], box[-1]]
        depth = stored.chunks[0]
        first, end = box[0].start // depth, -(-box[0].stop // depth)
        planes = read_planes(self._path, shape_in_chunks(stored.shape, depth), (slice(first, end),))
        steps = slice(box[0].start - first * depth, box[0].stop - first * depth)
        return planes.reshape(-1, *stored.shape[1:])[steps, *box[1:]]

    def close(self) -> None:
        """Nothing stays open between reads."""


open_file = _File
