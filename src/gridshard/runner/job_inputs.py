"""The inputs and resources of the rules that run a Stage. Each job's folder in the cache has what they need.

Only Snakemake's main process builds the DAG. On a cluster node these functions give no inputs, and nothing
reads the config, so an edit to it cannot reach a job that is waiting in the queue.
"""

import functools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from snakemake.exceptions import IncompleteCheckpointException
from snakemake.io import ancient
from snakemake.ioflags import before_update
from snakemake.settings.types import DeploymentMethod

from gridshard.errors import GridshardError
from gridshard.pipeline.cache import RECEIPT, SPEC, Cache
from gridshard.pipeline.output import CACHE_FOLDER, OutputFolder
from gridshard.pipeline.stage import Job, JobId
from gridshard.runner import paths, resources
from gridshard.runner.declared_files import UsersFiles
from gridshard.runner.events import events
from gridshard.runner.scripts import script_command

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
InputFunction = Callable[[Any], Any]  # it gets a job's wildcards


def must_not_fail(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """End the run if an input function fails. Snakemake would otherwise keep the old output, and go on."""

    @functools.wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except IncompleteCheckpointException:
            raise
        except Exception as error:
            events().errors.append(
                str(error) if isinstance(error, GridshardError) else traceback.format_exc()
            )
            sys.exit(1)

    return guarded


class JobInputs:
    def __init__(self, workflow: Any, output: str) -> None:
        self._workflow, self.work = workflow, paths.work_folder(output)
        self.work_constraint = re.escape(self.work) if workflow.is_main_process else ".+"
        self.users_files = UsersFiles(workflow)
        self.is_forced: Callable[[], bool] = lambda: False  # whether the user wants finished jobs run again
        self.folders_made_by_rules: Callable[[], set[Path]] = set
        # Another run may finish jobs during a dry run, in which Snakemake looks for each file only once.
        self._existed_at_first = functools.cache(os.path.exists)
        self.job = functools.cache(lambda work, job: Cache(OutputFolder(Path(work).parent)).job(job))

    def receipt(self, rule: str) -> str:
        """The output of a rule's jobs."""
        return f"{{work}}/{CACHE_FOLDER}/{{stage,{rule}}}/{{key}}/{RECEIPT}"

    def spec(self, wildcards: Any) -> str:
        return ancient(f"{wildcards.work}/{CACHE_FOLDER}/{wildcards.stage}/{wildcards.key}/{SPEC}")

    def results_of(self, *rules: str) -> InputFunction:
        """The receipts of those jobs of these rules that a job waits for."""

        @must_not_fail
        def receipts(wildcards: Any) -> list[str]:
            upstream = self._job_at(wildcards).upstream if self._workflow.is_main_process else ()
            return self.receipts(job for job in upstream if job.rule in rules)

        return receipts

    def receipts(self, jobs: Iterable[JobId]) -> list[str]:
        """The receipts of these jobs, as inputs.

        A finished job never has to run again, since its key covers all that it depends on. So `before_update`
        keeps it out of the DAG, along with the jobs before it. Only --dag and the like show every job.
        """
        files = [f"{self.work}/{CACHE_FOLDER}/{job}/{RECEIPT}" for job in jobs]
        if self.is_forced():
            return files
        if self._workflow.executor_plugin is None:
            return ancient(files)
        exists = self._existed_at_first if self._workflow.dryrun else os.path.exists
        return [ancient(before_update(file)) if exists(file) else file for file in files]

    @must_not_fail
    def source_files(self, wildcards: Any) -> list[str]:
        """The user's files that a job opens. Snakemake keeps a `temp()` file until these jobs have run."""
        if not self._workflow.is_main_process:
            return []
        files: Sequence[str] = self._job_at(wildcards).files
        if folders := self.folders_made_by_rules():
            files = list(
                {str(Path(file).parent) if Path(file).parent in folders else file: 0 for file in files}
            )
        # Their sizes and times are in the job's key, so Snakemake need not compare them.
        return ancient(paths.declarable(filter(os.path.exists, self.users_files.worth_declaring(files))))

    # Snakemake does not record a param whose function takes `input`, so a change to one reruns nothing.

    def label(self, wildcards: Any, input: Any) -> str:
        return self._job_at(wildcards).label

    def script(self, name: str | None = None) -> Callable[[Any, Any], list[str]]:
        """The command that runs scripts/NAME.py. By default, the script has the name of the job's rule."""
        in_conda = DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method
        return lambda wildcards, input: script_command(
            name or wildcards.stage, "python" if in_conda else sys.executable
        )

    def threads(self, wildcards: Any) -> int:
        job, workflow = self._job_at(wildcards), self._workflow
        if workflow.is_main_process and workflow.local_exec and not workflow.dryrun:
            return resources.local_threads(job, workflow.resource_settings.cores or 1)
        return resources.cluster_threads(job.cost)

    def megabytes(self, wildcards: Any, threads: int, attempt: int) -> int:
        return resources.megabytes(self._job_at(wildcards).cost, threads, attempt)

    def minutes(self, wildcards: Any, attempt: int) -> int:
        return resources.minutes(self._job_at(wildcards).cost, attempt)

    def _job_at(self, wildcards: Any) -> Job:
        return self.job(wildcards.work, JobId(wildcards.stage, wildcards.key))
