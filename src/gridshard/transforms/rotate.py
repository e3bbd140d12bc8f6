"""`rotate`: vectors that point east and north, or along the grid's axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridshard.errors import GridshardError, listing
from gridshard.grids.grid import Grid
from gridshard.grids.rotation import is_turned, x_axis_angle
from gridshard.quantities.quantity import Frame
from gridshard.quantities.units import same_units
from gridshard.sources.series import Channel, Series, most_lenient
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Steps


@dataclass(frozen=True)
class Turn(Operation):
    """Its inputs are a vector's x and y components, and its result is one component in the other frame."""

    grid: Grid
    to: Frame
    axis: str

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return inputs[0] * self._factors[0] + inputs[1] * self._factors[1]

    @cached_property
    def _factors(self) -> np.ndarray:
        angle = x_axis_angle(self.grid) * (1 if self.to == "earth" else -1)
        cosine, sine = np.cos(angle), np.sin(angle)
        return np.array([cosine, -sine] if self.axis == "x" else [sine, cosine], np.float32)


def apply(frame: Frame, source: Labelled, context: Context) -> Labelled:
    if not any(channel.quantity.component for channel in source.series.channels):
        raise GridshardError(
            "no variable is known to be a vector's component. Name the pairs on the source, "
            f"as in `vectors: {{{'grid' if frame == 'earth' else 'earth'}: [[u, v]]}}`."
        )
    return source.with_series(rotated(source.series, frame))


def rotated(series: Series, to: Frame) -> Series:
    """Every vector in that frame. On a grid that is not turned against north, no value changes."""
    others = [
        channel for channel in series.channels if (own := channel.quantity.component) and own.frame != to
    ]
    if not others:
        return series
    made: dict[str, tuple[Channel, str | Formula]] = {
        channel.name: (channel, channel.name) for channel in series.channels
    }
    turns = {axis: Turn(series.grid, to, axis) for axis in "xy"} if is_turned(series.grid) else None
    by_place = {(channel.variable, channel.level, channel.lead): channel for channel in others}
    for channel in others:
        component = channel.quantity.component
        assert component is not None
        result = replace(channel, quantity=channel.quantity.in_frame(to))
        if turns is None:
            made[channel.name] = result, channel.name
            continue
        if component.frame == "unstated":
            pair = [channel.variable, component.partner or "v"][:: 1 if component.axis == "x" else -1]
            raise GridshardError(
                f"the files do not say whether '{channel.variable}' and its partner point along the grid or "
                "east and north, and on this grid those differ. Set "
                f"`vectors: {{grid: [[{listing(pair)}]]}}` on their source, or `earth` in place of `grid`."
            )
        partner = _partner(channel, by_place.get((component.partner, channel.level, channel.lead)))
        x, y = (channel, partner) if component.axis == "x" else (partner, channel)
        result = replace(result, missing=most_lenient([x, y]), long_name="")
        made[channel.name] = result, Formula(turns[component.axis], (x.name, y.name))
    return Computed.over(series, list(made.values()))


def _partner(channel: Channel, found: Channel | None) -> Channel:
    component, name = channel.quantity.component, channel.variable
    assert component is not None
    if found is None or found.quantity.component is None or found.quantity.component.partner != name:
        partner = f", '{component.partner}'," if component.partner else ""
        raise GridshardError(
            f"'{channel.name}' is {channel.quantity}, and the grid is turned against north. To turn it, the "
            f"other component{partner} is needed on the same cells and levels. Read that component too, and "
            "`select` or `derive` afterwards. If its partner has another name, set `vectors`. To leave the "
            f"numbers as they are, set `treat_as: {{{name}: scalar}}`. For a derived variable, put "
            "`treat_as: scalar` beside `expression`."
        )
    if not same_units(channel.units, found.units):
        raise GridshardError(
            f"'{name}' is in '{channel.units}' and its partner '{found.variable}' in '{found.units}', "
            "so they cannot be turned. `convert` one of them first."
        )
    return found
