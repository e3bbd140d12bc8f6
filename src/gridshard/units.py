"""Units of time and size, and the spelling of physical units."""

import re
from typing import TypeVar

Meaning = TypeVar("Meaning")


def by_spelling(spellings: dict[Meaning, str]) -> dict[str, Meaning]:
    """From each meaning's spellings, with spaces between them, to each spelling's meaning."""
    return {name: meaning for meaning, names in spellings.items() for name in names.split()}


SECONDS = by_spelling(
    {
        1: "s sec secs second seconds",
        60: "min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }
)

_SYNONYMS = by_spelling(
    {
        "K": "kelvin degk deg_k degrees_k degree_k k",
        "degC": "degc deg_c celsius degrees_c degree_c degrees_celsius degree_celsius °c",
        "hPa": "hpa mb mbar millibar millibars hectopascal",
        "Pa": "pa pascal pascals",
        "m": "meter meters metre metres",
        "%": "percent",
        "s": "sec second seconds",
        "h": "hr hour hours",
        "d": "day days",
    }
)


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
    return one == other or _factors(one) == _factors(other)


def _factors(units: str) -> list[tuple[str, int]] | str:
    text = re.sub(r"\*\*|\^", "", units.strip())
    # A divisor in brackets divides by each of its factors.
    text = re.sub(r"/\s*\(([^()/]+)\)", lambda match: "/" + re.sub(r"[\s.*]+", "/", match[1].strip()), text)
    factor = r"(/?)\s*([^\W\d]+|%|°C)(-?\d+)?[\s.*]*"
    if re.sub(factor, "", text):  # numbers or brackets: leave such units as they are
        return text
    return sorted(
        (_SYNONYMS.get(name.lower(), name), int(power or 1) * (-1 if slash else 1))
        for slash, name, power in re.findall(factor, text)
    )
