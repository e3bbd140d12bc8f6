"""A histogram that merges exactly, keyed by the leading bits of each float32.

The top 16 bits give bins under 1% wide at any magnitude. A field far from zero, such as pressure, fills
few of those, and then up to 13 more bits are used. How many depends only on which 16-bit keys the data
holds, so the bins are the same however the data was divided.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard import native
from gridshard.stats.moments import row_pieces

_BIN_BITS = 13
_MOST_REFINED_KEYS = 1024  # data with more 16-bit keys spans eight octaves, and needs no finer bins
_PIECE_VALUES = 2**16  # values at a time, to stay in the cache
_VALUES_PER_TALLY, _COUNT_UNIT = 2**22, 2**40  # with these, a bin's tally fits in 63 bits
_EVERY_NTH_ROW = 15
_KEYS = np.arange(2**16)
_FINITE = np.isfinite((_KEYS.astype(np.uint32) << 16).view(np.float32))
_NOT_FINITE = np.flatnonzero(~_FINITE)


@dataclass(frozen=True)
class Histogram:
    keys: np.ndarray  # uint32: the bits of each bin's edge nearest zero
    totals: np.ndarray  # (2 or 3, bin): count, sum and, if it was asked for, area
    extra_bits: int

    def __add__(self, other: Self) -> "Histogram":
        keys, totals = np.concatenate([self.keys, other.keys]), np.hstack([self.totals, other.totals])
        used = np.zeros(2**16, bool)
        used[keys >> 16] = True
        bins = _Bins(used)
        index = bins.index(keys)
        return bins.histogram(np.array([np.bincount(index, row, bins.size) for row in totals]))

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
    bits = rows.reshape(-1).view(np.uint32)
    bins = _Bins(_keys_in_use(bits) if (keys := _keys_between(rows, low, high)) is None else keys)
    totals = np.zeros((2 if area is None else 3, bins.size))
    for start in range(0, len(bits), _VALUES_PER_TALLY):
        totals[:2] += _counts_and_sums(bits[start : start + _VALUES_PER_TALLY], bins)
    if area is not None:
        for part, weights in row_pieces(rows, area):
            shares = np.broadcast_to(weights, rows[part].shape).ravel()
            totals[2] += np.bincount(bins.index(rows[part].ravel().view(np.uint32)), shares, bins.size)
    return bins.histogram(totals)


def _counts_and_sums(bits: np.ndarray, bins: "_Bins") -> np.ndarray:
    """Return each bin's exact count and sum from one integer tally, in half the time of two bincounts.

    Each value adds `_COUNT_UNIT` and its own bits to its bin's tally. Those bits are the bin's key plus the
    value's distance from the key, in units of the last place. The distances never add up to `_COUNT_UNIT`, so
    dividing by `_COUNT_UNIT + key` gives the count, and leaves the sum of the distances.
    """
    tallies = np.zeros(bins.size, np.int64)
    if native.kernels:
        native.kernels.tally(bits, len(bits), bins.shifts, bins.extra, _COUNT_UNIT, tallies)
    else:
        for start in range(0, len(bits), _PIECE_VALUES):
            piece = bits[start : start + _PIECE_VALUES].astype(np.int64)
            np.add.at(tallies, bins.index(piece), piece + _COUNT_UNIT)
    filled, keys = bins.filled(tallies)
    counts, steps = np.divmod(tallies[filled], _COUNT_UNIT + keys.astype(np.int64))
    edge, beside = (each.view(np.float32).astype(np.float64) for each in (keys, keys + np.uint32(1)))
    totals = np.zeros((2, bins.size))
    totals[:, filled] = counts, counts * edge + steps * (beside - edge)
    return totals


def _keys_between(rows: np.ndarray, low: float, high: float) -> np.ndarray | None:
    """Mark all keys in the range, if a few rows show that those in use would give just as fine bins.

    That spares a field such as temperature a pass over all its values.
    """
    first, last = sorted((np.array([low, high], np.float32).view(np.uint32) >> 16).tolist())
    if last - first >= _MOST_REFINED_KEYS or not (low > 0 or high < 0):
        return None
    used = _keys_in_use(rows[::_EVERY_NTH_ROW].ravel().view(np.uint32))
    if max(int(np.count_nonzero(used[first : last + 1])) - 1, 0).bit_length() < (last - first).bit_length():
        return None
    used[first : last + 1] = True
    return used


def _keys_in_use(bits: np.ndarray) -> np.ndarray:
    """Mark the 16-bit keys that occur. It stops early once there are too many for bins to be refined."""
    used = np.zeros(2**16, bool)
    for start in range(0, len(bits), 4 * _PIECE_VALUES):
        piece = bits[start : start + 4 * _PIECE_VALUES]
        if native.kernels:
            native.kernels.mark_keys(piece, len(piece), used)
        else:
            used[(piece >> 16).astype(np.intp)] = True
        if np.count_nonzero(used & _FINITE) > _MOST_REFINED_KEYS:
            break
    return used


class _Bins:
    """Numbers the bins densely, for `np.bincount`."""

    def __init__(self, used: np.ndarray) -> None:
        self._top_keys = np.flatnonzero(used & _FINITE)
        # By 16-bit key: what to add to a value's leading bits to get its bin.
        self.shifts: np.ndarray | None = None
        if len(self._top_keys) > _MOST_REFINED_KEYS:
            self.extra, self._top_keys = 0, _KEYS
        else:
            self.extra = _BIN_BITS - max(len(self._top_keys) - 1, 0).bit_length()
            self.shifts = np.zeros(2**16, np.int32)
            self.shifts[self._top_keys] = (np.arange(len(self._top_keys)) - self._top_keys) << self.extra
            self.shifts[_NOT_FINITE] = (len(self._top_keys) - _NOT_FINITE) << self.extra  # to spare bins
        self.size = (len(self._top_keys) + 1) << self.extra

    def index(self, bits: np.ndarray) -> np.ndarray:
        index = (bits >> (16 - self.extra)).astype(np.intp, copy=False)
        if self.shifts is not None:
            index += self.shifts.take(index >> self.extra)
        return index

    def filled(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bins that hold finite values, and their keys."""
        filled = np.flatnonzero(counts[: len(self._top_keys) << self.extra] != 0)
        filled = filled[_FINITE[self._top_keys[filled >> self.extra]]]
        keys = self._top_keys[filled >> self.extra] << 16 | (filled & (2**self.extra - 1)) << (
            16 - self.extra
        )
        return filled, keys.astype(np.uint32)

    def histogram(self, totals: np.ndarray) -> Histogram:
        filled, keys = self.filled(totals[0])
        return Histogram(keys, totals[:, filled], self.extra)
