"""Dating files of one step by a global attribute, such as `time_coverage_start`."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.config.values import Date
from gridshard.sources.files.header import Times, Variable, attribute_text

# ACDD's attribute, and then NASA's, GHRSST's and the satellite facilities' older ones. Some split the date
# from the clock.
_ATTRIBUTES = (
    ("time_coverage_start",),
    ("rangebeginningdate", "rangebeginningtime"),
    ("begindate", "begintime"),
    ("start_date", "start_time"),
    ("start_time",),
    ("image_acquisition_time",),
)


def attribute_date(attrs: Mapping[str, Any]) -> int | None:
    """The start of a file's period in seconds since 1970, if an attribute gives it with the year first."""
    texts = {key.lower(): value for key, value in attrs.items()}
    for keys in (keys for keys in _ATTRIBUTES if keys[0] in texts):
        parts = [re.sub(r"\s*(UTC|GMT)$", "", attribute_text(texts[key])) for key in keys if key in texts]
        if moment := _parse("T".join(parts)) or _parse(parts[0]):
            return round(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp())
    return None


def _parse(text: str) -> datetime.datetime | None:
    with suppress(ValueError):
        if ordinal := re.fullmatch(r"(\d{4}-\d{3})(T.*)?", text):  # the day of the year
            text = f"{datetime.datetime.strptime(ordinal[1], '%Y-%j').date()}{ordinal[2] or ''}"
        return datetime.datetime.fromisoformat(re.sub(r"^(\d{8})(?=\d)", r"\1T", text))
    with suppress(ValueError):  # a month or a year, or numbers without leading zeros
        year, month, day, hour, minute, second = Date.parse(text if len(text) >= 4 else "").first
        return datetime.datetime(year, month, day, hour, minute, second)
    return None


def date_by_attributes(variables: Sequence[Variable]) -> list[Variable]:
    """Give the attribute's date to each variable that has none, where those dates tell its files apart.

    A variable without a time axis that only one file has stays a constant, as a land mask must.
    """
    files: dict[object, list[Variable]] = {}
    timed_files = {variable.stored.file.path for variable in variables if variable.time}
    for variable in variables:
        undated = (
            variable.time.calendar is None if variable.time else variable.stored.file.path not in timed_files
        )
        if undated:
            files.setdefault((variable.name, variable.members, variable.levels, variable.leads), []).append(
                variable
            )
    dated: set[int] = set()
    for own in files.values():
        dates = {
            variable.attribute_date if not variable.time or len(variable.time.values) == 1 else None
            for variable in own
        }
        # If a few files share a date, they are duplicates. If most do, the attribute is the start of the
        # model run, and dates none of them.
        if None not in dates and 2 * len(dates) > len(own) and (len(own) > 1 or own[0].time):
            dated.update(map(id, own))
        elif any(variable.time for variable in own):
            return list(variables)  # these steps stay undated, and could not be put in order with dated ones
    return [
        replace(variable, time=Times(np.array([variable.attribute_date], np.int64), "standard"))
        if id(variable) in dated
        else variable
        for variable in variables
    ]
