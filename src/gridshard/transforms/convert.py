"""`convert`: variables in other units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.quantities.conversion import conversion
from gridshard.quantities.periods import MONTH, YEAR, Span, same_length
from gridshard.quantities.units import same_units
from gridshard.sources.intervals import edges_of, step_length, usual_span
from gridshard.sources.series import Channel, Series, check_names
from gridshard.sources.slabs import frames_at
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Steps

_COLDEST = 100  # K. No weather is colder, and no difference of temperatures is greater


@dataclass(frozen=True)
class Linear(Operation):
    scale: float
    offset: float

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return np.multiply(inputs[0], self.scale, dtype=np.float64) + self.offset


@dataclass(frozen=True)
class ByCalendarPeriod(Operation):
    """Between amounts and rates over months or years, each of which has its own length."""

    scale: float
    span: Span
    power: int

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        starts, ends = edges_of(self.span, steps.times, str(steps.calendar))
        return (
            inputs[0] * (self.scale * (ends - starts).astype(np.float64) ** self.power)[:, None, None, None]
        )


def apply(units: Mapping[str, str], source: Labelled, context: Context) -> Labelled:
    check_names("convert", units, source.series.channels)
    result = converted(source.series, units)
    if not context.is_replay:
        _check_differences(source.series, units, context)
    return source.with_series(result)


def _check_differences(series: Series, units: Mapping[str, str], context: Context) -> None:
    """`t - dew_point` is a difference, and `t - bias` a temperature. Only their values tell them apart."""
    for n, channel in enumerate(series.channels):
        leaves_kelvin = same_units(channel.units, "K") and not same_units(channel.setting(units, "K"), "K")
        if leaves_kelvin and channel.quantity.is_difference and (preview := context.preview()):
            (frame,) = frames_at(preview.with_channels([n]), np.array([len(preview) // 2]))
            if len(values := frame[np.isfinite(frame)]) and (usual := np.median(values)) > _COLDEST:
                name = channel.variable
                raise GridshardError(
                    f"'{name}' is taken for a difference of temperatures, but its values are about "
                    f"{usual:.0f} K. If it is a temperature, replace `convert` by "
                    f"`derive: {{{name}: {{expression: {name} - 273.15, units: degC}}}}`."
                )


def converted(series: Series, units: Mapping[str, str]) -> Series:
    """`units` has the new ones by variable or by channel."""
    step = step_length(series.times) if series.calendar else None
    made = [
        _converted(channel, channel.setting(units, channel.units), series, step)
        for channel in series.channels
    ]
    return Computed.over(series, made)


def _converted(
    channel: Channel, units: str, series: Series, step: int | None
) -> tuple[Channel, str | Formula]:
    if same_units(channel.units, units):
        return channel.having(units=units), channel.name
    # The time between forecasts says nothing of the period of their leads.
    found = conversion(channel.quantity, units, channel.variable, step if channel.lead is None else None)
    period = found.result.period or 1
    operation: Operation = Linear(found.scale * float(period) ** found.period_power, found.offset)
    if found.period_power and period in (MONTH, YEAR):
        stated = (own for own in (found.result.span, series.span) if own and same_length(own.seconds, period))
        span = next(stated, None) or usual_span(period, int(series.times[0]), series.dated("a rate"))
        found = replace(found, result=replace(found.result, span=found.result.span and span))
        operation = ByCalendarPeriod(found.scale, span, found.period_power)
    return replace(channel, quantity=found.result), Formula(operation, (channel.name,))
