"""Dates in CF calendars, as seconds since 1970 in that calendar."""

import datetime
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cftime
import numpy as np

from gridshard.config.splits import Dates
from gridshard.config.values import Date
from gridshard.errors import GridshardError
from gridshard.units import by_spelling

EPOCH = "seconds since 1970-01-01"
_CALENDARS = by_spelling(
    {
        "standard": "standard gregorian utc tai",
        "proleptic_gregorian": "proleptic_gregorian",
        "julian": "julian",
        "noleap": "noleap no_leap 365_day 365_days 365",
        "all_leap": "all_leap 366_day 366_days 366",
        "360_day": "360_day 360_days 360",
    }
)
_ROUND_NUMBERS = [digit * 10**power for power in range(9) for digit in (1, 2, 5)]
_ROUND_SECONDS = (
    1,
    10,
    60,
    300,
    900,
    3600,
    3 * 3600,
    6 * 3600,
    12 * 3600,
    86400,
    2 * 86400,
    5 * 86400,
    10 * 86400,
)
_GREGORIAN_REFORM = -12_219_292_800  # 1582-10-15
_SAME_LEAP_YEARS = -2_203_891_200, 4_107_542_400  # March 1900 to February 2100


def calendar_named(name: str) -> str | None:
    return _CALENDARS.get(name.lower() or "standard")


def same_dates(one: str, other: str, earliest: int, latest: int) -> bool:
    """Whether two calendars give the same dates throughout a period."""
    if {one, other} <= {"standard", "proleptic_gregorian", "julian"} and one != other:
        if "julian" in (one, other):  # IMERG labels its Gregorian dates as Julian
            return _SAME_LEAP_YEARS[0] <= earliest and latest < _SAME_LEAP_YEARS[1]
        return earliest >= _GREGORIAN_REFORM
    return one == other


@contextmanager
def _with_year_zero() -> Iterator[None]:
    """Silence cftime's warning about a year 0, which climate models use in every calendar."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cftime.CFWarning)
        yield


def to_seconds(parts: Sequence[int], calendar: str) -> int:
    """Convert (year, month, day, ...) to seconds. Raises ValueError if the calendar has no such day."""
    with _with_year_zero():
        moment, epoch = (
            cftime.datetime(*p, calendar=calendar, has_year_zero=True) for p in (parts, (1970, 1, 1))
        )
        return (moment - epoch) // datetime.timedelta(seconds=1)


def to_dates(seconds: np.ndarray | int, calendar: str) -> Any:
    with _with_year_zero():
        return cftime.num2date(seconds, EPOCH, calendar, has_year_zero=True)


def as_dates(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """datetime64 where that gives the right dates, and else cftime's."""
    if not seconds.size or same_dates(calendar, "proleptic_gregorian", seconds.min(), seconds.max()):
        return seconds.astype("datetime64[s]")
    return np.asarray(to_dates(seconds, calendar))


def month_start(months: int, calendar: str) -> int:
    """The first second of the month that comes `months` after January of year 0."""
    return to_seconds((months // 12, months % 12 + 1, 1), calendar)


def months_later(time: int, counts: np.ndarray, calendar: str) -> np.ndarray:
    """Return the times that lie `counts` calendar months after `time`.

    The middle of a month gives middles. A time near a month's end keeps its distance from the end, so 31
    January gives 28 February. Any other time keeps its distance from the start.
    """
    date = to_dates(time, calendar)
    starts, ends = (
        np.array(
            [month_start(12 * date.year + date.month + n - before, calendar) for n in (0, *counts.tolist())]
        )
        for before in (1, 0)
    )
    if 2 * time == starts[0] + ends[0]:
        return (starts[1:] + ends[1:]) // 2
    is_near_end = time - starts[0] >= 28 * 86400 or ends[0] - time <= 86400
    return ends[1:] - (ends[0] - time) if is_near_end else starts[1:] + (time - starts[0])


def date_span(date: Date, calendar: str) -> tuple[int, int]:
    """The first second of a year, month, day or time, and the first one after it."""
    try:
        first = to_seconds(date.first, calendar)
    except ValueError:
        raise GridshardError(
            f"{date} does not exist in the {calendar} calendar. For a whole month, leave out the day."
        ) from None
    year, month = date.first[:2]
    if len(date.parts) <= 2:
        return first, month_start(12 * year + (month if len(date.parts) == 2 else 12), calendar)
    return first, first + (86400, 3600, 60, 1)[len(date.parts) - 3]


def steps_within(times: np.ndarray, period: Dates, calendar: str) -> slice:
    first = np.searchsorted(times, date_span(period.start, calendar)[0]) if period.start else None
    end = np.searchsorted(times, date_span(period.end, calendar)[1]) if period.end else None
    return slice(first, end)


def round_times(start: float, end: float, calendar: str | None, most: int = 8) -> dict[float, str]:
    """Return a few round times between `start` and `end`, with short labels, for a plot's ticks."""
    length = end - start
    if calendar is None:
        step = next(number for number in _ROUND_NUMBERS if length <= most * number)
        return {n: str(n) for n in range(-int(-start // step) * step, int(end) + 1, step)}
    if length <= most * _ROUND_SECONDS[-1]:
        step = next(
            seconds
            for seconds in _ROUND_SECONDS
            if length <= (most - 2) * seconds or seconds == _ROUND_SECONDS[-1]
        )
        times = range(-int(-start // step) * step, int(end) + 1, step)
        return {time: time_text(time, calendar).removesuffix(" 00:00" * (step >= 86400)) for time in times}
    first, last = (12 * date.year + date.month for date in to_dates(np.array([start, end]), calendar))
    step = next(
        count for count in (1, 2, 3, 6, *(12 * n for n in _ROUND_NUMBERS)) if last - first <= most * count
    )
    months = range(-(-first // step) * step, last, step)
    return {month_start(n, calendar): f"{n // 12:04}" + f"-{n % 12 + 1:02}" * (step < 12) for n in months}


def time_text(time: int, calendar: str | None) -> str:
    if calendar is None:
        return f"step {time}"
    return to_dates(int(time), calendar).isoformat(" ").removesuffix(":00")
