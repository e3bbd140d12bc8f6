"""Units of time and of size. Physical units are in `quantities`."""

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
