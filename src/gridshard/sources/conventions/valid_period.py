"""A store whose time axis is longer than its data. ARCO-ERA5's runs from 1900 to 2050."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gridshard.config.values import Date
from gridshard.errors import GridshardError
from gridshard.sources.calendars import date_span
from gridshard.sources.files.header import Header, Times, attribute_text
from gridshard.sources.remote_stores import STOPS

_START = "valid_time_start"
_FAR = 2**62


def within_valid_period(header: Header, attrs: Mapping[str, Any]) -> Header:
    """Limit each time axis to the store's `valid_time_start` and stop attributes. The last day is included.

    An axis that lies wholly outside that period is left alone, since xarray copies attributes to whatever is
    made from a store.
    """
    if attrs.keys().isdisjoint([_START, *STOPS]):
        return header
    axes = {
        id(variable.time): variable.time
        for variable in header.variables
        if variable.time and not variable.leads
    }

    @functools.cache
    def bounded(axis: int) -> Times:
        times = axes[axis]
        firsts = [first for first, _ in _spans(attrs, [_START], times.calendar)]
        ends = [end for _, end in _spans(attrs, STOPS, times.calendar)]
        result = replace(times, valid=(min(firsts, default=-_FAR), max(ends, default=_FAR)))
        return result if 0 < len(result.valid_positions) < len(times.values) else times

    variables = (
        replace(own, time=bounded(id(own.time))) if id(own.time) in axes else own for own in header.variables
    )
    return replace(header, variables=tuple(variables))


def _spans(attrs: Mapping[str, Any], names: Iterable[str], calendar: str | None) -> list[tuple[int, int]]:
    spans = []
    for name in (name for name in names if name in attrs):
        try:
            spans += [date_span(Date.parse(attribute_text(attrs[name])), calendar)] if calendar else []
        except (ValueError, GridshardError):  # it is no date, so the attribute means something else here
            continue
    return spans
