"""What a job will read, write and hold, going by its spec. All sizes are of decoded bytes."""

from collections.abc import Iterable, Mapping

import numpy as np

from gridshard.pipeline.jobs import Cost
from gridshard.sampling.plan import Block
from gridshard.sources.files.gather import AXES
from gridshard.sources.files.series import FileSlice
from gridshard.sources.series import Series
from gridshard.sources.slabs import REMOTE_SLABS, SLAB_BYTES
from gridshard.stats.histogram import KEPT_BINS_BYTES
from gridshard.stats.measure import MOST_KEPT_BINS, slab_scale
from gridshard.stats.traces import TRACE
from gridshard.transforms.fitted import Fit

_BYTES_PER_CUT = 300  # a patch's lines in a plan and its tables
_BYTES_PER_WRITTEN_CUT = 500  # and with what is noted of it as it is spooled
_BYTES_PER_KEY = 40  # of every sample of a split, while that is sorted
_BYTES_PER_ROW = 120  # more for each that the job writes itself
_BYTES_PER_ENTRY = 24  # and for each spooled patch of those
_BYTES_PER_PLANE = 80  # in the copies of a block's tables
_QUEUES = 200_000_000  # the work that waits between threads


def copy_cost(slices: Iterable[FileSlice]) -> Cost:
    size = chunk = 0
    for file_slice in slices:
        size += 4 * int(np.prod([len(take) for take in file_slice.take.values()]))
        chunk = max(chunk, 4 * int(np.prod([file_slice.stored.chunk_length(role) for role in AXES])))
    return Cost(size, size, memory=4 * chunk + 2 * _QUEUES)


def store_cost(series: Series, precision: int, saved: int) -> Cost:
    """`saved` counts the steps that another job reads for it."""
    size, reader = int(series.present.sum()) * series.frame_bytes, _reader_memory(series)
    reads = _size(series, saved)
    tables = _BYTES_PER_PLANE * series.present.size * len(series.channels)
    return Cost(
        reads, size * precision // 32, memory=reader + tables, memory_per_thread=reader if reads else 0
    )


def fit_cost(fit: Fit) -> Cost:
    if fit.reads is None:
        return Cost(fit.file_bytes, fit.file_bytes, 0, fit.memory_bytes, memory_per_thread=SLAB_BYTES)
    return Cost(_size(fit.reads), fit.file_bytes, 0, fit.memory_bytes, _reader_memory(fit.reads))


def moments_cost(series: Series, time_mean: bool) -> Cost:
    maps = 32 * series.frame_bytes * time_mean  # float64 sums and counts, of several stretches
    traces = (4 * TRACE.itemsize + _BYTES_PER_PLANE) * series.present.size * len(series.channels)
    return Cost(
        _size(series),
        memory=maps + traces + 1_000_000 * len(series.channels) + _QUEUES,  # the last is for riders
        memory_per_thread=_reader_memory(series, slab_scale(series))
        + KEPT_BINS_BYTES * min(len(series.channels), MOST_KEPT_BINS),
    )


def sample_cost(block: Block, draws: int, record: int) -> Cost:
    """`record` is the size of one record, or 0 where none is written."""
    fields, samples = block.recipe.fields, int(block.members.sum()) * draws
    cells = sum(field.slots * field.nbytes for field in fields)
    frames, span = 0, 1
    for name, series in block.series.items():
        slot_steps = np.hstack([block.slot_steps[field.name] for field in fields if field.source == name])
        steps = min(len(series), int(np.ptp(slot_steps, axis=1).max()) + block.recipe.max_lag + 1)
        frames, span = frames + steps * series.step_bytes, max(span, steps)
    # A waiting sample holds its patches or the frames, whichever is less.
    waiting = min(frames, 2 * cells * min(samples, span * samples // len(block.index)))
    readers = sum(_reader_memory(series) for series in block.series.values())
    memory = waiting + readers + _QUEUES + _BYTES_PER_CUT * samples * sum(field.slots for field in fields)
    reads = sum(_size(series) for series in block.series.values())
    return Cost(reads, samples * record, samples, memory, readers + 4 * max(cells, record))


def patches_cost(block: Block, draws: int, cuts: int, patches: int, saved: Mapping[str, int]) -> Cost:
    """A sample has so many `cuts`, and bytes of `patches`. `saved` counts steps that other jobs read."""
    samples = int(block.members.sum()) * draws
    reads = sum(_size(each, saved.get(name, 0)) for name, each in block.series.items())
    reader = max(_reader_memory(series) for series in block.series.values())
    return Cost(
        reads,
        samples * patches,
        samples,
        reader + _BYTES_PER_WRITTEN_CUT * samples * cuts,
        reader if reads else 0,
    )


def shard_cost(samples: int, record: int, jobs: int, cuts: int = 0, patches: int = 0) -> Cost:
    """`cuts` and `patches` are as above, if the job makes its records from those."""
    own = samples // jobs
    memory = (
        _BYTES_PER_KEY * samples + (_BYTES_PER_ROW + _BYTES_PER_ENTRY * cuts) * own + _QUEUES * bool(cuts)
    )
    return Cost(own * (patches or record), own * record, own, memory, 3 * max(record + patches, SLAB_BYTES))


def _size(series: Series, saved_steps: int = 0) -> int:
    whole = int(series.present.sum()) * series.decoded_frame_bytes
    return whole * (len(series) - saved_steps) // len(series)


def _reader_memory(series: Series, scale: int = 1) -> int:
    """A reader holds a slab or a band of chunks as stored, as decoded, and in float64 to unpack it."""
    held = max(scale * SLAB_BYTES, series.chunking.frames * series.frame_bytes)
    each = 4 * held + series.chunking.working_bytes
    return each * (REMOTE_SLABS if series.chunking.remote else 1)
