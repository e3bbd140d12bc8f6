"""The kinds of target, and which targets a run builds."""

import pkgutil
from collections.abc import Callable, Iterable

from gridshard.config.root import Config
from gridshard.pipeline.inputs import Inputs
from gridshard.pipeline.target import Target
from gridshard.pipeline.targets.statistics import Statistics
from gridshard.remote.access import grant

# Statistics come last, since the others decide whether they are wanted.
_KINDS = [
    "dataset:Dataset",
    "scores:Scores",
    "exports:Export",
    "statistics:Statistics",
]
KINDS: list[type[Target]] = [pkgutil.resolve_name(f"{__name__}.{name}") for name in _KINDS]
STAGE_RULES = list(dict.fromkeys(stage.rule for kind in KINDS for stage in kind.all_stages()))


def targets_of(config: Config, inputs: Inputs | None = None) -> dict[tuple[str, str], Target]:
    """Every target of a config, by kind and name. They look at each input file once, through `inputs`."""
    grant(config.access)
    inputs = inputs or Inputs()
    return {(kind.kind, name): kind(name, config, inputs) for kind in KINDS for name in kind.names(config)}


def is_wanted(
    target: Target, targets: Iterable[Target], statistics_of: Callable[[Target], Iterable[str]]
) -> bool:
    """Whether a run that names no target builds this one.

    A source's statistics are published if another target uses them. `statistics_of` says which ones a target
    uses: its record tells if it is up to date, and otherwise its catalog.
    """
    if target.is_asked_for or target.is_damaged:
        return True
    if not isinstance(target, Statistics):
        return False
    readers = [other for other in targets if other.is_asked_for and target.name in other.sources]
    # Those that are up to date come first, since they can answer without being planned.
    readers.sort(key=lambda reader: bool(reader.why_stale()))
    return any(target.name in statistics_of(reader) for reader in readers)
