"""Telling a forecast's start from its valid time, and filing its leads by either."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gridshard.errors import GridshardError
from gridshard.sources.conventions.times import counts_from_a_date
from gridshard.sources.files.header import Array, Layers, Variable

VALID_TIME = "valid_time"  # `axes` may name it, whether or not a file has such an array


def is_start(time_axis: Array) -> bool:
    standard = time_axis.text("standard_name")
    return standard == "forecast_reference_time" or (
        not standard and bool(re.search("init|ref|start", time_axis.name))
    )


def is_valid_time(time_axis: Array, others: Sequence[Array]) -> bool:
    """Whether a time coordinate beside a single lead is the valid time, which already includes that lead."""
    stated = time_axis.text("standard_name") == "time" or time_axis.name == "valid_time"
    return not is_start(time_axis) and (stated or any(map(is_start, others)))


def is_valid_time_of_leads(time_axis: Array, lead: Array, arrays: Sequence[Array]) -> bool:
    """Whether a time coordinate beside an axis of leads is the valid time.

    The name is not enough: many files call their forecast starts `time`, even in the standard name.
    """
    if is_start(time_axis):
        return False
    along_leads = [
        array for array in arrays if lead.dims[0] in array.dims and counts_from_a_date(array.text("units"))
    ]
    if along_leads:  # one of the two times varies with the lead, and the axis is the other
        return any(map(is_start, along_leads))
    words = f"{time_axis.name} {time_axis.text('long_name')}".lower()
    by_cf = (time_axis.text("standard_name"), lead.text("standard_name")) == ("time", "forecast_period")
    return ("valid" in words or by_cf) and not re.search("init|ref|start", words)


def by_start(variable: Variable, time_name: str) -> list[Variable]:
    """Split a variable that is dated by valid time into one per lead, each dated by its start."""
    times, leads = variable.time, variable.leads
    assert times is not None and leads is not None
    keep = f"To date it by the valid time instead, set `axes: {{time: {time_name}}}`."
    if times.calendar is None or leads.units != "s":
        raise GridshardError(
            f"'{time_name}' is its valid time, but the forecasts' start times cannot be worked out. {keep}"
        )
    note = (
        f"'{time_name}' is its valid time, so each value is dated by its forecast's start, which is the "
        f"valid time minus the lead. {keep}"
    )
    return [
        replace(
            variable,
            time=replace(times, values=times.values - int(lead)),
            leads=replace(leads, values=(lead,), first=n),
            notes=(*variable.notes, note),
        )
        for n, lead in enumerate(leads.values)
    ]


def by_valid_time(variable: Variable, may_overlap: bool) -> list[Variable]:
    """Split a forecast into one variable per lead, each dated by its valid times.

    The longest lead comes first, so that `duplicates: last` takes the newest forecast for each time.
    """
    times, leads = variable.time, variable.leads
    assert times is not None and leads is not None
    if times.calendar is None or leads.units != "s":
        raise GridshardError(
            "its valid times cannot be worked out: that takes starts with dates, and leads in hours or days. "
            f"Remove `time: {VALID_TIME}` from `axes`."
        )
    # Nothing has fallen yet at lead 0, and those zeros must not replace the rain of the forecast before.
    skips_start = may_overlap and (variable.quantity.kind == "amount" or variable.quantity.is_running)
    return [
        replace(
            variable,
            time=replace(times, values=times.values + int(lead), intervals=None),
            leads=Layers((0.0,), "s", incidental=True, first=n),
            intervals=None if variable.intervals is None else variable.intervals - int(lead),
        )
        for n, lead in sorted(enumerate(leads.values), key=lambda pair: pair[1], reverse=True)
        if lead or not skips_start
    ]
