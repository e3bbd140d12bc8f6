"""The samples of several datasets as one, and the order that gives each its share of an epoch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gridshard.layouts.order import Order, permutation
from gridshard.layouts.samples import Samples, sample_bytes
from gridshard.records.example import Batch
from gridshard.sampling.draws import MIXING, draw
from gridshard.sampling.recipe import INTEGER

DATASET = "dataset"  # the feature that says which dataset a sample is from
_STRETCH = 1024  # It fixes the order of an epoch, so changing it would break the resuming of older runs.


def shares_of(total: int, weights: Sequence[float]) -> tuple[int, ...]:
    """Whole numbers that add up to `total`. The largest remainders are rounded up."""
    exact = [total * Fraction(weight) / sum(map(Fraction, weights)) for weight in weights]
    rounded_up = sorted(range(len(exact)), key=lambda n: -(exact[n] % 1))[: total - sum(map(int, exact))]
    return tuple(int(share) + (n in rounded_up) for n, share in enumerate(exact))


@dataclass(frozen=True)
class MixedOrder(Order):
    """Every stretch of an epoch has the parts in their shares, shuffled. Each part keeps its own order.

    A position is `len(self) + the part's position * len(parts) + part`.
    """

    parts: tuple[Order, ...]
    shares: tuple[int, ...]  # samples per epoch

    def __len__(self) -> int:
        return sum(self.shares)

    def __reduce__(self) -> tuple[Any, ...]:
        return MixedOrder, (self.parts, self.shares)  # without the stretches

    def positions(self, places: np.ndarray, shuffle: bool, seed: int, epoch: int) -> np.ndarray:
        if not shuffle:  # one part after the other
            ends = np.cumsum(self.shares)
            parts = np.searchsorted(ends, places, side="right")
            return self._positions(parts, places - (ends - self.shares)[parts], False, seed, epoch)
        stretches, within = np.divmod(places, _STRETCH)
        numbers, which = np.unique(stretches, return_inverse=True)
        whole = [self._cached_stretch(n, seed, epoch) for n in numbers.tolist()]
        return np.concatenate([np.zeros(0, np.int64), *whole])[which * _STRETCH + within]

    @functools.cached_property
    def _cached_stretch(self) -> Callable[[int, int, int], np.ndarray]:
        return functools.lru_cache(maxsize=16)(self._stretch)

    def _stretch(self, number: int, seed: int, epoch: int) -> np.ndarray:
        before, after = (self._served(min(n * _STRETCH, len(self))) for n in (number, number + 1))
        parts = np.repeat(np.arange(len(self.parts)), after - before)
        parts = parts[permutation(len(parts), seed, MIXING, epoch, number)]
        turns = np.empty(len(parts), np.int64)
        turns[np.argsort(parts, kind="stable")] = np.concatenate(list(map(np.arange, before, after)))
        return self._positions(parts, turns, True, seed, epoch)

    def _served(self, places: int) -> np.ndarray:
        """How many of an epoch's first places each part has."""
        counts, left = [], len(self)
        for share in self.shares:
            counts.append(places * share // max(left, 1))
            places, left = places - counts[-1], left - share
        return np.array(counts)

    def _positions(
        self, parts: np.ndarray, turns: np.ndarray, shuffle: bool, seed: int, epoch: int
    ) -> np.ndarray:
        """`turns` counts each part's samples within the epoch. Past its end, a part starts again."""
        found = np.empty(len(parts), np.int64)
        for part in np.unique(parts).tolist():
            order, here = self.parts[part], parts == part
            passes, places = np.divmod(turns[here], len(order))
            whole, rest = divmod(self.shares[part], len(order))
            # If the share ends partway through the dataset, spread those last samples over all of it.
            if rest and not shuffle:
                places[passes == whole] = places[passes == whole] * (len(order) / rest)
            for number in np.unique(passes).tolist():
                own_seed = int(draw(seed, MIXING, np.array([part]), np.array([number]))[0])
                places[passes == number] = order.positions(places[passes == number], shuffle, own_seed, epoch)
            found[here] = len(self) + places * len(self.parts) + part
        return found


class MixedSamples(Samples):
    """The samples of all the datasets of a mix.

    Positions below `len(self)` follow the unshuffled epoch 0, as in `mixed[i]`. Higher positions come from
    `MixedOrder`, and encode a dataset and a sample of it.
    """

    def __init__(self, parts: Sequence[Samples], shares: tuple[int, ...]) -> None:
        self._parts, self._order = parts, MixedOrder(tuple(part.order for part in parts), shares)
        self.features = {**parts[0].features, DATASET: INTEGER}
        self.threaded_bytes = max(part.threaded_bytes for part in parts)
        # Read several times as much at once, so that each dataset still gets enough samples to read
        # efficiently.
        self.part_bytes = 4 * sum(part.part_bytes for part in parts)

    def __len__(self) -> int:
        return len(self._order)

    @property
    def order(self) -> Order:
        return MixedOrder(tuple(part.order for part in self._parts), self._order.shares)

    def check_files(self) -> None:
        for part in self._parts:
            part.check_files()

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        if (plain := positions < len(self)).any():
            positions = positions.copy()
            positions[plain] = self._order.positions(positions[plain], False, 0, 0)
        own, batch[DATASET][:] = np.divmod(positions - len(self), len(self._parts))
        features = {name: values for name, values in batch.items() if name != DATASET}
        for part in set(batch[DATASET].tolist()):
            rows = np.flatnonzero(batch[DATASET] == part)
            at_once = max(1, self._parts[part].part_bytes // sample_bytes(self))
            for some in np.array_split(rows, -(-len(rows) // at_once)):
                self._parts[part].fill_rows(own[some], features, some)
