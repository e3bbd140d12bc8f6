"""GRIB 1 and 2, through cfgrib's message layer.

cfgrib's datasets would index the whole file again in every job, or write an index beside it. Here the
scan notes where each message starts, and a job reads only its own.
"""

import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import eccodes
import numpy as np
from cfgrib import messages

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError
from gridshard.sources.calendars import time_text, to_seconds
from gridshard.sources.conventions.coordinates import check_frame, geographic_grid
from gridshard.sources.files.header import ROLES, Header, Layers, StoredVariable, Times, Variable
from gridshard.sources.formats import Box
from gridshard.sources.grid import Grid
from gridshard.sources.stamp import FileStamp

_CALENDAR = "proleptic_gregorian"
# ECMWF's reanalyses file their accumulations as short forecasts, which users read as a time series.
_REANALYSES = {"ea", "e5", "l5", "ei", "e4", "e2", "ep", "rr"}
_AXIS_NAMES = frozenset(["time", "valid_time", "step", "number"])
_Key = tuple[int, int, float, int]  # time, member, level, lead
_LOCK = threading.Lock()  # cfgrib changes a global setting of eccodes for each message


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


def scan(file: FileStamp, source: Source) -> Header:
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
    variables = []
    for (name, level_type, step_type, _), group in groups.items():
        path = f"{level_type}/{name}" if step_type == "instant" else f"{level_type}/{step_type}/{name}"
        try:
            variables += _variables(file, path, group, source.duplicates)
        except GridshardError as error:
            unusable[path] = str(error)
    return Header(file, tuple(variables), unusable, axis_names=_AXIS_NAMES)


def _check_end(file: FileStamp) -> None:
    """Refuse a file that ends within the "GRIB" that starts a message. eccodes would silently skip that."""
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
    return geographic_grid(shape, _grid_array(message, "latitudes"), _grid_array(message, "longitudes"))


def _grid_array(message: Any, key: str) -> np.ndarray:
    order: Any = "F" if message.get("jPointsAreConsecutive") else "C"
    return eccodes.codes_get_array(message.codes_id, key).reshape((message["Nj"], message["Ni"]), order=order)


def _variables(file: FileStamp, path: str, group: _Group, duplicates: str) -> list[Variable]:
    places: dict[_Key, tuple[int, int]] = {}
    for each in group.found:
        time = each.valid if group.by_valid_time else each.start
        key = time, each.member or 0, each.level, each.valid - time
        if key in places and duplicates == "error":
            raise GridshardError(
                f"it has two messages for {time_text(time, _CALENDAR)} at level {each.level:g}. "
                "Set `duplicates: first` or `last`."
            )
        if key not in places or duplicates == "last":
            places[key] = each.place
    level_type, name = path.split("/")[0], path.split("/")[-1]
    level_units = {"isobaricInhPa": "hPa", "isobaricInPa": "Pa"}.get(level_type, level_type)
    layered = level_type.startswith(("isobaric", "hybrid"))
    numbered = any(each.member is not None for each in group.found)
    variables = []
    for times, members, levels, leads in _full_tables(list(places)):
        shape = len(times), len(members), len(levels), len(leads)
        table = np.array([places[key] for key in itertools.product(times, members, levels, leads)]).reshape(
            *shape, 2
        )
        variables.append(
            Variable(
                name=name,
                stored=StoredVariable(
                    file, "grib", path, ROLES[1:], (*shape, *group.grid.shape), None, messages=table
                ),
                grid=group.grid,
                units=group.units,
                time=Times(np.array(times, np.int64), _CALENDAR),
                members=tuple(members) if numbered else None,
                levels=Layers(tuple(levels), level_units, incidental=len(levels) == 1 and not layered),
                leads=Layers(tuple(map(float, leads)), "s", incidental=leads == [0]),
                accumulated="/accum/" in path,
            )
        )
    return variables


def _full_tables(keys: list[_Key], axis: int = 0) -> Iterator[list[list[Any]]]:
    """Split message keys into complete (time, member, level, lead) tables, and yield each one's axes.

    A file may hold any combination of messages, and a hole in a table would count as a field that it holds.
    """
    times, members, levels, leads = (list(dict.fromkeys(column)) for column in zip(*keys, strict=True))
    if len(times) * len(members) * len(levels) * len(leads) == len(keys):
        yield [times, sorted(members), levels, sorted(leads)]
        return
    slices: dict[float, list[_Key]] = {}
    for key in keys:
        slices.setdefault(key[axis], []).append(key)
    alike: dict[frozenset[tuple[float, ...]], list[_Key]] = {}
    for own in slices.values():
        alike.setdefault(frozenset(key[axis + 1 :] for key in own), []).extend(own)
    for part in alike.values():
        yield from _full_tables(part, axis + 1)


class _File:
    def __init__(self, path: str) -> None:
        self._stream = messages.FileStream(os.fspath(path), errors="raise")

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        assert stored.messages is not None
        places = stored.messages[box[:4]]
        values = np.empty([each.stop - each.start for each in box])
        for at in np.ndindex(places.shape[:4]):
            offset, field = places[at].tolist()
            with _LOCK:
                message = self._stream[(offset, field) if field else offset]
                # The default marker of missing values, 9999, could be a real height.
                message["missingValue"] = absent = float(np.finfo(np.float32).max)
                frame = _grid_array(message, "values")[box[4:]]
            values[at] = np.where(frame == absent, np.nan, frame)
        return values

    def close(self) -> None:
        """Nothing stays open: cfgrib opens the file for each message."""


open_file = _File
