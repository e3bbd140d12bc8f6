"""Fitting a dataset's normalization."""

import functools

from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import load, save
from gridshard.pipeline.specs import NormalizeSpec
from gridshard.stats.fit import FitRequest, fit
from gridshard.stats.normalization import Scaling


def run(job: Job) -> None:
    spec: NormalizeSpec = job.spec()
    sketches = {source: load(job.work, job.work.result(merge)) for source, merge in spec.merges.items()}

    @functools.cache
    def fitted(request: FitRequest) -> Scaling:
        return fit(request, sketches[request.source][request.channel])

    normalization = {
        feature: {
            name: fitted(need) if isinstance(need, FitRequest) else need for name, need in channels.items()
        }
        for feature, channels in spec.needs.items()
    }
    save(job.work, job.result, normalization)
