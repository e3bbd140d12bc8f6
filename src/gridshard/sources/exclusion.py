"""A source's `exclude`: steps that are left out, as gaps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gridshard.config.splits import Dates
from gridshard.errors import GridshardError, warn
from gridshard.sources.calendars import steps_within
from gridshard.sources.series import Series

AnySeries = TypeVar("AnySeries", bound=Series)


def remaining_steps(series: Series, periods: Sequence[Dates]) -> np.ndarray:
    kept, calendar = np.ones(len(series), bool), series.dated("`exclude`")
    for period in periods:
        within = steps_within(series.times, period, calendar)
        kept[within] = False
        if not len(series.times[within]):
            warn(f"`exclude` names {period}, where there is no step. Check the date.")
    if not kept.any():
        raise GridshardError("`exclude` leaves no step. Exclude less.")
    return np.flatnonzero(kept)


def with_steps(series: AnySeries, steps: np.ndarray) -> AnySeries:
    """As `Series.select`, but keep the step and the member labels, for a result that is a whole source."""
    part = series.select(steps)
    members = series.members[: part.present.shape[1]]
    return replace(part, step=series.step, members=members)  # type: ignore[type-var]
