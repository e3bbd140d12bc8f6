"""`weights` and `climatology`: writing a file that a transform fits once."""

from dataclasses import dataclass

from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, Stage
from gridshard.pipeline.stages.costs import decoded_bytes, fetched_bytes, reader_memory
from gridshard.records.entries import measure_file
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.transforms.fitted import Fit


@dataclass(frozen=True)
class WriteFit(Stage):
    fit: Fit
    file: str  # its name among the cache's copies

    def opened_paths(self) -> set[str]:
        series = self.fit.reads
        return {file.path for file in self.fit.other_inputs} | (series.opened_paths() if series else set())

    def cost(self) -> Cost:
        fit, series = self.fit, self.fit.reads
        if series is None:
            return Cost(fit.file_bytes, fit.file_bytes, 0, fit.memory_bytes, SLAB_BYTES)
        return Cost(
            decoded_bytes(series),
            fit.file_bytes,
            0,
            fit.memory_bytes,
            reader_memory(series),
            fetches=fetched_bytes(series),
        )

    def run(self, job: RunningJob) -> dict[str, int]:
        """Returns the file's checksum, by its name."""
        self.fit.write(path := job.cache.copies / self.file, job.threads)
        job.keep(path)
        return {self.file: measure_file(path)[1]}


class Weights(WriteFit):
    rule, version = "weights", 3


class Climatology(WriteFit):
    rule, version = "climatology", 3


FIT_STAGES = {stage.rule: stage for stage in (Weights, Climatology)}
