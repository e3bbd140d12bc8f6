"""Writing a block of the memmap store, or finishing one that the statistics pass has begun."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.layouts.memmap.block_writer import BlockWriter, block_shape, is_written
from gridshard.ownership import keyed_files
from gridshard.pipeline.intermediates import load_result
from gridshard.pipeline.specs import StoreSpec
from gridshard.records.blocks import (
    StoredSlab,
    WrittenBlock,
    block_bytes,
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

    if not (begun := _begun_block(early, block_bytes(shape, precision))):
        written = write_block(folder, key, shape, read(slabs(series)), precision)
    else:
        path, planes = begun
        with replacing(folder / f"{key}.npy") as partial:
            shutil.move(path, partial)  # a rename, unless `work` is a link to another disk
            writer = BlockWriter(series, precision, partial)
            lacking = [each for each in slabs(series) if not is_written(planes[np.ix_(*each)])]
            corners = [(steps.start, members.start, 0) for steps, members in lacking]
            planes = writer.table([((0, 0, 0), planes), *map(writer.write, corners, read(lacking))])
            assert is_written(planes)
        written = write_tables(folder, key, shape, planes, precision)
    for path in keyed_files(early):
        path.unlink()
    return written


def _begun_block(early: Path, size: int) -> tuple[Path, np.ndarray] | None:
    """Its file, and the table of its planes. One that is damaged or lost is written anew."""
    for table in sorted(keyed_files(early, "*.pickle")):
        with suppress(GridshardError, FileNotFoundError):
            if (path := table.with_suffix(".npy")).stat().st_size == size:
                return path, load_result(table)
    return None
