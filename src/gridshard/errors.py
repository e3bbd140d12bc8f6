"""How gridshard refuses and warns."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class GridshardError(ValueError):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


class Duplicates(GridshardError):
    """Files hold the same values twice.

    `fix` has the keys of a source that settle it, if that loses little.
    """

    def __init__(self, message: str, fix: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.fix = fix


class GridshardWarning(UserWarning):
    """Input that can be used, but may not mean what the user thinks."""


def warn(message: str) -> None:
    warnings.warn(message, GridshardWarning, stacklevel=2)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Fill a list with gridshard's warnings, each once, when the block ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GridshardWarning)
        yield messages
    messages.extend(dict.fromkeys(str(w.message) for w in caught if w.category is GridshardWarning))


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what a refusal or warning from inside the block is about."""
    try:
        with collected_warnings() as messages:
            yield
    except GridshardError as error:
        raise GridshardError(f"{subject}: {error}") from None
    for message in messages:
        warn(f"{subject}: {message}")


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def unknown(what: str, name: str, known: Iterable[str]) -> GridshardError:
    """The refusal for a name that does not exist, with the nearest that does."""
    names = list(known)
    folded = {each.lower(): each for each in names}
    near = difflib.get_close_matches(name[:100].lower(), folded, n=1)
    hint = f"Did you mean '{folded[near[0]]}'?" if near else f"Choose from: {listing(names, 24)}."
    return GridshardError(f"unknown {what} '{name[:100]}'. {hint}")
