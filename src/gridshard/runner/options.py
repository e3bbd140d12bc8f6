"""Snakemake's options, as `gridshard run` passes them on. Snakemake's own parser reads them."""

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

import snakemake.cli

from gridshard.errors import GridshardError
from gridshard.pipeline.targets import KINDS, STAGE_RULES
from gridshard.runner.profiles import project_folder, with_shipped_profiles
from gridshard.threads import usable_cores

# gridshard tells by itself what is out of date, and has a lease that needs no unlocking after a kill.
_DEFAULTS = "--rerun-triggers mtime --nolock --rerun-incomplete --scheduler greedy --max-checksum-file-size 0"
_LEAST_SUBSAMPLE = 16
_SHOWS_JOBS = "dag rulegraph filegraph d3dag report reporter summary detailed_summary conda_create_envs_only"
_BUILDS_NOTHING = (
    "lint list_ unlock delete_ cleanup_ conda_cleanup_envs archive containerize print_compilation"
)


def parse_options(options: Sequence[str]) -> tuple[ArgumentParser, Namespace]:
    own = ["--snakefile", str(project_folder() / "Snakefile"), *_DEFAULTS.split()]
    said = io.StringIO()  # after an error, the parser lists every option
    try:
        with redirect_stderr(said):
            parser, arguments = snakemake.cli.parse_args([*own, *with_shipped_profiles(options)])
    except SystemExit as stopped:
        if not stopped.code:  # as after --version
            raise
        reason = said.getvalue().strip().splitlines()[-1].rpartition("error: ")[2].removeprefix("Error: ")
        raise GridshardError(f"{reason.rstrip('.')}. `snakemake --help` lists the options.") from None
    if arguments.configfile:
        raise GridshardError(
            "`gridshard run` reads one config, and configs are not merged. Leave out --configfile, and "
            "change keys with --config KEY=VALUE."
        )
    if 0 in (arguments.cores, arguments.jobs):
        raise GridshardError(
            "with --cores 0 or --jobs 0, nothing can run. Give 1 or more, or leave the option out."
        )
    after_catalog = {*STAGE_RULES, *(kind.rule for kind in KINDS)}
    if unreachable := sorted(after_catalog.intersection(arguments.until or ())):
        raise GridshardError(
            f"--until {unreachable[0]} cannot work, since Snakemake learns of the jobs only after `catalog`. "
            "Name a target instead, or the first rule to leave out, as in --omit-from shard."
        )
    arguments.executor = arguments.executor or "local"
    _tune_scheduler(arguments)
    return parser, arguments


def take_config_changes(arguments: Namespace) -> dict[str, Any]:
    """Return the keys of --config. They are removed from the options, or they would go to every node."""
    given, arguments.config = arguments.config, None
    try:
        return snakemake.cli.parse_config(given)
    except ValueError as error:
        raise GridshardError(f"--config: {error}") from None


def shows_jobs(arguments: Namespace) -> bool:
    return any(getattr(arguments, name) for name in _SHOWS_JOBS.split()) and not arguments.report_after_run


def builds_nothing(arguments: Namespace) -> bool:
    """Whether Snakemake is to show or change something, instead of running jobs."""
    prefixes = tuple(_BUILDS_NOTHING.split())
    return shows_jobs(arguments) or any(
        on for name, on in vars(arguments).items() if name.startswith(prefixes)
    )


def runs_jobs_here(arguments: Namespace) -> bool:
    """Whether the jobs run on this machine and in this Python environment."""
    elsewhere = "software_deployment_method", "use_conda", "use_apptainer", "use_envmodules"
    return arguments.executor == "local" and not any(getattr(arguments, name) for name in elsewhere)


def _tune_scheduler(arguments: Namespace) -> None:
    """By default, Snakemake's cost grows with the square of the number of jobs, for two reasons."""
    if arguments.cores is None and arguments.jobs is None:
        arguments.cores = usable_cores()
    # Each round of scheduling looks at every waiting job.
    at_once = arguments.jobs or arguments.cores
    arguments.scheduler_subsample = arguments.scheduler_subsample or max(_LEAST_SUBSAMPLE, 2 * at_once)
    # For each job that ends, the default limit on their rate adds a timer, which starts a round every second.
    if (arguments.max_jobs_per_timespan.max_jobs, arguments.max_jobs_per_timespan.timespan) == (100, 1):
        arguments.max_jobs_per_timespan = None
