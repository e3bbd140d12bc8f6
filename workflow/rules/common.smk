# What all rules share. Reading the workflow only checks the config: it looks at no other file.
#
# Only the main process plans. A job on a cluster node gets all that it needs from its spec, so the
# input functions give it no inputs, and an edit to the config cannot reach it.

import functools
import re
import sys
import traceback
from pathlib import Path

from gridshard.config.load import config_from_values
from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.ownership import KEY
from gridshard.pipeline import declared
from gridshard.pipeline.jobs import VERSIONS
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.targets import targets_of
from gridshard.remote.access import pass_on_to_jobs
from snakemake.exceptions import IncompleteCheckpointException
from snakemake.settings.types import DeploymentMethod

if workflow.is_main_process:
    try:
        SETTINGS = config if isinstance(config, Config) else config_from_values(config)
    except GridshardError as error:
        raise WorkflowError(str(error)) from None
    TARGETS, PATHS = targets_of(SETTINGS), OutputPaths.of(SETTINGS)
    pass_on_to_jobs()
    FOLDER, DATASETS, SOURCES = SETTINGS.output, list(SETTINGS.datasets), list(SETTINGS.sources)
else:
    FOLDER, DATASETS = str(config.get("output") or "results"), list(config.get("datasets") or ())
    SOURCES = []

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
            why = f"Error: {error}" if isinstance(error, GridshardError) else traceback.format_exc()
            print(why, file=sys.stderr)  # once jobs are running, Snakemake drops the message of an exit
            sys.exit(1)

    return planned


def name_of(rule):
    """With the prefix that the user's `use rule` gave it."""
    return getattr(rules, rule).rule.name


def is_made_by_a_rule(path):
    return any(rule.is_producer(str(Path(path))) for rule in workflow.rules)


def is_building():
    return workflow.executor_plugin is not None and not workflow.dryrun


@functools.cache
def is_forced():
    """Whether the user has asked to run a rule again that datasets depend on."""
    ours = {name_of(stage) for stage in VERSIONS if stage != "merge"}
    return workflow.dag_settings.forceall or not ours.isdisjoint(workflow.dag_settings.forcerun)
