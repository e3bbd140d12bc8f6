"""A histogram that merges exactly. See bins.py for its bins."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard.stats.bins import MOST_TALLIED, NO_TALLY, Bins, Tally
from gridshard.stats.moments import FrameMoments, row_pieces

KEPT_BINS_BYTES = 700_000


@dataclass(frozen=True)
class Histogram:
    keys: np.ndarray  # uint32: the bits of each bin's edge nearest zero
    totals: np.ndarray  # (2 or 3, bin): count, sum and, if it was asked for, area
    extra_bits: int

    def __add__(self, other: Self) -> "Histogram":
        keys, totals = np.concatenate([self.keys, other.keys]), np.hstack([self.totals, other.totals])
        bins = Bins.holding(keys)
        index = bins.index(keys)
        return _histogram(bins, np.array([np.bincount(index, row, bins.size) for row in totals]))

    @property
    def centres(self) -> np.ndarray:
        """The mean of each bin's values."""
        return self.totals[1] / self.totals[0]

    @property
    def edges(self) -> np.ndarray:
        """(2, bin): the least and the greatest value that each bin can hold."""
        ends = np.array([self.keys, self.keys | np.uint32(2 ** (16 - self.extra_bits) - 1)])
        return np.sort(ends.view(np.float32).astype(np.float64), axis=0)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """Return the quantiles that `np.quantile` would give, to within a bin's width."""
        order = np.argsort(self.centres)
        counts, centres, (low, high) = self.totals[0, order], self.centres[order], self.edges[:, order]
        # Spread each bin's values evenly about their mean. A bin of equal values at its edge, such as 0 or 1,
        # then stays exact.
        reach = np.minimum(centres - low, high - centres).clip(0) * (counts - 1) / counts
        last = np.cumsum(counts) - 1
        ranks = np.column_stack([last - counts + 1, last]).ravel()
        return np.interp(
            np.multiply(levels, last[-1]), ranks, np.column_stack([centres - reach, centres + reach]).ravel()
        )


def histogram_of(rows: np.ndarray, area: np.ndarray | None, low: float, high: float) -> Histogram:
    """Return the histogram of the finite values, whose extremes are `low` and `high`.

    `rows` is contiguous float32 (frames * y, x); `area` is (y, 1) or (y, x).
    """
    values, bins = rows.reshape(-1), Bins.for_values(rows, low, high)
    totals = np.zeros((2 if area is None else 3, bins.size))
    for start in range(0, len(values), MOST_TALLIED):
        (tally := bins.new_tally()).add(values[start : start + MOST_TALLIED])
        filled, own = bins.counts_and_sums(tally)
        totals[:2, filled] += own
    if area is not None:
        for part, weights in row_pieces(rows, area):
            shares = np.broadcast_to(weights, rows[part].shape).ravel()
            totals[2] += np.bincount(bins.index(rows[part].ravel().view(np.uint32)), shares, bins.size)
    return _histogram(bins, totals)


class RunningHistogram:
    """Of values that come a slab at a time.

    The bins of the slabs so far nearly always hold the next one too. So that can be tallied while its moments
    are measured, before its range is known.
    """

    def __init__(self, area: np.ndarray | None, keeps_bins: bool) -> None:
        """With `area`, each bin also has the area of its values. Kept bins take up to KEPT_BINS_BYTES."""
        self._area, self._keeps_bins = area, keeps_bins and area is None
        self._earlier: Histogram | None = None  # of the values before the bins last changed
        self._kept: _KeptBins | None = None  # with the values since

    def tally_for(self, rows: np.ndarray) -> Tally:
        """Return a tally for the caller to fill in with `rows`, before it calls `add`."""
        if not self._keeps_bins or rows.size > MOST_TALLIED or not self._earlier:
            return NO_TALLY
        self._kept = self._kept or _KeptBins(Bins.holding(self._earlier.keys))
        return self._kept.tally_with_room(rows.size)

    def add(self, rows: np.ndarray, moments: FrameMoments, tally: Tally) -> None:
        if self._kept and tally is self._kept.tally and self._kept.try_to_keep(moments.plain.weight):
            return
        if moments.plain.weight:
            earlier, own = self.total(), histogram_of(rows, self._area, moments.low, moments.high)
            self._earlier = earlier + own if earlier else own

    def total(self) -> Histogram | None:
        """None if no value was finite. It lets go of the kept bins."""
        if self._earlier and self._kept:
            self._earlier, self._kept = self._earlier + self._kept.histogram(), None
        return self._earlier


class _KeptBins:
    """Bins with their totals, and a tally of the values that are not yet in those."""

    def __init__(self, bins: Bins) -> None:
        self._bins, self.tally = bins, bins.new_tally()
        self._tallied = 0  # no bin of the tally has more values

    @functools.cached_property
    def _totals(self) -> np.ndarray:
        return np.zeros((2, self._bins.size))

    def tally_with_room(self, values: int) -> Tally:
        if self._tallied + values > MOST_TALLIED:
            self._tallied = self.tally.most_in_a_bin()
        if self._tallied + values > MOST_TALLIED:
            self._empty_tally()
        self._tallied += values
        return self.tally

    def try_to_keep(self, values: float) -> bool:
        """Keep the last slab if all its finite `values` have found a bin. Returns whether they have."""
        return self.tally.shifts is None or self._empty_tally(values)  # without shifts, every value has one

    def histogram(self) -> Histogram:
        self._empty_tally()
        return _histogram(self._bins, self._totals)

    def _empty_tally(self, expected: float | None = None) -> bool:
        assert self.tally.tallies is not None
        filled, totals = self._bins.counts_and_sums(self.tally)
        self.tally.tallies[:] = self._tallied = 0
        if is_whole := expected in (None, totals[0].sum()):
            for running, own in zip(self._totals, totals, strict=True):
                running[filled] += own
        return is_whole


def _histogram(bins: Bins, totals: np.ndarray) -> Histogram:
    filled, keys = bins.filled(totals[0])
    return Histogram(keys, totals[:, filled], bins.extra)
