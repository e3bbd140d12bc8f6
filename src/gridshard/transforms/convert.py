"""`convert`: variables in other units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.quantities.conversion import conversion
from gridshard.quantities.periods import MONTH, YEAR, Span
from gridshard.quantities.units import same_units
from gridshard.sources.intervals import edges_of, step_length, usual_span
from gridshard.sources.series import Channel, Series, check_names
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Steps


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
    return source.with_series(converted(source.series, units))


def converted(series: Series, units: Mapping[str, str]) -> Series:
    """`units` has the new ones by variable or by channel."""
    step = step_length(series.times) if series.calendar else None
    made = [_converted(each, each.setting(units, each.units), series, step) for each in series.channels]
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
        span = found.result.span or usual_span(period, int(series.times[0]), series.dated("a rate"))
        operation = ByCalendarPeriod(found.scale, span, found.period_power)
    return replace(channel, quantity=found.result), Formula(operation, (channel.name,))
