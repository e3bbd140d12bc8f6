"""What surrounds a run: taking the lease, ending an earlier run's Slurm jobs, and tidying up."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gridshard.config.root import Config
from gridshard.errors import GridshardError
from gridshard.pipeline.housekeeping import after_run, before_run
from gridshard.pipeline.lease import lease
from gridshard.pipeline.output import OutputFolder
from gridshard.runner import slurm
from gridshard.runner.events import events

_held: set[str] = set()  # the real paths of the output folders that this process is running in
_refused: set[str] = set()  # and of those whose lease it could not get


@contextmanager
def running(config: Config, forced: bool) -> Iterator[None]:
    """Hold the config's output folder for a run that builds. `forced` is Snakemake's --forceall."""
    output, listener = OutputFolder(Path(config.output)), events()
    with lease(output):
        slurm.end_earlier_jobs(output)
        before_run(config, forced)
        listener.on_slurm_name.append(lambda name: slurm.note_run(output, name))
        if listener.slurm_name:
            slurm.note_run(output, listener.slurm_name)
        _held.add(real_path := os.path.realpath(output.path))
        try:
            yield
        finally:
            _held.remove(real_path)
            # The next run does whatever is left undone here, and the run's own error must not be hidden.
            with suppress(GridshardError, OSError):
                after_run(config)
            with suppress(GridshardError, OSError):
                if listener.slurm_name:
                    slurm.note_end_of_run(output, listener.slurm_name)


def run_until_exit(config: Config, forced: bool, may_write: bool) -> None:
    """`running`, for a Snakefile. A module is not told when Snakemake ends, so it lasts until Python exits.

    A workflow that only reads finished datasets goes on without the lease, if it cannot have it.
    """
    real_path = os.path.realpath(config.output)
    if real_path in _held or (real_path in _refused and not may_write):
        return
    stack = ExitStack()
    try:
        stack.enter_context(running(config, forced))
    except GridshardError:
        _refused.add(real_path)
        if may_write:
            raise
    atexit.register(stack.close)


@atexit.register
def _show_errors() -> None:
    """Under plain Snakemake, print the jobs' errors below its own last lines, where the user looks."""
    for error in events().take_errors():
        print(f"Error: {error}", file=sys.stderr)
