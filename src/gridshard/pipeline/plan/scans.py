"""The jobs that scan a target's headers. They are planned from a listing alone, before its catalog."""

from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.stage import Job
from gridshard.pipeline.stages.scan import plan_scan
from gridshard.pipeline.target import Target


def scan_jobs(target: Target) -> list[Job]:
    """Put the specs of those that have yet to run into the cache, and return these jobs."""
    graph, due = JobGraph(target.cache), {}
    for name in target.needed_sources:
        source = target.config.sources[name]
        files = {file.path: file for pattern in source.files for file in target.inputs.stamps(pattern)}
        for stage in plan_scan(name, source, list(files.values())):
            if not target.cache.is_done(job := graph.add(stage)):
                due[job] = graph.jobs[job], stage
    target.cache.add(due.values())
    return [job for job, _ in due.values()]
