"""`export`: writing one block of a source's steps as chunks of a Zarr store."""

import shutil
from dataclasses import dataclass

from gridshard.exports.chunks import Block, Written, write_block
from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, Stage
from gridshard.pipeline.stages.costs import decoded_bytes, fetched_bytes, reader_memory

_BYTES_PER_FILE = 2000  # of its lines in the result and the receipt, while those are written


@dataclass(frozen=True)
class ExportBlock(Stage):
    rule, version = "export", 1

    store: str  # its path within the output folder
    block: Block

    def opened_paths(self) -> set[str]:
        return self.block.series.opened_paths()

    def cost(self) -> Cost:
        series, layout = self.block.series, self.block.layout
        frames = int(series.present[self.block.first :].sum())
        # Tendencies need each member's step before, and the search for constants the first frame.
        kept = 0 if layout.in_train is None else series.step_bytes + series.frame_bytes
        return Cost(
            decoded_bytes(series),
            frames * series.frame_bytes,
            samples=frames * len(layout.chunks),
            memory=kept + _BYTES_PER_FILE * frames * len(layout.chunks),
            memory_per_thread=reader_memory(series) + 3 * series.frame_bytes,
            fetches=fetched_bytes(series),
        )

    def run(self, job: RunningJob) -> Written:
        """The chunks wait in the job's folder until they are moved into the store."""
        folder = job.folder / "chunks"
        shutil.rmtree(folder, ignore_errors=True)
        written = write_block(self.block, folder, job.threads)
        for name in written.files:
            job.keep(folder / name, job.cache.output.path / self.store / name)
        return written
