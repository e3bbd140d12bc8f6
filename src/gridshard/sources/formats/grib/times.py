"""The time and the lead at which a GRIB message is filed."""

from dataclasses import dataclass
from typing import Any

import eccodes

from gridshard.config.source import Axes
from gridshard.sources.calendars import month_start, to_dates, to_seconds
from gridshard.sources.conventions.mrms import is_mrms
from gridshard.units import duration_text

CALENDAR = "proleptic_gregorian"
# A seasonal forecast's members start on different days, and its months differ in length.
SEASONAL_AXES = {"time": "indexing_time", "lead": "forecastMonth"}
AXIS_NAMES = frozenset(["time", "valid_time", "step", "number", *SEASONAL_AXES.values()])

# ECMWF's reanalyses file their accumulations as short forecasts, which users read as a time series.
_REANALYSES = {"ea", "e5", "l5", "ei", "e4", "e2", "ep", "rr"}
_MONTHLY_MEANS_OF_DAYS = {"moda", "edmo", "wamd", "ewmo", "msdc"}  # ECMWF's streams
_SECOND = (13, 254)  # its codes as a unit of time
_DAY = 86400


@dataclass(frozen=True)
class Timing:
    time: int
    lead: int  # in seconds, or in months if `axes` asks for that
    forecast_lead: int  # from the forecast's start, whichever time the message is filed at
    period: str  # what a statistic is taken over; "" for an instant
    is_a_month: bool = False  # the period is a calendar month, from the forecast's start
    length: int = 0  # of the period, in seconds. It ends at the valid time


def timing_of(message: Any, axes: Axes) -> Timing:
    start, valid = _start_and_valid_time(message)
    if message.get("marsStream") in _MONTHLY_MEANS_OF_DAYS and not axes.time:
        # Means of accumulations are dated by their first forecast, which starts on the day before the month.
        return Timing(_month_around(start + _DAY)[0], 0, 0, "")

    time = start
    if axes.time == "valid_time" or is_filed_by_valid_time(message, axes):
        time = valid
    elif axes.time == "indexing_time" and message.get("indexingDate"):
        time = _moment(message["indexingDate"], message.message_get("indexingTime", int))
    if axes.lead == "forecastMonth":
        return Timing(time, message.get("forecastMonth") or _months_ahead(time, valid), valid - start, "")
    steps = None if message.get("stepType", "instant") == "instant" else _steps_in_seconds(message)
    if not steps:
        return Timing(time, valid - time, valid - start, "")
    if steps[0]:
        length = steps[1] - steps[0]
        period = "1month" if 28 * _DAY <= length <= 31 * _DAY else duration_text(length)
        return Timing(time, valid - time, valid - start, f"over{period}", length=length)
    first, end = _month_around(start) if valid - start > 27 * _DAY else (None, 0)
    # A mean of many short forecasts ends with the last of them.
    slack = _DAY if message.get("numberOfTimeRanges", 0) > 1 else 0
    is_a_month = start == first and abs(valid - end) <= slack
    return Timing(time, valid - time, valid - start, "fromstart", is_a_month, steps[1])


def is_filed_by_valid_time(message: Any, axes: Axes) -> bool:
    """Whether it is so by default."""
    return not axes.time and message.get("marsClass") in _REANALYSES


def _moment(day: int, clock: int) -> int:
    return to_seconds((day // 10000, day // 100 % 100, day % 100, clock // 100, clock % 100), CALENDAR)


def _start_and_valid_time(message: Any) -> tuple[int, int]:
    second = message.get("second", 0)
    if 0 < second < 60:  # ecCodes' `dataTime` and `validityTime` drop seconds, and print an error
        start = _moment(message["dataDate"], message["hour"] * 100 + message["minute"])
        start += 0 if is_mrms(message.message_get("centre", int), message.get("discipline")) else second
    else:
        start = _moment(message["dataDate"], message["dataTime"])
    unit = message.message_get("indicatorOfUnitOfTimeRange", int, None)
    if unit is None:  # an observation, such as a satellite's image
        return start, start
    if 0 < second < 60 or unit in _SECOND:
        return start, start + (_steps_in_seconds(message) or (0, 0))[1]
    return start, _moment(message["validityDate"], message["validityTime"])


def _steps_in_seconds(message: Any) -> tuple[int, int] | None:
    """The start and the end of the message's period, counted from the forecast's start."""
    handle = message.codes_id
    try:
        eccodes.codes_set(handle, "stepUnits", "s")
        return eccodes.codes_get(handle, "startStep", int), eccodes.codes_get(handle, "endStep", int)
    except eccodes.GribInternalError:  # a period that ecCodes cannot work out, such as a climatology's
        return None


def _month_around(time: int) -> tuple[int, int]:
    date = to_dates(time, CALENDAR)
    months = 12 * date.year + date.month - 1
    return month_start(months, CALENDAR), month_start(months + 1, CALENDAR)


def _months_ahead(start: int, valid: int) -> int:
    """Count as ECMWF does: the mean that is valid at the end of the start's own month is month 1."""
    first, last = to_dates(start, CALENDAR), to_dates(valid - _DAY, CALENDAR)
    return 12 * (last.year - first.year) + last.month - first.month + 1
