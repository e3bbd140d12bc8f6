"""The Layout protocol, and what the pipeline offers a layout while it plans and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

if TYPE_CHECKING:  # the loaders import this module, and need few of these
    from gridshard.config.datasets import AnyKind
    from gridshard.layouts.manifest import Manifest, Split, SplitFiles, SplitOutline
    from gridshard.layouts.samples import Samples
    from gridshard.records.entries import FileEntry
    from gridshard.records.spool import Records
    from gridshard.remote.path import Location
    from gridshard.sampling.recipe import Anchors, Feature, SampleSchema
    from gridshard.sampling.splits import SplitSource

Entry = TypeVar("Entry", bound="FileEntry")


@dataclass(frozen=True)
class DatasetToBuild:
    """A dataset's config, checked against its sources."""

    config: AnyKind
    schema: SampleSchema
    sources: dict[str, SplitSource]
    anchors: dict[str, Anchors]  # per split
    splits: dict[str, SplitOutline]
    draws: int  # samples per anchor and member
    block_size: int

    @property
    def anchor_source(self) -> SplitSource:
        return self.sources[self.schema.recipe.fields[0].source]


class JobPlanner(Protocol):
    """Adds a dataset's jobs. Add the stores first, and a split's `sample` jobs before its `shard` jobs."""

    def add_store(self, source: str, steps: np.ndarray) -> int:
        """Add `store` jobs for the blocks that hold these steps. Return how many bytes they write."""

    def add_records(self, split: str, record_bytes: int, deflate: bool, shards: int) -> bool:
        """Add `sample` jobs that spool each sample. Return True if they leave encoding to `shard`."""

    def add_selection(self, split: str) -> None:
        """Add `sample` jobs that only find out which samples are kept."""

    def add_shard(self, split: str, task: object, record_bytes: int, jobs: int) -> None:
        """Add one `shard` job, of the split's `jobs` in all. It passes `task` to the layout's `write`."""


@dataclass(frozen=True)
class KeptRows:
    """Some of a split's samples, in stored order."""

    blocks: np.ndarray  # the number of each one's block
    table: np.ndarray  # a spool's entry or, where no record was spooled, the plan's row
    patches: np.ndarray | None = None  # where its patches lie, if those were spooled

    def __getitem__(self, part: slice) -> KeptRows:
        return KeptRows(
            self.blocks[part], self.table[part], None if self.patches is None else self.patches[part]
        )


class KeptSamples(Protocol):
    """A split's samples, as its `sample` jobs left them."""

    def __len__(self) -> int: ...

    def framed_bytes(self) -> int:
        """The size of all their records before compression."""

    def rows(self, places: slice) -> KeptRows:
        """Return the samples at these positions in the stored order. `places` must not be empty."""

    def content_digest(self, rows: KeptRows) -> str:
        """Return a digest that changes whenever the record of any of these samples would."""

    def records(self, rows: KeptRows, threads: int) -> Iterator[Records]: ...


class Staging(Protocol):
    """Where a `shard` job's files wait until the whole dataset can be published."""

    folder: Path

    def write_once(self, name: str, content: str, write: Callable[[], Entry]) -> Entry:
        """Calls `write`, unless an earlier attempt left the file `name` with `content` as its digest."""


@dataclass(frozen=True)
class ShardResult:
    """The result of a `shard` job. `files` are its own, and the other fields describe the whole split."""

    samples: int
    dropped: dict[str, int]
    coverage: np.ndarray
    files: SplitFiles


@dataclass(frozen=True)
class SampleCount:
    file: str
    listed: int  # by the manifest
    found: int


class Layout(Protocol):
    size_note: str  # follows the size in "Planned ...: 3 GB"

    def compression(self, config: AnyKind) -> str:
        """The value of the manifest's `compression`."""

    def plan(self, dataset: DatasetToBuild, planner: JobPlanner) -> int:
        """Adds the jobs that make the dataset's files, and returns about how many bytes those will have."""

    def write(self, task: Any, split: str, kept: KeptSamples, staging: Staging, threads: int) -> SplitFiles:
        """The work of one `shard` job. The split has one sample at least."""

    def counts(self, folder: Path, split: Split) -> Iterator[SampleCount]:
        """For `verify`: the samples in each of a split's files."""

    def open(self, folder: Location, manifest: Manifest, split: str, offsets: Mapping[str, int]) -> Samples:
        """Open a split. `offsets` says, for some fields, how many of their first offsets to serve."""

    def label(self, manifest: Manifest) -> str:
        """The layout in a word or two, for people."""

    def record_features(self, manifest: Manifest, split: str) -> dict[str, Feature]:
        """What TensorFlow can parse from the files. Raises GridshardError if they hold no records."""

    def plain_reader(self, folder: Path, manifest: Manifest) -> list[str]:
        """The lines of a program that reads the dataset with TensorFlow alone; none if it cannot."""
