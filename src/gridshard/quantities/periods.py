"""The stretch of time that a value stands for."""

from dataclasses import dataclass

import numpy as np

from gridshard.units import duration_text

DAY = 86400
# Months and years differ in length. These mean lengths stand for "a calendar month" and "a calendar year".
YEAR = 31_556_952
MONTH = YEAR // 12
CALENDAR_PERIODS = {"month": MONTH, "year": YEAR}


@dataclass(frozen=True)
class Span:
    """Where each value's interval lies. An hour that ends at the value's stamp is `Span(3600, 1)`."""

    seconds: int
    position: float  # of the stamp: 0 at the interval's start, and 1 at its end

    def middles(self, times: np.ndarray) -> np.ndarray:
        return times + round((0.5 - self.position) * self.seconds)


@dataclass(frozen=True)
class Restarts:
    """The times at which a running total is 0."""

    first: int  # one of them, in seconds since 1970
    every: int | None  # None if it never starts again

    def elapsed(self, times: np.ndarray) -> np.ndarray:
        """The seconds that the total has run by these times. At a restart, that is the whole cycle."""
        return (times - self.first - 1) % self.every + 1 if self.every else times - self.first


def same_length(one: np.ndarray | int, other: int) -> np.ndarray:
    """Whether durations are alike, but for the lengths of months and the jitter of a radar's clock."""
    slack = other / 10 if other >= 28 * DAY else min(other / 10, max(other / 50, 60))
    return np.abs(np.subtract(one, other)) <= slack * (1.1 if other == 28 * DAY else 1)


def common_length(lengths: np.ndarray) -> int | None:
    """The length that all of these have, which may be MONTH or YEAR. None if they differ."""
    if not len(lengths):
        return None
    for calendar_length in (MONTH, YEAR) if np.ptp(lengths) >= DAY / 2 else ():
        if (np.abs(lengths - calendar_length) < 3.5 * DAY).all():
            return calendar_length
    usual = median_length(lengths)
    return usual if same_length(lengths, usual).all() else None


def median_length(lengths: np.ndarray) -> int:
    """The lower median, so that it is one of the lengths."""
    return int(np.sort(lengths)[(len(lengths) - 1) // 2])


def period_text(seconds: int) -> str:
    return {MONTH: "a month", YEAR: "a year"}.get(seconds) or duration_text(seconds)
