"""From channels back to variables, with their axes of levels and leads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray

from gridshard.predictions.cf.times import lead_coordinate
from gridshard.quantities.units import cf_spelling, parsed, same_units
from gridshard.sources.series import Channel

_Axis = tuple[str, str, str]  # `level` or `lead`, its units, and whether it counts up or down
# GRIB gives the type of level in the place of its units.
_GRIB_LEVELS = {
    "heightAboveGround": ("m", "up"),
    "heightAboveSea": ("m", "up"),
    "depthBelowSea": ("m", "down"),
    "theta": ("K", "up"),
    "hybrid": ("1", "down"),
}


def by_variable(channels: Sequence[Channel | None]) -> dict[str, dict[int, Channel]]:
    """Each variable's channels by their position. One whose channels differ in units or axes is split up."""
    kinds: dict[str, set[tuple[object, ...]]] = {}
    for own in filter(None, channels):
        kinds.setdefault(own.variable, set()).add((own.units, own.quantity.standard_name, *_layers_of(own)))
    found: dict[str, dict[int, Channel]] = {}
    for n, channel in enumerate(channels):
        if channel and len(kinds[channel.variable]) > 1:
            channel = replace(channel, variable=channel.name, level=None, lead=None)
        if channel:
            found.setdefault(channel.variable.strip("/").replace("/", "_"), {})[n] = channel
    return found


class Layers:
    """The axes of levels and leads. Variables share one if its units agree, with NaN where they lack one."""

    def __init__(self, by_variable: dict[str, dict[int, Channel]], lead_dim: str) -> None:
        found: dict[_Axis, dict[float | str, None]] = {}
        for channel in (channel for own in by_variable.values() for channel in own.values()):
            for axis, value in _layers_of(channel).items():
                found.setdefault(axis, {})[value] = None
        self._axes: dict[_Axis, tuple[str, list[float | str]]] = {}
        self.coordinates: dict[str, xarray.Variable] = {}
        for (kind, units, positive), own in found.items():
            number = sum(axis[0] == kind for axis in self._axes)
            dim = (lead_dim if kind == "lead" else kind) + (f"_{number + 1}" if number else "")
            values = _monotonic(list(own))
            self._axes[kind, units, positive] = dim, values
            if isinstance(values[0], str):
                self.coordinates[dim] = xarray.Variable(dim, values, {"long_name": kind})
            elif kind == "lead":
                self.coordinates[dim] = lead_coordinate(dim, np.array(values), units)
            else:
                self.coordinates[dim] = _levels(dim, np.array(values), units, positive)

    def of(self, channels: dict[int, Channel]) -> tuple[list[str], np.ndarray]:
        """A variable's axes, and the position of the channel at each place on them, or -1."""
        axes = [self._axes[axis] for axis in _layers_of(next(iter(channels.values())))]
        places = np.full([len(values) for _, values in axes], -1)
        for n, channel in reversed(channels.items()):
            own = zip(axes, _layers_of(channel).values(), strict=True)
            places[tuple(values.index(value) for (_, values), value in own)] = n
        return [dim for dim, _ in axes], places


def _layers_of(channel: Channel) -> dict[_Axis, float | str]:
    layers: dict[_Axis, float | str] = {}
    if (lead := channel.lead_text if channel.lead is None else channel.lead) is not None:
        layers["lead", channel.lead_units, ""] = lead
    if channel.level is not None:
        units = next(
            (
                pressure_units
                for pressure_units in ("hPa", "Pa")
                if same_units(channel.level_units, pressure_units)
            ),
            channel.level_units,
        )
        try:
            layers["level", units, "down" if units in ("hPa", "Pa") else channel.level_positive] = float(
                channel.level
            )
        except ValueError:
            layers["level", "text", ""] = channel.level
    return layers


def _monotonic(values: list[float | str]) -> list[float | str]:
    """CF wants a numeric coordinate to rise or fall throughout."""
    if isinstance(values[0], str) or values == sorted(values, reverse=True):
        return values
    return sorted(values)


def _levels(dim: str, values: np.ndarray, units: str, positive: str) -> xarray.Variable:
    attributes = {"long_name": "level"}
    if units in ("hPa", "Pa"):
        attributes = {"standard_name": "air_pressure", "long_name": "pressure"}
    elif units and parsed(units) is None:
        attributes["long_name"] = units
        units, positive = _GRIB_LEVELS.get(units, ("", positive))
    attributes |= {"units": cf_spelling(units)} if units else {}
    # CF has no vertical axis whose direction is unknown.
    return xarray.Variable(
        dim, values, attributes | ({"axis": "Z", "positive": positive} if positive else {})
    )
