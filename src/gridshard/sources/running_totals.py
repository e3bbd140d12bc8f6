"""Telling a running total from an amount per step. Files call both accumulated, so the values decide."""

import itertools
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from gridshard.sources.series import Series

MOST_VARIABLES = 8  # whose values are looked at, for one message
_MOST_BYTES = 256_000_000  # decoded per stretch; this runs on a login node
_STEPS = 33  # of a stretch: over a day of hours, so that a morning's rising sunshine is not all that is seen
_STRETCHES = 4  # tried in turn, since the first may be dry
_LEAST_CHANGES = 3
_NOISE = 0.05  # a change one way below this share of the change the other way is put down to packing


def running_totals(series: Series, channels: Sequence[int]) -> list[str]:
    """The variables of these channels whose values are running totals. Only a few are looked at."""
    last = {series.channels[n].variable: n for n in channels}
    marked_first = sorted(last, key=lambda name: not series.channels[last[name]].accumulated)
    steps = np.arange(len(series))
    return [name for name in marked_first[:MOST_VARIABLES] if is_running_total(series, last[name], steps)]


def is_running_total(series: Series, channel: int, steps: np.ndarray) -> bool | None:
    """Whether the channel only grows over these steps, apart from resets.

    None if the values do not tell, or would be costly to read.
    """
    series = series.with_channels([channel])
    length = min(_STEPS, _MOST_BYTES // series.decoded_frame_bytes)
    if min(series.chunking.frames, series.present.size) * series.frame_bytes > _MOST_BYTES:
        return None
    changes = ""
    for stretch in _stretches(series, steps, length):
        changes += _changes(series.select(stretch)) + " "
        if len(changes.replace(" ", "")) >= _STEPS // 2:
            break
    if len(changes.replace(" ", "")) < _LEAST_CHANGES:
        return None
    # A reset is one step long. It takes the total down everywhere, or where less fell than in the last cycle.
    resets_are_single = all(" " in pair or "+" in pair for pair in itertools.pairwise(changes))
    return resets_are_single and changes.count("+") >= max(_LEAST_CHANGES, 2 * changes.count("-") + 1)


def _stretches(series: Series, steps: np.ndarray, length: int) -> list[np.ndarray]:
    """Return a few stretches of consecutive steps, spread over `steps`."""
    runs = np.split(steps, np.flatnonzero((np.diff(steps) != 1) | ~series.follows[steps[1:]]) + 1)
    found = [run[n : n + length] for run in runs if length > 1 for n in range(0, len(run) - 1, length)]
    return found[:: -(-len(found) // _STRETCHES)] if found else []


def _changes(series: Series) -> str:
    """Return a sign per pair of steps: magnitudes only rise (+), only fall (-), do both (~) or stay (space).

    Magnitudes, because totals such as evaporation's grow below zero.
    """
    member = int(series.present.sum(0).argmax())
    signs = ""
    with closing(series.open()) as reader:
        frames = (np.abs(reader.read(range(n, n + 1), range(member, member + 1))) for n in range(len(series)))
        for before, after in itertools.pairwise(frames):
            with np.errstate(invalid="ignore"):
                change = after - before
            rise, fall = (
                each.sum(where=np.isfinite(each) & (each > 0), dtype="f8") for each in (change, -change)
            )
            signs += (
                " "
                if not rise + fall
                else "+"
                if fall < _NOISE * rise
                else "-"
                if rise < _NOISE * fall
                else "~"
            )
    return signs
