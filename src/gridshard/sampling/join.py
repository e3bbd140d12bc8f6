"""Finding the steps of other sources that go with an anchor."""

import itertools
from collections.abc import Sequence

import numpy as np

from gridshard.errors import GridshardError, listing
from gridshard.grids.matching import match_cells, only_one_is_placed
from gridshard.sampling.splits import SplitSource, check_agreement
from gridshard.sources.calendars import same_dates

ABSENT = -1


def check_joinable(first: SplitSource, others: Sequence[SplitSource], slack: int = 0) -> None:
    """Refuse sources whose members, times or splits do not fit together.

    `slack` is how far in seconds a sample may reach from its anchor.
    """
    ours = first.series
    check_members([first, *others])
    for other in others:
        theirs = other.series
        if other is first or theirs.constant:
            continue
        if ours.calendar is None and theirs.calendar is None:
            if not np.array_equal(ours.follows, theirs.follows):
                raise GridshardError(
                    f"'{first.name}' and '{other.name}' have no dates, and differ in their number of steps "
                    f"({len(ours)} and {len(theirs)}) or in where their gaps lie. Give both sources dates, "
                    "as with `start` and `step` for a bare array."
                )
        else:
            calendars = [
                source.series.dated(f"joining '{first.name}' and '{other.name}'") for source in (first, other)
            ]
            ends = [*ours.times[[0, -1]], *theirs.times[[0, -1]]]
            if not same_dates(calendars[0], calendars[1], min(ends), max(ends)):
                raise GridshardError(
                    f"'{first.name}' has the {calendars[0]} calendar and '{other.name}' the "
                    f"{calendars[1]} calendar, "
                    "so their dates do not match. Convert one of them."
                )
            reach = slack + (theirs.step or 0)
            if theirs.times[0] - reach > ours.times[-1] or theirs.times[-1] + reach < ours.times[0]:
                raise GridshardError(
                    f"'{first.name}' ({first.period()}) and '{other.name}' "
                    f"({other.period()}) have no time in common. "
                    "Check their `files`."
                )
        check_agreement(first, other)


def check_members(sources: Sequence[SplitSource]) -> None:
    ensembles = [source for source in sources if len(source.series.members) > 1]
    for one, other in itertools.pairwise(ensembles):
        if one.series.members != other.series.members:
            raise GridshardError(
                f"'{one.name}' has the members {listing(one.series.members, 6)} and '{other.name}' has "
                f"{listing(other.series.members, 6)}. Sources of one dataset need the same members in the "
                "same order, or no members."
            )


def check_same_grid(first: SplitSource, other: SplitSource, purpose: str) -> None:
    """Refuse two sources unless each row and column is the same place in both."""
    ours, theirs = first.series.grid, other.series.grid
    try:
        if ours.shape == theirs.shape and only_one_is_placed(ours, theirs):
            return  # a bare array of unknown extent has only its shape to compare
        rows, cols = match_cells(ours, theirs)
        if (np.diff(rows) != 1).any() or (np.diff(cols) != 1).any():
            raise ValueError(
                "its cells are in another order, because it follows its `given` normalization.json"
            )
    except ValueError as error:
        raise GridshardError(
            f"{purpose} needs one grid, but that of '{other.name}' is not that of '{first.name}': {error}. "
            f"Give '{other.name}' the transform `regrid: {{to: {first.name}}}`, or make the grids match with "
            "`crop`, or with a bare array's `extent`."
        ) from None


def steps_at(source: SplitSource, times: np.ndarray, align: str) -> np.ndarray:
    """Return the step at each time, or ABSENT if there is none.

    With `align` "past" or "future", the nearest step on that side counts if it is less than one step away.
    """
    own = source.series.times
    found = np.searchsorted(own, times, side="right") - 1 if align == "past" else np.searchsorted(own, times)
    found = found.clip(0, len(own) - 1)
    apart = times - own[found] if align == "past" else own[found] - times
    if align == "exact":
        return np.where(apart == 0, found, ABSENT)
    # Months differ in length: between two steps of one run, any time is less than a step from both.
    unbroken = np.append(source.series.follows, False)[found + (align == "past")]
    return np.where((apart >= 0) & ((apart < (source.series.step or 1)) | unbroken), found, ABSENT)


def within_split(
    sources: Sequence[SplitSource], split: str, earliest: np.ndarray, latest: np.ndarray
) -> np.ndarray:
    """Whether no source has a step outside the split between these times, both included."""
    clear = np.ones(len(earliest), bool)
    for source in sources:
        outside = source.series.times[source.labels != source.splits.index(split)]
        clear &= np.searchsorted(outside, earliest) == np.searchsorted(outside, latest, side="right")
    return clear
