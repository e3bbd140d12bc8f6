# All that reaches below Snakemake's documented interface. tests/test_workflow.py, test_faults.py and
# test_slurm.py cover each of these, and pyproject.toml holds Snakemake to one major version.

import threading

from gridshard.pipeline.state import State
from snakemake.settings.enums import RerunTrigger


def go_by_results_alone():
    """A result is written last and in one step, and its name says what it depends on.

    So Snakemake's own triggers, its lock and its marks of unfinished jobs could only redo finished work, or
    stand in the way after a kill. None of these exists yet while the Snakefile is being read.
    """

    async def nothing_incomplete(job):
        return []

    workflow.dag_settings.rerun_triggers = frozenset([RerunTrigger.MTIME])
    workflow.persistence.incomplete = nothing_incomplete
    workflow.persistence.lock = workflow.persistence.noop
    # No rule's `params` is a table, and looking would import pandas while the next job waits.
    if plain := getattr(workflow.persistence, "_serialize_param_builtin", None):
        workflow.persistence._serialize_param_pandas = plain


def keep_config_from_jobs():
    """A queued job would parse the file again, in whatever state an edit has left it."""
    workflow.config_settings.configfiles = []
    workflow.config_settings.config_args = []


def due_in_dry_run(work):
    """As gridshard names them. None in any other run."""
    if not (workflow.executor_plugin and workflow.dryrun and workflow.dag):
        return None
    due = list(workflow.dag.needrun_jobs(exclude_finished=False))
    if work.catalog.exists() and any(job.name == "catalog" for job in due):  # forced, and so is all behind it
        return list(State(work).jobs)
    return [f"{job.name}/{job.wildcards.key}" for job in due if "key" in job.wildcards_dict]


def slurm_run_name():
    return getattr(workflow.scheduler._executor, "run_uuid", None)


def cancel_timers():
    """Python would wait up to a second for those of Snakemake's rate limiter before it exits."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
