"""Which of the user's files the rules name as their inputs."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_MOST_DECLARED = 64  # of a rule's files that no rule makes


class UsersFiles:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    def is_made_by_a_rule(self, path: str) -> bool:
        path = str(Path(path))
        may_match = any(path.endswith(end) and path.startswith(start) for start, end in self._fixed_parts)
        return may_match and any(rule.is_producer(path) for rule in self._workflow.rules)

    def worth_declaring(self, files: Sequence[str]) -> Sequence[str]:
        """Snakemake needs a millisecond and kilobytes for each input, and an archive may have a million.

        Of many files, it is told only those that a rule makes, which it has to wait for and to keep.
        gridshard sees a change to any of them by itself.
        """
        return files if len(files) <= _MOST_DECLARED else list(filter(self.is_made_by_a_rule, files))

    @functools.cached_property
    def _fixed_parts(self) -> set[tuple[str, str]]:
        """Each output's text before and after its wildcards, which rules most files out quickly."""
        outputs = (str(output) for rule in self._workflow.rules for output in rule.products())
        return {(output.partition("{")[0], output.rpartition("}")[2]) for output in outputs}
