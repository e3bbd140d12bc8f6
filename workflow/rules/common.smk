# The functions that the rules use. Reading this file only checks the config: it looks at no other file.
#
# Only the main process plans. A job on a cluster node gets all that it needs from its spec, so these
# functions give it no inputs, and an edit to the config cannot reach it.

import functools
import json
import re
import sys
import traceback
from pathlib import Path

from gridshard.config.load import config_from_values
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.pipeline import declared
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.intermediates import read_job
from gridshard.pipeline.jobs import KEY, VERSIONS
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.resources import cluster_threads, local_threads, megabytes, minutes
from gridshard.pipeline.targets import report_is_up_to_date, targets_of
from snakemake.exceptions import IncompleteCheckpointException
from snakemake.settings.types import DeploymentMethod

if workflow.is_main_process:
    try:
        SETTINGS = config if isinstance(config, Config) else config_from_values(config)
    except GridshardError as error:
        raise WorkflowError(str(error)) from None
    TARGETS, PATHS = targets_of(SETTINGS), OutputPaths.of(SETTINGS)
    FOLDER, DATASETS = SETTINGS.output, list(SETTINGS.datasets)
else:
    FOLDER, DATASETS = str(config.get("output") or "results"), list(config.get("datasets") or ())

OUTPUT = declared.output_prefix(FOLDER)  # "results/"
WORK = declared.work_folder(FOLDER)  # "results/work"
MANIFESTS = [f"{OUTPUT}datasets/{name}/manifest.json" for name in DATASETS]
ENVIRONMENT = "../../envs/gridshard.yaml"


wildcard_constraints:
    key=KEY,
    work=re.escape(WORK) if workflow.is_main_process else ".+",


def script(name):
    """The command that runs scripts/NAME.py. Snakemake does not record a param that takes `input`,
    so installing gridshard in another place reruns nothing."""
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    return lambda wildcards, input: declared.script_command(name, "python" if in_conda else sys.executable)


def planning(function):
    """For input functions. If one fails, Snakemake would go on with the manifest that is there, however
    stale. So a failure here ends the run."""

    @functools.wraps(function)
    def planned(wildcards):
        try:
            return function(wildcards) if workflow.is_main_process else []
        except IncompleteCheckpointException:
            raise
        except Exception as error:
            sys.exit(f"Error: {error}" if isinstance(error, GridshardError) else traceback.format_exc())

    return planned


@functools.cache
def is_forced():
    """Whether the user has asked to run some of these rules again."""
    ours = {getattr(rules, stage).rule.name for stage in VERSIONS}
    return workflow.dag_settings.forceall or not ours.isdisjoint(workflow.dag_settings.forcerun)


def is_building():
    return workflow.executor_plugin is not None and not workflow.dryrun


def rerun_if(outdated):
    """An input that is newer than every output if `outdated`, and is ignored otherwise.

    Snakemake cannot see all changes: it misses an older file in the place of an input, and any change to
    the config once .snakemake is gone. gridshard compares with what each target was made from.
    """
    return declared.mark_outdated() if outdated else ancient(declared.outdated_mark())


# ---- Targets: a dataset, or the statistics of a source.


def target_of(wildcards):
    return TARGETS[wildcards.kind, wildcards.name]


def is_outdated(target):
    return is_forced() or not target.is_up_to_date


def needs_catalog(target):
    """A run that has work to do plans it anew. A dry run shows the plan that is there, if it still holds."""
    if is_outdated(target):
        return is_building() or not target.has_current_catalog()
    return target.catalog_path.exists() and not target.has_current_catalog()


def finished_catalog(target):
    """Until the checkpoint has run, this raises the exception that makes Snakemake wait for it."""
    path = checkpoints.catalog.get(kind=target.kind, name=target.name, key=target.key).output.catalog
    job_of.cache_clear()
    return path, Catalog.read(Path(path))


@planning
def source_files(wildcards):
    return declared.source_files(target_of(wildcards))


@planning
def given_constants(wildcards):
    return declared.given_files(target_of(wildcards), OUTPUT)


@planning
def catalog_mark(wildcards):
    if not rules.report.output.page.startswith(OUTPUT):
        raise GridshardError("gridshard's module cannot have a `prefix`. Set `output` in its config instead.")
    declared.link_output(FOLDER, create=is_building())
    return rerun_if(needs_catalog(target_of(wildcards)))


@planning
def fallback_inputs(wildcards):
    """The files that an up-to-date target was made from may be gone. Then neither rule applies."""
    if is_outdated(target_of(wildcards)):
        return rerun_if(True)
    return [*source_files(wildcards), *given_constants(wildcards)]


def settings_as_json(wildcards):
    return json.dumps(target_of(wildcards).settings) if workflow.is_main_process else ""


def catalog_options(wildcards, input):
    """What to measure besides. It changes no dataset, so it takes `input`, and is no reason to rerun."""
    sources = target_of(wildcards).sources if workflow.is_main_process else []
    time_mean = [f"--time-mean={name}" for name in sources if SETTINGS.wants_time_mean(name)]
    area_bins = [f"--area-bins={name}" for name in sources if SETTINGS.wants_area_weights(name)]
    return [f"--output={FOLDER}", *time_mean, *area_bins]


def catalog_threads(wildcards):
    """Scanning takes all cores. Statistics that no one asked for follow a dataset, which has scanned."""
    follows = workflow.is_main_process and wildcards.kind == "sources"
    return 1 if follows and not SETTINGS.sources[wildcards.name].statistics else 16


def publishing(kind, role):
    """An input of the rule that publishes a target of this kind."""

    @planning
    def paths(wildcards):
        target = TARGETS[kind, wildcards.name]
        path, catalog = finished_catalog(target)
        spec = f"{WORK}/specs/{catalog.last_job}.spec"
        match role:
            case "catalog":
                return ancient(str(path))
            case "spec":
                return ancient(spec)
            case "result":
                return results([catalog.last_job])[0]
            case "upstream":
                return results(job_of(spec).upstream)
            case "files":  # so that Snakemake keeps temp() files until the end
                return ancient(declared.source_files(target))
            case "mark":
                return rerun_if(not target.is_published_from(catalog))

    return paths


@planning
def wanted_statistics(wildcards):
    names = [name for name, source in SETTINGS.sources.items() if source.statistics]
    for dataset in (TARGETS["datasets", name] for name in DATASETS):
        known = finished_catalog(dataset)[1] if is_outdated(dataset) else dataset.whole_manifest().provenance
        names += known.fitted_sources
    for source in (TARGETS["sources", name] for name in names):
        if is_outdated(source):
            finished_catalog(source)  # Snakemake would not find a checkpoint that lies behind a new input
    return [f"{OUTPUT}sources/{name}/moments.json" for name in dict.fromkeys(names)]


@planning
def report_mark(wildcards):
    return rerun_if(not report_is_up_to_date(SETTINGS))


# ---- Jobs: each has a key that is the digest of all that it depends on, and a spec file of that name.


@functools.cache
def job_of(spec_file):
    if (job := read_job(Path(spec_file))) is None:
        raise GridshardError(f"{spec_file} is damaged or missing. Run again, and it is made anew.")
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
