"""Finding the sources that some files make, and the keys that read each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.errors import Duplicates, GridshardError, UnlikeFiles, collected_warnings, listing
from gridshard.sources.conventions.roles import role_of
from gridshard.sources.conventions.tables.keys import NEEDS_KEYS
from gridshard.sources.files.columns import is_table
from gridshard.sources.files.header import Array, Header, Variable
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_files
from gridshard.sources.files.series import FileSeries
from gridshard.sources.formats import detect, format_named
from gridshard.sources.stamp import find_files
from gridshard.survey.ranges import ChannelRanges, measure_ranges, suspicious_values
from gridshard.threads import usable_cores


@dataclass
class Survey:
    """Files that make one source."""

    keys: dict[str, Any]  # the config keys of a source that reads the files
    headers: list[Header]
    problems: list[str]
    notes: list[str] = field(default_factory=list)
    series: FileSeries | None = None
    values: ChannelRanges | None = None


def survey(files: Sequence[str], storage_options: Sequence[str] = ()) -> list[Survey]:
    """Survey the files as one source, or as several if they cannot be one. The main source comes first.

    Each storage option is KEY=VALUE.
    """
    keys: dict[str, Any] = {"files": list(dict.fromkeys(files))}
    if any("=" not in option for option in storage_options):
        raise GridshardError("a storage option needs a key and a value, as in anon=true.")
    if storage_options:
        keys["storage_options"] = dict(option.split("=", 1) for option in storage_options)
    found = Survey(keys, *_scan(keys))
    if not found.headers:
        _try_guessed_columns(found)
    if found.headers and not any(header.variables or header.unusable for header in found.headers):
        if guess := _guess_bare(found.headers[0].file.path):
            keys |= guess
            found.headers, found.problems = _scan(keys)
            found.notes += _bare_note(found)
    elif advice := next((header.advice for header in found.headers if header.advice), None):
        keys |= advice
        found.headers, found.problems = _scan(keys)
    return _as_sources(found) if found.headers else [found]


def _scan(keys: dict[str, Any]) -> tuple[list[Header], list[str]]:
    return scan_files(validate(Source, keys), workers=usable_cores())


def _try_guessed_columns(found: Survey) -> None:
    """No file could be read, so they may be tables whose columns have no customary names."""
    if not found.problems or NEEDS_KEYS not in found.problems[0]:
        return
    from gridshard.survey.tables import guess_table  # imported late: pyarrow and pandas are slow to load

    if guess := guess_table(find_files(found.keys["files"])[0]):
        found.keys["table"] = guess
        found.headers, found.problems = _scan(found.keys)
        named = " and ".join(f"'{name}' for the {role}" for role, name in guess.items())
        found.notes.append(f"took the column {named}. That is a guess, which `init` writes into `table`.")


def _guess_bare(path: str) -> dict[str, Any]:
    list_arrays = getattr(format_named(detect(path)), "list_arrays", None)
    listed: list[Array] = list_arrays(path) if list_arrays else []
    arrays = [array for array in listed if 2 <= len(array.shape) <= 4 and array.dtype.kind in "iuf"]
    if not arrays:
        return {}
    array = max(arrays, key=lambda array: np.prod(array.shape, dtype=float))
    axes, shape = ["time", "y", "x"][-len(array.shape) :], array.shape
    named = [role_of(dim, None) for dim in array.dims] or [None] * len(shape)
    if len(shape) == 4:
        free = [n for n in (1, 0, 3) if named[n] != "time"]
        axes.insert(
            named.index("level") if "level" in named else min(free, key=lambda n: shape[n]), "channel"
        )
    if any(
        role not in (None, axis.replace("channel", "level")) for role, axis in zip(named, axes, strict=True)
    ):
        return {}  # the names of its dimensions contradict the guess
    dates = (
        array for array in listed if len(array.shape) == 1 and re.search("time|date", array.name.lower())
    )
    if len(shape) == 2 and any(array.shape[0] in shape for array in dates):
        return {}  # a table of times by sites
    return {"array": array.path or "/", "axes": axes}


def _bare_note(found: Survey) -> list[str]:
    assumed = any(variable.grid.periodic for header in found.headers[:1] for variable in header.variables)
    ending = ", and the grid is taken to be global with row 0 in the north: check both."
    return [
        f"'{found.keys['array']}' has no coordinates. Its axes, [{', '.join(found.keys['axes'])}], "
        f"are a guess from its shape{ending if assumed else ': check them.'}"
    ]


def _as_sources(found: Survey) -> list[Survey]:
    apart = _dated_constants(found.headers)
    if not apart:
        try:
            with collected_warnings() as warned:
                _merge(found)
            found.notes += warned
        except UnlikeFiles as error:
            apart = error.paths
            if all(header.file.path in apart for header in found.headers):
                found.problems.append(str(error))
                return [found]
    if not apart:
        return [found]
    sources = []
    for is_apart in False, True:
        headers = [header for header in found.headers if (header.file.path in apart) == is_apart]
        keys = found.keys | {"files": [header.file.path for header in headers]}
        sources += _as_sources(Survey(keys, headers, [] if is_apart else found.problems))
    if any(len(source.series or ()) > 1 for source in sources):
        for source in (
            source for source in sources if len(source.series or ()) == 1 and "constant" not in source.keys
        ):
            source.keys["constant"] = True
            source.notes.append(
                f"{listing(source.keys['files'], 3)}: one step only, so taken to be a constant."
            )
    return sorted(sources, key=lambda source: len(source.series or ()) == 1)


def _dated_constants(headers: Sequence[Header]) -> set[str]:
    """The files whose fields all have a single date in an archive of many, as ERA5's orography does."""

    def name_of(variable: Variable) -> tuple[str, bool]:
        return variable.path, bool(variable.levels and not variable.levels.incidental)

    dates: dict[tuple[str, bool], set[int]] = {}
    for variable in (variable for header in headers for variable in header.variables):
        if variable.time and variable.time.calendar:
            dates.setdefault(name_of(variable), set()).update(variable.time.values[:2].tolist())
    if all(len(own) == 1 for own in dates.values()):  # every field has one date, so each date is a source
        first = next(iter(dates.values()), None)
        later = {
            header.file.path
            for header in headers
            for variable in header.variables
            if dates.get(name_of(variable), first) != first
        }
        return later if len(later) < len(headers) else set()
    return {
        header.file.path
        for header in headers
        if max((len(dates.get(name_of(variable), ())) for variable in header.variables), default=0) == 1
    }


def _about_amounts(series: FileSeries) -> list[str]:
    notes: dict[str, dict[str, None]] = {}
    for channel in series.channels:
        quantity = channel.quantity
        if quantity.is_running:
            note = (
                "each value includes the steps before it. The transform `deaccumulate` gives a value for "
                "each step alone."
            )
        elif quantity.kind == "amount" and quantity.period is None:
            note = (
                "the files do not state the period of these amounts. A sum or a rate needs it, as in "
                "`treat_as: {NAME: {amount: 1h}}`; ERA5's is one hour, whichever hours were downloaded."
            )
        elif quantity.kind == "amount" and channel.lead is None:
            note = (
                "these are amounts per step. If you `resample` them, add them up with "
                "`variables: {NAME: sum}`."
            )
        else:
            continue
        notes.setdefault(note, {})[channel.variable] = None
    return [f"{listing(names)}: {note.replace('NAME', next(iter(names)))}" for note, names in notes.items()]


def _about_model_levels(series: FileSeries) -> list[str]:
    names = dict.fromkeys(channel.variable for channel in series.channels if channel.model_level)
    note = (
        f"{listing(names)}: on model levels, whose pressure and height differ from cell to cell, whatever "
        "their numbers suggest. The transform `to_levels` interpolates to fixed levels."
    )
    return [note] if names else []


def _merge(found: Survey) -> None:
    try:
        try:
            series = merge_headers(found.headers, validate(Source, found.keys))
            values = measure_ranges(series)  # two values for one station show only as they are read
        except Duplicates as error:
            if not error.fix:
                raise
            found.keys |= error.fix
            if any(map(is_table, found.headers)):  # a table settles its own repeats as it is scanned
                found.headers, _ = _scan(found.keys)
            series = merge_headers(found.headers, validate(Source, found.keys))
            if series.constant:
                raise
            written = ", ".join(f"`{key}: {str(value).lower()}`" for key, value in error.fix.items())
            found.notes.append(f"{error} `init` writes {written} for you.")
            values = measure_ranges(series)
        found.series, found.values = series, values
    except UnlikeFiles:
        raise
    except GridshardError as error:
        found.problems.append(str(error))
        return
    found.notes += _about_amounts(series) + _about_model_levels(series)
    if series.span and series.span.position == 1:
        found.notes.append(
            "each step is dated by the end of its interval, and belongs to the split, day and month of that "
            "interval. `stamps: start` dates it by the start."
        )
    found.notes += suspicious_values(series, found.values)
