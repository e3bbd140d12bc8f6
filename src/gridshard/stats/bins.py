"""A histogram's bins, which are keyed by the leading bits of each float32, and counting values into them.

The top 16 bits give bins under 1% wide at any magnitude. A field far from zero, such as pressure, fills
few of those, and then up to 13 more bits are used. How many depends only on which 16-bit keys the data
holds, so the bins are the same however the data was divided.
"""

from typing import NamedTuple, Self

import numpy as np

from gridshard import native

MOST_TALLIED = 2**23 - 2**16  # values, up to which a bin's tally fits in 63 bits
_COUNT_UNIT = 2**40
_BIN_BITS = 13
_MOST_REFINED_KEYS = 1024  # data with more 16-bit keys spans eight octaves, and needs no finer bins
_PIECE_VALUES = 2**16  # values at a time, to stay in the cache
_EVERY_NTH_ROW = 15
_KEYS = np.arange(2**16, dtype=np.int32)
_FINITE = np.isfinite((_KEYS.astype(np.uint32) << 16).view(np.float32))


class Tally(NamedTuple):
    """Each bin's exact count and sum in one integer, which takes half the time of two.

    Each value adds `_COUNT_UNIT` and its own bits to its bin's tally. Those bits are the bin's key plus the
    value's distance from the key, in units of the last place. The distances never add up to `_COUNT_UNIT`, so
    dividing by `_COUNT_UNIT + key` gives the count, and leaves the sum of the distances.
    """

    tallies: np.ndarray | None  # the fields are the kernels' arguments, in their order
    shifts: np.ndarray | None = None
    extra: int = 0
    count_unit: int = _COUNT_UNIT

    def add(self, values: np.ndarray) -> None:
        """Count contiguous float32 values into their bins."""
        if self.tallies is None:
            return
        if native.kernels:
            native.kernels.tally(values, values.size, *self)
            return
        bits = values.reshape(-1).view(np.uint32)
        for start in range(0, len(bits), _PIECE_VALUES):
            piece = bits[start : start + _PIECE_VALUES].astype(np.int64)
            np.add.at(self.tallies, _index(piece, self.shifts, self.extra), piece + _COUNT_UNIT)

    def most_in_a_bin(self) -> int:
        """A count of values that no bin exceeds."""
        return 0 if self.tallies is None else int(self.tallies.max()) // _COUNT_UNIT


NO_TALLY = Tally(None)


class Bins:
    """Numbers the bins densely. Values with any other key than the `used` ones fall into spare bins."""

    def __init__(self, used: np.ndarray) -> None:
        self._top_keys = _KEYS[used & _FINITE]
        # By 16-bit key: what to add to a value's leading bits to get its bin.
        self._shifts: np.ndarray | None = None
        if len(self._top_keys) > _MOST_REFINED_KEYS:
            self.extra, self._top_keys = 0, _KEYS
        else:
            self.extra = _BIN_BITS - max(len(self._top_keys) - 1, 0).bit_length()
            places = np.full(2**16, len(self._top_keys), np.int32)
            places[self._top_keys] = np.arange(len(self._top_keys))
            self._shifts = (places - _KEYS) << self.extra
        self.size = (len(self._top_keys) + 1) << self.extra

    @classmethod
    def holding(cls, keys: np.ndarray) -> Self:
        used = np.zeros(2**16, bool)
        used[keys >> 16] = True
        return cls(used)

    @classmethod
    def for_values(cls, rows: np.ndarray, low: float, high: float) -> Self:
        """`low` and `high` are the extremes of the finite ones."""
        keys = _keys_between(rows, low, high)
        return cls(_keys_in_use(rows.reshape(-1).view(np.uint32)) if keys is None else keys)

    def index(self, bits: np.ndarray) -> np.ndarray:
        return _index(bits, self._shifts, self.extra)

    def filled(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bins that hold finite values, and their keys."""
        filled = np.flatnonzero(counts[: len(self._top_keys) << self.extra] != 0)
        top_keys = self._top_keys.take(filled >> self.extra)
        keys = top_keys.astype(np.intp) << 16 | (filled & (2**self.extra - 1)) << (16 - self.extra)
        is_finite = _FINITE.take(top_keys)
        return filled[is_finite], keys[is_finite].astype(np.uint32)

    def new_tally(self) -> Tally:
        return Tally(np.zeros(self.size, np.int64), self._shifts, self.extra)

    def counts_and_sums(self, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
        """The filled bins, and their (2, bin) totals."""
        assert tally.tallies is not None
        filled, keys = self.filled(tally.tallies)
        counts, steps = np.divmod(tally.tallies[filled], _COUNT_UNIT + keys.astype(np.int64))
        edge, beside = (bits.view(np.float32).astype(np.float64) for bits in (keys, keys + np.uint32(1)))
        return filled, np.array([counts, counts * edge + steps * (beside - edge)])


def _index(bits: np.ndarray, shifts: np.ndarray | None, extra: int) -> np.ndarray:
    index = (bits >> (16 - extra)).astype(np.intp, copy=False)
    if shifts is not None:
        index += shifts.take(index >> extra)
    return index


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
