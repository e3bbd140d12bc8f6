"""The times of a table's rows. A date that could be read in two ways is refused."""

import contextlib
import functools
import re
from typing import Any

import numpy as np
import pandas
import pyarrow
import pyarrow.compute

from gridshard.config.source import Table
from gridshard.errors import GridshardError
from gridshard.sources.conventions.tables.cells import Cells, distinct_texts, first_row

_YEAR_LAST = r"^(\d\d?)[./ -] ?(\d\d?)[./ -] ?(\d{4})(?!\d)"
_MONTH = r"(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*\.?"
_ZONE = r"(?:Z|[+-]\d\d(?::?\d\d)?)"
_CLOCK = rf"(?:,?[ T]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)? ?{_ZONE}?)?"
# pandas makes a guess at nearly any text, so it gets only the forms that have one meaning.
_ISO = (
    rf"\d{{4}}(?:-\d\d?)?|\d{{4}}-\d\d?-\d\d?"
    rf"(?:[ T](?:\d\d?:\d\d?(?::\d\d(?:\.\d+)?)?|(?:\d\d){{1,3}}) ?{_ZONE}?)?"
)
_SPELLED_OUT = (
    rf"(?:[A-Z]+DAY, |[A-Z]{{3}}, )?(?:\d{{4}}-\d\d?-\d\d?|\d\d?\.?[ -]?{_MONTH}[ -]?\d{{4}}"
    rf"|{_MONTH} \d\d?(?:ST|ND|RD|TH)?,? \d{{4}}){_CLOCK}"
)
_REWRITTEN = (
    (r"\s+", " "),
    (r" ?(?:UTC|GMT)(?=[+-])| ?(?:UTC|GMT|Z)$", ""),
    (r"(?<=:\d\d) ?([+-])(\d)$", r"\g<1>0\2"),
    (r"^((?:1[6-9]|2[01])\d\d)(\d\d)(\d\d)(?!\d)", r"\1-\2-\3"),
    (r"^((?:1[89]|2[01])\d\d)(\d\d)(\d\d)(?=(?:\d\d){1,3}$)", r"\1-\2-\3T"),
    (r"^(\d{4})[./ ](\d\d?)[./ ](\d\d?)(?!\d)", r"\1-\2-\3"),
    (r"^(\d{4})[./ ](\d\d?)$", r"\1-\2"),
    (r"(?<=-\d\d) (\d\d?) (\d\d?)$|(?<=-\d) (\d\d?) (\d\d?)$", r" \1\3:\2\4"),
    (r"^(\d{4}-\d\d?-\d\d?) (\d\d?)$", r"\1 \2:00"),
)
_END_OF_DAY = r"(?<=[ T])24(?=(?::?00){0,2}$)"


def read_times(cells: Cells, settings: Table) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times in seconds since 1970, ascending, and the position of each row's among them."""
    columns = [cells.columns[name] for name in cells.keys.time]
    if len(columns) > 1:
        parts = (texts.take(codes) for texts, codes in map(distinct_texts, columns))
        columns = [pyarrow.chunked_array([pyarrow.compute.binary_join_element_wise(*parts, " ")])]
    is_typed = pyarrow.types.is_temporal(columns[0].type)
    if pyarrow.types.is_timestamp(columns[0].type):  # Arrow keeps them in UTC, whatever their zone
        columns = [columns[0].cast(pyarrow.timestamp(columns[0].type.unit))]
    distinct, codes = distinct_texts(columns[0])
    if not settings.time and not is_typed:
        _check_is_no_clock(distinct, cells)
    seconds = None if settings.time_format and not is_typed else _strict_iso(distinct)
    if seconds is None:
        seconds = _any_times(distinct, codes, cells, settings)
    if (is_unknown := np.isnan(seconds)).any():
        row = first_row(is_unknown, codes)
        text = distinct[codes[row]].as_py()
        raise GridshardError(
            f"{cells.where(row)} has '{text[:40]}' in '{' and '.join(cells.keys.time)}', which is not a "
            "time, or is ambiguous. Correct it. If all times are written that way, give their form, as in "
            "`table: {time_format: '%d/%m/%y %H:%M'}`."
        )
    times, positions = np.unique(np.rint(seconds).astype(np.int64), return_inverse=True)
    return times, positions.astype(np.int32)[codes]


def _check_is_no_clock(distinct: Any, cells: Cells) -> None:
    """Beside a column of years, the time 1800 is six in the evening, and not a year."""
    date = [name for name in cells.columns if name.casefold() in ("year", "month", "day")]
    lengths = pyarrow.compute.utf8_length(distinct).to_numpy()
    if date and len(cells.keys.time) == 1 and lengths.max(initial=0) <= len("18:00"):
        raise GridshardError(
            f"its column '{cells.keys.time[0]}' holds no dates. List all the columns that make up the time, "
            f"as in `table: {{time: [{', '.join([*date, *cells.keys.time])}]}}`."
        )


def _strict_iso(distinct: Any) -> np.ndarray | None:
    """Parse ISO 8601 times with Arrow, which is much faster than pandas.

    Return None unless all are valid, and either all or none have a time zone.
    """
    for zone in None, "UTC":
        with contextlib.suppress(pyarrow.ArrowInvalid):
            return distinct.cast(pyarrow.timestamp("us", zone)).cast(pyarrow.int64()).to_numpy() / 1e6
    return None


def _any_times(distinct: Any, codes: np.ndarray, cells: Cells, settings: Table) -> np.ndarray:
    texts = pandas.Series(distinct.to_pylist(), dtype=object)
    if settings.time_format:
        seconds = _seconds(texts, settings.time_format)
        # One of a source's files may have ISO dates in place of that form.
        if not np.isnan(seconds).all() or not texts.str.match(r"\d{4}-").all():
            return seconds
    return _usual_times(_year_first(texts.str.upper(), codes, cells, settings.day_first))


def _year_first(texts: Any, codes: np.ndarray, cells: Cells, day_first: bool | None) -> Any:
    """Turn 31/01/2020 into 2020-01-31. A number over 12 shows where all the file's dates have their day."""
    first, second = texts.str.extract(_YEAR_LAST)[[0, 1]].astype(float).to_numpy().T
    if day_first is None:
        votes = (first > 12).sum() - (second > 12).sum()
        if not votes and (is_open := np.abs(first - second) > 0).any():
            row = first_row(is_open, codes)
            raise GridshardError(
                f"{cells.where(row)} has the date '{texts[codes[row]]}', in which the day or the month could "
                "come first. Set `table: {day_first: true}` or `false`."
            )
        day_first = votes > 0
    return texts.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)


def _usual_times(texts: Any) -> np.ndarray:
    texts = functools.reduce(lambda own, rule: own.str.replace(*rule, regex=True), _REWRITTEN, texts)
    ends_day = texts.str.contains(_END_OF_DAY).to_numpy(bool)
    texts = texts.str.replace(_END_OF_DAY, "00", regex=True)
    seconds = _seconds(texts.where(texts.str.fullmatch(_ISO), ""), "ISO8601")
    # An invalid month, as in 2020-13-01 3:00 PM, must not be read as a day.
    is_spelled_out = np.isnan(seconds) & texts.str.fullmatch(_SPELLED_OUT).to_numpy(bool)
    is_spelled_out &= ~texts.str.match(r"\d{4}-(1[3-9]|[2-9]\d)").to_numpy(bool)
    seconds[is_spelled_out] = _seconds(texts[is_spelled_out], "mixed")
    return seconds + 86400 * ends_day


def _seconds(texts: Any, form: str) -> np.ndarray:
    """Parse times into seconds since 1970, with NaN where a text does not fit `form`.

    Times with a zone are parsed separately, since pandas 2 would apply their zone to the others.
    """
    seconds = np.full(len(texts), np.nan)
    has_zone = texts.str.contains(rf"[:T][\d.]+(?: ?[AP]M)? ?{_ZONE}$").to_numpy(bool)
    for chosen in has_zone, ~has_zone:
        try:
            moments = pandas.to_datetime(texts[chosen], format=form, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise GridshardError(f"`time_format` cannot be used ({error}). Correct it.") from None
        since = moments.dt.tz_localize(None).to_numpy("M8[ms]") - np.datetime64(0, "ms")
        seconds[chosen] = since / np.timedelta64(1, "s")
    return seconds
