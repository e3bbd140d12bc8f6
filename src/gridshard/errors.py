"""gridshard's errors and warnings, and functions that word their messages."""

import difflib
import errno
import operator
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

NO_ROOM = "there is no room left on the disk. Free some, perhaps with `gridshard clean`, and run again."


class GridshardError(ValueError):
    """The error for bad input. Its message names the cause and the fix.

    Example:
        try:
            gridshard.open("results/datasets/misspelt")
        except gridshard.GridshardError as error:
            print(error)
    """


class Duplicates(GridshardError):
    """The input holds the same values twice.

    `fix` holds the source keys that would resolve this, or is None if they would discard much of the data.
    """

    def __init__(self, message: str, fix: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.fix = fix


class UnlikeFiles(GridshardError):
    """The files do not make one source. Those in `paths` would make a second."""

    def __init__(self, message: str, paths: set[str] | None = None) -> None:
        super().__init__(message)
        self.paths = paths or set()


class GridshardWarning(UserWarning):
    """The warning for input that can be used, but may not mean what you think.

    Example:
        import warnings

        warnings.simplefilter("error", gridshard.GridshardWarning)  # stop at any of them
    """


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def warn(message: str) -> None:
    warnings.warn(message, GridshardWarning, stacklevel=2)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that receives gridshard's distinct warnings when the `with` statement ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GridshardWarning)
        yield messages
    messages.extend(dict.fromkeys(str(w.message) for w in caught if w.category is GridshardWarning))


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Prefix `subject` to any gridshard error or warning from inside the `with` statement."""
    if not subject:
        yield
        return
    try:
        with collected_warnings() as messages:
            yield
    except GridshardError as error:
        raise GridshardError(f"{subject}: {error}") from None
    for message in messages:
        warn(f"{subject}: {message}")


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items with commas for a message, naming at most `most` of them."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def unknown(what: str, name: str, known: Iterable[str]) -> GridshardError:
    """Return the error for a name that does not exist, suggesting the nearest known name."""
    names = list(known)
    folded = {candidate.lower(): candidate for candidate in names}
    near = difflib.get_close_matches(name[:100].lower(), folded, n=1)
    hint = f"Did you mean '{folded[near[0]]}'?" if near else f"Choose from: {listing(names, 24)}."
    return GridshardError(f"unknown {what} '{name[:100]}'. {hint}")


def whole_number(name: str, value: object, least: int) -> int:
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = least - 1
    if not least <= number < 2**63:
        raise GridshardError(f"`{name}` is {value!r}. Give a whole number, {least} or more.")
    return number
