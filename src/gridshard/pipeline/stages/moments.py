"""Sketching one block of train."""

from gridshard.pipeline.job import Job
from gridshard.pipeline.specs import MomentsSpec
from gridshard.stats.measure import measure


def run(job: Job) -> None:
    spec: MomentsSpec = job.spec()
    job.work.save(job.result, measure(spec.series, spec.first, spec.extras, job.threads))
