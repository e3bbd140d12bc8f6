"""One channel of one member over time, as the rules of the audit see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

NEIGHBOURS = 8  # steps on each side that count as near
_TIE = 2e-5  # values this close, as a share of the channel's range, are equal: 16-bit packing moves a 0
_LEAST_TOUCHING = 0.02  # a value is a floor or a ceiling if this share of the steps reaches it


@dataclass(frozen=True)
class Stretch:
    """Steps of a History with one fault. `end` is excluded."""

    kind: str
    first: int
    end: int
    text: str  # what is wrong, as in "has no value"; the channel's name goes before it
    spoiled: tuple[int, int] | None = None  # the steps to exclude, if not these: a jump spoils a whole file


class History:
    """`traces` has a TRACE for each step. `starts_file` says whether a step is the first of its file."""

    def __init__(self, traces: np.ndarray, follows: np.ndarray, starts_file: Callable[[int], bool]) -> None:
        self.follows, self.starts_file = follows, starts_file
        self.count, self.misfits = traces["count"].astype(np.int64), traces["misfits"]
        self.mean, self.std, self.low, self.high = (
            traces[name].astype(np.float64) for name in ("mean", "std", "low", "high")
        )
        self.change, self.least_change, self.most_change = (
            np.where(follows, traces[name], np.nan) for name in ("change", "least_change", "most_change")
        )
        self.varies = self.high > self.low
        self.sound = np.ones(len(traces), bool)  # until a rule finds otherwise

    def __len__(self) -> int:
        return len(self.count)

    def touches(self, value: float, side: int) -> bool:
        """Whether this is the field's floor (side -1) or its ceiling (side 1), as 0 is for rain."""
        extremes = side * (self.high if side > 0 else self.low)[self.varies]
        beyond = extremes - side * value
        # Rounding in a model leaves rain a little below 0.
        at_bound = (beyond >= -_TIE * self.span) & (beyond <= max(0.01 * self._frame_range, _TIE * self.span))
        return bool(len(beyond) and at_bound.mean() >= _LEAST_TOUCHING and self.is_outermost(value, side))

    def is_outermost(self, value: float, side: int) -> bool:
        """Whether the field hardly goes below this value (side -1), or above it (side 1)."""
        return side * (self.bounds[side > 0] - value) <= 0.01 * self.span

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The usual least and greatest value. The most extreme steps are left out: they may be damaged."""
        if not self.varies.any():
            return 0, 0
        low = np.quantile(self.low[self.varies], 0.1, method="higher")
        return float(low), float(np.quantile(self.high[self.varies], 0.9, method="lower"))

    @cached_property
    def _frame_range(self) -> float:
        return float(np.quantile((self.high - self.low)[self.varies], 0.9)) if self.varies.any() else 0

    @property
    def span(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @cached_property
    def is_intermittent(self) -> bool:
        """Whether the field rests on a floor, as rain, snow and sunshine do, and may rise to any size."""
        floor = self.bounds[0]
        is_flat = (self.low == self.high) & (self.low <= floor + 0.01 * self.span)
        return bool(np.count_nonzero(is_flat) >= max(3, 0.15 * len(self)) or self.touches(0, -1))

    @cached_property
    def only_grows(self) -> bool:
        """Whether no cell falls from most steps to the next, as in a running total."""
        least = self.least_change[self.change > 0]
        return bool(len(least) and np.mean(least >= 0) > 0.8)


def runs_of(marked: np.ndarray, follows: np.ndarray | None = None) -> list[tuple[int, int]]:
    """The first step and the end of each unbroken run of marked steps."""
    joined = marked & np.r_[False, marked[:-1]] & (True if follows is None else follows)
    firsts, lasts = np.flatnonzero(marked & ~joined), np.flatnonzero(marked & ~np.r_[joined[1:], False])
    return list(zip(firsts.tolist(), (lasts + 1).tolist(), strict=True))


def near(values: np.ndarray, first: int, end: int) -> np.ndarray:
    """The finite values of the steps on both sides of a stretch."""
    around = np.r_[values[max(0, first - NEIGHBOURS) : first], values[end : end + NEIGHBOURS]]
    return around[np.isfinite(around)]
