"""Decoding a time coordinate's numbers or text into whole seconds since 1970."""

import re

import numpy as np

from gridshard.config.values import Date
from gridshard.sources.calendars import calendar_named, month_start, to_seconds
from gridshard.sources.conventions.leap_seconds import without_leap_seconds
from gridshard.sources.files.header import Times
from gridshard.units import SECONDS, by_spelling

_UNITS = SECONDS | by_spelling(
    {
        1e-3: "ms msec msecs millisecond milliseconds",
        1e-6: "us microsecond microseconds",
        1e-9: "ns nanosecond nanoseconds",
        365 * 86400: "common_year common_years",
    }
)
_MONTHS = {"month": 1, "months": 1, "year": 12, "years": 12, "yr": 12}
_SINCE = re.compile(
    r"(?P<unit>\w+)\s+(?:since|after|from)\s+(?P<year>-?\d{1,5})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?"
    r"(?:[\sT_]+(\d\d?)(?::(\d\d?)(?::(\d\d?)(?P<fraction>\.\d*)?)?)?)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?:\s*(?P<sign>[+-])|\s+)(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?",
    re.IGNORECASE,
)
_ROUND_STEPS = (86400, 43200, 21600, 10800, 3600, 1800, 900, 600, 300, 60, 30, 10)
_MOST_SECONDS = 2e5 * 365 * 86400  # cftime counts microseconds in 64 bits


def counts_from_a_date(units: str) -> bool:
    return bool(re.search(r"\w\s+(since|after|from)\s+-?\d|\sas %Y", units, re.IGNORECASE))


def unit_seconds(units: str) -> float | None:
    return _UNITS.get(units.lower())


def decode_times(values: np.ndarray, units: str, calendar_name: str, name: str = "time") -> Times:
    """Decode a time coordinate. Numbers that give no dates are kept as they are, to order the steps."""
    calendar = calendar_named(calendar_name)
    try:
        if calendar is None:
            raise ValueError(f"its calendar, '{calendar_name}', is not one of CF's")
        if values.dtype.kind not in "iuf":
            seconds = np.array([to_seconds(Date.parse(text).first, calendar) for text in values.tolist()])
        elif _look_like_yyyymmdd(values, units, name):
            seconds = _from_yyyymmdd(values, calendar)
        else:
            seconds = _from_counts(values, units, calendar, leap_seconds=calendar_name.lower() == "utc")
    except (ValueError, OverflowError) as error:
        why = f"'{name}' gives no dates: {str(error).rstrip('.')}"
        if values.dtype.kind in "iuf":
            return Times(values.astype(np.float64), units=units, why_undated=why)
        return Times(np.arange(len(values)), why_undated=why)
    return Times(seconds.astype(np.int64), calendar)


def _look_like_yyyymmdd(values: np.ndarray, units: str, name: str) -> bool:
    unstated = units.lower() in ("", "yyyymmdd") or (name == "date" and not counts_from_a_date(units))
    return "%Y%m%d" in units or (unstated and 1e7 < values.min() <= values.max() < 1e8)


def _from_yyyymmdd(values: np.ndarray, calendar: str) -> np.ndarray:
    """Decode numbers such as 20010131.25, which CDO and the Copernicus Climate Data Store write."""
    days = np.floor(values).astype(np.int64)
    starts = [to_seconds((day // 10000, day // 100 % 100, day % 100), calendar) for day in days.tolist()]
    return np.array(starts) + np.rint((values - days) * 86400)


def _with_separators(units: str) -> str:
    """Write out a date such as 20000101, and a clock such as 0600 after it, as UDUNITS reads them."""
    units = re.sub(r"(?<=\s)(\d{4})(\d\d)(\d\d)(?=$|[\sT])", r"\1-\2-\3", units)
    return re.sub(
        r"(\d[-/]\d\d?[-/]\d\d?[\sT_]+)(\d\d)(\d\d?)(\d\d?)?(?![\d:])",
        lambda match: f"{match[1]}{match[2]}:{match[3]}:{match[4] or 0}",
        units,
    )


def _from_counts(values: np.ndarray, units: str, calendar: str, leap_seconds: bool) -> np.ndarray:
    match = _SINCE.fullmatch(_with_separators(units))
    day_first = re.search(r"\s\d\d?[-/]\d\d?[-/]\d{3}", units)
    if not match or day_first or match["unit"].lower() not in _UNITS | _MONTHS:
        raise ValueError(f"its units, '{units}', are not like 'hours since 1970-01-01'")
    given = [int(part) for part in match.groups()[1:7] if part is not None]
    parts = [*given, *(0, 1, 1, 0, 0, 0)[len(given) :]]
    if parts[0] < 0 and calendar in ("standard", "julian"):
        parts[0] += 1  # in units of these calendars, 1 BC is year -1, and there is no year 0
    try:
        origin = to_seconds(parts, calendar)
    except ValueError:
        raise ValueError(f"its units, '{units}', count from a day that does not exist") from None
    zone = int(match["hours"] or 0) * 3600 + int(match["minutes"] or 0) * 60
    unit = match["unit"].lower()
    length = _UNITS.get(unit) or _MONTHS[unit] * 31 * 86400
    counts = values.astype(np.float64)
    if abs(origin) + np.abs(counts).max() * length > _MOST_SECONDS:
        raise ValueError("its values lie over 200,000 years away")
    if unit in _MONTHS:
        seconds = _from_months(
            counts * _MONTHS[unit], _rounding_error(values) * _MONTHS[unit], parts, calendar
        )
    else:
        seconds = origin + counts * length + float("0" + (match["fraction"] or ""))
    zone = -zone if match["sign"] == "-" else zone
    seconds = snap(seconds - zone, _rounding_error(values) * length)
    return without_leap_seconds(seconds, origin - zone) if leap_seconds else seconds


def _from_months(months: np.ndarray, slack: float, origin: list[int], calendar: str) -> np.ndarray:
    """Decode months since `origin` as calendar months. A fraction is of the month in which it falls."""
    months = np.where(np.abs(months - np.rint(months)) <= slack + 1e-6, np.rint(months), months)
    first = origin[0] * 12 + origin[1] - 1
    whole = np.floor(months).astype(np.int64)
    starts, ends = (
        np.array([month_start(first + n + more, calendar) for n in whole.tolist()]) for more in (0, 1)
    )
    into_month = to_seconds(origin, calendar) - month_start(first, calendar)
    last_day = ends - starts - 86400 + into_month % 86400  # 31 January plus a month is in February
    return starts + np.minimum(into_month, last_day) + (months - whole) * (ends - starts)


def _rounding_error(values: np.ndarray) -> float:
    """How far storing them as floats may have moved these numbers."""
    if values.dtype.kind != "f":
        return 0.0
    # A float64 file is often a copy of a float32 one.
    was_single = values.dtype.itemsize == 4 or (
        np.array_equal(values, values.astype(np.float32)) and not np.array_equal(values, np.rint(values))
    )
    return float(np.spacing(np.abs(values).max().astype(np.float32 if was_single else np.float64)))


def snap(seconds: np.ndarray, slack: float) -> np.ndarray:
    """Undo float rounding: move the times onto the roundest step that all of them are within `slack` of."""
    if slack > 0.5 and (seconds % 300).any():  # times all on multiples of 5 minutes are taken as exact
        for step in _ROUND_STEPS:
            # Any number is within the slack of a step that fine, so a match would prove nothing.
            if step > slack * 1.05:
                snapped = np.rint(seconds / step) * step
                if np.abs(snapped - seconds).max() <= slack * 0.51:
                    return snapped
        for step in _ROUND_STEPS:  # regular, but off the hour, or rounded more than once
            apart = np.rint((seconds - seconds[0]) / step) * step
            origins = seconds - apart
            if step > 4 * slack and np.ptp(origins) <= 2 * slack:
                middle = np.array([(origins.min() + origins.max()) / 2])
                round_origins = (
                    np.rint(middle / round_step) * round_step for round_step in (*_ROUND_STEPS, 1)
                )
                return apart + next(origin for origin in round_origins if abs(origin - middle) <= slack)
    return np.rint(seconds)
