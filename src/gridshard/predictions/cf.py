"""Whole frames as an xarray Dataset that follows the CF conventions."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

import gridshard
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.predictions.frames import Frames
from gridshard.predictions.metadata import Leads, Metadata
from gridshard.quantities.units import is_rate, same_dimension, same_units
from gridshard.sampling.recipe import Field
from gridshard.sources.calendars import EPOCH, as_dates
from gridshard.sources.series import Channel

_Coordinates = dict[str, xarray.Variable]
_DEGREES = {"latitude": "degrees_north", "longitude": "degrees_east"}


def as_cf_dataset(
    metadata: Metadata, name: str, frames: Frames, leads: Leads | None, channels: Sequence[Channel | None]
) -> xarray.Dataset:
    """`channels` and `leads` describe those axes of the frames."""
    values, grid = frames.values, metadata.grid(name)[0]
    coordinates = {"time": _times(frames.times, metadata.calendar)}
    # A model may also make members of a field that has none.
    has_members = metadata.source(metadata.array(name)[1].source).members > 1 or any(
        not np.array_equal(values[:, 0], values[:, n], equal_nan=True) for n in range(1, values.shape[1])
    )
    if has_members:
        coordinates["member"] = xarray.Variable("member", frames.members, {"standard_name": "realization"})
    if leads:
        coordinates["lead"] = _leads("lead", leads.values[: values.shape[2]], "s" if leads.in_seconds else "")
    outer = list(coordinates)
    values = values[:, slice(None) if has_members else 0, slice(None) if leads else 0]
    plane, placed = _grid(grid)
    variables, by_variable = {}, _by_variable(channels)
    layers = _Layers(by_variable, "source_lead" if leads else "lead")
    for variable, own in by_variable.items():
        dims, places = layers.of(own)
        array = values[..., places, :, :]
        array[..., places < 0, :, :] = np.nan
        attributes = _attributes(next(iter(own.values()))) | (
            {"grid_mapping": "crs"} if "crs" in placed else {}
        )
        variables[variable] = xarray.Variable([*outer, *dims, *plane], array, attributes)
    coordinates |= layers.coordinates
    variables = {
        f"{key}_" if key in {*coordinates, *placed, *plane} else key: each for key, each in variables.items()
    }
    if "crs" in placed:
        variables["crs"] = placed.pop("crs")
    attributes = {"Conventions": "CF-1.10", "source": f"gridshard {gridshard.__version__}"}
    result = xarray.Dataset(variables, coordinates | placed, attributes)
    for each in result.coords.values():
        each.encoding["_FillValue"] = None  # CF allows a coordinate none
    return result


def described_channels(field: Field, channels: Sequence[Channel | None]) -> list[Channel | None]:
    """The channels as a field holds them, after its `difference` and `reduce`."""

    def described(channel: Channel) -> Channel:
        name = channel.long_name or channel.variable
        if field.difference:
            span = f"{field.difference} steps" if field.difference.isdigit() else field.difference
            channel = replace(
                channel,
                quantity=channel.quantity.as_difference(),
                long_name=(name := f"change of {name} over {span}"),
            )
        if field.reduce and field.offsets > 1:
            channel = replace(channel, long_name=f"{field.reduce} of {name} at {field.offsets} offsets")
            if field.reduce == "sum" and is_rate(channel.units):
                channel = channel.having(units="", standard_name="")
        return channel

    return [each and described(each) for each in channels]


def at_valid_times(forecast: xarray.Dataset) -> xarray.Dataset:
    """Make one axis of `time` and `lead`, since cdo reads only one beside the levels."""
    if "lead" not in forecast.dims:
        return forecast
    if forecast["lead"].dtype.kind != "m" or forecast["time"].dtype.kind in "iu":
        raise GridshardError("its leads count steps, so they give no dates. Leave out `valid_times`.")
    if min(forecast.sizes["time"], forecast.sizes["lead"]) > 1:
        raise GridshardError(
            "`valid_times` needs a single anchor or a single lead, or two forecasts might share a time. "
            "Pass one sample at a time."
        )
    starts, leads = forecast["time"].variable, forecast["lead"].values.astype("m8[s]")
    valid = starts.values + (leads if starts.dtype.kind == "M" else leads.astype(object))
    if forecast.sizes["time"] == 1:
        history = f"forecast from {starts.values[0]}"
        result = forecast.isel(time=0, drop=True).drop_vars("lead").rename_dims(lead="time")
    else:
        history = f"forecasts with a lead of {leads[0]}"
        result = forecast.isel(lead=0, drop=True)
    result = result.assign_coords(time=xarray.Variable("time", valid, starts.attrs, starts.encoding))
    return result.transpose("time", ...).assign_attrs(history=history)


def _times(times: np.ndarray, calendar: str | None) -> xarray.Variable:
    if calendar is None:
        return xarray.Variable("time", times, {"long_name": "position in the source"})
    dates = as_dates(times, calendar)
    encoding = {"units": EPOCH, "dtype": "float64"} | (
        {"calendar": calendar} if dates.dtype == object else {}
    )
    return xarray.Variable("time", dates, {"standard_name": "time", "axis": "T"}, encoding)


def _leads(dim: str, values: np.ndarray, units: str) -> xarray.Variable:
    if units != "s":
        return xarray.Variable(
            dim, values, {"long_name": "lead", "units": units} if units else {"long_name": "lead in steps"}
        )
    encoding = {"units": "seconds" if (values % 3600).any() else "hours", "dtype": "int32"}
    deltas = values.astype(np.int64).astype("m8[s]")
    return xarray.Variable(dim, deltas, {"standard_name": "forecast_period"}, encoding)


def _by_variable(channels: Sequence[Channel | None]) -> dict[str, dict[int, Channel]]:
    """Each variable's channels by their position. One whose channels differ in units is split up."""
    kinds: dict[str, set[tuple[str, str]]] = {}
    for each in filter(None, channels):
        kinds.setdefault(each.variable, set()).add((each.units, each.quantity.standard_name))
    found: dict[str, dict[int, Channel]] = {}
    for n, channel in enumerate(channels):
        if channel and len(kinds[channel.variable]) > 1:
            channel = replace(channel, variable=channel.name, level=None, lead=None)
        if channel:
            found.setdefault(channel.variable.strip("/").replace("/", "_"), {})[n] = channel
    return found


def _attributes(channel: Channel) -> dict[str, str]:
    stated = {"units": channel.units, "standard_name": channel.quantity.standard_name}
    return {key: each for key, each in stated.items() if each} | {
        "long_name": channel.long_name or channel.variable
    }


class _Layers:
    """The axes of levels and leads. Variables share one if its units agree, with NaN where they lack one."""

    def __init__(self, by_variable: dict[str, dict[int, Channel]], lead_dim: str) -> None:
        found: dict[tuple[str, str], dict[float | str, None]] = {}
        for channel in (each for own in by_variable.values() for each in own.values()):
            for axis, value in _layers_of(channel).items():
                found.setdefault(axis, {})[value] = None
        self._axes: dict[tuple[str, str], tuple[str, list[float | str]]] = {}
        self.coordinates: _Coordinates = {}
        for (kind, units), own in found.items():
            number = sum(each[0] == kind for each in self._axes)
            dim = (lead_dim if kind == "lead" else kind) + (f"_{number + 1}" if number else "")
            values = _monotonic(list(own))
            self._axes[kind, units] = dim, values
            describe = _leads if kind == "lead" and not isinstance(values[0], str) else _levels
            self.coordinates[dim] = describe(dim, np.array(values), units)

    def of(self, channels: dict[int, Channel]) -> tuple[list[str], np.ndarray]:
        """A variable's axes, and the position of the channel at each place on them, or -1."""
        axes = [self._axes[each] for each in _layers_of(next(iter(channels.values())))]
        places = np.full([len(values) for _, values in axes], -1)
        for n, channel in reversed(channels.items()):
            own = zip(axes, _layers_of(channel).values(), strict=True)
            places[tuple(values.index(value) for (_, values), value in own)] = n
        return [dim for dim, _ in axes], places


def _layers_of(channel: Channel) -> dict[tuple[str, str], float | str]:
    layers: dict[tuple[str, str], float | str] = {}
    if (lead := channel.lead_text if channel.lead is None else channel.lead) is not None:
        layers["lead", channel.lead_units] = lead
    if channel.level is not None:
        units = next(
            (each for each in ("hPa", "Pa") if same_units(channel.level_units, each)), channel.level_units
        )
        try:
            layers["level", units] = float(channel.level)
        except ValueError:
            layers["level", "text"] = channel.level
    return layers


def _monotonic(values: list[float | str]) -> list[float | str]:
    """CF wants a numeric coordinate to rise or fall throughout."""
    if isinstance(values[0], str) or values == sorted(values, reverse=True):
        return values
    return sorted(values)


def _levels(dim: str, values: np.ndarray, units: str) -> xarray.Variable:
    attributes = {"long_name": "level"}
    if values.dtype.kind == "f":
        # GRIB gives the type of level in the place of its units.
        is_unit = same_dimension(units, units)
        attributes |= {"axis": "Z"} | ({"units": units} if is_unit else {"long_name": units or "level"})
    if units in ("hPa", "Pa"):
        attributes |= {"standard_name": "air_pressure", "long_name": "pressure", "positive": "down"}
    return xarray.Variable(dim, values, attributes)


def _grid(grid: Grid) -> tuple[list[str], _Coordinates]:
    """The grid's two dimensions, and its coordinates. `crs` is among those if the projection is known."""
    degrees = {} if grid.moving else {"latitude": grid.latitude, "longitude": grid.longitude}
    placed, is_plain = {}, grid.is_regular and grid.y is None  # Mercator's grid is regular, and projected
    for name, values in degrees.items():
        attributes = {"standard_name": name, "units": _DEGREES[name]}
        if values is not None and is_plain:
            placed[name] = xarray.Variable(name, _without_jump(values.ravel()), attributes)
        elif values is not None:
            placed[name] = xarray.Variable(("y", "x"), np.broadcast_to(values, grid.shape), attributes)
    if is_plain and placed:
        return list(placed), placed
    if grid.points and grid.x is not None:
        numbers = xarray.Variable(
            "x", grid.x.astype(np.int32), {"long_name": "position in the source's files"}
        )
        return ["y", "x"], placed | {"x": numbers}
    described: dict[str, Any] = json.loads(grid.cf_attributes or "{}")
    if grid.projection:
        import pyproj

        crs = pyproj.CRS(grid.projection)
        axes = {each["axis"].lower(): each for each in crs.cs_to_cf()}
        described = {"mapping": crs.to_cf(), **axes}
    for name, values in ("y", grid.y), ("x", grid.x):
        if values is not None:
            placed[name] = xarray.Variable(name, values, described.get(name, {}) | {"axis": name.upper()})
    if "mapping" in described and "y" in placed:
        placed["crs"] = xarray.Variable((), np.int32(0), described["mapping"])
    return ["y", "x"], placed


def _without_jump(degrees: np.ndarray) -> np.ndarray:
    """A crop across the seam has 350, 355, 0, 5, which becomes -10, -5, 0, 5."""
    if not (np.abs(np.diff(degrees)) > 180).any():
        return degrees
    unwrapped = np.unwrap(degrees, period=360)
    return unwrapped - 360 * (unwrapped.max() >= 360)
