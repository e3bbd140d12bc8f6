"""Reading a listing by the CF conventions: each gridded array becomes a Variable."""

import re
from dataclasses import replace

import numpy as np

from gridshard.config.source import Axes, Source
from gridshard.errors import GridshardError, listing
from gridshard.grids.grid import Grid
from gridshard.remote.server import ServerFailure
from gridshard.sources.conventions.anemoi import is_anemoi, read_anemoi
from gridshard.sources.conventions.attribute_dates import attribute_date
from gridshard.sources.conventions.coordinates import Coordinates
from gridshard.sources.conventions.forecasts import (
    VALID_TIME,
    by_start,
    by_valid_time,
    is_start,
    is_valid_time,
    is_valid_time_of_leads,
)
from gridshard.sources.conventions.meshes import Meshes
from gridshard.sources.conventions.model_levels import model_levels
from gridshard.sources.conventions.quantities import cf_quantity, time_methods
from gridshard.sources.conventions.recorded import recorded_text
from gridshard.sources.conventions.roles import geographic, holds_dates_as_text, is_mesh_dimension, role_of
from gridshard.sources.conventions.times import counts_from_a_date, unit_seconds
from gridshard.sources.files.header import (
    Array,
    Header,
    Layers,
    Listing,
    StoredVariable,
    Variable,
    attribute_text,
)
from gridshard.sources.files.packing import numbers, read_packing
from gridshard.sources.files.staggering import faces_of
from gridshard.sources.stamp import FileStamp

# Per role: its dimension and its coordinate, either of which may be None.
FoundAxes = dict[str, tuple[str | None, Array | None]]


def read_cf(file: FileStamp, format: str, contents: Listing, source: Source) -> Header:
    if is_anemoi(contents):
        return read_anemoi(file, format, contents)
    coordinates = Coordinates(contents, source.stamps)
    axes = source.axes if isinstance(source.axes, Axes) else Axes()
    configured = axes.model_dump(exclude_none=True)
    mentioned = {
        name.rpartition("/")[2]
        for array in contents.arrays
        for attribute in ("coordinates", "bounds", "climatology", "cell_measures")
        for name in array.text(attribute).split()
    }
    meshes, date = Meshes(contents, coordinates), attribute_date(contents.attrs)
    variables: list[Variable] = []
    unusable, others, at_points = {}, [], []

    level_axes: dict[tuple[str | None, str | None, int], Layers] = {}

    def levels_of(array: Array, dim: str | None, coordinate: Array | None) -> Layers:
        size = array.shape[array.dims.index(dim)] if dim else 1
        if (key := (dim, coordinate.path if coordinate else None, size)) not in level_axes:
            layers = coordinates.levels(dim, coordinate, size)
            model = model_levels(dim, coordinate, size, lambda name: coordinates.named(name, array))
            level_axes[key] = replace(layers, model=model)
        return level_axes[key]

    def read(array: Array, found: FoundAxes, grid: Grid, auxiliary: bool) -> list[Variable]:
        levels = levels_of(array, *found["level"]) if "level" in found else None
        variable = _variable(file, format, array, found, grid, levels, coordinates)
        variable = _with_meaning(variable, array, found, coordinates, contents)
        if variable.members is None and variable.time is not None:
            variable = replace(variable, members=_cmip_member(contents))
        variable = replace(variable, auxiliary=auxiliary, attribute_date=date)
        if axes.time == VALID_TIME and _is_dated_by_start(variable, found, contents):
            return by_valid_time(variable, may_overlap=source.duplicates != "error")
        valid_time = None if axes.time else _valid_time_of_leads(found, contents)
        return list(by_start(variable, valid_time.name)) if valid_time else [variable]

    for array in contents.arrays:
        auxiliary = array.name in mentioned or bool(geographic(array))
        try:
            if array.dtype.kind not in "biuf":
                others.append(array.name)
            elif found := _find_axes(array, coordinates, configured):
                (y, y_axis), (x, x_axis) = found["y"], found["x"]
                grid = coordinates.grid(array, str(y), str(x), y_axis, x_axis)
                variables += read(array, found, grid, auxiliary)
            else:
                at_points.append(array)
        except ServerFailure:
            raise  # the server failed and not the array, so do not mark the array as unusable
        except GridshardError as error:
            if not auxiliary:
                unusable[array.path] = str(error)

    has_rows = bool(unusable) or any(not candidate.auxiliary for candidate in variables)
    # If some arrays at points change with time, those that do not mostly describe the mesh or the stations.
    timed = {
        candidate.path
        for candidate in at_points
        if len(candidate.dims) > 1 and _has_time(candidate, coordinates)
    }
    for array in at_points:
        named = bool({array.name, array.path} & set(source.variables or ()))
        auxiliary = has_rows or bool(timed and array.path not in timed)
        auxiliary = auxiliary or array.name in mentioned or meshes.describes_the_mesh(array)
        try:
            # A mesh is slow to read, and is not needed for tables that no one has asked for.
            dim = None if auxiliary and not named else _point_dim(array, meshes, axes)
            if dim and (found := _find_axes(array, coordinates, configured | {"x": dim}, at_points=True)):
                variables += read(array, found, meshes.grid(dim, array), auxiliary)
            else:
                others.append(array.name)
        except ServerFailure:
            raise
        except GridshardError as error:
            unusable[array.path] = str(error)
    known = {VALID_TIME} | {name for array in contents.arrays for name in (array.name, *array.dims)}
    names, recorded = frozenset(known if configured else ()), recorded_text(contents.attrs)
    return Header(file, tuple(variables), unusable, tuple(others), axis_names=names, recorded=recorded)


def _has_time(array: Array, coordinates: Coordinates) -> bool:
    # Stations may each have a date, such as the day on which they opened.
    dims = (dim for dim in array.dims if not is_mesh_dimension(dim))
    return any(_guess_role(dim, array, coordinates) == "time" for dim in dims)


def _point_dim(array: Array, meshes: Meshes, axes: Axes) -> str | None:
    return axes.x if axes.x in array.dims and not axes.y else meshes.dim_of(array, axes.model_dump().values())


def _find_axes(
    array: Array, coordinates: Coordinates, configured: dict[str, str], at_points: bool = False
) -> FoundAxes | None:
    """Find the role of each of the array's dimensions. Return None if the array lies on no grid."""
    found: FoundAxes = {}
    for role, name in configured.items():
        coordinate = coordinates.named(name, array)
        if name in array.dims:
            found[role] = name, coordinates.along(name, array, role)
        elif coordinate and len(coordinate.dims) == 1 and coordinate.dims[0] in array.dims:
            found[role] = coordinate.dims[0], coordinate
        elif coordinate and coordinate.shape in ((), (1,)) and role not in ("y", "x"):
            found[role] = None, coordinate

    guesses = {
        dim: _guess_role(dim, array, coordinates)
        for dim in array.dims
        if dim not in {found_dim for found_dim, _ in found.values()}
    }
    _settle_two_times(guesses, array, coordinates)
    # If two dimensions claim a role, the longer gets it. The other is dropped if its length is 1.
    for dim in sorted(guesses, key=lambda dim: -array.shape[array.dims.index(dim)]):
        # CLM marks its soil levels as Y.
        guess = "level" if at_points and guesses[dim] == "y" else guesses[dim]
        if guess and guess not in found:
            found[guess] = dim, coordinates.along(dim, array, guess)
    if not at_points and not {"y", "x"} <= set(found):
        plane = coordinates.plane(array)
        if plane is None or {"y", "x"} & set(found):
            return None
        found = {role: axis for role, axis in found.items() if axis[0] not in plane}
        found |= {
            role: (dim, coordinates.along(dim, array, role)) for role, dim in zip("yx", plane, strict=True)
        }

    taken = [dim for dim, _ in found.values()]
    if faces := coordinates.dim_of_faces(array, _unnamed_dims(array, found, configured)):
        raise GridshardError(
            f"it lies on {array.shape[array.dims.index(faces)]} faces along '{faces}', as on a cubed sphere, "
            "not on one grid. Regrid it first, as with `cdo remapnn`."
        )
    left = [dim for dim, size in zip(array.dims, array.shape, strict=True) if size != 1 and dim not in taken]
    for dim in left or [dim for dim in array.dims if array.dims.count(dim) > 1]:
        likely = _likely_role(dim, coordinates.named(dim, array), found)
        raise GridshardError(
            f"cannot tell what its dimension '{dim}' is, among {listing(array.dims)}. "
            f"Say so with `axes`, as in `axes: {{{likely}: {dim}}}`."
        )
    if 0 in array.shape:
        raise GridshardError(
            f"its dimension '{array.dims[array.shape.index(0)]}' is empty. Fetch the file again."
        )
    return _with_scalars(found, array, coordinates)


def _unnamed_dims(array: Array, found: FoundAxes, configured: dict[str, str]) -> list[str]:
    """The dimensions beside y, x and time whose role neither their name nor the config gives."""
    known = {found[role][0] for role in ("y", "x", "time", *configured) if role in found}
    return [dim for dim in array.dims if dim not in known and not role_of(dim, None)]


def _likely_role(dim: str, coordinate: Array | None, found: FoundAxes) -> str:
    """The role to advise for an unknown dimension: the most likely of those that are still free."""
    roles = ["level", "time", "member", "lead"]
    if re.search("month|season|day|week|hour", dim, re.IGNORECASE):
        roles.insert(0, "time")
    elif coordinate and unit_seconds(coordinate.text("units")):
        roles.insert(0, "lead")
    return next((role for role in roles if role not in found), "level")


def _valid_time_of_leads(found: FoundAxes, contents: Listing) -> Array | None:
    """The time coordinate, if it gives the valid time of each of the leads along a dimension."""
    (_, time_axis), (dim, lead) = (found.get(role, (None, None)) for role in ("time", "lead"))
    if time_axis and dim and lead and is_valid_time_of_leads(time_axis, lead, contents.arrays):
        return time_axis
    return None


def _is_dated_by_start(variable: Variable, found: FoundAxes, contents: Listing) -> bool:
    """Whether it is a forecast whose times do not include its leads."""
    time_axis = found.get("time", (None, None))[1]
    if not (variable.leads and time_axis) or time_axis.name == VALID_TIME:
        return False
    return not _valid_time_of_leads(found, contents)


def _guess_role(dim: str, array: Array, coordinates: Coordinates) -> str | None:
    if role := role_of(dim, coordinates.named(dim, array)):
        return role
    for role in ("level", "y", "x") if coordinates.named(dim, array) is None else ():
        if coordinates.along(dim, array, role):
            return role
    time_axis = coordinates.along(dim, array, "time")
    return (
        "time"
        if time_axis and (counts_from_a_date(time_axis.text("units")) or holds_dates_as_text(time_axis))
        else None
    )


def _settle_two_times(guesses: dict[str, str | None], array: Array, coordinates: Coordinates) -> None:
    """If two dimensions look like time, the one of plain durations is the lead, whatever its name."""
    time_dims = [dim for dim, role in guesses.items() if role == "time"]
    for dim in time_dims if len(time_dims) == 2 else ():
        coordinate = coordinates.named(dim, array)
        if coordinate and unit_seconds(coordinate.text("units")):
            guesses[dim] = "lead"


def _with_scalars(found: FoundAxes, array: Array, coordinates: Coordinates) -> FoundAxes:
    """Add the roles that scalar coordinates supply, such as the level of a file that has only one."""
    scalars: dict[str, list[Array]] = {}
    for scalar in coordinates.scalars(array):
        if (role := role_of(scalar.name, scalar)) in ("time", "member", "level", "lead"):
            scalars.setdefault(str(role), []).append(scalar)
    found = dict(found)
    if "time" not in found and "time" in scalars:
        # Leads count from a forecast's start. A lone field is dated by when it is valid.
        has_leads = "lead" in found
        found["time"] = None, max(scalars["time"], key=lambda scalar: is_start(scalar) == has_leads)
    time_axis = found.get("time", (None, None))[1]
    if time_axis and is_valid_time(time_axis, scalars.get("time", [])):
        scalars.pop("lead", None)
    for role, candidates in scalars.items():
        found.setdefault(role, (None, candidates[0]))
    return found


def _variable(
    file: FileStamp,
    format: str,
    array: Array,
    found: FoundAxes,
    grid: Grid,
    levels: Layers | None,
    coordinates: Coordinates,
) -> Variable:
    role_by_dim = {dim: role for role, (dim, _) in found.items()}
    packing, notes = read_packing(array.attrs, array.dtype, netcdf=format.startswith("netcdf"))
    roles = tuple(role_by_dim.get(dim) for dim in array.dims)
    stored = StoredVariable(file, format, array.path, roles, array.shape, array.chunks, packing)
    if "expver" in found:
        stored = replace(stored, versions=coordinates.versions(found["expver"][1], stored.size("expver")))
    if grid.moving:
        notes.append("its grid moves with time, so a given row and column is not always the same place.")
    return Variable(
        name=array.name,
        stored=stored,
        grid=grid,
        time=coordinates.times(found["time"][1], stored.size("time")) if "time" in found else None,
        members=coordinates.members(found["member"][1], stored.size("member")) if "member" in found else None,
        levels=levels,
        leads=coordinates.leads(*found["lead"], stored.size("lead")) if "lead" in found else None,
        notes=(*array.notes, *notes),
        long_name=array.text("long_name"),
        faces=faces_of(array.dims, roles),
    )


def _with_meaning(
    variable: Variable, array: Array, found: FoundAxes, coordinates: Coordinates, contents: Listing
) -> Variable:
    quantity, may_skip_time = cf_quantity(array, contents)
    if variable.leads and not variable.leads.incidental:
        intervals = coordinates.lead_intervals(found["lead"][1])
    else:
        intervals = None if variable.time is None else variable.time.intervals
        intervals = None if intervals is None else intervals[:, None]
    # Time bounds give an amount's period. But in a monthly mean of daily rain, they give the mean's.
    is_mean_of_amounts = may_skip_time and time_methods(array)[-1:] not in ([], ["sum"], ["point"])
    # `time: point` says that the file's time bounds belong to its other variables.
    is_momentary = quantity.kind != "amount" and time_methods(array) == ["point"]
    return replace(
        variable,
        quantity=quantity,
        intervals=None if is_mean_of_amounts or is_momentary else intervals,
        may_skip_time=may_skip_time,
        flags=tuple(numbers(array.attrs, "flag_values")),
    )


def _cmip_member(contents: Listing) -> tuple[str] | None:
    """Return a CMIP file's member, which only its global attributes name, or None for other files."""
    attrs = contents.attrs
    if "variant_label" in attrs:
        return (attribute_text(attrs["variant_label"]),)
    keys = "realization", "initialization_method", "physics_version"
    if "realization" in attrs:
        return ("r{}i{}p{}".format(*(attribute_text(np.ravel(attrs.get(key, 1))) for key in keys)),)
    return None
