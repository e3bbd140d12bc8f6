"""`gridshard run`. It imports Snakemake late, so that the warm process can start first."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridshard import limits
from gridshard.commands.launch import warm_process
from gridshard.commands.progress import print_above_bar
from gridshard.commands.quick_imports import collector_paused, import_smart_open, pandas_put_off
from gridshard.pipeline.launcher import WARM_SOCKET

if TYPE_CHECKING:
    from gridshard.commands.workflow import Workflow


def run(config: Path, options: Sequence[str]) -> int:
    with open_workflow(config, options) as workflow:
        from gridshard.commands.dry_run import dry_run_lines
        from gridshard.commands.options import builds_nothing, shows_jobs
        from gridshard.pipeline.summary import check_all_built, summary

        given = workflow.arguments
        if builds_nothing(given):
            if shows_jobs(given):  # standard output may be about to carry a graph
                workflow.make_catalogs(lambda line: print(line, end="", file=sys.stderr))
            workflow.call(None)
        elif given.dryrun or given.executor == "dryrun":
            outputs = workflow.make_catalogs(print_above_bar)
            forced = bool(given.forceall or given.force or given.forcerun)
            if workflow.verbose:
                workflow.call(None)
            print(*dry_run_lines(workflow.config, outputs, forced), sep="\n")
        else:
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
    with collector_paused():  # both processes need these, so they come before the fork
        importlib.import_module("gridshard.pipeline.standalone")
        importlib.import_module("gridshard.config.root").Config.model_rebuild()
    # It imports the rest of the library while this process imports Snakemake.
    with warm_process(_may_have_transforms(config)) as socket:
        with collector_paused(), pandas_put_off():
            from gridshard.commands.options import runs_jobs_here
            from gridshard.commands.workflow import Workflow

            workflow = Workflow(config, options, overrides or {})
            import_smart_open()
        if runs_jobs_here(workflow.arguments):
            os.environ[WARM_SOCKET] = socket
        yield workflow


def _may_have_transforms(config: Path) -> bool:
    """A guess, since the config is read only once Snakemake has parsed the options. It changes no result."""
    with suppress(OSError):
        if config.is_file():  # a pipe can be read only once
            with config.open("rb") as file:
                return b"transforms" in file.read(limits.CONFIG_BYTES)
    return True
