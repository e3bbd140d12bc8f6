"""The jobs that scan a source's headers. They are planned from a listing alone, before any catalog."""

from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.stage import Job, JobId
from gridshard.pipeline.stages.scan import Scan, plan_scan
from gridshard.pipeline.target import Target


class Scans:
    """Plans each source's jobs once, however many targets of a config read that source."""

    def __init__(self) -> None:
        self._by_source: dict[str, list[tuple[Job, Scan]]] = {}

    def due(self, target: Target) -> list[Job]:
        return [job for job, _ in self._planned(target) if not target.cache.is_done(job.id)]

    def finished(self, target: Target) -> list[JobId]:
        return [job.id for job, _ in self._planned(target) if target.cache.is_done(job.id)]

    def save(self, target: Target) -> list[JobId]:
        """Put the specs of those that are due into the cache, and return them all."""
        planned = self._planned(target)
        target.cache.add((job, spec) for job, spec in planned if not target.cache.is_done(job.id))
        return [job.id for job, _ in planned]

    def _planned(self, target: Target) -> list[tuple[Job, Scan]]:
        for name in target.needed_sources:
            if name not in self._by_source:
                source, graph = target.config.sources[name], JobGraph(target.cache)
                files = {
                    file.path: file for pattern in source.files for file in target.inputs.stamps(pattern)
                }
                specs = plan_scan(name, source, list(files.values()))
                self._by_source[name] = [(graph.jobs[graph.add(spec)], spec) for spec in specs]
        planned = (pair for name in target.needed_sources for pair in self._by_source[name])
        return list({job.id: (job, spec) for job, spec in planned}.values())  # two sources may share files
