"""Writing a block of the memmap store, or finishing one that the statistics pass has begun."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gridshard.files import replacing
from gridshard.layouts.memmap.block_writer import BlockWriter, block_shape, is_written
from gridshard.ownership import keyed_files
from gridshard.pipeline.riders import left_by_riders
from gridshard.pipeline.specs import StoreSpec
from gridshard.records.blocks import (
    StoredSlab,
    WrittenBlock,
    stored_slab,
    write_block,
    write_tables,
)
from gridshard.sources.slabs import map_slabs, slabs


def store_block(spec: StoreSpec, folder: Path, key: str, early: Path, threads: int) -> WrittenBlock:
    """`early` is the folder in which the statistics pass leaves its part."""
    series, precision, shape = spec.series, spec.precision, block_shape(spec.series)

    def read(wanted: Iterable[tuple[range, range]]) -> Iterator[StoredSlab]:
        return map_slabs(lambda values: stored_slab(values, precision), series, wanted, threads, True)

    if not (begun := next(left_by_riders(early, ".npy"), None)):
        written = write_block(folder, key, shape, read(slabs(series)), precision)
    else:
        path, planes = begun
        with replacing(folder / f"{key}.npy") as partial:
            shutil.move(path, partial)  # a rename, unless `work` is a link to another disk
            writer = BlockWriter(series, precision, partial)
            lacking = [each for each in slabs(series) if not is_written(planes[np.ix_(*each)])]
            corners = [(steps.start, members.start, 0) for steps, members in lacking]
            planes = writer.finished([((0, 0, 0), planes), *map(writer.write, corners, read(lacking))])
            assert is_written(planes)
        written = write_tables(folder, key, shape, planes, precision)
    for path in keyed_files(early):
        path.unlink()
    return written
