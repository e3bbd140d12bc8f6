"""A split's samples as its `sample` jobs left them, for a `shard` job to put in order."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gridshard.digest import digest
from gridshard.layouts.layout import KeptRows, KeptSamples
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.sample import RecordFormat, Sampled
from gridshard.records.shards import stored_order
from gridshard.records.spool import Records, Spools, entries_of, spooled_records
from gridshard.sampling.encoder import batching
from gridshard.threads import ordered_map


class SpooledSamples(KeptSamples):
    """It holds only the order. The rows that a job wants are read from the blocks' tables when it asks."""

    def __init__(self, cache: Cache, jobs: Sequence[JobId], shuffle: bool) -> None:
        self._cache, self._jobs = cache, jobs
        self.coverage, self.dropped = np.zeros(1, np.int64), Counter[str]()
        self._spools: list[list[Path]] = []  # per block
        keys, self._framed_bytes = [], 0
        for job in jobs:
            block: Sampled = cache.result(job)
            keys.append(block.keys)
            self.coverage = self.coverage + block.coverage
            self.dropped.update(block.dropped)
            self._spools.append([cache.folder(job) / name for name in block.spools])
            if "framed" in (block.rows.dtype.names or ()):
                self._framed_bytes += int(block.rows["framed"].sum())
        self._order, self._ends = stored_order(keys, shuffle)

    def __len__(self) -> int:
        return len(self._order)

    def framed_bytes(self) -> int:
        return self._framed_bytes

    def rows(self, places: slice) -> KeptRows:
        wanted = self._order[places]
        blocks = np.searchsorted(self._ends, wanted, side="right").astype(np.int32)
        by_block = np.split(np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks))[:-1])
        columns: list[np.ndarray] = []
        for job, end, positions in zip(self._jobs, self._ends, by_block, strict=False):
            if len(positions):
                block: Sampled = self._cache.result(job)
                tables = [table for table in (block.rows, block.patches) if table is not None]
                columns = columns or [
                    np.empty((len(wanted), *table.shape[1:]), table.dtype) for table in tables
                ]
                for column, table in zip(columns, tables, strict=True):
                    column[positions] = table[wanted[positions] - (end - len(table))]
        return KeptRows(blocks, *columns)

    def content_digest(self, rows: KeptRows) -> str:
        return digest(rows.table["check"])

    def records(self, rows: KeptRows, threads: int) -> Iterator[Records]:
        return spooled_records([spools[0] for spools in self._spools], rows.blocks, rows.table)


class SpooledPatches(SpooledSamples):
    """Its records are normalized and encoded as they are asked for."""

    def __init__(self, cache: Cache, jobs: Sequence[JobId], shuffle: bool, records: RecordFormat) -> None:
        super().__init__(cache, jobs, shuffle)
        self._fields, self._encoding = records.recipe.fields, records.encoding(cache)
        self._constants = digest(cache.result(records.normalize).normalization)
        self._all_spools = [path for spools in self._spools for path in spools]
        self._first_spools = np.cumsum([0, *map(len, self._spools)])

    def framed_bytes(self) -> int:
        """Records differ only by the few bytes of their integers, so the first one stands for all."""
        ((_, entries),) = self.records(self.rows(slice(1)), 1)
        return len(self) * int(entries["framed"][0])

    def content_digest(self, rows: KeptRows) -> str:
        assert rows.patches is not None
        return digest([rows.patches["check"], self._constants])

    def records(self, rows: KeptRows, threads: int) -> Iterator[Records]:
        assert rows.patches is not None
        # A field of all members has the patches that the other fields leave.
        members = rows.patches.shape[1] - sum(field.slots for field in self._fields if not field.all_members)
        slots = [members if field.all_members else field.slots for field in self._fields]
        size = sum(count * field.nbytes for count, field in zip(slots, self._fields, strict=True))
        length, workers, queued = batching(size, threads)
        readers: dict[int, Spools] = {}  # per thread

        def encoded(start: int) -> Records:
            batch = rows[start : start + length]
            reader = readers.setdefault(threading.get_ident(), Spools(self._all_spools))
            framed = self._encoding.framed(batch.table, self._patches(batch, slots, reader))
            return [record.data for record in framed], entries_of(framed)

        try:
            yield from ordered_map(encoded, range(0, len(rows.table), length), workers, queued)
        finally:
            for reader in readers.values():
                reader.close()

    def _patches(self, rows: KeptRows, slots: Sequence[int], reader: Spools) -> dict[str, np.ndarray]:
        """Per field: (sample, slot, channel, y, x)."""
        assert rows.patches is not None
        patches, by_field = {}, np.split(rows.patches, np.cumsum(slots)[:-1], 1)
        for field, entries in zip(self._fields, by_field, strict=True):
            patches[field.name] = np.empty((*entries.shape, len(field.channels), *field.size), np.float32)
            spools = entries["spool"] + self._first_spools[rows.blocks][:, None]
            columns = (column.ravel().tolist() for column in (spools, entries["offset"], entries["check"]))
            room, size = patches[field.name].data.cast("B"), field.nbytes
            for n, (spool, offset, check) in enumerate(zip(*columns, strict=True)):
                reader.read_into(spool, offset, check, room[n * size : (n + 1) * size])
        return patches
