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
    for keys in (each for each in _ATTRIBUTES if each[0] in texts):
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
    timed_files = {each.stored.file.path for each in variables if each.time}
    for each in variables:
        undated = each.time.calendar is None if each.time else each.stored.file.path not in timed_files
        if undated:
            files.setdefault((each.name, each.members, each.levels, each.leads), []).append(each)
    dated: set[int] = set()
    for own in files.values():
        dates = {each.attribute_date if not each.time or len(each.time.values) == 1 else None for each in own}
        # A few files with one date are duplicates. Many are of a run whose start they all give.
        if None not in dates and 2 * len(dates) > len(own) and (len(own) > 1 or own[0].time):
            dated.update(map(id, own))
        elif any(each.time for each in own):
            return list(variables)  # these steps stay undated, and could not be put in order with dated ones
    return [
        replace(each, time=Times(np.array([each.attribute_date], np.int64), "standard"))
        if id(each) in dated
        else each
        for each in variables
    ]
