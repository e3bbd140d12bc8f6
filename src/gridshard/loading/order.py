"""Which samples each rank gets, and in what order. It is a pure function of the arguments."""

from dataclasses import dataclass

import numpy as np

from gridshard.errors import GridshardError, unknown, warn, whole_number
from gridshard.layouts.order import Order

_REMAINDERS = ("drop", "pad", "keep")


@dataclass(frozen=True)
class Epoch:
    """One rank's batches.

    The ranks take samples in turn from one sequence, and `start` is a position in it.
    """

    order: Order
    batch_size: int
    shuffle: bool = True
    seed: int = 0
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    start: int = 0
    remainder: str | None = None

    def __post_init__(self) -> None:
        for name in "batch_size", "world_size", "seed", "epoch", "rank", "start":
            least = 1 if name in ("batch_size", "world_size") else 0
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        if self.rank >= self.world_size:
            raise GridshardError(f"`rank` is {self.rank}, and must be below `world_size`, {self.world_size}.")
        if self.remainder is None:
            object.__setattr__(self, "remainder", "drop" if self.shuffle else "keep")
        if self.remainder not in _REMAINDERS:
            raise unknown("`remainder`,", str(self.remainder), _REMAINDERS)
        total, step = self.total, self.batch_size * self.world_size
        if self.start >= total + step:  # a last step that was padded or short may count past the end
            raise GridshardError(
                f"`start` is {self.start:,}, and an epoch has {total:,} samples. Give the number of samples "
                "that this epoch has served so far, without those of earlier epochs."
            )
        if self.remainder == "drop" and total < step:
            warn(
                f"the epoch is empty: {total:,} samples are too few to give {self.world_size} rank(s) a "
                f"batch of {self.batch_size:,}. Lower `batch_size`, or set `remainder` to 'pad' or 'keep'."
            )

    @property
    def total(self) -> int:
        """The number of samples in a whole epoch, for all ranks."""
        return len(self.order)

    @property
    def samples(self) -> int:
        """The number of samples that this rank gets."""
        left, step = max(0, self.total - self.start), self.batch_size * self.world_size
        if self.remainder == "keep":
            return len(range(self.rank, left, self.world_size))
        return (left // step if self.remainder == "drop" else -(-left // step)) * self.batch_size

    def __len__(self) -> int:
        return -(-self.samples // self.batch_size)

    def positions(self, first: int, count: int = 1) -> np.ndarray:
        """Return the stored positions of the samples in `count` batches, from batch `first` on."""
        own = np.arange(first * self.batch_size, min((first + count) * self.batch_size, self.samples))
        places = (self.start + self.rank + own * self.world_size) % self.total  # padding wraps
        return self.order.positions(places, self.shuffle, self.seed, self.epoch)
