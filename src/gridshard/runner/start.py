"""Opening the workflow for a command. Snakemake is imported late, so that the warm process starts first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridshard.processes import lasting_objects
from gridshard.runner.warm import warm_process

if TYPE_CHECKING:
    from gridshard.runner.workflow import Workflow


@contextmanager
def open_workflow(config: Path, options: Sequence[str], overrides: Mapping[str, Any]) -> Iterator["Workflow"]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # nothing here uses BLAS, whose threads spin as they start
    with warm_process() as socket:
        with lasting_objects():
            from gridshard.runner.workflow import Workflow

        yield Workflow(config, options, overrides, socket)
