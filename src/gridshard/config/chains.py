"""How the sources of a config depend on each other."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from gridshard import limits
from gridshard.config.source import Source
from gridshard.errors import GridshardError, about, unknown


def check_chains(sources: Mapping[str, Source]) -> None:
    """Refuse unknown names, circles, and chains past the limits."""
    needs = {name: source.other_sources() for name, source in sources.items()}
    for name, others in needs.items():
        if absent := [other for other in others if other not in sources]:
            with about(f"sources.{name}" if name else ""):
                raise unknown("source", absent[0], filter(None, sources))
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " needs ".join(f"'{name}'" for name in reversed(error.args[1]))
        raise GridshardError(
            f"sources need each other: {circle}. Change the `source` or the transforms of one, so that none "
            "is made from itself."
        ) from None
    longest: dict[str, int] = {}  # by source: the links of its longest chain
    total: dict[str, int] = {}  # and those of all its chains
    for name in order:
        links = len(sources[name].transforms) + bool(sources[name].source)
        longest[name] = links + max((longest[other] for other in needs[name]), default=0)
        total[name] = links + sum(total[other] for other in needs[name])
        if longest[name] > limits.CHAIN_LENGTH or total[name] > limits.CHAIN_LINKS:
            raise GridshardError(
                f"source '{name}' is made by over {limits.CHAIN_LENGTH} transforms in a row, or over "
                f"{limits.CHAIN_LINKS:,} in all. Use fewer: one `derive` can compute many variables."
            )


def needed_sources(sources: Mapping[str, Source], names: Iterable[str]) -> list[str]:
    """These sources, and then all those whose values or grids they need."""
    needed = list(dict.fromkeys(names))
    for name in needed:  # it grows on the way
        needed += [other for other in sources[name].other_sources() if other not in needed]
    return needed


def made_from(sources: Mapping[str, Source], name: str) -> list[str]:
    """A source and those whose values it is made from."""
    parents = sources[name].source or ()
    ancestors = (ancestor for parent in parents for ancestor in made_from(sources, parent))
    return list(dict.fromkeys([name, *ancestors]))
