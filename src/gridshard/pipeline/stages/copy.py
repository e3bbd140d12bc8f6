"""`store`, for files whose chunks run along time: copying them to .npy files, which are read step by step."""

import math
from dataclasses import dataclass

from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, Stage
from gridshard.pipeline.stages.costs import QUEUE_BYTES
from gridshard.pipeline.stages.store import StoreBlock
from gridshard.sources.files.copies import copy_slice
from gridshard.sources.files.gather import AXES
from gridshard.sources.files.series import FileSlice


@dataclass(frozen=True)
class TimeOrderedCopy(Stage):
    rule, version = StoreBlock.rule, StoreBlock.version

    slices: dict[str, FileSlice]  # by the name of each one's copy

    def opened_paths(self) -> set[str]:
        return {piece.stored.file.path for piece in self.slices.values()}

    def cost(self) -> Cost:
        size = sum(map(copy_bytes, self.slices.values()))
        chunk = max(4 * math.prod(map(piece.stored.chunk_length, AXES)) for piece in self.slices.values())
        stored = (piece.stored for piece in self.slices.values())
        table = max(own.file.size if own.table_settings else 0 for own in stored)  # it is parsed whole
        return Cost(size, size, memory=4 * chunk + 4 * table + 2 * QUEUE_BYTES)

    def run(self, job: RunningJob) -> None:
        for name, piece in self.slices.items():
            copy_slice(piece, job.cache.copies / name)
            job.keep(job.cache.copies / name)


def copy_bytes(piece: FileSlice) -> int:
    return 4 * math.prod(map(len, piece.take.values()))
