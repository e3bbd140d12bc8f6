"""`normalize`: fitting a dataset's constants from the sketches, without reading any data."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gridshard.errors import about
from gridshard.pipeline.cache import Cache, RunningJob
from gridshard.pipeline.stage import JobId, Stage
from gridshard.sampling.scalings import WantedScalings
from gridshard.stats.fit import FitRequest, fit, fit_difference
from gridshard.stats.markers import refuse_markers
from gridshard.stats.normalization import Normalization, Scaling
from gridshard.stats.sketch import Sketch, add_up, summarize


@dataclass(frozen=True)
class Sketched:
    """The `moments` jobs that sketch some channels of a source, a block each."""

    jobs: list[JobId]
    channels: list[str]
    has_area: bool

    def added_up(self, cache: Cache) -> dict[str, Sketch]:
        return dict(zip(self.channels, add_up(cache.result(job).sketches for job in self.jobs), strict=True))


@dataclass(frozen=True)
class Constants:
    normalization: Normalization
    statistics: dict[str, dict[str, Any]]  # per source that was measured: each channel, as in moments.json


@dataclass(frozen=True)
class Normalize(Stage):
    rule, version = "normalize", 5

    wanted: WantedScalings
    # The key has these digests of the measured values, and not the `moments` jobs below. Those jobs' keys
    # also change when a time mean is asked for, which changes no constant.
    fitted_on: list[str]
    values: dict[str, Sketched] = field(compare=False)  # per source, with the changes over one step
    differences: dict[tuple[str, str], Sketched] = field(compare=False)  # per source and longer difference

    def upstream(self) -> Iterable[JobId]:
        return (
            job for sketched in (*self.values.values(), *self.differences.values()) for job in sketched.jobs
        )

    def run(self, job: RunningJob) -> Constants:
        values = {source: sketched.added_up(job.cache) for source, sketched in self.values.items()}
        differences = {key: sketched.added_up(job.cache) for key, sketched in self.differences.items()}

        @functools.cache  # several features may share a channel
        def fitted(request: FitRequest) -> Scaling:
            sketch = values[request.source][request.channel]
            if request.unchecked:
                with about(f"source '{request.source}'"):
                    refuse_markers(sketch.histogram, request.unchecked)
            if not request.difference:
                return fit(request, sketch)
            if measured := differences.get((request.source, request.difference)):
                sketch = measured[request.channel]
                return fit_difference(request, sketch.area if request.by_area else sketch.plain)
            return fit_difference(request, sketch.area_changes if request.by_area else sketch.changes)

        normalization = {
            feature: {
                name: fitted(wish) if isinstance(wish, FitRequest) else wish
                for name, wish in channels.items()
            }
            for feature, channels in self.wanted.items()
        }
        statistics = {
            source: {
                name: summarize(sketch, self.values[source].has_area) for name, sketch in sketches.items()
            }
            for source, sketches in values.items()
        }
        return Constants(normalization, statistics)
