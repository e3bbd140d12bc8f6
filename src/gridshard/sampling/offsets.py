"""A window's offsets, with a range written out."""

from gridshard import limits
from gridshard.config.datasets import OffsetRange, Window
from gridshard.config.values import Duration
from gridshard.errors import GridshardError

Offsets = list[int | Duration]


def offsets_of(window: Window, step: int | None) -> Offsets:
    """`step` is that of the window's source, in seconds."""
    given = window.offsets
    if not isinstance(given, OffsetRange):
        return given
    if isinstance(given.start, int) and isinstance(given.end, int) and not isinstance(given.step, Duration):
        return list(_numbers(given, given.start, given.end, given.step or 1))
    ends = given.start, given.end, given.step or 1
    if step is None and any(isinstance(end, int) and end for end in ends):
        raise GridshardError(
            "its source has no time step, so the range of `offsets` needs a step of its own. Add a `step` "
            "such as 6h, or count in steps, as in {from: 1, to: 4}."
        )
    return list(map(Duration, _numbers(given, *(seconds_of(end, step) for end in ends))))


def seconds_of(offset: int | Duration, step: int | None) -> int:
    return offset.seconds if isinstance(offset, Duration) else offset * (step or 0)


def _numbers(given: OffsetRange, start: int, end: int, step: int) -> range:
    text = f"the offsets from {given.start} to {given.end}"
    if end < start:
        raise GridshardError(f"{text} run backwards. Swap `from` and `to`.")
    if (end - start) % step:
        raise GridshardError(f"{text} are not a whole number of steps apart. Change `to`, or set `step`.")
    if (end - start) // step >= limits.OFFSETS:
        raise GridshardError(f"{text} would be more than {limits.OFFSETS:,} offsets. Set a longer `step`.")
    return range(start, end + 1, step)
