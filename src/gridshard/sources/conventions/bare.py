"""An array without coordinates, described by the config."""

import os
import re
from dataclasses import replace

import numpy as np

from gridshard import limits
from gridshard.config.source import Source
from gridshard.config.values import Date
from gridshard.errors import GridshardError, listing, unknown
from gridshard.sources.calendars import calendar_named, date_span
from gridshard.sources.conventions.coordinates import check_frame
from gridshard.sources.files.header import Header, Listing, StoredVariable, Times, Variable
from gridshard.sources.files.packing import read_packing
from gridshard.sources.grid import Grid
from gridshard.sources.stamp import FileStamp

# A date uses one separator throughout, or the years in 1001_1005 would be a day. 1440x721 is a size.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(?<!\dx)(\d{4})"
    r"(?:([-_.]?)(0[1-9]|1[0-2])(?:\2(0[1-9]|[12]\d|3[01])(?:[-_.T]?([01]\d|2[0-3])(?::?([0-5]\d)(?::?[0-5]\d)?)?)?)?)?"
    r"(?!\d|x\d)"
)


def read_bare(file: FileStamp, format: str, contents: Listing, source: Source) -> Header:
    assert source.array is not None and isinstance(source.axes, list)
    arrays = {array.path: array for array in contents.arrays}
    array = arrays.get(source.array.strip("/"))
    if array is None:
        raise unknown("array", source.array, arrays)
    if len(array.shape) != len(source.axes):
        raise GridshardError(
            f"'{array.path}' has the shape {array.shape}, but `axes` names {len(source.axes)}. "
            "Name each axis."
        )
    if array.dtype.kind not in "biuf" or 0 in array.shape:
        raise GridshardError(
            f"'{array.path}' holds no real numbers ({array.dtype}, {array.shape}). Check `array`."
        )
    packing, notes = read_packing(array.attrs, array.dtype, netcdf=format.startswith("netcdf"))
    roles = tuple("level" if axis == "channel" else axis for axis in source.axes)
    stored = StoredVariable(file, format, array.path, roles, array.shape, array.chunks, packing)
    for role, limit in ("time", limits.STEPS), ("member", limits.MEMBERS), ("level", limits.CHANNELS):
        if stored.size(role) > limit:
            axis = source.axes[roles.index(role)]
            raise GridshardError(
                f"its {axis} axis is {stored.size(role):,} long; the limit is {limit:,}. Check `axes`."
            )
    names = source.variables or [f"c{n}" for n in range(stored.size("level"))]
    if len(names) != stored.size("level"):
        raise GridshardError(
            f"'{array.path}' {array.shape} has {stored.size('level')} channels, but `variables` names "
            f"{len(names)} ({listing(names)}). Name every channel, or check `axes`."
        )
    variable = Variable(
        name=array.name,
        stored=stored,
        grid=_grid((stored.size("y"), stored.size("x")), source),
        units=array.text("units"),
        time=_times(file.path, stored, source),
        members=tuple(range(stored.size("member"))) if "member" in roles else None,
        names=tuple(names),
        notes=tuple(notes),
    )
    return Header(file, (variable,))


def chain_file_times(variables: list[Variable], source: Source) -> list[Variable]:
    """If one `start` dates all the files, shift each file's times to continue from the file before."""
    if not isinstance(source.start, Date) or source.step is None:
        return variables
    dated, elapsed = [], 0
    for variable in variables:
        assert variable.time is not None
        dated.append(replace(variable, time=replace(variable.time, values=variable.time.values + elapsed)))
        elapsed += len(variable.time.values) * source.step.seconds
    return dated


def _grid(shape: tuple[int, int], source: Source) -> Grid:
    check_frame(shape)
    ny, nx = shape
    if source.extent:
        west, east = source.extent.longitude
        lat, lon = np.linspace(*source.extent.latitude, ny), np.linspace(west, east + 360 * (east < west), nx)
    elif source.periodic is False:
        return Grid(shape)
    else:
        lat, lon = 90 - 180 * (np.arange(ny) + 0.5) / ny, 360 * np.arange(nx) / nx
    return Grid(shape, lat[:, None], lon[None])


def _times(path: str, stored: StoredVariable, source: Source) -> Times | None:
    steps = np.arange(stored.size("time"))
    if source.start is None or source.step is None:
        return (
            Times(steps, why_undated="a bare array needs `start` and `step`")
            if "time" in stored.roles
            else None
        )
    calendar = calendar_named(source.calendar or "")
    if calendar is None:
        raise unknown(
            "calendar", str(source.calendar), ["standard", "noleap", "360_day", "all_leap", "julian"]
        )
    start = source.start if isinstance(source.start, Date) else date_in_name(path)
    return Times(date_span(start, calendar)[0] + steps * source.step.seconds, calendar)


def date_in_name(path: str) -> Date:
    match = _DATE_IN_NAME.search(os.path.basename(path.rstrip("/")))
    if not match:
        raise GridshardError("its name holds no year or date for `start: from_name`. Give `start` a date.")
    return Date(tuple(int(part) for part in (match[1], *match.groups()[2:]) if part))
