"""The order in which an epoch serves samples. It is a pure function of the seed and the epoch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gridshard.sampling.draws import EPOCH, POOL, draw


class Order(Protocol):
    def __len__(self) -> int:
        """The number of samples in an epoch."""

    def positions(self, places: np.ndarray, shuffle: bool, seed: int, epoch: int) -> np.ndarray:
        """For these places in an epoch, the positions to ask the Samples for."""


@dataclass(frozen=True)
class ShuffleUnits(Order):
    """Shuffles whole records, and then the samples within each pool of records."""

    records: int
    per_record: int = 1  # samples
    pool: int = 1  # records

    def __len__(self) -> int:
        return self.records * self.per_record

    def __reduce__(self) -> tuple[Any, ...]:
        return ShuffleUnits, (self.records, self.per_record, self.pool)  # without the permutations

    def positions(self, places: np.ndarray, shuffle: bool, seed: int, epoch: int) -> np.ndarray:
        if not shuffle:
            return places
        records = self._permutation(self.records, seed, EPOCH, epoch)
        if self.per_record == 1:
            return records[places]
        size = self.pool * self.per_record
        pools, within = np.divmod(places, size)
        for pool in np.unique(pools).tolist():
            length, here = min(size, len(self) - pool * size), pools == pool
            within[here] = self._permutation(length, seed, POOL, epoch, pool)[within[here]]
        slots, cells = np.divmod(pools * size + within, self.per_record)
        return records[slots] * self.per_record + cells

    @functools.cached_property
    def _permutation(self) -> Callable[..., np.ndarray]:
        return functools.lru_cache(maxsize=4)(permutation)


def permutation(count: int, seed: int, purpose: int, *identity: int) -> np.ndarray:
    """Return a permutation made by sorting hashes, no two of which are equal.

    NumPy does not promise that its own generators stay the same between releases.
    """
    return np.argsort(draw(seed, purpose, *(np.array([number]) for number in identity), np.arange(count)))
