"""Spool one block's samples: as records, or as patches for `shard` to normalize."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.jobs import Job
from gridshard.pipeline.kept import encoding_of
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import SampleResult, SampleSpec
from gridshard.pipeline.spooled_patches import kept_despite_missing, spool_patches
from gridshard.records.spool import write_spool
from gridshard.sampling.coverage import coverage
from gridshard.sampling.plan import make_plan
from gridshard.sampling.recipe import Recipe
from gridshard.sampling.sampler import Sampler


def main(spec_file: Path, table_file: Path, spool_file: Path, threads: int) -> None:
    spec: SampleSpec
    paths, job, spec = load_spec(spec_file)
    block, plan = spec.block, make_plan(spec.block)
    rows, kept, dropped = plan, np.ones(len(plan), bool), Counter[str]()
    patches, spools = None, [paths.spool(job.id)]

    if spec.spools_patches:
        patches, has_missing, spools = spool_patches(block, plan, spools[0], paths.staging(job.id), threads)
        kept = kept_despite_missing(block, plan, has_missing)
        patches, dropped = patches[kept], +Counter(missing=int(np.count_nonzero(~kept)))
    elif spec.records or may_drop_samples(block.recipe, paths, job):
        sampler = Sampler(block, plan, encoding_of(paths, job, spec.records)[0] if spec.records else None)
        entries = write_spool(spool_file, sampler.run(threads), len(plan))
        rows, kept, dropped = entries if spec.records else plan, sampler.kept, sampler.dropped
    else:
        write_spool(spool_file, [], 0)

    field = block.recipe.fields[0]
    covered = coverage(plan[kept], block.series[field.source].grid.shape, field.size)
    sizes = tuple((os.path.relpath(each, paths.work), each.stat().st_size) for each in spools)
    save_result(
        table_file, SampleResult(plan["key"][kept], rows[kept], covered, dict(dropped), patches, sizes)
    )


def may_drop_samples(recipe: Recipe, paths: OutputPaths, job: Job) -> bool:
    """Whether the input has to be read to tell which samples stay. The store has counted what is missing."""
    if recipe.selects_by_value:
        return True
    if all(field.missing == "fill" and not field.stricter for field in recipe.fields):
        return False
    stored = [load_result(paths.result(each)).value for each in job.upstream_of("store")]
    return any(each.missing for each in stored if each)  # a time-ordered copy has no count


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "table_file", "spool_file", threads=True).parse_args()))
