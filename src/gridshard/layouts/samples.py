"""The Samples protocol, and reading a batch from any Samples."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from gridshard.layouts.batch_memory import BatchMemory
from gridshard.layouts.order import Order, ShuffleUnits
from gridshard.records.example import Batch
from gridshard.sampling.recipe import Feature
from gridshard.threads import ordered_map


class Samples(Protocol):
    """Samples that can be read by position. They can be pickled, for the workers of a loader.

    Subclass this protocol to inherit the methods that are not abstract.
    """

    threaded_bytes: int = 0  # from this size on, a sample is mostly read without the GIL
    part_bytes: int = 1_000_000  # how much to fill at a time, so that it stays in the CPU cache
    features: Mapping[str, Feature]  # every length in their shapes is known

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def order(self) -> Order:
        return ShuffleUnits(len(self))

    def check_files(self) -> None:
        """Raises GridshardError if a file is lost. An epoch calls this first, rather than fail hours in."""
        return

    @abstractmethod
    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        """Write these samples into a contiguous batch of that length. Any thread may call this."""

    def fill_rows(self, positions: np.ndarray, batch: Batch, rows: np.ndarray) -> None:
        """Like `fill`, into these ascending rows of a longer batch."""
        if rows[-1] - rows[0] < len(rows):
            self.fill(positions, {name: values[rows[0] : rows[-1] + 1] for name, values in batch.items()})
            return
        own = {name: np.empty((len(rows), *values.shape[1:]), values.dtype) for name, values in batch.items()}
        self.fill(positions, own)
        for name, values in own.items():
            batch[name][rows] = values


def sample_bytes(samples: Samples) -> int:
    return sum(feature.nbytes() for feature in samples.features.values())


def read(
    samples: Samples, positions: np.ndarray, threads: int = 1, memory: BatchMemory | None = None
) -> Batch:
    memory = memory or BatchMemory()
    batch = {
        name: memory.empty((len(positions), *(n or 0 for n in feature.shape)), feature.dtype)
        for name, feature in samples.features.items()
    }
    at_once = max(1, samples.part_bytes // sample_bytes(samples))

    def fill(start: int) -> None:
        part = slice(start, start + at_once)
        samples.fill(positions[part], {name: values[part] for name, values in batch.items()})

    starts = range(0, len(positions), at_once)
    for _ in ordered_map(fill, starts, min(threads, len(starts)), threads):
        pass
    return batch
