"""The statistics of an export, which are taken from each frame while it is written."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard.digest import digest
from gridshard.stats.moments import moments_of


@dataclass(frozen=True)
class Summary:
    """Of each channel's values that are not missing. Every cell counts alike. Summaries add up."""

    count: np.ndarray
    mean: np.ndarray  # 0 where there are no values
    m2: np.ndarray  # the sum of squares about the mean
    low: np.ndarray  # NaN where there are no values
    high: np.ndarray

    @classmethod
    def empty(cls, channels: int) -> Self:
        return cls(*np.zeros((3, channels)), *np.full((2, channels), np.nan))

    def __add__(self, other: Self) -> Self:
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / count.clip(1)
        m2 = self.m2 + other.m2 + apart * apart * self.count * share
        extremes = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return type(self)(count, self.mean + apart * share, m2, *extremes)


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
    """That of a (channel, y, x) frame and, with `before`, that of its change."""
    rows, earlier = (
        None if values is None else np.ascontiguousarray(values).reshape(-1, frame.shape[-1])
        for values in (frame, before)
    )
    assert rows is not None
    summaries = []
    for moments in moments_of(rows, np.ones((frame.shape[1], 1)), earlier):
        count, mean, std, low, high = moments.by_frame
        mean, m2 = np.where(count > 0, [mean, count * std**2], 0)
        summaries.append(Summary(count, mean, m2, low, high))
    return summaries


class Meter:
    """Adds up the frames of one block."""

    def __init__(self, channels: int) -> None:
        self._values = self._tendencies = Summary.empty(channels)
        self._has_missing = np.zeros(channels, bool)
        self._constant_maps: dict[int, np.ndarray] | None = None  # of the channels that have not changed yet

    def add(self, frame: np.ndarray, summaries: list[Summary], is_in_train: bool) -> None:
        values, *tendencies = summaries
        self._values += values if is_in_train else Summary.empty(len(frame))
        self._tendencies = sum(tendencies, self._tendencies)
        self._has_missing |= values.count < frame[0].size
        bits = frame.view(np.uint32)  # so that NaN equals NaN
        maps = dict(enumerate(bits)) if self._constant_maps is None else self._constant_maps
        self._constant_maps = {n: first for n, first in maps.items() if np.array_equal(first, bits[n])}

    def result(self) -> Measured:
        maps = self._constant_maps or {}
        digests = tuple(digest(maps[n]) if n in maps else "" for n in range(len(self._has_missing)))
        return Measured(self._values, self._tendencies, self._has_missing, digests)
