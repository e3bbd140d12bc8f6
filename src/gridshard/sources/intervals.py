"""The intervals of a series' steps: which follow each other, and what their time bounds amount to."""

import numpy as np

from gridshard.quantities.periods import (
    DAY,
    MONTH,
    YEAR,
    Restarts,
    Span,
    common_length,
    median_length,
    same_length,
)
from gridshard.sources.calendars import month_start, to_dates

_ANOTHER_STEP = 6  # this many intervals of another length mean that the step has changed


def following(times: np.ndarray, step: int | None) -> np.ndarray:
    """Whether each time comes one step after the one before it. Any other interval is a gap."""
    return np.r_[False, same_length(np.diff(times), step or 0)]


def step_length(times: np.ndarray) -> int | None:
    """The length of a step, which may be MONTH or YEAR. None if it changes for more than a gap."""
    if len(times) < 2:
        return None
    lengths = np.diff(times)
    is_usual = same_length(lengths, median_length(lengths))
    # Gaps are isolated, or differ in length. A second step repeats, or is shorter than the usual one.
    firsts = np.r_[0, np.flatnonzero(np.diff(lengths)) + 1]
    repeats = np.diff(firsts, append=len(lengths))[~is_usual[firsts]].max(initial=0)
    shorter = (lengths[~is_usual] < median_length(lengths)).sum()
    return None if max(repeats, shorter) >= _ANOTHER_STEP else common_length(lengths[is_usual])


def stated_length(lengths: np.ndarray, step: int | None) -> int | None:
    """Return the common length of some time bounds, or None if they have none.

    Some files end the bounds at the last input, such as 00:00 to 23:00 for a day. That counts as a whole
    step.
    """
    length = common_length(lengths)
    if (
        length
        and step
        and step / 2 < length < step
        and (same_length(length, step) or step % (step - length) == 0)
    ):
        return step
    return length


def span_of(intervals: np.ndarray, step: int | None) -> Span:
    """Return the Span of (time, 2) bounds, which are in seconds from their stamps. None may be empty."""
    lengths = np.ptp(intervals, axis=1)
    position = float(np.median(-intervals[:, 0] / lengths))
    # The position is rounded, so that the middles of months of 28 and 31 days both give 0.5.
    return Span(stated_length(lengths, step) or median_length(lengths), round(position * 8) / 8)


def is_running(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether some of these intervals share their start, as 0-3 h and 0-6 h do."""
    return len(np.unique(starts)) < len(np.unique(ends))


def restarts_of(starts: np.ndarray, ends: np.ndarray) -> Restarts | None:
    """The regular times at which running intervals start. None if those are not regular."""
    distinct = np.unique(starts)
    if len(distinct) == 1:
        return Restarts(int(distinct[0]), None)
    every = int(np.diff(distinct).min())
    is_regular = not np.ptp(distinct % every) and (ends - starts <= every).all()
    return Restarts(int(distinct[0] % every), every) if is_regular else None


def edges_of(span: Span, times: np.ndarray, calendar: str) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of the interval of each of these stamps."""
    if span.seconds not in (MONTH, YEAR):
        starts = times - round(span.position * span.seconds)
        return starts, starts + span.seconds
    count = span.seconds // MONTH
    first_middles = span.middles(times) - (span.seconds - MONTH) // 2
    months = [12 * date.year + date.month - 1 for date in to_dates(first_middles, calendar)]
    starts, ends = (np.array([month_start(n + later, calendar) for n in months]) for later in (0, count))
    return starts, ends


def usual_span(length: int, time: int, calendar: str) -> Span:
    """Where steps without time bounds are taken to lie, going by the time of one of them.

    A step under a day ends at its stamp, as ERA5's do. A longer one starts with the day, month or year that
    holds its stamp.
    """
    if length < DAY:
        return Span(length, 1)
    date = to_dates(time, calendar)
    months = {MONTH: 12 * date.year + date.month - 1, YEAR: 12 * date.year}.get(length)
    start = time - time % DAY if months is None else month_start(months, calendar)
    return Span(length, round(8 * (time - start) / length) / 8)
