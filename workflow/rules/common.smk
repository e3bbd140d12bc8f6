# The glue between Snakemake and gridshard.pipeline.
#
# A job's key is the digest of all that it depends on, so a job is due exactly when its result is absent.
# Rules take the output folder as a wildcard: a job on a cluster node never reads the config.

import atexit
import functools
import os
import sys
import threading
from pathlib import Path

import gridshard
from gridshard.pipeline.build import Build
from gridshard.pipeline.state import State
from gridshard.pipeline.work import Work
from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DeploymentMethod


wildcard_constraints:
    key="[0-9a-f]{20}",


# In the environment and not in `params`, so that no path needs quoting and a reinstall changes no rule.
os.environ.update(
    GRIDSHARD_PYTHON=sys.executable, GRIDSHARD_SCRIPTS=str(Path(workflow.basedir, "workflow/scripts"))
)
# glibc would hand each large buffer back to the system, and fault its pages in again for the next frame.
os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**27))
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    os.environ.update(GRIDSHARD_PYTHON="python", PYTHONPATH=str(Path(gridshard.__file__).parent.parent))

if workflow.is_main_process:
    # A given config replaces config.yaml, and gridshard reads it: Snakemake's YAML has no year 0000.
    given = workflow.config_settings
    this_build = Build.begin_or_exit([*(given.configfiles or ["config.yaml"])], given.config)
    config.clear()
    config.update(this_build.config.model_dump(mode="json", by_alias=True, exclude_unset=True))
    atexit.register(this_build.end)


@functools.cache
def state_of(output):
    return State(Work(Path(output)))


def finished_datasets(wildcards):
    # Here, since Snakemake has no DAG settings yet while it reads this file.
    workflow.dag_settings.rerun_triggers = frozenset([RerunTrigger.MTIME])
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


onsuccess:
    # Python would wait up to a second for the timers of Snakemake's rate limiter before it exits.
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
