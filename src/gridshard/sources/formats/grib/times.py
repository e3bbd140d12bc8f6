"""The time and the lead that a GRIB message gets in its source."""

from dataclasses import dataclass, replace
from typing import Any, Self

import eccodes

from gridshard.config.source import Axes
from gridshard.errors import GridshardError
from gridshard.sources.calendars import month_start, to_dates, to_seconds
from gridshard.sources.conventions.mrms import is_mrms
from gridshard.units import duration_text

CALENDAR = "proleptic_gregorian"
# A seasonal forecast's members start on different days, and its months differ in length.
SEASONAL_AXES = {"time": "indexing_time", "lead": "forecastMonth"}
AXIS_NAMES = frozenset(["time", "valid_time", "step", "number", *SEASONAL_AXES.values()])
# Where the common product templates have the date on which their period ends.
PERIOD_ENDS = {8: 34, 11: 37}

# ECMWF's reanalyses file their accumulations as short forecasts, which users read as a time series.
_REANALYSES = {"ea", "e5", "l5", "ei", "e4", "e2", "ep", "rr"}
_MONTHLY_MEANS_OF_DAYS = {"moda", "edmo", "wamd", "ewmo", "msdc"}  # ECMWF's streams
_SECOND = (13, 254)  # GRIB's codes for the second as a unit of time
_MINUTES = (0, 14, 15)  # GRIB's codes for a minute, a quarter of an hour and half an hour
_CALENDAR_UNITS = (3, 4, 5, 6, 7)  # from a month to a century
_FIXED_UNITS = (1, 2, 10, 11, 12, *_MINUTES, *_SECOND)
_FORECASTS = ("fc", "cf", "pf")  # ECMWF's types
_DAY = 86400


@dataclass(frozen=True, slots=True)
class Clock:
    """All that a message says of time."""

    start: int
    valid: int
    step_type: str
    steps: tuple[int, int] | None  # the start and the end of a statistic's period, in seconds from `start`
    has_many_periods: bool
    indexing: tuple[int, int] | None  # the date and the time of a seasonal forecast's nominal start
    forecast_month: int
    mars_class: str
    mars_stream: str
    mars_type: str
    is_movable: bool  # changing the date or lead shifts `start` and `valid` by as much, and nothing else

    def moved(self, by_date: int, by_lead: int) -> Self:
        return replace(self, start=self.start + by_date, valid=self.valid + by_date + by_lead)


@dataclass(frozen=True)
class Timing:
    time: int
    lead: int  # in seconds, or in months if `axes` asks for that
    forecast_lead: int  # from the forecast's start, whichever time the message is filed at
    period: str  # what a statistic is taken over; "" for an instant
    is_a_month: bool = False  # the period is a calendar month, from the forecast's start
    length: int = 0  # of the period, in seconds. It ends at the valid time


def clock_of(message: Any) -> Clock:
    unit = message.message_get("indicatorOfUnitOfTimeRange", int, None)
    start, valid = _start_and_valid_time(message, unit)
    step_type, indexing_date = message.get("stepType", "instant"), message.get("indexingDate")
    # ecCodes takes the valid time from the period's last date. descriptions.py moves that in two templates.
    states_end = message["edition"] == 2 and message.get("yearOfEndOfOverallTimeInterval") is not None
    is_fixed = states_end and message.message_get("productDefinitionTemplateNumber", int) not in PERIOD_ENDS
    month = message.get("forecastMonth")
    return Clock(
        start,
        valid,
        step_type,
        None if step_type == "instant" else _steps_in_seconds(message),
        message.get("numberOfTimeRanges", 0) > 1,
        (indexing_date, message.message_get("indexingTime", int, 0)) if indexing_date else None,
        month or 0,
        message.get("marsClass", ""),
        message.get("marsStream", ""),
        message.get("marsType", ""),
        is_movable=not is_fixed and month is None and unit not in _CALENDAR_UNITS,
    )


def timing_of(clock: Clock, axes: Axes) -> Timing:
    start, valid, steps = clock.start, clock.valid, clock.steps
    if clock.mars_stream in _MONTHLY_MEANS_OF_DAYS and not axes.time:
        # Means of accumulations are dated by their first forecast, which starts on the day before the month.
        return Timing(_month_around(start + _DAY)[0], 0, 0, "")

    time = start
    if axes.time == "valid_time" or is_filed_by_valid_time(clock, axes):
        time = valid
    elif axes.time == "indexing_time" and clock.indexing:
        time = _moment(*clock.indexing)
    if axes.lead == "forecastMonth":
        return Timing(time, clock.forecast_month or _months_ahead(time, valid), valid - start, "")
    if not steps:
        return Timing(time, valid - time, valid - start, "")
    if steps[0]:
        length = steps[1] - steps[0]
        period = "1month" if 28 * _DAY <= length <= 31 * _DAY else duration_text(length)
        return Timing(time, valid - time, valid - start, f"over{period}", length=length)
    first, end = _month_around(start) if valid - start > 27 * _DAY else (None, 0)
    # A mean of many short forecasts ends with the last of them.
    slack = _DAY if clock.has_many_periods else 0
    is_a_month = start == first and abs(valid - end) <= slack
    return Timing(time, valid - time, valid - start, "fromstart", is_a_month, steps[1])


def is_filed_by_valid_time(clock: Clock, axes: Axes) -> bool:
    """Whether a message is dated by its valid time by default, as those of ECMWF's reanalyses are."""
    return not axes.time and clock.mars_class in _REANALYSES


def is_empty_start(clock: Clock, axes: Axes, is_amount: bool) -> bool:
    """Whether a message is a forecast's total or extreme at lead 0, in a source dated by valid time.

    Such a message covers no time. Its zeros would be taken for the weather at the forecast's start.
    """
    by_valid_time = axes.time == "valid_time" or is_filed_by_valid_time(clock, axes)
    if not by_valid_time or clock.valid != clock.start or clock.mars_stream in _MONTHLY_MEANS_OF_DAYS:
        return False
    if clock.steps:
        return (
            clock.steps == (0, 0) and clock.step_type in ("accum", "min", "max") and clock.mars_type != "an"
        )
    return is_amount and clock.mars_type in _FORECASTS  # in GRIB 1, ECMWF states no period for its totals


def _moment(day: int, clock: int) -> int:
    return to_seconds((day // 10000, day // 100 % 100, day % 100, clock // 100, clock % 100), CALENDAR)


def _start_and_valid_time(message: Any, unit: int | None) -> tuple[int, int]:
    second = message.get("second", 0)
    if 0 < second < 60:  # ecCodes' `dataTime` and `validityTime` drop seconds, and print an error
        start = _moment(message["dataDate"], message["hour"] * 100 + message["minute"])
        start += 0 if is_mrms(message.message_get("centre", int), message.get("discipline")) else second
    else:
        start = _moment(message["dataDate"], message["dataTime"])
    if unit is None:  # an observation, such as a satellite's image
        return start, start
    if unit not in (*_FIXED_UNITS, *_CALENDAR_UNITS):  # ecCodes would hang computing the valid time
        if any(message.get(key) for key in ("forecastTime", "P1", "P2", "lengthOfTimeRange")):
            raise GridshardError(f"a message's lead has no known unit (code {unit}). Correct the file.")
        return start, start
    if 0 < second < 60 or unit in _SECOND:
        return start, start + (_steps_in_seconds(message) or (0, 0))[1]
    if unit in _MINUTES and message["edition"] == 1:  # or ecCodes prints that the lead is no whole hour
        eccodes.codes_set(message.codes_id, "stepUnits", "m")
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
