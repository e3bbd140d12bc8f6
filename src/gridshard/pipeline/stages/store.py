"""Copying input into `.npy` files."""

from collections.abc import Iterator

import numpy as np

from gridshard.files import write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.products import product
from gridshard.pipeline.specs import CopySpec, StoreSpec
from gridshard.records.blocks import write_block
from gridshard.records.manifest import file_entries
from gridshard.sources.files.copies import copy_slice
from gridshard.sources.slabs import read_slabs, slabs


def run(job: Job) -> None:
    spec: CopySpec | StoreSpec = job.spec()
    work = job.work
    if isinstance(spec, CopySpec):
        for name, file_slice in spec.slices.items():
            copy_slice(file_slice, work.copy(name))
        write_json(job.result, {"products": [product(work, work.copy(name)) for name in spec.slices]})
        return
    folder, series = work.store(spec.source), spec.series
    shape = (*series.present.shape, len(series.channels), *series.grid.shape)
    missing = 0

    def stored() -> Iterator[np.ndarray]:
        nonlocal missing
        for values in read_slabs(series, slabs(series), job.threads):
            if (valid := np.isfinite(values)).all():
                yield values
            else:
                missing += valid.size - int(np.count_nonzero(valid))
                yield np.where(valid, values, np.float32(np.nan))

    entry = write_block(folder, job.key, shape, stored())
    products = [product(work, folder / each["file"]) for each in file_entries(entry)]
    write_json(job.result, {"products": products, "entry": entry, "missing": missing})
