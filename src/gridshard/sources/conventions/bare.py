"""An array without coordinates, described by the config."""

import os
import re
from dataclasses import replace

import numpy as np

from gridshard import limits
from gridshard.config.source import Source
from gridshard.config.values import Date
from gridshard.errors import GridshardError, listing, unknown
from gridshard.grids.grid import Grid, check_frame
from gridshard.quantities.quantity import Quantity
from gridshard.sources.calendars import calendar_named, date_span
from gridshard.sources.conventions.attribute_dates import attribute_date
from gridshard.sources.conventions.coordinates import own_grid
from gridshard.sources.conventions.place import regional_place
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Times, Variable
from gridshard.sources.files.packing import Packing, read_packing
from gridshard.sources.stamp import FileStamp

# A date uses one separator throughout, or the years in 1001_1005 would be a day. 1440x721 is a size.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(?<!\dx)(\d{4})"
    r"(?:([-_.]?)(0[1-9]|1[0-2])(?:\2(0[1-9]|[12]\d|3[01])(?:[-_.T]?([01]\d|2[0-3])(?::?([0-5]\d)(?::?[0-5]\d)?)?)?)?)?"
    r"(?!\d|x\d)"
)


def read_bare(
    file: FileStamp, format: str, contents: Listing, source: Source, image: Variable | None = None
) -> Header:
    """Read the array that the config's `array` and `axes` describe.

    For a radar file, `image` is the array as ODIM or KNMI reads it. It supplies whatever the config leaves
    out.
    """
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
    if image:
        packing, notes = _radar_packing(image.stored.packing, source)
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
    grid = _grid(array, stored, contents, source, image)
    variable = Variable(
        name=array.name,
        stored=stored,
        grid=grid,
        quantity=image.quantity
        if image and not _is_unpacked_by_config(source)
        else Quantity(array.text("units")),
        time=_times(file.path, stored, source) or (image.time if image else None),
        members=tuple(range(stored.size("member"))) if "member" in roles else None,
        names=tuple(names),
        notes=(*array.notes, *notes),
        attribute_date=attribute_date(contents.attrs),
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


def with_stated_grid(variables: list[Variable]) -> list[Variable]:
    """If only some of the files have coordinates, the others get those and not the default ones."""
    stated = next(
        (
            variable.grid
            for variable in variables
            if variable.grid.latitude is not None and not variable.grid.periodic
        ),
        None,
    )
    return [
        replace(variable, grid=stated)
        if stated and variable.grid.periodic and variable.grid.shape == stated.shape
        else variable
        for variable in variables
    ]


def _is_unpacked_by_config(source: Source) -> bool:
    return bool(source.scale or source.offset)


def _radar_packing(packing: Packing, source: Source) -> tuple[Packing, list[str]]:
    """A bare array's `scale` and `offset` apply to a radar's stored numbers, so nothing is unpacked twice."""
    if not _is_unpacked_by_config(source) or (packing.scale, packing.offset) == (1, 0):
        return packing, []
    note = (
        f"`scale` and `offset` take the place of the file's own, {packing.scale:g} and {packing.offset:g}. "
        "Without `array` and `axes`, they apply on top of those."
    )
    undetected = packing.undetected
    undetected = undetected and (undetected[0], (undetected[1] - packing.offset) / packing.scale)
    return replace(packing, scale=1.0, offset=0.0, undetected=undetected), [note]


def _grid(
    array: Array, stored: StoredVariable, contents: Listing, source: Source, image: Variable | None
) -> Grid:
    """Return the config's grid, or else the file's. Without either, assume a globe if the shape fits one."""
    ny, nx = shape = stored.size("y"), stored.size("x")
    check_frame(shape)
    if source.extent:
        west, east = source.extent.longitude
        lat, lon = np.linspace(*source.extent.latitude, ny), np.linspace(west, east + 360 * (east < west), nx)
        return Grid(shape, lat[:, None], lon[None])
    if image and stored.roles == image.stored.roles:
        return image.grid
    if grid := own_grid(shape, stored.roles.index("y") > stored.roles.index("x"), array, contents):
        return grid
    place = () if image else regional_place(array, contents)
    has_globe_shape = nx > ny and abs(nx - 2 * ny) <= max(2, nx / 20)  # with the poles, there is one more row
    if not (place is None and has_globe_shape if source.periodic is None else source.periodic):
        return Grid(shape, place=place or ())
    lat, lon = 90 - 180 * (np.arange(ny) + 0.5) / ny, 360 * np.arange(nx) / nx
    return Grid(shape, lat[:, None], lon[None], periodic=True)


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
