"""Reading a listing by the CF conventions: each gridded array becomes a Variable."""

import re
from dataclasses import replace

import numpy as np

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError, listing
from gridshard.sources.conventions.coordinates import Coordinates
from gridshard.sources.conventions.roles import geographic, role_of
from gridshard.sources.conventions.times import counts_from_a_date, unit_seconds
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Variable, attribute_text
from gridshard.sources.files.packing import read_packing
from gridshard.sources.stamp import FileStamp

Found = dict[str, tuple[str | None, Array | None]]  # role: its dimension, if any, and its coordinate, if any


def read_cf(file: FileStamp, format: str, contents: Listing, source: Source) -> Header:
    coordinates = Coordinates(contents, source.stamps)
    axes = source.axes if isinstance(source.axes, Axes) else Axes()
    told = axes.model_dump(exclude_none=True)
    mentioned = {
        name.rpartition("/")[2]
        for array in contents.arrays
        for attribute in ("coordinates", "bounds", "climatology", "cell_measures")
        for name in array.text(attribute).split()
    }
    variables, unusable, others = [], {}, []
    for array in contents.arrays:
        try:
            found = _find_axes(array, coordinates, told) if array.dtype.kind in "biuf" else None
            if found is None:
                others.append(array.name)
                continue
            variable = _variable(file, format, array, found, coordinates)
        except GridshardError as error:
            if array.name not in mentioned:
                unusable[array.path] = str(error)
            continue
        if variable.members is None and variable.time is not None:
            variable = replace(variable, members=_cmip_member(contents))
        variables.append(replace(variable, auxiliary=array.name in mentioned or bool(geographic(array))))
    known = {name for array in contents.arrays for name in (array.name, *array.dims)}
    return Header(file, tuple(variables), unusable, tuple(others), frozenset(known if told else ()))


def _find_axes(array: Array, coordinates: Coordinates, told: dict[str, str]) -> Found | None:
    """None if the array lies on no grid."""
    found: Found = {}
    for role, name in told.items():
        coordinate = coordinates.named(name, array)
        if name in array.dims:
            found[role] = name, coordinates.along(name, array, role)
        elif coordinate and len(coordinate.dims) == 1 and coordinate.dims[0] in array.dims:
            found[role] = coordinate.dims[0], coordinate
        elif coordinate and coordinate.shape in ((), (1,)) and role not in ("y", "x"):
            found[role] = None, coordinate

    guesses = {
        dim: _guess(dim, array, coordinates)
        for dim in array.dims
        if dim not in {each for each, _ in found.values()}
    }
    _settle_two_times(guesses, array, coordinates)
    # Where two dimensions claim a role, the longer has it, and one of length 1 is dropped.
    for dim in sorted(guesses, key=lambda dim: -array.shape[array.dims.index(dim)]):
        if (guess := guesses[dim]) and guess not in found:
            found[guess] = dim, coordinates.along(dim, array, guess)
    if not {"y", "x"} <= set(found):
        plane = coordinates.plane(array)
        if plane is None or {"y", "x"} & set(found):
            return None
        found = {role: each for role, each in found.items() if each[0] not in plane}
        found |= {
            role: (dim, coordinates.along(dim, array, role)) for role, dim in zip("yx", plane, strict=True)
        }

    taken = [dim for dim, _ in found.values()]
    left = [dim for dim, size in zip(array.dims, array.shape, strict=True) if size != 1 and dim not in taken]
    for dim in left or [dim for dim in array.dims if array.dims.count(dim) > 1]:
        coordinate = coordinates.named(dim, array)
        likely = "lead" if coordinate and unit_seconds(coordinate.text("units")) else "level"
        raise GridshardError(
            f"cannot tell what its dimension '{dim}' is, among {listing(array.dims)}. "
            f"Say so with `axes`, as in `axes: {{{likely}: {dim}}}`."
        )
    if 0 in array.shape:
        raise GridshardError(
            f"its dimension '{array.dims[array.shape.index(0)]}' is empty. Fetch the file again."
        )
    return _with_scalars(found, array, coordinates)


def _guess(dim: str, array: Array, coordinates: Coordinates) -> str | None:
    if role := role_of(dim, coordinates.named(dim, array)):
        return role
    if coordinates.named(dim, array) is None and coordinates.along(dim, array, "level"):
        return "level"
    clock = coordinates.along(dim, array, "time")
    return "time" if clock and (counts_from_a_date(clock.text("units")) or clock.name == "Times") else None


def _settle_two_times(guesses: dict[str, str | None], array: Array, coordinates: Coordinates) -> None:
    """Beside an axis of dates, one of plain durations is the lead, even if it is called time."""
    clocks = [dim for dim, role in guesses.items() if role == "time"]
    for dim in clocks if len(clocks) == 2 else ():
        coordinate = coordinates.named(dim, array)
        if coordinate and unit_seconds(coordinate.text("units")):
            guesses[dim] = "lead"


def _with_scalars(found: Found, array: Array, coordinates: Coordinates) -> Found:
    scalars: dict[str, list[Array]] = {}
    for scalar in coordinates.scalars(array):
        if (role := role_of(scalar.name, scalar)) in ("time", "member", "level", "lead"):
            scalars.setdefault(str(role), []).append(scalar)
    found = dict(found)
    if "time" not in found and "time" in scalars:
        # Leads count from a forecast's start. A lone field is dated by when it is valid.
        by_start = "lead" in found
        found["time"] = None, max(scalars["time"], key=lambda scalar: _is_start(scalar) == by_start)
    clock = found.get("time", (None, None))[1]
    if clock and _is_valid_time(clock, scalars.get("time", [])):
        scalars.pop("lead", None)
    for role, candidates in scalars.items():
        found.setdefault(role, (None, candidates[0]))
    return found


def _is_start(clock: Array) -> bool:
    standard = clock.text("standard_name")
    return standard == "forecast_reference_time" or (
        not standard and bool(re.search("init|ref|start", clock.name))
    )


def _is_valid_time(clock: Array, others: list[Array]) -> bool:
    """Then the lead is already part of the time."""
    stated = clock.text("standard_name") == "time" or clock.name == "valid_time"
    return not _is_start(clock) and (stated or any(map(_is_start, others)))


def _variable(file: FileStamp, format: str, array: Array, found: Found, coordinates: Coordinates) -> Variable:
    role_by_dim = {dim: role for role, (dim, _) in found.items()}
    packing, notes = read_packing(array.attrs, array.dtype, netcdf=format.startswith("netcdf"))
    roles = tuple(role_by_dim.get(dim) for dim in array.dims)
    stored = StoredVariable(file, format, array.path, roles, array.shape, array.chunks, packing)
    if "expver" in found:
        stored = replace(stored, versions=coordinates.versions(found["expver"][1], stored.size("expver")))
    grid = coordinates.grid(array, str(found["y"][0]), str(found["x"][0]), found["y"][1], found["x"][1])
    if grid.moving:
        notes.append("its grid moves with time, so a row and column is no fixed place.")
    description = " ".join(
        array.text(key) for key in ("cell_methods", "description", "long_name", "GRIB_stepType")
    )
    return Variable(
        name=array.name,
        stored=stored,
        grid=grid,
        units=array.text("units"),
        time=coordinates.times(found["time"][1], stored.size("time")) if "time" in found else None,
        members=coordinates.members(found["member"][1], stored.size("member")) if "member" in found else None,
        levels=coordinates.levels(*found["level"], stored.size("level")) if "level" in found else None,
        leads=coordinates.leads(*found["lead"], stored.size("lead")) if "lead" in found else None,
        accumulated=bool(re.search(r"time: sum|accum", description, re.IGNORECASE)),
        notes=(*array.notes, *notes),
    )


def _cmip_member(contents: Listing) -> tuple[str] | None:
    """CMIP names a file's member in its global attributes only."""
    attrs = contents.attrs
    if "variant_label" in attrs:
        return (attribute_text(attrs["variant_label"]),)
    keys = "realization", "initialization_method", "physics_version"
    if "realization" in attrs:
        return ("r{}i{}p{}".format(*(attribute_text(np.ravel(attrs.get(key, 1))) for key in keys)),)
    return None
