"""What workflow/Snakefile gets from Python: the paths and the input functions of all rules."""

from typing import Any

from gridshard.runner.job_inputs import JobInputs


def rule_inputs(workflow: Any, rules: Any, checkpoints: Any, config: Any) -> tuple[str, Any, JobInputs]:
    """Return the output folder, and the input functions of targets and of jobs."""
    if workflow.is_main_process:
        from gridshard.runner.target_inputs import TargetInputs  # it imports most of the library

        targets = TargetInputs(workflow, rules, checkpoints, config)
        return targets.config.output, targets, targets.jobs
    output = str(config.get("output") or "results")
    return output, _OnANode(), JobInputs(workflow, output)


class _OnANode:
    """Takes the place of TargetInputs on a cluster node, where no rule plans or publishes a target."""

    def names(self, kind: str) -> str:
        return "[^/]+"

    def wanted(self) -> list[str]:
        return []

    def catalog_threads(self, wildcards: Any) -> int:
        return 1

    def __getattr__(self, name: str) -> Any:
        return lambda wildcards: []
