"""Running the shipped workflow in this process, with Snakemake's output cut down to what a user needs."""

import copy
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import snakemake.cli

from gridshard.config.load import load_config, overlay
from gridshard.errors import NO_ROOM, GridshardError
from gridshard.runner import standalone
from gridshard.runner.events import events
from gridshard.runner.launcher import WARM_SOCKET
from gridshard.runner.options import parse_options, runs_jobs_here, take_config_changes
from gridshard.runner.progress import progress_bar
from gridshard.runner.run import running

_AGAIN = "Run the same command again: finished work is kept."


class Workflow:
    """A config and Snakemake's options, ready to be run."""

    def __init__(
        self, path: Path, options: Sequence[str], overrides: Mapping[str, Any], warm_socket: str
    ) -> None:
        self.verbose = "--verbose" in options
        self._parser, self.arguments = parse_options([option for option in options if option != "--verbose"])
        self.config = load_config(path, overlay(take_config_changes(self.arguments), overrides))
        if directory := self.arguments.directory:
            os.makedirs(directory, exist_ok=True)
            os.chdir(directory)
            self.arguments.directory = None
        if runs_jobs_here(self.arguments):
            os.environ[WARM_SOCKET] = warm_socket

    def build(self, **changed: Any) -> None:
        """Run the jobs, with the output folder held. `changed` replaces some of the parsed options."""
        forced = changed.get("forceall", self.arguments.forceall) and not self.arguments.touch
        with running(self.config, forced), ExitStack() as stack:
            if not self.verbose:
                events().on_progress = stack.enter_context(progress_bar())
            self.call(shows_output=self.verbose, **changed)

    def call(self, shows_output: bool, **changed: Any) -> None:
        """Start Snakemake. If jobs fail, this raises their own errors."""
        arguments, listener, ended_well = copy.copy(self.arguments), events(), False
        vars(arguments).update(changed)
        with _stopping_on_signals() as stop, ExitStack() as stack:
            standalone.command = standalone.Command(self.config, stop.listen)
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
            raise GridshardError(
                "\nError: ".join(listener.take_errors())
                or _why_it_stopped(listener.snakemake_errors, arguments.targets)
            )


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


def _why_it_stopped(errors: Sequence[Any], targets: Iterable[str]) -> str:
    """From the errors that Snakemake has logged, when none of gridshard's jobs has said why."""
    if not errors:
        return "Snakemake stopped. --verbose shows its output."
    first = errors[0]
    if logs := getattr(first, "log", None):  # a job has failed. Its last attempt says the most.
        last = [record for record in errors if getattr(record, "jobid", None) == first.jobid][-1]
        return (
            f"a job of `{first.rule_name}` failed. {last.rule_msg or ''}\nSee {' and '.join(logs)}. {_AGAIN}"
        )
    if getattr(first, "exception", None) == "MissingRuleException":
        return (
            f"{' or '.join(sorted(targets))} is no target. Name a manifest.json, a moments.json or the "
            "report.html, with its folder spelled as the config's `output` is."
        )
    if getattr(first, "exception", None) == "OSError" and not os.statvfs(".").f_bavail:
        return NO_ROOM
    return f"Snakemake stopped, and --verbose shows all its output.\n{first.getMessage().strip()[-2000:]}"
