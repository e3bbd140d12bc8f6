"""The arguments `time` and `every`, which say at which steps to start."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gridshard.config.values import Date, Duration
from gridshard.errors import GridshardError
from gridshard.sources.calendars import date_span


@dataclass(frozen=True)
class WantedTimes:
    """The latest step, some dates, or else every step between two ends, either of which may be open."""

    is_latest: bool = False
    dates: tuple[Date, ...] = ()
    ends: tuple[Date | None, Date | None] = (None, None)
    every: Duration | None = None

    @classmethod
    def parse(cls, time: Any, every: Any) -> Self:
        try:
            if isinstance(every, datetime.timedelta | np.timedelta64):
                every = f"{np.timedelta64(every) / np.timedelta64(1, 's'):.0f}s"
            spacing = None if every is None else Duration.parse(every)
            if spacing and spacing.seconds <= 0:
                raise ValueError("It must be above 0.")
        except ValueError as error:
            raise GridshardError(f"`every` is a duration such as '12h'. {error}") from None
        word = time.strip().lower() if isinstance(time, str) else "all" if time is None else ""
        if word in ("latest", "all"):
            return cls(is_latest=word == "latest", every=spacing)
        if isinstance(time, slice):
            if time.step is not None:
                raise GridshardError("a slice for `time` takes no step. Pass `every`, as in every='12h'.")
            first, last = (None if end is None else _date(end) for end in (time.start, time.stop))
            return cls(ends=(first, last), every=spacing)
        dates = tuple(map(_date, time if isinstance(time, Iterable) and np.ndim(time) else [time]))  # type: ignore[arg-type]
        if not dates:
            raise GridshardError("`time` is empty. Give at least one date.")
        return cls(dates=dates)

    @property
    def is_period(self) -> bool:
        return not (self.is_latest or self.dates)

    def spans(self, calendar: str | None) -> list[tuple[int, int]]:
        """For each date or end that is given: its first second, and the first one after it."""
        given = [*self.dates, *filter(None, self.ends)]
        if calendar is None and (given or self.every):
            raise GridshardError(
                "the source has no dates, so `time` can only be 'latest' or 'all', without `every`."
            )
        return [date_span(date, str(calendar)) for date in given]

    def within_ends(self, times: np.ndarray, calendar: str | None) -> np.ndarray:
        first, last = (end and date_span(end, str(calendar)) for end in self.ends)
        return (times >= (first[0] if first else -np.inf)) & (times < (last[1] if last else np.inf))


def _date(value: Any) -> Date:
    value = np.asarray(value)[()] if hasattr(value, "ndim") else value  # such as `forecast.time[0]`
    text = str(value.astype("datetime64[s]")) if isinstance(value, np.datetime64) else str(value)
    try:
        return Date.parse(text)
    except ValueError as error:
        raise GridshardError(
            f"`time` is 'latest', 'all', a date in UTC, a list or a slice. {error}"
        ) from None
