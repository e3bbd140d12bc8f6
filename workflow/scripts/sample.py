"""Read one block in time order, and spool its normalized, encoded samples."""

from collections import Counter
from pathlib import Path

import numpy as np

from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.jobs import Job
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import SampleResult, SampleSpec
from gridshard.records.spool import write_spool
from gridshard.sampling.coverage import coverage
from gridshard.sampling.plan import make_plan
from gridshard.sampling.recipe import Recipe
from gridshard.sampling.sampler import Encoding, Sampler, record_encoder


def main(spec_file: Path, table_file: Path, spool_file: Path, threads: int) -> None:
    spec: SampleSpec
    paths, job, spec = load_spec(spec_file)
    block, plan = spec.block, make_plan(spec.block)

    encoding = None
    if spec.features:
        normalization = load_result(paths.result(job.upstream_of("normalize")[0])).normalization
        encoding = Encoding(record_encoder(block, spec.features, normalization), spec.deflate)

    if encoding or may_drop_samples(block.recipe, paths, job):
        sampler = Sampler(block, plan, encoding)
        entries = write_spool(spool_file, sampler.run(threads), len(plan))
        kept, dropped = sampler.kept, sampler.dropped
    else:
        entries = write_spool(spool_file, [], len(plan))
        kept, dropped = np.ones(len(plan), bool), Counter()

    field = block.recipe.fields[0]
    covered = coverage(plan[kept], block.series[field.source].grid.shape, field.size)
    rows = entries if encoding else plan
    save_result(table_file, SampleResult(plan["key"][kept], rows[kept], covered, dict(dropped)))


def may_drop_samples(recipe: Recipe, paths: OutputPaths, job: Job) -> bool:
    """Whether the input has to be read to tell which samples stay. The store has counted what is missing."""
    if recipe.selects_by_value:
        return True
    if all(field.missing == "fill" for field in recipe.fields):
        return False
    stored = [load_result(paths.result(each)).value for each in job.upstream_of("store")]
    return any(each.missing for each in stored if each)  # a time-ordered copy has no count


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "table_file", "spool_file", threads=True).parse_args()))
