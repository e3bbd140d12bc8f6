"""A split's samples as its `sample` jobs left them, for a `shard` job to put in order."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gridshard.digest import digest
from gridshard.layouts.layout import KeptRows, KeptSamples
from gridshard.pipeline.intermediates import load_result
from gridshard.pipeline.jobs import Job, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.specs import RecordSpec, SampleResult
from gridshard.records.shards import stored_order
from gridshard.records.spool import DamagedSpool, Records, Spools, entries_of, spooled_records
from gridshard.sampling.encoder import Encoding, batching, record_encoder
from gridshard.threads import ordered_map


def encoding_of(paths: OutputPaths, job: Job, spec: RecordSpec) -> tuple[Encoding, str]:
    """For a job that follows `normalize`: how it encodes, and a digest of its constants."""
    normalization = load_result(paths.result(job.upstream_of("normalize")[0])).normalization
    encode = record_encoder(spec.recipe, spec.grid, spec.features, normalization)
    return Encoding(encode, spec.deflate), digest(normalization)


class SampledBlocks(KeptSamples):
    """It holds only the order. The rows that a job wants are read from the blocks' tables when it asks."""

    def __init__(self, paths: OutputPaths, jobs: Sequence[JobId], shuffle: bool) -> None:
        self._paths, self._jobs = paths, jobs
        self.coverage, self.dropped = np.zeros(1, np.int64), Counter[str]()
        self._spools: list[list[Path]] = []  # per block
        keys, lost, self._framed_bytes = [], [], 0
        for block in self._blocks():
            keys.append(block.keys)
            self.coverage = self.coverage + block.coverage
            self.dropped.update(block.dropped)
            sizes = {paths.work / name: size for name, size in block.spools}
            self._spools.append(list(sizes))
            lost += [path for path, size in sizes.items() if not path.exists() or path.stat().st_size != size]
            if "framed" in (block.rows.dtype.names or ()):
                self._framed_bytes += int(block.rows["framed"].sum())
        if lost:  # all at once, so that one more run mends them
            self._discard(lost)
            raise DamagedSpool(lost[0])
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
        for job, end, own in zip(self._jobs, self._ends, by_block, strict=False):
            if len(own):
                block: SampleResult = load_result(self._paths.result(job))
                tables = [each for each in (block.rows, block.patches) if each is not None]
                columns = columns or [np.empty((len(wanted), *each.shape[1:]), each.dtype) for each in tables]
                for column, table in zip(columns, tables, strict=True):
                    column[own] = table[wanted[own] - (end - len(table))]
        return KeptRows(blocks, *columns)

    def content_digest(self, rows: KeptRows) -> str:
        return digest(rows.table["check"])

    def records(self, rows: KeptRows, threads: int) -> Iterator[Records]:
        return spooled_records([own[0] for own in self._spools], rows.blocks, rows.table)

    def _discard(self, spools: Sequence[Path]) -> None:
        """A `sample` job runs again once its own spool is gone."""
        lost = set(spools)
        for path in lost:
            path.unlink(missing_ok=True)
        for own in self._spools:
            if not lost.isdisjoint(own):
                own[0].unlink(missing_ok=True)

    def _blocks(self) -> Iterator[SampleResult]:
        return (load_result(self._paths.result(job)) for job in self._jobs)


class BlocksOfPatches(SampledBlocks):
    """Its records are made as they are asked for."""

    def __init__(self, paths: OutputPaths, job: Job, shuffle: bool, spec: RecordSpec) -> None:
        super().__init__(paths, job.upstream_of("sample"), shuffle)
        self._fields = spec.recipe.fields
        self._encoding, self._constants = encoding_of(paths, job, spec)
        self._all_spools = [path for own in self._spools for path in own]
        self._first_spools = np.cumsum([0, *map(len, self._spools)])

    def framed_bytes(self) -> int:
        """Records differ only by the few bytes of their integers."""
        ((_, entries),) = self.records(self.rows(slice(1)), 1)
        return len(self) * int(entries["framed"][0])

    def content_digest(self, rows: KeptRows) -> str:
        assert rows.patches is not None
        return digest([rows.patches["check"], self._constants])

    def records(self, rows: KeptRows, threads: int) -> Iterator[Records]:
        assert rows.patches is not None
        # A field of all members has the cuts that the other fields leave.
        members = rows.patches.shape[1] - sum(each.slots for each in self._fields if not each.all_members)
        slots = [members if each.all_members else each.slots for each in self._fields]
        size = sum(count * field.nbytes for count, field in zip(slots, self._fields, strict=True))
        length, workers, queued = batching(size, threads)
        readers: dict[int, Spools] = {}

        def encoded(start: int) -> Records:
            own = rows[start : start + length]
            reader = readers.setdefault(threading.get_ident(), Spools(self._all_spools))
            framed = self._encoding.framed(own.table, self._cells(own, slots, reader))
            return [each.data for each in framed], entries_of(framed)

        try:
            yield from ordered_map(encoded, range(0, len(rows.table), length), workers, queued)
        except DamagedSpool as found:
            self._discard([found.path])
            raise
        finally:
            for reader in readers.values():
                reader.close()

    def _cells(self, rows: KeptRows, slots: Sequence[int], reader: Spools) -> dict[str, np.ndarray]:
        assert rows.patches is not None
        cells, by_field = {}, np.split(rows.patches, np.cumsum(slots)[:-1], 1)
        for field, own in zip(self._fields, by_field, strict=True):
            cells[field.name] = np.empty((*own.shape, len(field.channels), *field.size), np.float32)
            spools = own["spool"] + self._first_spools[rows.blocks][:, None]
            columns = (each.ravel().tolist() for each in (spools, own["offset"], own["check"]))
            room, size = cells[field.name].data.cast("B"), field.nbytes
            for n, (spool, offset, check) in enumerate(zip(*columns, strict=True)):
                reader.read_into(spool, offset, check, room[n * size : (n + 1) * size])
        return cells
