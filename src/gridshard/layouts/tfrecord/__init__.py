"""`format: tfrecord`: every sample is a record, and a split's records are shuffled into shards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gridshard import limits
from gridshard.config.datasets import AnyKind
from gridshard.errors import GridshardError, warn
from gridshard.layouts.first_offsets import FirstOffsets
from gridshard.layouts.layout import DatasetToBuild, JobPlanner, KeptSamples, Layout, SampleCount, Staging
from gridshard.layouts.manifest import Manifest, Split, SplitFiles
from gridshard.layouts.samples import Samples
from gridshard.layouts.tfrecord.plain_reader import plain_reader_lines
from gridshard.layouts.tfrecord.remote_samples import RemoteTFRecordSamples
from gridshard.layouts.tfrecord.samples import TFRecordSamples
from gridshard.records.entries import load_array
from gridshard.records.shards import DEFAULT_SHARD_BYTES, ShardEntry, nth_part, shard_name, write_shard
from gridshard.remote.path import Location
from gridshard.sampling.recipe import Feature
from gridshard.sampling.schema import check_record_size, record_bytes
from gridshard.threads import ordered_map
from gridshard.units import size_text

_MOST_JOBS = 64  # per split, since each of them reads the table of every spool
_BLOCKS_PER_JOB = 4  # copying records is several times as fast as sampling them
_ENCODED_PER_JOB = 20_000  # records
_BLOATED = 4  # suggest memmap if the records are over this many times the size of the input


@dataclass(frozen=True)
class ShardTask:
    compression: str
    shards: int | None  # of the whole split; None goes by its size
    number: int  # this job's place among the split's `jobs`
    jobs: int


class TFRecordLayout(Layout):
    size_note = "before compression"

    def compression(self, config: AnyKind) -> str:
        return config.compression

    def plan(self, dataset: DatasetToBuild, planner: JobPlanner) -> int:
        config, total = dataset.config, 0
        # A small split may have empty shards, since one `shards` serves all splits.
        most = max(outline.planned for outline in dataset.splits.values())
        if config.shards and config.shards > most:
            raise GridshardError(
                f"`shards: {config.shards}` would leave shards empty, since the largest split has only "
                f"{most:,} sample{'s' * (most != 1)}. Lower it, or leave it out for one shard per 256 MB."
            )
        for split, outline in dataset.splits.items():
            record = record_bytes(dataset.schema.features, outline.members or 1)
            check_record_size(record)
            size = outline.planned * record
            shards = config.shards or -(-size // DEFAULT_SHARD_BYTES)
            encodes = planner.add_records(split, record, config.compression != "none", shards)
            jobs = -(-size // (_BLOCKS_PER_JOB * dataset.block_size))
            if encodes:  # jobs use cores better than threads, which share the GIL
                jobs = max(-(-size // DEFAULT_SHARD_BYTES), -(-outline.planned // _ENCODED_PER_JOB))
            jobs = min(jobs, shards, _MOST_JOBS)
            for number in range(jobs):
                task = ShardTask(config.compression, config.shards, number, jobs)
                planner.add_shard(split, task, record, jobs)
            total += size
        _warn_if_bloated(dataset, total)
        return total

    def write(
        self, task: ShardTask, split: str, kept: KeptSamples, staging: Staging, threads: int
    ) -> SplitFiles:
        size = kept.framed_bytes()
        count = task.shards or min(-(-size // DEFAULT_SHARD_BYTES), len(kept), limits.SHARDS)
        parts = {
            n: nth_part(len(kept), n, count) for n in range(count)[nth_part(count, task.number, task.jobs)]
        }
        if not parts:
            return SplitFiles(shards=[])
        start, end = parts[min(parts)].start, parts[max(parts)].stop
        # Even a job whose shards are all empty reads one row, to learn the table's dtype.
        rows = kept.rows(slice(min(start, len(kept) - 1), end))
        at_once = threads if len(parts) % threads == 0 or len(parts) > 2 * threads else 1

        def write_one(number: int) -> ShardEntry:
            name, own = (
                shard_name(split, number, count),
                rows[parts[number].start - start : parts[number].stop - start],
            )
            records = kept.records(own, threads // at_once)
            # Compare the records' checksums, since after --forceall the same job may have spooled other
            # values.
            return staging.write_once(
                name,
                kept.content_digest(own),
                lambda: write_shard(staging.folder, name, records, len(own.table), task.compression),
            )

        return SplitFiles(shards=list(ordered_map(write_one, parts, at_once, count)))

    def counts(self, folder: Path, split: Split) -> Iterator[SampleCount]:
        for shard in split.shards:
            yield SampleCount(shard.file, shard.records, len(load_array(folder, shard.index)))

    def open(self, folder: Location, manifest: Manifest, split: str, offsets: Mapping[str, int]) -> Samples:
        whole = (
            TFRecordSamples(folder, manifest, split)
            if isinstance(folder, Path)
            else RemoteTFRecordSamples(folder, manifest, split)
        )
        return FirstOffsets(whole, offsets) if offsets else whole

    def label(self, manifest: Manifest) -> str:
        halved = any(feature.stored_dtype for feature in manifest.features.values())
        return f"tfrecord ({manifest.compression}{', 16 bits' * halved})"

    def record_features(self, manifest: Manifest, split: str) -> dict[str, Feature]:
        return manifest.features_of(split)

    def plain_reader(self, folder: Path, manifest: Manifest) -> list[str]:
        return plain_reader_lines(folder, manifest)


def _warn_if_bloated(dataset: DatasetToBuild, size: int) -> None:
    stored = sum(len(source.series) * source.series.step_bytes for source in dataset.sources.values())
    if size > _BLOATED * stored and not dataset.schema.recipe.selects_by_value:
        warn(
            f"its TFRecords will be {size / stored:.0f} times the size of its input "
            f"({size_text(size)} against {size_text(stored)}). "
            "`format: memmap` gives the same samples and stores each value once."
        )


LAYOUT = TFRecordLayout()
