"""An epoch's batches as NumPy arrays, read ahead on threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gridshard.errors import whole_number
from gridshard.layouts.batch_memory import BatchMemory
from gridshard.layouts.samples import Samples, read, sample_bytes
from gridshard.loading.order import Epoch
from gridshard.records.example import Batch
from gridshard.threads import ordered_map, usable_cores

_GROUP_BYTES = 8_000_000
_GROUP_SAMPLES = 4096
_AHEAD_BYTES = 512_000_000  # the most to read ahead, unless two batches are larger
# Seconds to wait for `read_lock`. A longer wait means that the disk is slow, and then reading in parallel
# does help.
_TURN_TIMEOUT = 0.1
_DEFAULT_THREADS = 8  # the most threads by default, since several ranks share a node's cores


@dataclass(frozen=True)
class Prefetch:
    """How an epoch is read ahead. It does not affect the order of the samples."""

    group: int  # batches per read
    concurrent_groups: int  # groups read at the same time
    threads: int  # threads per group
    # Makes threads read in turn, if they would lose more to the GIL than they gain.
    read_lock: threading.Lock | None
    memory: BatchMemory = field(default_factory=BatchMemory)

    @classmethod
    def of(cls, samples: Samples, batch_size: int, threads: int | None) -> Self:
        threads = (
            min(usable_cores(), _DEFAULT_THREADS) if threads is None else whole_number("threads", threads, 1)
        )
        size = batch_size * sample_bytes(samples)
        group = max(1, min(_GROUP_BYTES // size, _GROUP_SAMPLES // batch_size))
        concurrent_groups = min(threads, max(2, _AHEAD_BYTES // (group * size) - 1))
        light = sample_bytes(samples) < samples.threaded_bytes
        return cls(
            group, concurrent_groups, -(-threads // concurrent_groups), threading.Lock() if light else None
        )

    def read(self, samples: Samples, positions: np.ndarray) -> Batch:
        if self.read_lock is None or not self.read_lock.acquire(timeout=_TURN_TIMEOUT):
            return read(samples, positions, self.threads, self.memory)
        try:
            return read(samples, positions, 1, self.memory)
        finally:
            self.read_lock.release()


def batches(samples: Samples, epoch: Epoch, prefetch: Prefetch) -> Iterator[Batch]:
    wanted = (epoch.positions(first, prefetch.group) for first in range(0, len(epoch), prefetch.group))
    spare = int(
        (prefetch.concurrent_groups + 1) * prefetch.group * epoch.batch_size * sample_bytes(samples)
        <= _AHEAD_BYTES
    )
    for group in ordered_map(
        lambda positions: prefetch.read(samples, positions), wanted, prefetch.concurrent_groups, spare
    ):
        for start in range(0, len(next(iter(group.values()))), epoch.batch_size):
            yield {name: values[start : start + epoch.batch_size] for name, values in group.items()}
