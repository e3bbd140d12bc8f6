"""`gridshard.open(redraw=True)`: each epoch draws its patches and lags anew."""

from dataclasses import dataclass

import numpy as np

from gridshard.layouts.memmap.samples import MemmapSamples
from gridshard.layouts.order import Order
from gridshard.layouts.samples import Samples
from gridshard.records.example import Batch
from gridshard.sampling.draws import LAG, PLACE, draw, random_below
from gridshard.sampling.patches import Corners


@dataclass(frozen=True)
class _EpochAfterEpoch(Order):
    parent: Order

    def __len__(self) -> int:
        return len(self.parent)

    def positions(self, places: np.ndarray, shuffle: bool, seed: int, epoch: int) -> np.ndarray:
        return self.parent.positions(places, shuffle, seed, epoch) + epoch * len(self)


class Redrawn(Samples):
    """Position `epoch * len(self) + n` is the stored sample n as that epoch draws it."""

    def __init__(self, parent: MemmapSamples, corners: Corners, max_lag: int) -> None:
        self._parent, self._corners, self._max_lag = parent, corners, max_lag
        self.features, self.threaded_bytes = parent.features, parent.threaded_bytes
        self.part_bytes = parent.part_bytes

    def __len__(self) -> int:
        return len(self._parent)

    @property
    def order(self) -> Order:
        return _EpochAfterEpoch(self._parent.order)

    def check_files(self) -> None:
        self._parent.check_files()

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        epochs, stored = np.divmod(positions, len(self))
        plan, later = self._parent.plan[stored], epochs > 0
        identity = plan["key"][later], epochs[later]  # a key follows from the dataset's seed and the draw
        plan["row"][later], plan["col"][later] = self._corners.random(draw(0, PLACE, *identity))
        if self._max_lag:
            plan["lag"][later] = 1 + random_below(draw(0, LAG, *identity), self._max_lag)
        self._parent.cut(plan, batch, is_stored=not later.any())
