"""The statistics of an export, which are taken from each frame while it is written."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard.digest import digest
from gridshard.stats.moments import FrameMoments, moments_of

_BITS = 256  # after the binary point, which leaves room below the least float32


@dataclass(frozen=True)
class Summary:
    """Of each channel's values that are not missing. Every cell counts alike.

    The sums are whole numbers, which add up exactly. So the statistics do not depend on how the steps were
    divided into blocks, and a store that was appended to equals one that was written at once.
    """

    count: np.ndarray
    totals: list[int]  # in units of 2 ** -_BITS
    squares: list[int]  # in the square of those units
    low: np.ndarray  # NaN where there are no values
    high: np.ndarray

    @classmethod
    def empty(cls, channels: int) -> Self:
        nothing = np.full(channels, np.nan)
        return cls(np.zeros(channels, np.int64), [0] * channels, [0] * channels, nothing, nothing)

    @classmethod
    def of(cls, moments: FrameMoments) -> Self:
        """From moments in which each channel is a frame."""
        count, low, high = moments.by_frame[0].astype(np.int64), *moments.by_frame[3:]
        means, stds = np.ldexp(np.nan_to_num(moments.by_frame[1:3]), _BITS).tolist()
        rows = list(zip(count.tolist(), map(int, means), map(int, stds), strict=True))
        squares = [n * (mean**2 + std**2) for n, mean, std in rows]
        return cls(count, [n * mean for n, mean, _ in rows], squares, low, high)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            list(map(operator.add, self.totals, other.totals)),
            list(map(operator.add, self.squares, other.squares)),
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
        )

    @property
    def mean(self) -> np.ndarray:
        return np.array([total / (n << _BITS) if n else np.nan for n, total, _ in self._sums()])

    @property
    def std(self) -> np.ndarray:
        """The population standard deviation."""
        return np.sqrt(
            [
                (n * squares - total**2) / (n << _BITS) ** 2 if n else np.nan
                for n, total, squares in self._sums()
            ]
        )

    def _sums(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.count.tolist(), self.totals, self.squares, strict=True)


@dataclass(frozen=True)
class Measured:
    values: Summary  # of train
    tendencies: Summary  # of the changes from one step of train to the next
    has_missing: np.ndarray  # by channel, in any split
    constant_maps: tuple[str, ...]  # by channel: a digest of the map that all its frames have, or else ""

    def __add__(self, other: Self) -> Self:
        pairs = zip(self.constant_maps, other.constant_maps, strict=True)
        return type(self)(
            self.values + other.values,
            self.tendencies + other.tendencies,
            self.has_missing | other.has_missing,
            tuple(ours if ours == theirs else "" for ours, theirs in pairs),
        )


def summaries_of(frame: np.ndarray, before: np.ndarray | None) -> list[Summary]:
    """Summarize a (channel, y, x) frame and, if `before` is given, also its change from that frame."""
    rows = np.ascontiguousarray(frame).reshape(-1, frame.shape[-1])
    earlier = None if before is None else np.ascontiguousarray(before).reshape(rows.shape)
    return list(map(Summary.of, moments_of(rows, np.ones((frame.shape[1], 1)), earlier)))


class Meter:
    """Adds up the frames of one block."""

    def __init__(self, channels: int) -> None:
        self._values = self._tendencies = Summary.empty(channels)
        self._has_missing = np.zeros(channels, bool)
        self._constant_maps: dict[int, np.ndarray] | None = None  # of the channels that have not changed yet

    def add(self, frame: np.ndarray, summaries: list[Summary], is_in_train: bool) -> None:
        values, *tendencies = summaries
        if is_in_train:
            self._values += values
        self._tendencies = sum(tendencies, self._tendencies)
        self._has_missing |= values.count < frame[0].size
        bits = frame.view(np.uint32)  # so that NaN equals NaN
        maps = dict(enumerate(bits)) if self._constant_maps is None else self._constant_maps
        self._constant_maps = {n: first for n, first in maps.items() if np.array_equal(first, bits[n])}

    def result(self) -> Measured:
        maps = self._constant_maps or {}
        digests = tuple(digest(maps[n]) if n in maps else "" for n in range(len(self._has_missing)))
        return Measured(self._values, self._tendencies, self._has_missing, digests)
