"""Copying input into `.npy` files."""

from gridshard.files import write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.products import product
from gridshard.pipeline.specs import CopySpec, StoreSpec
from gridshard.records.blocks import write_block
from gridshard.records.manifest import file_entries
from gridshard.sources.store import copy_piece, stored_slabs


def run(job: Job) -> None:
    spec: CopySpec | StoreSpec = job.spec()
    work = job.work
    if isinstance(spec, CopySpec):
        for name, piece in spec.pieces.items():
            copy_piece(piece, work.copy(name))
        write_json(job.result, {"products": [product(work, work.copy(name)) for name in spec.pieces]})
        return
    folder, series = work.store(spec.source), spec.series
    shape = (*series.present.shape, len(series.channels), *series.grid.shape)
    entry = write_block(folder, job.key, shape, stored_slabs(series))
    products = [product(work, folder / each["file"]) for each in file_entries(entry)]
    write_json(job.result, {"products": products, "entry": entry})
