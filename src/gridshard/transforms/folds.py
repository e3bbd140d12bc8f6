"""Folding the steps of a window into one: their sum, mean or extreme."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridshard import native
from gridshard.quantities.averages import joined, parts_of
from gridshard.quantities.quantity import Quantity
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.transforms.parts import Fold, Steps

_ADDED_AT_ONCE = 2 * SLAB_BYTES
_MOST_AT_ONCE = 8


def fold_for(method: str, quantity: Quantity) -> Fold:
    if method in ("min", "max"):
        return Extreme(highest=method == "max")
    return Total(method == "mean") if method == "sum" or quantity.averages_plainly else MeanOfParts(quantity)


@dataclass(frozen=True)
class Total(Fold):
    as_mean: bool

    @property
    def statistic(self) -> str:
        return "mean" if self.as_mean else "sum"

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        group, count = [next(frames)], 0
        totals = {name: np.empty(array.shape) for name, array in group[0].items()}
        # Adding several frames at once spares fetching the totals from memory for each.
        frame_bytes = sum(array.nbytes for array in group[0].values())
        at_once = min(max(1, _ADDED_AT_ONCE // max(frame_bytes, 1)), _MOST_AT_ONCE)
        while group := [*group, *itertools.islice(frames, at_once - len(group))]:
            for name, total in totals.items():
                _accumulate(total, [frame[name] for frame in group], is_first=not count)
            count, group = count + len(group), []
        for total in totals.values() if self.as_mean else ():
            total /= count
        return totals


def _accumulate(total: np.ndarray, arrays: Sequence[np.ndarray], is_first: bool) -> None:
    if native.kernels and all(
        native.is_plain_float32(array) and array.shape == total.shape for array in arrays
    ):
        addresses = np.array([array.ctypes.data for array in arrays], np.int64)
        native.kernels.accumulate(total, total.size, addresses, len(arrays), is_first)
        return
    if is_first:
        total[...] = arrays[0]
    for array in arrays[is_first:]:
        total += array


@dataclass(frozen=True)
class Extreme(Fold):
    highest: bool

    @property
    def statistic(self) -> str:
        return "max" if self.highest else "min"

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        choose = np.maximum if self.highest else np.minimum
        extremes: dict[str, np.ndarray] = {}
        for frame in frames:
            for name, array in frame.items():
                values = np.where(np.isfinite(array), array, np.nan)  # unlike infinity, NaN always wins
                extremes[name] = choose(values, extremes.get(name, values), out=values)
        return extremes


@dataclass(frozen=True)
class MeanOfParts(Fold):
    """The mean direction, or the commonest class."""

    quantity: Quantity

    @property
    def statistic(self) -> str:
        return "mean"

    def weights(self, steps: Steps, step: int) -> np.ndarray:
        """The share of each step of the window."""
        return np.full(count := len(steps.windows[step]), 1 / count)

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        totals: dict[str, dict[float, np.ndarray]] = {}
        for frame, weight in zip(frames, self.weights(steps, step), strict=True):
            for name, array in frame.items():
                own = totals.setdefault(name, {})
                for key, part in parts_of(self.quantity, array):
                    own[key] = own.get(key, 0) + weight * part
        return {name: joined(self.quantity, sorted(own.items())) for name, own in totals.items()}


@dataclass(frozen=True)
class MeanOfMonths(MeanOfParts):
    """A year's mean of its twelve months, each counted by its length."""

    is_dated_by_end: bool

    def weights(self, steps: Steps, step: int) -> np.ndarray:
        from gridshard.sources.calendars import month_start, to_dates  # imported late: it loads pydantic

        calendar = str(steps.calendar)
        year = to_dates(int(steps.times[step]) - self.is_dated_by_end, calendar).year
        lengths = np.diff([month_start(12 * year + month, calendar) for month in range(13)])
        return lengths / lengths.sum()
