"""`forcings`: channels that depend only on place and time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.calendars import same_dates
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Steps
from gridshard.transforms.sun import DAY, TROPICAL_YEAR, Sun

_HOUR = 3600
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


def apply(names: list[str], source: Labelled, context: Context) -> Labelled:
    series = source.series
    made: list[tuple[Channel, str | Formula]] = [(each, each.name) for each in series.channels]
    for name in names:
        if not name.endswith("_year"):
            series.grid.coordinates(f"'{name}'")
        model_year = None if name.endswith(("_lat", "_lon")) else _model_year(series, name)
        made.append(
            (Channel(name, name, "J m-2" if name == "tisr" else "1"), Formula(Forcing(name, model_year)))
        )
    return source.with_series(Computed.over(series, made))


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
