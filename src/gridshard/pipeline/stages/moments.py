"""`moments`: sketching each channel of one block of a source, and tracing each frame for the audit."""

from dataclasses import dataclass

from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, Stage
from gridshard.pipeline.stages.costs import (
    QUEUE_BYTES,
    decoded_bytes,
    fetched_bytes,
    reader_memory,
    table_memory,
)
from gridshard.pipeline.stages.one_pass import measure_in_one_pass
from gridshard.sources.series import Series
from gridshard.sources.slabs import REMOTE_SLABS
from gridshard.stats.histogram import KEPT_BINS_BYTES
from gridshard.stats.measure import MOST_KEPT_BINS, Measured, slab_scale, tasks_of
from gridshard.stats.sketch import SketchOptions
from gridshard.stats.traces import TRACE

_BYTES_PER_SKETCH = 1_000_000
_USUAL_THREADS = 4  # the estimate is closest for these, and is enough for any other number


@dataclass(frozen=True)
class Moments(Stage):
    rule, version = "moments", 5

    series: Series
    first: int  # 1 if the series starts with the step before the block, which gives the block's first change
    options: SketchOptions

    def opened_paths(self) -> set[str]:
        return self.series.opened_paths()

    def cost(self) -> Cost:
        series, channels = self.series, len(self.series.channels)
        time_means = 32 * series.frame_bytes * self.options.time_mean  # float64 sums and counts, and copies
        readers, per_thread = self._readers_memory()
        return Cost(
            decoded_bytes(series),
            memory=time_means
            + table_memory(series, 4 * TRACE.itemsize)
            + _BYTES_PER_SKETCH * channels
            + readers,
            memory_per_thread=per_thread + KEPT_BINS_BYTES * min(channels, MOST_KEPT_BINS),
            fetches=fetched_bytes(series),
        )

    def _readers_memory(self) -> tuple[int, int]:
        """What reading takes in any case, and what it takes for each thread."""
        if not self.series.chunking.remote:
            return QUEUE_BYTES, reader_memory(self.series, slab_scale(self.series))
        # Each task fetches several slabs at once, and one variable's chunks may be 37 times another's.
        parts = (part for _, part, _ in tasks_of(self.series, self.first))
        largest = sorted((REMOTE_SLABS * reader_memory(part) for part in parts), reverse=True)[
            :_USUAL_THREADS
        ]
        least = largest[-1] if len(largest) == _USUAL_THREADS else 0
        return sum(largest) - least * len(largest), least

    def run(self, job: RunningJob) -> Measured:
        return measure_in_one_pass(job, self.series, self.first, self.options)
