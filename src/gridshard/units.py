"""Units of time and size, and the spelling of physical units."""

import functools
import re
from typing import TypeVar

Value = TypeVar("Value")


def by_spelling(spellings: dict[Value, str]) -> dict[str, Value]:
    """Turns {60: "min minute"} into {"min": 60, "minute": 60}."""
    return {name: value for value, names in spellings.items() for name in names.split()}


SECONDS = by_spelling(
    {
        1: "s sec secs second seconds",
        60: "min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }
)

# Weather files use these spellings. UDUNITS lacks them, or reads `mb` as millibarn.
_WEATHER_SPELLINGS = by_spelling({"hPa": "hpa mb", "Pa": "pa", "K": "k"})
_RATE = re.compile(r"\bW\b|\b({0})(\*\*|\^)?-1\b|/ ?({0})\b".format("|".join(SECONDS)))
_UNIT_NAME = re.compile(r"°C|%|(?<!\w)[^\W\d]+")


def duration_text(seconds: int) -> str:
    for unit in "d", "h", "min":
        if seconds and seconds % SECONDS[unit] == 0:
            return f"{seconds // SECONDS[unit]}{unit}"
    return f"{seconds}s" if seconds else "0h"


def size_text(size: float) -> str:
    for unit in "B", "KB", "MB", "GB", "TB":
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def same_units(one: str, other: str) -> bool:
    """Whether two units differ in spelling at most, as `m/s`, `m s-1` and `m s**-1` do."""
    return one == other or _parsed(one) == _parsed(other)


def same_dimension(one: str, other: str) -> bool:
    """Whether UDUNITS can convert between two units."""
    import cf_units

    known = one and other and _definition(one) and _definition(other)
    return bool(known and cf_units.Unit(one).is_convertible(other))


def is_rate(units: str) -> bool:
    """Whether the units are per some time, so that a sum over steps has other ones."""
    return bool(_RATE.search(units))


@functools.cache
def _parsed(units: str) -> tuple[str, frozenset[str]]:
    """Return the UDUNITS definition of the whole expression, and the set of those of the names in it.

    The names count because `kg kg-1` and `mol mol-1` both reduce to 1, but are different quantities.
    """
    names = set()

    def known_name(match: re.Match[str]) -> str:
        name = _WEATHER_SPELLINGS.get(match[0].lower(), match[0])
        definition = _definition(name)
        names.add(definition or name)
        # "candela" stands in for an unknown name such as `gpm` or `psu`, so that its power is still parsed.
        return name if definition else "candela"

    text = re.sub(r"\*\*|\^", "", units.strip())
    return _definition(_UNIT_NAME.sub(known_name, text)) or text, frozenset(names)


def _definition(units: str) -> str | None:
    """Express the units in SI base units, or return None if UDUNITS cannot parse them."""
    import cf_units  # only scanning and planning compare units, so other jobs start without it

    try:
        with cf_units.suppress_errors():
            return cf_units.Unit(units).definition
    except ValueError:
        return None
