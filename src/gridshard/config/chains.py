"""How the sources of a config depend on each other."""

from collections.abc import Iterable, Mapping

from gridshard import limits
from gridshard.config.source import Source
from gridshard.errors import GridshardError, about, unknown


def check_chains(sources: Mapping[str, Source]) -> None:
    """Refuse unknown names, circles, and chains past the limits."""
    sizes: dict[str, tuple[int, int]] = {}  # per source: its longest chain, and the links of all its chains

    def size(name: str, path: tuple[str, ...]) -> tuple[int, int]:
        if name in path:
            circle = " needs ".join(f"'{each}'" for each in (*path[path.index(name) :], name))
            raise GridshardError(f"sources need each other: {circle}. Break that circle.")
        if name not in sizes:
            source = sources[name]
            for other in (each for each in source.other_sources() if each not in sources):
                with about(f"sources.{name}" if name else ""):
                    raise unknown("source", other, filter(None, sources))
            if len(path) > limits.CHAIN_LENGTH:
                raise _too_long(path[0])
            others = [size(each, (*path, name)) for each in source.other_sources()]
            own = len(source.transforms) + bool(source.source)
            sizes[name] = own + max((n for n, _ in others), default=0), own + sum(n for _, n in others)
            if sizes[name][0] > limits.CHAIN_LENGTH or sizes[name][1] > limits.CHAIN_LINKS:
                raise _too_long(name)
        return sizes[name]

    for name in sources:
        size(name, ())


def _too_long(name: str) -> GridshardError:
    return GridshardError(
        f"source '{name}' is made by over {limits.CHAIN_LENGTH} transforms in a row, or over "
        f"{limits.CHAIN_LINKS:,} in all. One `derive` may hold many variables."
    )


def needed_sources(sources: Mapping[str, Source], names: Iterable[str]) -> list[str]:
    """These sources, and then all those whose values or grids they need."""
    needed = list(dict.fromkeys(names))
    for name in needed:  # it grows on the way
        needed += [each for each in sources[name].other_sources() if each not in needed]
    return needed


def made_from(sources: Mapping[str, Source], name: str) -> list[str]:
    """A source and those whose values it is made from."""
    parents = sources[name].source or ()
    return list(dict.fromkeys([name, *(each for parent in parents for each in made_from(sources, parent))]))
