"""Reading a Series a slab at a time: a few megabytes of consecutive steps and members."""

import queue
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress

import numpy as np

from gridshard.sources.series import FrameReader, Series
from gridshard.threads import Result, ordered_map

SLAB_BYTES = 16_000_000  # the input that is decoded for a slab, unless one frame's is more
REMOTE_SLABS = 3  # slabs that are fetched from a server at once, however few the cores
_AHEAD_BYTES = 256_000_000


def slab_size(series: Series, scale: int = 1) -> tuple[int, int]:
    """The most steps and members in a slab that is `scale` times as large as usual."""
    size = scale * SLAB_BYTES
    return max(1, size // series.decoded_step_bytes), max(1, size // series.decoded_frame_bytes)


def slab_at(series: Series, step: int, member: int, scale: int = 1) -> tuple[range, range]:
    """Return the steps and members of the slab that holds this frame."""
    steps, members = slab_size(series, scale)
    step, member = step // steps * steps, member // members * members
    return (
        range(step, min(step + steps, len(series))),
        range(member, min(member + members, series.present.shape[1])),
    )


def slabs(series: Series, scale: int = 1) -> Iterator[tuple[range, range]]:
    """Yield the steps and members of every slab of a series, in reading order."""
    steps, members = slab_at(series, 0, 0, scale)
    for step in range(0, len(series), len(steps)):
        for member in range(0, series.present.shape[1], len(members)):
            yield slab_at(series, step, member, scale)


def read_slabs(
    series: Series, slabs: Iterable[tuple[range, range]], threads: int
) -> Generator[np.ndarray, None, None]:
    """The values of each slab, in order. They are read on several threads where the files allow that."""
    # If the result is much smaller than the decoded input, as after a coarse regrid, results are cheap to
    # queue. Threads may then work ahead, and need not wait for a slower one.
    shrinks = series.decoded_frame_bytes >= 4 * series.frame_bytes
    return map_slabs(lambda values: values, series, slabs, threads, shrinks)


def map_slabs(
    work: Callable[[np.ndarray], Result],
    series: Series,
    slabs: Iterable[tuple[range, range]],
    threads: int,
    ahead: bool,
) -> Generator[Result, None, None]:
    """As `read_slabs`. The thread that has read a slab also does the `work` on it.

    With `ahead`, each thread starts another slab before the caller has taken its last result.
    """
    # One reader keeps a chunk that spans steps or members for the next slab. Several would each decode it.
    parallel = series.chunking.thread_safe and series.chunking.frames == 1
    threads = max(threads, REMOTE_SLABS) if series.chunking.remote else threads
    threads = max(1, min(threads, _AHEAD_BYTES // series.frame_bytes)) if parallel else 1
    idle: queue.SimpleQueue[FrameReader] = queue.SimpleQueue()

    def read(slab: tuple[range, range]) -> Result:
        reader = idle.get_nowait()
        try:
            return work(reader.read(*slab))
        finally:
            idle.put(reader)

    for _ in range(threads):
        idle.put(series.open())
    try:
        yield from ordered_map(read, slabs, threads, threads * ahead)
    finally:  # a reader still in use by an abandoned thread is closed when that thread drops it
        with suppress(queue.Empty):
            while True:
                idle.get_nowait().close()


def frames_at(series: Series, steps: np.ndarray) -> Iterator[np.ndarray]:
    """The (y, x) frames of a series' first channel and commonest member, read as they are asked for."""
    series = series.select(steps)
    member = int(series.present.sum(0).argmax())
    with closing(series.open()) as reader:
        for n in range(len(series)):
            yield reader.read(range(n, n + 1), range(member, member + 1))[0, 0, 0]
