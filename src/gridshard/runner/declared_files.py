"""Which of the user's files the rules name as their inputs."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_MOST_DECLARED = 64  # of a rule's files that no rule makes


class UsersFiles:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    def is_made_by_a_rule(self, path: str) -> bool:
        return bool(self._made_by_rules([path]))

    def worth_declaring(self, files: Sequence[str]) -> Sequence[str]:
        """Snakemake needs a millisecond and kilobytes for each input, and an archive may have a million.

        Of many files, it is told only those that a rule makes, which it has to wait for and to keep.
        gridshard sees a change to any of them by itself.
        """
        return files if len(files) <= _MOST_DECLARED else self._made_by_rules(files)

    def _made_by_rules(self, files: Sequence[str]) -> list[str]:
        # Snakemake spells "./a//b.nc" as "a/b.nc". Path does that, but is too slow to call for every file.
        paths = [
            str(Path(file)) if "./" in file or "//" in file or file[-1] in "/." else file for file in files
        ]
        lines, made = "\n".join(["", *paths, ""]), set[str]()
        for start, end, pattern in self._outputs:
            # One search of all the names rules out most rules, much sooner than matching each name would.
            if f"\n{start}" in lines and f"{end}\n" in lines:
                made.update(filter(pattern.match, paths))
        return [file for file, path in zip(files, paths, strict=True) if path in made] if made else []

    @functools.cached_property
    def _outputs(self) -> set[tuple[str, str, re.Pattern[str]]]:
        """Each output of each rule: the text before and after its wildcards, and its pattern."""
        outputs = (output for rule in self._workflow.rules for output in rule.products())
        return {(output.constant_prefix(), output.constant_suffix(), output.regex()) for output in outputs}
