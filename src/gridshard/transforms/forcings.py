"""`forcings`: channels that depend only on place and time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridshard.errors import GridshardError
from gridshard.quantities.periods import DAY, Span, same_length
from gridshard.quantities.quantity import Quantity
from gridshard.sources.calendars import same_dates
from gridshard.sources.intervals import edges_of, step_length, usual_span
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Steps
from gridshard.transforms.sun import TROPICAL_YEAR, Sun

_HOUR = 3600
_MOST_SHORT_PIECES = 64
_MODEL_YEARS = {"noleap": 365.0, "all_leap": 366.0, "360_day": 360.0, "julian": 365.25}


@dataclass(frozen=True)
class Forcing(Operation):
    name: str
    model_year: float | None  # in days; None in the real calendar

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        seconds = steps.times[:, None, None, None]
        wave = np.sin if self.name.startswith("sin") else np.cos
        if self.name.endswith("_year"):
            return wave(2 * np.pi * (seconds / (DAY * (self.model_year or TROPICAL_YEAR)) % 1))
        latitude, longitude = map(np.radians, steps.grid.coordinates(self.name))
        if self.name == "cos_zenith":
            return np.maximum(Sun.at(seconds, self.model_year).cos_zenith(latitude, longitude), 0)
        if self.name == "tisr":
            return Sun.at(seconds - _HOUR // 2, self.model_year).energy(latitude, longitude, _HOUR)
        if self.name.endswith("_day"):
            return wave(2 * np.pi * (seconds % DAY) / DAY + longitude)
        return wave(latitude if self.name.endswith("_lat") else longitude)


@dataclass(frozen=True)
class Insolation(Operation):
    """The mean W m-2 at the top of the atmosphere over each step's interval."""

    span: Span
    model_year: float | None

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        latitude, longitude = map(np.radians, steps.grid.coordinates("insolation"))
        starts, ends = edges_of(self.span, steps.times, str(steps.calendar))
        # The sun's declination and distance are held still within each piece of the interval.
        seconds = self.span.seconds
        pieces = max(
            min(math.ceil(seconds / (3 * _HOUR)), _MOST_SHORT_PIECES), math.ceil(1.1 * seconds / DAY)
        )
        length = ((ends - starts) / pieces)[:, None, None, None]
        middles = (starts[:, None, None, None] + (n + 0.5) * length for n in range(pieces))
        energy = sum(
            Sun.at(middle, self.model_year).energy(latitude, longitude, length) for middle in middles
        )
        return energy / (pieces * length)


def apply(names: list[str], source: Labelled, context: Context) -> Labelled:
    series = source.series
    made: list[tuple[Channel, str | Formula]] = [(channel, channel.name) for channel in series.channels]
    for name in names:
        if not name.endswith("_year"):
            series.grid.coordinates(f"'{name}'")
        model_year = None if name.endswith(("_lat", "_lon")) else _model_year(series, name)
        if name in ("tisr", "cos_zenith") and (series.step or 0) >= DAY and not context.is_replay:
            raise GridshardError(
                f"'{name}' is the sun at one time of day, and the steps are a day or more apart, so the same "
                "part of the globe would always be dark. Use `insolation`, the mean over the whole step."
            )
        operation: Operation = Forcing(name, model_year)
        quantity = Quantity("1", span=series.span)
        if name == "tisr":
            quantity = Quantity("J m-2", "amount", period=_HOUR, span=Span(_HOUR, 1))
        elif name == "insolation":
            quantity = Quantity(
                "W m-2",
                standard_name="toa_incoming_shortwave_flux",
                span=_span_of_steps(series),
                time_method="mean",
            )
            operation = Insolation(_span_of_steps(series), model_year)
        channel = Channel(
            name, name, quantity, varies="never" if name.endswith(("_lat", "_lon")) else "with_time"
        )
        made.append((channel, Formula(operation)))
    return source.with_series(Computed.over(series, made))


def _span_of_steps(series: Series) -> Span:
    """Return the interval that each step covers.

    That is the interval of a mean or an amount that covers a whole step, or the steps' time bounds, or else
    the customary interval for steps of this length.
    """
    length = step_length(series.times) or series.step
    for span in series.span, *(channel.quantity.span for channel in series.channels):
        if span and same_length(span.seconds, length or 0):
            return span
    # Each January stands for a month. One hour out of each day would keep the same half of the globe dark.
    if series.span and series.span.seconds >= min(length or 0, DAY):
        return series.span
    if length is None:
        raise GridshardError(
            "`insolation` is a mean over a step, and the source has only one time. Add files."
        )
    return usual_span(length, int(series.times[0]), series.dated("`insolation`"))


def _model_year(series: Series, name: str) -> float | None:
    if series.constant:
        raise GridshardError(
            f"'{name}' changes with time, but this source is a constant. Add it to one with steps."
        )
    calendar = series.dated(f"'{name}'")
    return (
        None
        if same_dates(calendar, "standard", series.times[0], series.times[-1])
        else _MODEL_YEARS.get(calendar)
    )
