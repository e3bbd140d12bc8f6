"""Copying input into `.npy` files."""

from gridshard.files import sha256, write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.specs import CopySpec, StoreSpec
from gridshard.pipeline.state import product
from gridshard.sources.store import copy_piece, write_block


def run(job: Job) -> None:
    spec: CopySpec | StoreSpec = job.spec()
    work = job.work
    if isinstance(spec, CopySpec):
        for name, piece in spec.pieces.items():
            copy_piece(piece, work.copy(name))
        write_json(job.result, {"products": [product(work, work.copy(name)) for name in spec.pieces]})
        return
    path = work.block(spec.source, job.name)
    write_block(spec.series, path)
    entry = {"steps": len(spec.series), "bytes": path.stat().st_size, "sha256": sha256(path)}
    write_json(job.result, {"products": [product(work, path)], "entry": entry})
