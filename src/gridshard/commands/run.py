"""`gridshard run`."""

from collections.abc import Sequence
from pathlib import Path

from gridshard.runner.start import open_workflow


def run(config: Path, options: Sequence[str]) -> int:
    with open_workflow(config, options, {}) as workflow:
        workflow.run()
    return 0
