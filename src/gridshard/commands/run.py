"""`gridshard run`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridshard.runner.start import open_workflow

if TYPE_CHECKING:
    from gridshard.runner.dry_run import DryRun
    from gridshard.runner.workflow import Workflow


def run(config: Path, options: Sequence[str]) -> int:
    with open_workflow(config, options, {}) as workflow:
        from gridshard.runner.events import events
        from gridshard.runner.options import builds_nothing, is_dry_run, shows_jobs
        from gridshard.runner.summary import summary

        given = workflow.arguments
        if builds_nothing(given):
            if shows_jobs(given):  # standard output may be about to carry a graph
                _plan_ahead(workflow, lambda line: print(line, file=sys.stderr))
            workflow.call(shows_output=True)
        elif is_dry_run(given):
            dry_run = _plan_ahead(workflow, events().say)
            workflow.call(shows_output=workflow.verbose)
            print(*dry_run.lines(events().started), sep="\n")
        else:
            workflow.build()
            wanted_all = not (given.targets or given.until or given.omit_from or given.touch)
            print(*summary(workflow.config, "probe" in given.targets, wanted_all), sep="\n")
    return 0


def _plan_ahead(workflow: "Workflow", say: Callable[[str], None]) -> "DryRun":
    from gridshard.pipeline.lease import lease
    from gridshard.pipeline.output import OutputFolder
    from gridshard.runner.dry_run import DryRun
    from gridshard.synthetic import write_demo_files

    given = workflow.arguments
    with lease(OutputFolder(Path(workflow.config.output))):
        write_demo_files(path for source in workflow.config.sources.values() for path in source.files)
        dry_run = DryRun(
            workflow.config, given.targets, bool(given.forceall or "catalog" in (given.forcerun or ()))
        )
        dry_run.plan(say)
    return dry_run
