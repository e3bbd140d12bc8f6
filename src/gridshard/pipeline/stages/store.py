"""`store`: writing one block of a source's memmap store."""

from dataclasses import dataclass, field

import numpy as np

from gridshard.layouts.manifest import StoreOutline
from gridshard.layouts.memmap.block_writer import block_shape, is_written
from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, JobId, Stage
from gridshard.pipeline.stages.costs import decoded_bytes, fetched_bytes, reader_memory, table_memory
from gridshard.pipeline.stages.one_pass import early_work
from gridshard.records.blocks import WrittenBlock, stored_slab, write_block, write_tables
from gridshard.records.entries import file_entries
from gridshard.sources.series import Series
from gridshard.sources.slabs import map_slabs, slabs


@dataclass(frozen=True)
class StoreBlock(Stage):
    rule, version = "store", 5

    source: str
    series: Series
    precision: int
    is_written_early: bool = field(compare=False, default=False)  # by the statistics pass: see one_pass.py

    def opened_paths(self) -> set[str]:
        return self.series.opened_paths()

    def cost(self) -> Cost:
        series, reader = self.series, reader_memory(self.series)
        size = int(series.present.sum()) * series.frame_bytes * self.precision // 32
        if self.is_written_early:
            return Cost(0, size, memory=reader + table_memory(series))
        return Cost(
            decoded_bytes(series),
            size,
            memory=reader + table_memory(series),
            memory_per_thread=reader,
            fetches=fetched_bytes(series),
        )

    def run(self, job: RunningJob) -> WrittenBlock:
        series, precision, shape = self.series, self.precision, block_shape(self.series)
        folder, key = job.cache.output.store(self.source), job.id.key
        early = next(early_work(job), None)
        if early:
            early.note_file.unlink()  # a job that is forced to run again must read the input
        if early and is_written(early.table):  # the statistics pass skips members that a step lacks
            written = write_tables(folder, key, shape, early.table, precision)
        else:
            read = map_slabs(
                lambda values: stored_slab(values, precision), series, slabs(series), job.threads, True
            )
            written = write_block(folder, key, shape, read, precision)
        for entry in file_entries(written.entry):
            job.keep(folder / entry.file)
        return written


@dataclass(frozen=True)
class PlannedStore:
    """What a memmap dataset reads of one source's store."""

    outline: StoreOutline
    times: np.ndarray
    blocks: dict[int, JobId]  # by their first step

    def blocks_holding(self, times: np.ndarray) -> list[JobId]:
        firsts = np.array(list(self.blocks))
        numbers = np.searchsorted(firsts, np.searchsorted(self.times, times), side="right") - 1
        return [self.blocks[first] for first in firsts[np.unique(numbers)].tolist()]
