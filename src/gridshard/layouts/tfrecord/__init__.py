"""`format: tfrecord`: every sample is a record, and a split's records are shuffled into shards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gridshard import limits
from gridshard.config.datasets import AnyKind
from gridshard.digest import digest
from gridshard.errors import warn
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
from gridshard.sampling.recipe import Feature, Recipe
from gridshard.sampling.schema import check_record_size, record_bytes
from gridshard.threads import ordered_map
from gridshard.units import size_text

_MOST_JOBS = 64  # per split, since each of them reads the table of every spool
_BLOCKS_PER_JOB = 4  # copying records is several times as fast as sampling them
_BLOATED = 4  # times the size of the input, past which memmap is worth a word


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

    def format_version(self, recipe: Recipe) -> int:
        return 1

    def plan(self, dataset: DatasetToBuild, planner: JobPlanner) -> int:
        config, total = dataset.config, 0
        for split, outline in dataset.splits.items():
            record = record_bytes(dataset.schema.features, outline.members or 1)
            check_record_size(record)
            planner.add_records(split, record, deflate=config.compression != "none")
            size = outline.planned * record
            shards = config.shards or -(-size // DEFAULT_SHARD_BYTES)
            jobs = min(-(-size // (_BLOCKS_PER_JOB * dataset.block_size)), shards, _MOST_JOBS)
            for number in range(jobs):
                task = ShardTask(config.compression, config.shards, number, jobs)
                planner.add_shard(split, task, record, jobs)
            total += size
        _warn_if_bloated(dataset, total)
        return total

    def write(
        self, task: ShardTask, split: str, kept: KeptSamples, staging: Staging, threads: int
    ) -> SplitFiles:
        by_size = -(-int(kept.rows["framed"].sum()) // DEFAULT_SHARD_BYTES)
        count = task.shards or min(by_size, len(kept.rows), limits.SHARDS)

        def write_one(number: int) -> ShardEntry:
            name, own = shard_name(split, number, count), kept.order[nth_part(len(kept.rows), number, count)]
            rows, spool_numbers = kept.rows[own], np.searchsorted(kept.ends, own, side="right")
            # A forced run may have spooled other records for the same job, so go by their checksums.
            return staging.write_once(
                name,
                digest(rows["check"]),
                lambda: write_shard(staging.folder, name, kept.spools, spool_numbers, rows, task.compression),
            )

        numbers = range(count)[nth_part(count, task.number, task.jobs)]
        return SplitFiles(shards=list(ordered_map(write_one, numbers, threads, count)))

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
        return f"tfrecord ({manifest.compression})"

    def record_features(self, manifest: Manifest, split: str) -> dict[str, Feature]:
        return manifest.features_of(split)

    def plain_reader(self, folder: Path, manifest: Manifest) -> list[str]:
        return plain_reader_lines(folder, manifest)


def _warn_if_bloated(dataset: DatasetToBuild, size: int) -> None:
    stored = sum(len(each.series) * each.series.step_bytes for each in dataset.sources.values())
    if size > _BLOATED * stored and not dataset.schema.recipe.selects_by_value:
        warn(
            f"its TFRecords will be {size / stored:.0f} times the size of its input "
            f"({size_text(size)} against {size_text(stored)}). "
            "`format: memmap` gives the same samples and stores each value once."
        )


LAYOUT = TFRecordLayout()
