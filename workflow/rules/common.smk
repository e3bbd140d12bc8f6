# The glue between Snakemake and gridshard.pipeline.
#
# A job's key is the digest of all that it depends on, so a job is due exactly when its result is absent.
# Rules take the output folder as a wildcard: a job on a cluster node never reads the config.

import atexit
import functools
import os
import sys
from pathlib import Path

import gridshard
from gridshard.pipeline.build import Build
from gridshard.pipeline.entry import JOB_ENVIRONMENT
from gridshard.pipeline.locks import note_slurm_name
from gridshard.pipeline.resources import megabytes, minutes
from gridshard.pipeline.state import State
from gridshard.pipeline.work import KEY, Work
from snakemake.settings.types import DeploymentMethod


wildcard_constraints:
    key=KEY,


# In the environment and not in `params`, so that no path needs quoting and a reinstall changes no rule.
os.environ.update(
    GRIDSHARD_PYTHON=sys.executable, GRIDSHARD_SCRIPTS=str(Path(workflow.basedir, "workflow/scripts"))
)
os.environ.update(JOB_ENVIRONMENT)
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    os.environ.update(GRIDSHARD_PYTHON="python", PYTHONPATH=str(Path(gridshard.__file__).parent.parent))

if workflow.is_main_process:
    # A given config replaces config.yaml, and gridshard reads it: Snakemake's YAML has no year 0000.
    given = workflow.config_settings
    this_build = Build.begin_or_exit([*(given.configfiles or ["config.yaml"])], given.config)
    config.clear()
    config.update(settings=this_build.settings())  # for the report
    keep_config_from_jobs()
    os.environ.update(GRIDSHARD_OUTPUT=str(this_build.plainly_named.output))
    atexit.register(lambda: this_build.end(due_in_dry_run(this_build.work)))


@functools.cache
def state_of(output):
    return State(Work(Path(output)))


def finished_datasets(wildcards):
    if not workflow.is_main_process:
        return []
    go_by_results_alone()
    work = this_build.plainly_named
    checkpoints.catalog.get(output=str(work.output))
    state_of.cache_clear()
    return [str(work.result(job)) for job in state_of(str(work.output)).targets()]


def inputs_of(stage):
    def inputs(wildcards):
        settings = workflow.dag_settings
        forced = bool(settings.forceall or settings.forcerun or settings.forcetargets)
        work, job = Work(Path(wildcards.output)), f"{stage}/{wildcards.key}"
        needs = [str(work.result(each)) for each in state_of(wildcards.output).needs(job, forced)]
        planned = [str(work.spec(job)), *([] if needs else [str(work.catalog)])]
        return [*map(ancient, planned), *(needs if forced else map(ancient, needs))]

    return inputs


def threads_of(stage):
    def threads(wildcards):
        cores = workflow.resource_settings.cores if workflow.is_main_process and workflow.local_exec else None
        return state_of(wildcards.output).threads(f"{stage}/{wildcards.key}", cores)

    return threads


def label_of(stage):
    return lambda wildcards: state_of(wildcards.output).jobs[f"{stage}/{wildcards.key}"]["label"]


def memory_of(stage):
    def memory(wildcards, threads, attempt):
        return megabytes(state_of(wildcards.output).jobs[f"{stage}/{wildcards.key}"], threads, attempt)

    return memory


def minutes_of(stage):
    return lambda wildcards, attempt: minutes(
        state_of(wildcards.output).jobs[f"{stage}/{wildcards.key}"], attempt
    )


onstart:
    if name := slurm_run_name():
        note_slurm_name(this_build.work, name)


onsuccess:
    this_build.work.slurm_name.unlink(missing_ok=True)
    cancel_timers()
