"""`gridshard run`: Snakemake, with the options that suit this workflow."""

import argparse
import copy
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridshard.commands.launch import run_snakemake, warm_process
from gridshard.commands.profile import project_folder, with_shipped_profiles
from gridshard.commands.progress import print_above_bar
from gridshard.errors import GridshardError
from gridshard.pipeline.launcher import WARM_SOCKET
from gridshard.threads import usable_cores

if TYPE_CHECKING:
    from gridshard.config.root import Config

# As in the profiles. With the first two, the same command goes on after a kill.
_OPTIONS = "--nolock --rerun-incomplete --scheduler greedy --max-checksum-file-size 0"
_SHOWS_THE_JOBS = "dag rulegraph filegraph d3dag report summary detailed_summary conda_create_envs_only"
_BUILDS_NOTHING = ("lint", "list_", "unlock", "delete_", "cleanup_", "archive", "print_compilation")
_PLAIN_RUN: dict[str, Any] = dict.fromkeys(set(_SHOWS_THE_JOBS.split()) - {"summary"}) | {
    "executor": "local",
    "dryrun": False,
}
_UNFORCED: dict[str, Any] = {
    "forceall": False,
    "force": False,
    "forcerun": set(),
    "until": set(),
    "omit_from": set(),
}
_LEAST_SUBSAMPLE = 16


def run(config: Path, options: Sequence[str]) -> int:
    with open_workflow(config, options) as workflow:
        given = workflow.arguments
        shows_jobs = (
            any(getattr(given, name) for name in _SHOWS_THE_JOBS.split()) and not given.report_after_run
        )
        if shows_jobs or any(
            value for name, value in vars(given).items() if name.startswith(_BUILDS_NOTHING)
        ):
            if shows_jobs:
                workflow.make_catalogs(lambda line: print(line, end="", file=sys.stderr))
            workflow.call(None)
        elif given.dryrun or given.executor == "dryrun":
            from gridshard.commands.dry_run import dry_run_lines

            outputs = workflow.make_catalogs(print_above_bar)
            forced = bool(given.forceall or given.force or given.forcerun)
            if workflow.verbose:
                workflow.call(None)
            print(*dry_run_lines(workflow.config, outputs, forced), sep="\n")
        else:
            from gridshard.pipeline.summary import check_all_built, summary

            workflow.build(print_above_bar)
            if not (given.targets or given.until or given.omit_from or given.touch):
                check_all_built(workflow.config)
            print(*summary(workflow.config, "probe" in given.targets), sep="\n")
    return 0


@contextmanager
def open_workflow(
    config: Path, options: Sequence[str], overrides: Mapping[str, Any] | None = None
) -> Iterator["Workflow"]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # nothing here uses BLAS, whose threads spin as they start
    with warm_process() as socket:  # first, so that it imports the library while this imports Snakemake
        with _kept_for_good():
            workflow = Workflow(config, options, overrides or {})
        if workflow.arguments.executor == "local" and not _deploys_software(workflow.arguments):
            os.environ[WARM_SOCKET] = socket
        yield workflow


@contextmanager
def _kept_for_good() -> Iterator[None]:
    """Imports make many objects that stay. The garbage collector would go through them again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Workflow:
    """A config and Snakemake's parsed options. Each call runs Snakemake in a process of its own."""

    def __init__(self, path: Path, options: Sequence[str], overrides: Mapping[str, Any]) -> None:
        import snakemake.cli

        from gridshard.config.load import load_config, overlay
        from gridshard.pipeline.standalone import StandaloneRun

        self.verbose = "--verbose" in options
        given = [each for each in with_shipped_profiles(options) if each != "--verbose"]
        own = ["--snakefile", str(project_folder() / "Snakefile"), *_OPTIONS.split()]
        self._parser, self.arguments = _parse([*own, *given])
        arguments = self.arguments
        if arguments.configfile:
            raise GridshardError(
                "configs are not merged. Leave out --configfile, or change keys with --config KEY=VALUE."
            )
        try:
            changed = snakemake.cli.parse_config(arguments.config)
        except ValueError as error:
            raise GridshardError(f"--config: {error}") from None
        self.config: Config = load_config(path, overlay(changed, overrides))
        arguments.config = None  # it would be sent to every node
        if arguments.directory:
            os.makedirs(arguments.directory, exist_ok=True)
            os.chdir(arguments.directory)
            arguments.directory = None
        _tune_scheduler(arguments)
        self._run = StandaloneRun.of_command = StandaloneRun(self.config)

    def call(self, say: Callable[[str], None] | None, **changed: Any) -> None:
        arguments = copy.copy(self.arguments)
        vars(arguments).update(changed)
        if why := run_snakemake(arguments, self._parser, say):
            raise GridshardError(why)

    def build(self, say: Callable[[str], None], **changed: Any) -> None:
        """Datasets of one source give the same warnings, so each line is said once."""
        from gridshard.pipeline.scripts import job_errors

        said: set[str] = set()

        def say_once(line: str) -> None:
            if line not in said:
                said.add(line)
                say(line)

        with self._run.claim_output():
            try:
                self.call(None if self.verbose and not changed else say_once, **changed)
            except GridshardError as error:
                raise GridshardError("\nError: ".join(job_errors(self._run.paths)) or str(error)) from None

    def make_catalogs(self, say: Callable[[str], None]) -> dict[str, bool]:
        """The other jobs are not known before. Returns each output of the DAG, and whether it is due."""
        made: set[str] = set()
        while True:
            rows: list[str] = []
            self.call(rows.append, **_PLAIN_RUN, summary=True)
            outputs = {row.split("\t")[0]: row.endswith("update pending\n") for row in rows}
            catalogs = {path for path, is_due in outputs.items() if is_due and "work/catalog/" in path} - made
            if not catalogs:
                return outputs
            self.build(say, **_PLAIN_RUN, **_UNFORCED, targets=catalogs, summary=False)
            made |= catalogs


def _parse(options: list[str]) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    import snakemake.cli

    try:
        with redirect_stderr(
            io.StringIO()
        ) as said:  # it names the profile, and lists every option after an error
            parser, arguments = snakemake.cli.parse_args(options)
    except SystemExit as stopped:
        if not stopped.code:  # as after --version
            raise
        reason = said.getvalue().strip().splitlines()[-1].rpartition("error: ")[2].removeprefix("Error: ")
        raise GridshardError(f"{reason.rstrip('.')}. `snakemake --help` lists the options.") from None
    arguments.executor = arguments.executor or "local"
    return parser, arguments


def _tune_scheduler(arguments: argparse.Namespace) -> None:
    """By default, Snakemake's cost grows with the square of the number of jobs, for two reasons."""
    if arguments.cores is None and arguments.jobs is None:
        arguments.cores = usable_cores()
    # Each round of scheduling looks at every waiting job.
    at_once = arguments.jobs or arguments.cores
    arguments.scheduler_subsample = arguments.scheduler_subsample or max(_LEAST_SUBSAMPLE, 2 * at_once)
    # For each job that ends, the default limit on their rate adds a timer, which starts a round every second.
    if (arguments.max_jobs_per_timespan.max_jobs, arguments.max_jobs_per_timespan.timespan) == (100, 1):
        arguments.max_jobs_per_timespan = None


def _deploys_software(arguments: argparse.Namespace) -> bool:
    return any(
        [
            arguments.software_deployment_method,
            arguments.use_conda,
            arguments.use_apptainer,
            arguments.use_envmodules,
        ]
    )
