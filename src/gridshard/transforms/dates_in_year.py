"""Numbering the times of year by which a climatology groups its steps."""

from dataclasses import dataclass

import numpy as np

from gridshard.quantities.periods import DAY
from gridshard.sources.calendars import to_dates

_LEAP_YEAR = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MONTH_LENGTHS = {"360_day": (30,) * 12, "noleap": (31, 28, *_LEAP_YEAR[2:])}
_LEAP_DAY = 59  # days before 29 February


@dataclass(frozen=True)
class DatesInYear:
    """A date is a month from 0, or by `day` the seconds into the calendar's longest year."""

    calendar: str
    by: str

    @property
    def _month_lengths(self) -> tuple[int, ...]:
        return _MONTH_LENGTHS.get(self.calendar, _LEAP_YEAR)

    def of(self, times: np.ndarray, calendar: str | None = None) -> np.ndarray:
        """For times of another `calendar`, a day that this one lacks is the last of its month."""
        days, order = np.unique(times // DAY, return_inverse=True)
        months, days = np.array(
            [(date.month - 1, date.day - 1) for date in to_dates(days * DAY, calendar or self.calendar)]
        ).T
        if self.by == "month":
            return months[order]
        days = np.minimum(days, np.array(self._month_lengths)[months] - 1)
        return (np.cumsum([0, *self._month_lengths])[months] + days)[order] * DAY + times % DAY

    def shifted(self, dates: np.ndarray, days: np.ndarray | int) -> np.ndarray:
        return (dates + days * DAY) % (sum(self._month_lengths) * DAY)

    def time_of_day(self, dates: np.ndarray) -> np.ndarray:
        return dates % DAY if self.by == "day" else np.zeros_like(dates)

    def leap_days_between(self, dates: np.ndarray) -> np.ndarray:
        """The times on 29 February that are not among these dates, though a day before and after them is."""
        if self.by == "month" or self._month_lengths != _LEAP_YEAR:
            return dates[:0]
        leap = dates[dates // DAY == _LEAP_DAY - 1] + DAY
        return leap[np.isin(leap + DAY, dates) & ~np.isin(leap, dates)]
