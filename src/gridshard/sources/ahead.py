"""Reading a series' slabs on several threads, where its files allow that."""

import queue
from collections.abc import Generator, Iterable
from contextlib import suppress

import numpy as np

from gridshard.sources.reader import Reader
from gridshard.sources.series import Series
from gridshard.threads import ordered_map

_THREAD_SAFE = ("hdf5", "netcdf4", "npy", "zarr")
_AHEAD_BYTES = 256_000_000


def read_slabs(
    series: Series, slabs: Iterable[tuple[range, range]], threads: int
) -> Generator[np.ndarray, None, None]:
    """As `Reader.read` gives them, in order."""
    # One reader keeps a chunk that spans steps or members for the next slab. Several would each decode it.
    apart = all(
        each.stored.format in _THREAD_SAFE and each.stored.depth("time") == each.stored.depth("member") == 1
        for each in series.pieces
    )
    threads = max(1, min(threads, _AHEAD_BYTES // series.frame_bytes)) if apart else 1
    idle: queue.SimpleQueue[Reader] = queue.SimpleQueue()

    def read(slab: tuple[range, range]) -> np.ndarray:
        reader = idle.get_nowait()
        try:
            return reader.read(*slab)
        finally:
            idle.put(reader)

    for _ in range(threads):
        idle.put(Reader(series))
    try:
        yield from ordered_map(read, slabs, threads)
    finally:  # a reader that an abandoned thread still has is closed when that lets go of it
        with suppress(queue.Empty):
            while True:
                idle.get_nowait().close()
