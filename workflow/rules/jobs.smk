# The inputs and resources of the jobs that `catalog` has planned. A job's key is the digest of all that it
# depends on, its settings among them, and its spec file has that name.

import functools
from pathlib import Path

from gridshard.pipeline.intermediates import read_job
from gridshard.pipeline.resources import cluster_threads, local_threads, megabytes, minutes


def spec_file(job):
    return f"{WORK}/specs/{job}.spec"


@functools.cache
def job_of(path):
    if (job := read_job(Path(path))) is None:
        raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.")
    return job


def job_at(stage, wildcards):
    return job_of(f"{wildcards.work}/specs/{stage}/{wildcards.key}.spec")


def results(jobs, suffix="pickle"):
    """A result that is there is right, since its key covers all that it depends on.

    So a run takes it as it is: `before_update` keeps the job that made it, and all before that, out of the
    DAG. Only what draws or reports the DAG gets all of it.
    """
    paths = [f"{WORK}/{job}.{suffix}" for job in jobs]
    if is_forced():
        return paths
    if workflow.executor_plugin is None:
        return ancient(paths)
    done = (all(path.exists() for path in PATHS.outputs(job)) for job in jobs)
    return [ancient(before_update(path)) if is_done else path for path, is_done in zip(paths, done)]


def upstream(stage, of, suffix="pickle"):
    """The results of the `stage` jobs that a job of the stage `of` reads."""
    return planning(lambda wildcards: results(job_at(of, wildcards).upstream_of(stage), suffix))


def files_of(stage):
    """The user's files that a job reads. Snakemake keeps a temp() file until these jobs have run."""

    def files(wildcards):
        paths = declared.job_files(job_at(stage, wildcards), folders_made_by_rules())
        return ancient(paths)  # their sizes and times are in the job's key

    return planning(files)


@functools.cache
def folders_made_by_rules():
    listed = {pattern for source in SETTINGS.sources.values() for pattern in source.files}
    return {Path(path) for path in listed if Path(path).is_dir() and is_made_by_a_rule(path)}


def label_of(stage):
    return lambda wildcards, input: job_at(stage, wildcards).label


def threads_of(stage):
    def threads(wildcards):
        job = job_at(stage, wildcards)
        if workflow.is_main_process and workflow.local_exec and not workflow.dryrun:
            return local_threads(job, workflow.resource_settings.cores or 1)
        return cluster_threads(job.cost)

    return threads


def memory_of(stage):
    return lambda wildcards, threads, attempt: megabytes(job_at(stage, wildcards).cost, threads, attempt)


def minutes_of(stage):
    return lambda wildcards, attempt: minutes(job_at(stage, wildcards).cost, attempt)
