"""What reading a series costs. Each stage builds its own estimate from these."""

from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.transforms.computed import origins

QUEUE_BYTES = 200_000_000  # the work that waits between a job's threads
_BYTES_PER_PLANE = 80  # in the copies of a memmap block's tables


def decoded_bytes(series: Series, steps_left_out: int = 0) -> int:
    whole = int(series.present.sum()) * series.decoded_frame_bytes
    return whole * (len(series) - steps_left_out) // len(series)


def fetched_bytes(series: Series, steps_left_out: int = 0) -> int:
    """Of GRIB on servers. No other format's scan tells the sizes of its chunks."""
    if not series.chunking.remote:
        return 0
    whole = 0
    for part in (part for own in origins(series) if isinstance(own, FileSeries) for part in own.slices):
        if part.stored.is_remote:
            whole += part.stored.message_bytes(part.take)
    return whole * (len(series) - steps_left_out) // len(series)


def reader_memory(series: Series, slab_scale: int = 1) -> int:
    """A reader holds a slab or a band of chunks as stored, as decoded, and in float64 to unpack it."""
    # A slab is sized by the input that is decoded for it. What that takes is among the working bytes.
    usual = slab_scale * SLAB_BYTES * series.frame_bytes // series.decoded_frame_bytes
    return 4 * max(usual, series.chunking.frames * series.frame_bytes) + series.chunking.working_bytes


def table_memory(series: Series, more_per_plane: int = 0) -> int:
    return (_BYTES_PER_PLANE + more_per_plane) * series.present.size * len(series.channels)
