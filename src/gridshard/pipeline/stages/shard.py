"""`shard`: putting a split's samples in their stored order, as shards or as a memmap dataset's tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridshard import serial
from gridshard.layouts import layout_named
from gridshard.layouts.layout import Entry, ShardResult, Staging
from gridshard.layouts.manifest import SplitFiles
from gridshard.pipeline.cache import Cache, MadeFile, RunningJob
from gridshard.pipeline.stage import Cost, JobId, Stage
from gridshard.pipeline.stages.costs import QUEUE_BYTES
from gridshard.pipeline.stages.sample import RecordFormat
from gridshard.pipeline.stages.spooled import SpooledPatches, SpooledSamples
from gridshard.records.entries import file_entries
from gridshard.sources.slabs import SLAB_BYTES

_BYTES_PER_KEY = 40  # of every sample of the split, while that is sorted
_BYTES_PER_ROW = 120  # more for each sample that the job writes itself
_BYTES_PER_PATCH = 24  # and for each spooled patch of those


@dataclass(frozen=True)
class ShardSize:
    samples: int  # of the whole split
    jobs: int  # that share them
    record_bytes: int
    patches: int  # per sample, if the spools hold patches
    patch_bytes: int  # per sample


@dataclass(frozen=True)
class Shard(Stage):
    rule, version = "shard", 5

    dataset: str
    split: str
    format: str
    shuffle: bool
    task: object  # the layout's own
    samples: tuple[JobId, ...]
    records: RecordFormat | None  # set if the spools hold patches, which this job has to encode
    size: ShardSize = field(compare=False)

    def upstream(self) -> Iterable[JobId]:
        return [*self.samples, self.records.normalize] if self.records else self.samples

    def cost(self) -> Cost:
        size, own = self.size, self.size.samples // self.size.jobs
        tables = _BYTES_PER_KEY * size.samples + (_BYTES_PER_ROW + _BYTES_PER_PATCH * size.patches) * own
        return Cost(
            reads=own * (size.patch_bytes or size.record_bytes),
            writes=own * size.record_bytes,
            samples=own,
            memory=tables + (QUEUE_BYTES if self.records else 0),
            memory_per_thread=3 * max(size.record_bytes + size.patch_bytes, SLAB_BYTES),
        )

    def run(self, job: RunningJob) -> ShardResult:
        if self.records:
            kept: SpooledSamples = SpooledPatches(job.cache, self.samples, self.shuffle, self.records)
        else:
            kept = SpooledSamples(job.cache, self.samples, self.shuffle)
        staging = _ShardStaging(job.cache, job.folder, job.cache.output.dataset(self.dataset))
        layout = layout_named(self.format)
        files = layout.write(self.task, self.split, kept, staging, job.threads) if len(kept) else SplitFiles()
        job.made.extend(map(staging.line_of_receipt, (entry.file for entry in file_entries(files))))
        return ShardResult(len(kept), dict(sorted(kept.dropped.items())), kept.coverage, files)


class _ShardStaging(Staging):
    """Gives each shard a receipt of its own, so that a job that runs again writes only the lost shards."""

    def __init__(self, cache: Cache, folder: Path, dataset: Path) -> None:
        self._cache, self.folder, self._dataset = cache, folder, dataset
        self._from_earlier_attempts: dict[str, MadeFile] = {}

    def write_once(self, name: str, content: str, write: Callable[[], Entry]) -> Entry:
        receipt = self.folder / f"{name}.receipt"
        earlier: Any = serial.load_or_none(receipt) or (None, None, {})
        earlier_content, entry, files = earlier
        if earlier_content == content and all(map(self._cache.find, files.values())):
            self._from_earlier_attempts |= files
            return entry
        receipt.unlink(missing_ok=True)
        entry = write()
        files = {listed.file: self.line_of_receipt(listed.file) for listed in file_entries(entry)}
        serial.save(receipt, (content, entry, files))
        return entry

    def line_of_receipt(self, name: str) -> MadeFile:
        return self._from_earlier_attempts.get(name) or self._cache.note(
            self.folder / name, self._dataset / name
        )
