"""Records of (variable, level, y, x) fields, served a column at a time."""

import functools
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.layouts.order import ShuffleUnits
from gridshard.layouts.samples import Samples, read, sample_bytes
from gridshard.records.example import Batch

# These three fix the order of an epoch, so changing one would break the resuming of older runs.
_POOL_BYTES = 256_000_000
_POOL_COLUMNS = 2**21
_POOL_RECORDS = 64


class Columns(Samples):
    """Serves each cell of each record as a sample. A record's columns are numbered row by row."""

    def __init__(self, records: Samples) -> None:
        self._records = records
        height, width = next(feature.shape[2:] for feature in records.features.values() if feature.shape)
        assert height and width
        self._width, self._per_record = width, height * width
        self.features = {
            name: replace(feature, shape=feature.shape[:2], axes=feature.axes[:2])
            for name, feature in records.features.items()
        }
        most = min(_POOL_BYTES // sample_bytes(records), _POOL_COLUMNS // self._per_record, _POOL_RECORDS)
        self._pool = max(1, most)  # records whose columns are shuffled together
        self._caches: dict[int, Callable[[int], _CachedRecord]] = {}

    def __len__(self) -> int:
        return len(self._records) * self._per_record

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._records,)  # without the cached records

    @property
    def order(self) -> ShuffleUnits:
        return ShuffleUnits(len(self._records), self._per_record, self._pool)

    def check_files(self) -> None:
        self._records.check_files()

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        records, cells = np.divmod(positions, self._per_record)
        order = np.argsort(records, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(records[order])) + 1)
        # Take records in the order of their first use, so that threads start a pool at different ones.
        for group in sorted(groups, key=lambda group: group[0]):
            for name, values in self._record(int(records[group[0]])).items():
                batch[name][group] = values[cells[group]] if values.ndim > 1 else values
        if "row" in batch:
            batch["row"][:], batch["col"][:] = np.divmod(cells, self._width)

    def _record(self, number: int) -> Batch:
        """Return a record with its arrays as (cell, variable, level), reading it if it is not cached."""
        # One cache per process: a fork may have copied a lock while it was held.
        if os.getpid() not in self._caches:
            self._caches = {os.getpid(): functools.lru_cache(2 * self._pool)(lambda _: _CachedRecord())}
        held = self._caches[os.getpid()](number)
        with held.lock:
            if held.record is None:
                record = read(self._records, np.array([number]))
                held.record = {name: _by_cell(values) for name, values in record.items()}
            return held.record


class _CachedRecord:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.record: Batch | None = None


def _by_cell(values: np.ndarray) -> np.ndarray:
    if values.ndim == 1:
        return values
    return np.ascontiguousarray(values[0].reshape(*values.shape[1:3], -1).transpose(2, 0, 1))
