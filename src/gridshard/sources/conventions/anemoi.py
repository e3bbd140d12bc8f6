"""anemoi's datasets: one array of (date, variable, member, cell), which the store's attributes describe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard import limits
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid, check_frame, geographic_grid
from gridshard.grids.points import point_grid
from gridshard.grids.rings import with_rings
from gridshard.quantities.levels import ModelLevel
from gridshard.quantities.quantity import Component, Quantity, TimeMethod
from gridshard.sources.conventions.quantities import cf_quantity
from gridshard.sources.conventions.recorded import recorded_text
from gridshard.sources.files.header import Array, Header, Layers, Listing, StoredVariable, Times, Variable
from gridshard.sources.files.packing import read_packing
from gridshard.sources.stamp import FileStamp

DIMS = "time", "variable", "ensemble", "cell"
STATIONS = "gridshard_stations"  # the attribute in which an export keeps the names of its cells
PROCESSES: dict[str, TimeMethod] = {"average": "mean", "minimum": "min", "maximum": "max"}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_HIGHEST_HPA = 1100  # a pressure level above this is in Pa, as it was in the NetCDF file that it came from
_WIND = re.compile(r"\d*([uv])")  # u, 10u and 100v

Metadata = Mapping[str, Any]  # a variable's entry in `variables_metadata`


def duration_text(seconds: int) -> str:
    """As anemoi spells it, in its largest whole unit: `1d`, `6h` or `5m`."""
    return next(f"{seconds // length}{unit}" for unit, length in _SECONDS.items() if seconds % length == 0)


def is_anemoi(contents: Listing) -> bool:
    paths = {array.path for array in contents.arrays}
    return "data" in paths and "frequency" in contents.attrs and bool({"dates", "base_dates"} & paths)


def read_anemoi(file: FileStamp, format: str, contents: Listing) -> Header:
    arrays, attrs = {array.path: array for array in contents.arrays}, contents.attrs
    data = arrays["data"]
    if attrs.get("layout", "gridded") != "gridded" or len(data.shape) != len(DIMS):
        raise GridshardError(
            f"it is an anemoi dataset with the layout '{attrs.get('layout')}'. Only `gridded` ones are read."
        )
    positions = attrs.get("name_to_index", {})  # in the earliest datasets
    names = attrs.get("variables") or sorted(positions, key=positions.get)
    dates = _vector(arrays, "dates", data.shape[0]).astype("M8[s]")
    if len(names) != data.shape[1]:
        raise GridshardError(f"it names {len(names)} variables, and holds {data.shape[1]}. Write it again.")
    limits.check_size(data.shape[2], limits.MEMBERS, "members")
    grid, plane = _grid(arrays, attrs, data.shape[3])
    packing, _ = read_packing(data.attrs, data.dtype, netcdf=False)
    roles = "time", "level", "member", "cell"
    stored = StoredVariable(file, format, data.path, roles, data.shape, data.chunks, packing, plane=plane)
    times = Times(dates.astype(np.int64), "proleptic_gregorian")
    members = tuple(range(data.shape[2])) if data.shape[2] > 1 else None
    metadata = [attrs.get("variables_metadata", {}).get(name) or {} for name in names]
    variables = [
        _with_meaning(Variable(name, stored, grid, time=times, members=members, levels=levels), own, contents)
        for (name, levels), own in zip(_names_and_levels(names, metadata), metadata, strict=True)
    ]
    gaps = np.array(attrs.get("missing_dates") or [], "M8[s]").astype(np.int64)
    return Header(file, tuple(variables), recorded=recorded_text(attrs), gaps=tuple(gaps.tolist()))


def _vector(arrays: Mapping[str, Array], name: str, size: int) -> np.ndarray:
    array = arrays.get(name) or arrays.get(name.removesuffix("s"))
    if array is None or array.shape != (size,):
        raise GridshardError(f"it is an anemoi dataset, but lacks its {size:,} `{name}`. Write it again.")
    return np.asarray(array.load(...))


def _grid(
    arrays: Mapping[str, Array], attrs: Metadata, cells: int
) -> tuple[Grid, tuple[tuple[str, int], ...]]:
    """Return the grid, and how its rows and columns are flattened, in the form of `StoredVariable.plane`."""
    check_frame((1, cells))
    latitude, longitude = (_vector(arrays, name, cells).astype("f8") for name in ("latitudes", "longitudes"))
    shape = tuple(attrs.get("field_shape") or ())
    if len(shape) != 2 or shape[0] * shape[1] != cells:  # a dataset that was cut keeps the earlier shape
        grid = with_rings(point_grid(cells, latitude, longitude))
        labels = np.array([attrs[STATIONS]]) if len(attrs.get(STATIONS, ())) == cells else None
        return replace(grid, labels=labels), (("y", 1), ("x", cells))
    latitude, longitude = latitude.reshape(shape), longitude.reshape(shape)
    grid, transposed = geographic_grid(shape, latitude, longitude), (shape[1], shape[0])
    if not grid.is_regular and (turned := geographic_grid(transposed, latitude.T, longitude.T)).is_regular:
        return turned, (("x", shape[0]), ("y", shape[1]))
    return grid, (("y", shape[0]), ("x", shape[1]))


def _names_and_levels(names: Sequence[str], metadata: Sequence[Metadata]) -> list[tuple[str, Layers]]:
    """Split each name into a variable and a level: `t_850` is the level 850 of `t`.

    Names are not split if the levels of a parameter differ in their units, process or period.

    A field without a level keeps its name, as the orography `z` does beside `z_500`.
    """
    parts = [
        _split(name, own.get("mars", {}), n)
        for n, (name, own) in enumerate(zip(names, metadata, strict=True))
    ]
    kinds: dict[str, set[str]] = {}
    for (variable, levels), own in zip(parts, metadata, strict=True):
        if not levels.incidental:
            stated = [levels.units, *map(own.get, ("units", "process", "period"))]
            kinds.setdefault(variable, set()).add(repr(stated))
    return [
        part if len(kinds.get(part[0], ())) == 1 else (name, _no_level(n))
        for n, (name, part) in enumerate(zip(names, parts, strict=True))
    ]


def _split(name: str, mars: Metadata, position: int) -> tuple[str, Layers]:
    variable, _, text = name.rpartition("_")
    is_number = re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text) and f"{float(text):g}" == text
    if not is_number or variable != mars.get("param") or not isinstance(mars.get("levelist"), int | float):
        return name, _no_level(position)
    levels = Layers((float(text),), first=position)
    if mars.get("levtype") == "ml":
        return variable, replace(levels, units="hybrid", model=(ModelLevel(),))
    is_in_pa = float(text) > _HIGHEST_HPA or float(text) != mars["levelist"]
    if mars.get("levtype") == "pl":
        return variable, replace(levels, units="Pa" if is_in_pa else "hPa")
    return variable, levels


def _no_level(position: int) -> Layers:
    return Layers(("",), incidental=True, first=position)


def _with_meaning(variable: Variable, metadata: Metadata, contents: Listing) -> Variable:
    """Give a variable its quantity and period from anemoi's metadata.

    What that does not say is looked up in ECMWF's table by name and units, as for NetCDF.
    """
    param, process = str(metadata.get("mars", {}).get("param", variable.name)), metadata.get("process")
    attrs = {"short_name": param, "units": metadata.get("units") or ""}
    quantity, may_skip_time = cf_quantity(Array(param, (), (), np.dtype("f4"), attrs, np.asarray), contents)
    if match := _WIND.fullmatch(param):  # anemoi does not say whether a wind lies along the grid
        quantity = replace(quantity, component=Component("x" if match[1] == "u" else "y", "unstated"))
    if process == "accumulation":
        quantity, may_skip_time = Quantity(quantity.units, "amount"), True
    elif process in PROCESSES:
        quantity = replace(quantity, time_method=PROCESSES[process])
    # anemoi dates a value by the end of its period. For a mean of amounts, the stated period is the mean's
    # and not the amounts', so it is ignored.
    period = _period(metadata) if process == "accumulation" or quantity.kind != "amount" else None
    intervals = np.array([[[-period, 0]]]) if period else None
    return replace(variable, quantity=quantity, intervals=intervals, may_skip_time=may_skip_time)


def _period(metadata: Metadata) -> int | None:
    """Return a period in seconds from its first and last step, such as ["0h", "6h"].

    Plain numbers are hours.
    """
    steps = metadata.get("period")
    matches = (
        [re.fullmatch(r"(\d+)([dhms]?)", str(step)) for step in steps] if isinstance(steps, list) else []
    )
    seconds = [int(match[1]) * _SECONDS[match[2] or "h"] for match in matches if match]
    return seconds[1] - seconds[0] if len(seconds) == 2 and seconds[1] > seconds[0] else None
