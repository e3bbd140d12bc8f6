"""Sketching one block of train."""

from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import save
from gridshard.pipeline.specs import MomentsSpec
from gridshard.stats.measure import measure


def run(job: Job) -> None:
    spec: MomentsSpec = job.spec()
    save(job.work, job.result, measure(spec.series, spec.first, spec.extras, job.threads))
