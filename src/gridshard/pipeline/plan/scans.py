"""The jobs that scan a target's headers. They are planned from a listing alone, before its catalog."""

from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.stage import Job, JobId, Stage
from gridshard.pipeline.stages.scan import plan_scan
from gridshard.pipeline.target import Target


def scan_jobs(target: Target, is_wanted: bool) -> list[JobId]:
    """If they are wanted, this saves their specs. Otherwise it returns only those that are finished."""
    jobs, cache = _planned(target), target.cache
    due = [job for job in jobs if not cache.is_done(job)]
    if is_wanted:
        cache.add(jobs[job] for job in due)
    return [job for job in jobs if is_wanted or job not in due]


def due_scans(target: Target) -> list[Job]:
    return [job for job, _ in _planned(target).values() if not target.cache.is_done(job.id)]


def _planned(target: Target) -> dict[JobId, tuple[Job, Stage]]:
    graph, specs = JobGraph(target.cache), dict[JobId, Stage]()
    for name in target.needed_sources:
        source = target.config.sources[name]
        files = {file.path: file for pattern in source.files for file in target.inputs.stamps(pattern)}
        specs |= {graph.add(stage): stage for stage in plan_scan(name, source, list(files.values()))}
    return {job: (graph.jobs[job], stage) for job, stage in specs.items()}
