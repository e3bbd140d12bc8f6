"""GRIB 1 and 2, through cfgrib's message layer.

cfgrib's datasets would index the whole file again in every job, or write an index beside it. Here the
scan notes where each message starts, and a job reads only its own.
"""

import os
import threading
from collections import Counter
from dataclasses import dataclass
from typing import Any

import eccodes
import numpy as np
from cfgrib import messages

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError
from gridshard.sources.calendars import time_text, to_seconds
from gridshard.sources.coordinates import check_frame, geographic_grid
from gridshard.sources.formats import Box
from gridshard.sources.grid import Grid
from gridshard.sources.header import Header, Layers, Stored, Times, Variable
from gridshard.sources.stamp import Stamp

_CALENDAR = "proleptic_gregorian"
# ECMWF's reanalyses file their accumulations as short forecasts, which users read as a time series.
_REANALYSES = {"ea", "e5", "l5", "ei", "e4", "e2", "ep", "rr"}
_LOCK = threading.Lock()  # cfgrib switches a global of eccodes for each message


@dataclass(frozen=True)
class _Message:
    place: tuple[int, int]  # the offset, and the field within the message
    start: int
    valid: int
    member: int | None
    level: float


@dataclass
class _Group:
    """The messages of one variable."""

    grid: Grid
    units: str
    by_valid_time: bool
    found: list[_Message]


def scan(file: Stamp, source: Source) -> Header:
    groups: dict[tuple[str, ...], _Group] = {}
    grids: dict[str, Grid] = {}
    unusable: dict[str, str] = {}
    asked = source.axes.time if isinstance(source.axes, Axes) else None
    try:
        with _LOCK:
            for place, message in messages.FileStream(file.path, errors="raise").items():
                name, section = _name(message), message["md5GridSection"]
                try:
                    grid = grids[section] = grids.get(section) or _grid(message)
                except GridshardError as error:
                    unusable[name] = str(error)
                    continue
                by_valid = asked == "valid_time" if asked else message.get("marsClass") in _REANALYSES
                key = name, message["typeOfLevel"], message["stepType"], section
                group = groups.setdefault(key, _Group(grid, message["units"], by_valid, []))
                group.found.append(_describe(place, message))
    except (eccodes.PrematureEndOfFileError, eccodes.WrongLengthError, EOFError):
        raise GridshardError("it is truncated, or damaged within a message. Fetch it again.") from None
    _check_end(file)
    repeated = Counter(key[0] for key in groups)
    variables = []
    for (name, level_type, step_type, _), group in groups.items():
        path = f"{level_type}/{name}" if step_type == "instant" else f"{level_type}/{step_type}/{name}"
        try:
            variables.append(
                _variable(file, name if repeated[name] == 1 else path, path, group, source.duplicates)
            )
        except GridshardError as error:
            unusable[name] = str(error)
    return Header(file, tuple(variables), unusable)


def _check_end(file: Stamp) -> None:
    """eccodes passes over a message that is cut within its first word."""
    with open(file.path, "rb") as stream:
        stream.seek(max(0, file.size - 3))
        if stream.read().endswith((b"G", b"GR", b"GRI")):
            raise GridshardError("it is truncated. Fetch it again.")


def _name(message: Any) -> str:
    name = message.get("cfVarName", "unknown")
    if name not in ("unknown", "undef", "~"):
        return name
    keys = ["discipline", "parameterCategory", "parameterNumber"]
    keys = keys if message["edition"] == 2 else ["table2Version", "indicatorOfParameter"]
    return "p" + "_".join(str(message.message_get(key, int)) for key in keys)


def _describe(place: int | tuple[int, int], message: Any) -> _Message:
    start, valid = (
        to_seconds((day // 10000, day // 100 % 100, day % 100, clock // 100, clock % 100), _CALENDAR)
        for day, clock in ((message[f"{kind}Date"], message[f"{kind}Time"]) for kind in ("data", "validity"))
    )
    place = place if isinstance(place, tuple) else (place, 0)
    return _Message(place, start, valid, message.get("number"), message.message_get("level", float))


def _grid(message: Any) -> Grid:
    kind = message["gridType"]
    if kind.startswith(("reduced", "sh", "unstructured", "healpix")) or message.get("Nj") is None:
        raise GridshardError(
            f"its grid, {kind}, has no rows and columns. Regrid it, as with `cdo setgridtype,regular`."
        )
    if message.get("alternativeRowScanning"):
        raise GridshardError("its rows alternate in direction. Rewrite it, as with `wgrib2 -grib_out`.")
    shape = message["Nj"], message["Ni"]
    check_frame(shape)
    return geographic_grid(shape, _shaped(message, "latitudes"), _shaped(message, "longitudes"))


def _shaped(message: Any, key: str) -> np.ndarray:
    order: Any = "F" if message.get("jPointsAreConsecutive") else "C"
    return eccodes.codes_get_array(message.codes_id, key).reshape((message["Nj"], message["Ni"]), order=order)


def _variable(file: Stamp, name: str, path: str, group: _Group, duplicates: str) -> Variable:
    places = [
        (each.valid, each.member or 0, each.level, 0)
        if group.by_valid_time
        else (each.start, each.member or 0, each.level, each.valid - each.start)
        for each in group.found
    ]
    times, members, levels, leads = axes = [
        list(dict.fromkeys(column)) for column in zip(*places, strict=True)
    ]
    members.sort()
    leads.sort()
    positions = [{value: n for n, value in enumerate(axis)} for axis in axes]
    shape = tuple(map(len, axes))
    if np.prod(shape, dtype=float) > 100 * len(places) + 10_000:
        raise GridshardError("its times, members, levels and leads form no table. Split it with grib_copy.")
    table = np.full((*shape, 2), -1, np.int64)
    for place, message in zip(places, group.found, strict=True):
        at = tuple(position[value] for position, value in zip(positions, place, strict=True))
        if table[at][0] >= 0 and duplicates == "error":
            raise GridshardError(
                f"it has two messages for {time_text(place[0], _CALENDAR)} at level {place[2]:g}. "
                "Set `duplicates: first` or `last`."
            )
        if table[at][0] < 0 or duplicates == "last":
            table[at] = message.place
    level_type = path.partition("/")[0]
    level_units = {"isobaricInhPa": "hPa", "isobaricInPa": "Pa"}.get(level_type, level_type)
    roles = "time", "member", "level", "lead", "y", "x"
    return Variable(
        name=name,
        stored=Stored(file, "grib", path, roles, (*shape, *group.grid.shape), None, messages=table),
        grid=group.grid,
        units=group.units,
        time=Times(np.array(times, np.int64), _CALENDAR),
        members=None if all(each.member is None for each in group.found) else tuple(members),
        levels=Layers(
            tuple(levels), level_units, len(levels) == 1 and not level_type.startswith(("isobaric", "hybrid"))
        ),
        leads=Layers(tuple(map(float, leads)), "s", incidental=leads == [0]),
        accumulated="/accum/" in path,
    )


class _File:
    def __init__(self, path: str) -> None:
        self._stream = messages.FileStream(os.fspath(path), errors="raise")

    def read(self, stored: Stored, box: Box) -> np.ndarray:
        assert stored.messages is not None
        places = stored.messages[box[:4]]
        values = np.full([each.stop - each.start for each in box], np.nan)
        for at in np.argwhere(places[..., 0] >= 0):
            offset, field = places[tuple(at)].tolist()
            with _LOCK:
                message = self._stream[(offset, field) if field else offset]
                message["missingValue"] = absent = float(
                    np.finfo(np.float32).max
                )  # the default, 9999, is a height
                frame = _shaped(message, "values")[box[4:]]
            values[tuple(at)] = np.where(frame == absent, np.nan, frame)
        return values

    def close(self) -> None:
        """cfgrib opens the file for each message."""


open_file = _File
