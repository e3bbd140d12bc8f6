"""Cutting one block's samples into a spool."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gridshard.files import read_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import load, save
from gridshard.pipeline.specs import Sampled, SampleSpec
from gridshard.records.framing import FramedRecord
from gridshard.records.spool import write_spool
from gridshard.sampling.coverage import coverage
from gridshard.sampling.plan import make_plan
from gridshard.sampling.sampler import Encoding, Sampler, record_encoder


def run(job: Job) -> None:
    spec: SampleSpec = job.spec()
    encoding = None
    if spec.normalize:
        normalization = load(job.work, job.work.result(spec.normalize))
        encoding = Encoding(record_encoder(spec.block, spec.features, normalization), spec.deflate)
    plan = make_plan(spec.block)
    kept = np.zeros(len(plan), bool)
    dropped: Counter[str] = Counter()

    def pieces() -> Iterator[tuple[int, FramedRecord]]:
        if not encoding and _keeps_all(job, spec):
            kept[:] = True
            return
        sampler = Sampler(spec.block, plan, encoding)
        for line, piece in sampler.run(job.threads):
            kept[line] = True
            yield line, piece
        dropped.update(sampler.dropped)

    entries = write_spool(job.work.spool(job.name), pieces(), len(plan))
    rows, field = (entries if encoding else plan)[kept], spec.block.recipe.fields[0]
    covered = coverage(plan[kept], spec.block.series[field.source].grid.shape, field.size)
    save(job.work, job.result, Sampled(plan["key"][kept], rows, covered, dict(dropped)))


def _keeps_all(job: Job, spec: SampleSpec) -> bool:
    """Whether that is known without reading the input."""
    recipe = spec.block.recipe
    if recipe.keep:
        return False
    if all(field.missing == "fill" for field in recipe.fields):
        return True
    return bool(spec.stores) and not any(read_json(job.work.result(each))["missing"] for each in spec.stores)
