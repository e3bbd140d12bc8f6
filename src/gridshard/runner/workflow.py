"""Running the shipped workflow in this process, with Snakemake's output cut down to what a user needs."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import snakemake.cli

from gridshard.config.load import load_config, overlay
from gridshard.errors import NO_ROOM, GridshardError
from gridshard.pipeline.inputs import Inputs
from gridshard.runner import standalone
from gridshard.runner.dry_run import DryRun
from gridshard.runner.events import events
from gridshard.runner.launcher import WARM_SOCKET
from gridshard.runner.options import (
    builds_nothing,
    parse_options,
    runs_jobs_here,
    shows_jobs,
    take_config_changes,
)
from gridshard.runner.progress import progress_bar
from gridshard.runner.run import running
from gridshard.runner.summary import summary

_AGAIN = "Run the same command again: finished work is kept."


class Workflow:
    """A config and Snakemake's options, ready to be run."""

    def __init__(
        self, path: Path, options: Sequence[str], overrides: Mapping[str, Any], warm_socket: str
    ) -> None:
        self.verbose = "--verbose" in options
        self._parser, self.arguments = parse_options([option for option in options if option != "--verbose"])
        self.config = load_config(path, overlay(take_config_changes(self.arguments), overrides))
        self._inputs = Inputs()
        if directory := self.arguments.directory:
            os.makedirs(directory, exist_ok=True)
            os.chdir(directory)
            self.arguments.directory = None
        if runs_jobs_here(self.arguments):
            os.environ[WARM_SOCKET] = warm_socket

    def run(self) -> None:
        """Do what the options ask for, and say what came of it."""
        given = self.arguments
        if builds_nothing(given):
            if shows_jobs(given):  # standard output may be about to carry a graph
                self._plan_ahead(lambda line: print(line, file=sys.stderr))
            self._call_snakemake(shows_output=True)
        elif given.dryrun or given.executor == "dryrun":
            dry_run = self._plan_ahead(events().say)
            given.quiet = None  # with --quiet, Snakemake would not go through the jobs
            self._call_snakemake(shows_output=self.verbose)
            print(*dry_run.lines(events().started), sep="\n")
        else:
            self.build()
            wanted_all = not (given.targets or given.until or given.omit_from or given.touch)
            # The input may have changed while jobs ran. If none did, it need not be listed again.
            inputs = None if events().started else self._inputs
            print(*summary(self.config, "probe" in given.targets, wanted_all, inputs), sep="\n")

    def build(self) -> None:
        """Run the jobs, while holding the output folder."""
        forced = self.arguments.forceall and not self.arguments.touch
        with running(self.config, forced), ExitStack() as stack:
            if not self.verbose:
                events().on_progress = stack.enter_context(progress_bar())
            self._call_snakemake(shows_output=self.verbose)

    def _plan_ahead(self, say: Callable[[str], None]) -> DryRun:
        given = self.arguments
        dry_run = DryRun(self.config, given.targets, given.forceall or "catalog" in (given.forcerun or ()))
        dry_run.plan(say)
        return dry_run

    def _call_snakemake(self, shows_output: bool) -> None:
        """If jobs fail, this raises their own errors."""
        arguments, listener, ended_well = self.arguments, events(), False
        with _stopping_on_signals() as stop, ExitStack() as stack:
            standalone.command = standalone.Command(self.config, self._inputs, stop.listen)
            if not shows_output:
                nowhere = stack.enter_context(open(os.devnull, "w"))
                stack.enter_context(redirect_stdout(nowhere))
                stack.enter_context(redirect_stderr(nowhere))
            try:
                with suppress(SystemExit):  # an input function has ended the run, and left its error
                    ended_well = snakemake.cli.args_to_api(arguments, self._parser)
            except Exception as error:  # a mistake in the options; Snakemake logs all later ones itself
                raise GridshardError(str(error)) from None
        if not ended_well:
            errors = listener.take_errors() or [_why_it_stopped(listener.snakemake_errors, arguments)]
            raise GridshardError("\nError: ".join(errors))


class _Stop:
    """Snakemake cancels its jobs on Ctrl-C, but would wait for them on SIGTERM. This treats both alike."""

    was_asked = False

    def listen(self) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self.was_asked = True
        raise KeyboardInterrupt


@contextmanager
def _stopping_on_signals() -> Iterator[_Stop]:
    stop, before = _Stop(), {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    stop.listen()
    try:
        with suppress(KeyboardInterrupt):
            yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if stop.was_asked:
        print(f"Stopped. {_AGAIN}", file=sys.stderr)
        raise KeyboardInterrupt


def _why_it_stopped(errors: Sequence[Any], arguments: Namespace) -> str:
    """Explain a failure from Snakemake's own errors. It is for when no job's log gives the reason."""
    if not errors:
        return "Snakemake stopped. --verbose shows its output."
    first, exception = errors[0], getattr(errors[0], "exception", None)
    if logs := getattr(first, "log", None):  # a job has failed. Its last attempt says the most.
        last = [record for record in errors if getattr(record, "jobid", None) == first.jobid][-1]
        return (
            f"a job of `{first.rule_name}` failed. {last.rule_msg or ''}\nSee {' and '.join(logs)}. {_AGAIN}"
        )
    if exception == "MissingRuleException":
        named = sorted({*arguments.targets, *(arguments.forcerun or ()), *(arguments.until or ())})
        return (
            f"{' or '.join(named)} is not a target or a rule. Name a manifest.json, a moments.json or the "
            "report.html, with its folder spelled as the config's `output` is."
        )
    if exception == "CycleError":
        return "some datasets take their `given` constants from each other. One of them has to fit its own."
    if exception == "OSError" and not os.statvfs(".").f_bavail:
        return NO_ROOM
    return f"Snakemake stopped, and --verbose shows all its output.\n{first.getMessage().strip()[-2000:]}"
