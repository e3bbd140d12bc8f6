"""What each job is told. A job's key is the digest of its spec, so a change makes a new job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # every job imports this module, and most need none of these
    from gridshard.sampling.plan import Block
    from gridshard.sampling.recipe import Feature
    from gridshard.sampling.scalings import WantedScalings
    from gridshard.sources.files.series import FileSlice
    from gridshard.sources.grid import Grid
    from gridshard.sources.series import Channel, Series
    from gridshard.stats.sketch import SketchOptions

# Raise a stage's number when it would write anything else for the same spec: it and all after it run again.
VERSIONS = {
    "store": 1,
    "moments": 1,
    "merge": 1,
    "normalize": 1,
    "sample": 1,
    "shard": 1,
    "manifest": 1,
    "report": 1,
}


@dataclass(frozen=True)
class CopySpec:
    """Pieces whose chunks run along time, by the name of each one's copy."""

    slices: dict[str, FileSlice]


@dataclass(frozen=True)
class StoreSpec:
    """A block of the memmap store."""

    source: str
    series: Series


@dataclass(frozen=True)
class MomentsSpec:
    series: Series
    first: int  # 1 if the series starts with the step before the block
    extras: SketchOptions


@dataclass(frozen=True)
class MergeSpec:
    source: str
    blocks: list[str]
    channels: tuple[Channel, ...]
    has_area: bool
    summary: dict[str, Any]  # the head of moments.json


@dataclass(frozen=True)
class NormalizeSpec:
    needs: WantedScalings
    merges: dict[str, str]  # by source


@dataclass(frozen=True)
class SampleSpec:
    block: Block
    features: dict[str, Feature]
    normalize: str | None  # None: only find out which samples are kept
    deflate: bool
    stores: tuple[str, ...] = ()  # jobs that have looked at all its values, and counted the missing ones


@dataclass(frozen=True)
class Sampled:
    """What a `sample` job found, for `shard`."""

    keys: np.ndarray
    rows: np.ndarray  # of the spool's table or, without records, of the plan
    coverage: np.ndarray
    dropped: dict[str, int]


@dataclass(frozen=True)
class ShardSpec:
    dataset: str
    split: str
    samples: list[str]
    shuffle: bool
    compression: str
    shards: int | None
    part: tuple[int, int]  # this job's number, and how many share the split


@dataclass(frozen=True)
class TableSpec:
    """What stands for the shards of a memmap dataset's split."""

    dataset: str
    split: str
    samples: list[str]
    shuffle: bool
    index: np.ndarray  # of each anchor
    frames: dict[str, np.ndarray]


@dataclass(frozen=True)
class StoreUsed:
    """What a memmap dataset reads of one source's store."""

    blocks: dict[int, str]  # jobs, by their first step
    times: np.ndarray
    described: dict[str, Any]

    def holding(self, times: np.ndarray) -> list[str]:
        """The jobs of the blocks that have these steps."""
        firsts = np.array(list(self.blocks))
        numbers = np.searchsorted(firsts, np.searchsorted(self.times, times), side="right") - 1
        return [self.blocks[first] for first in firsts[np.unique(numbers)].tolist()]


@dataclass(frozen=True)
class ManifestSpec:
    dataset: str
    described: dict[str, Any]  # the parts of the manifest that are known before the build
    normalize: str
    shards: dict[str, list[str]]  # by split
    stores: dict[str, StoreUsed]  # by source
    grids: dict[str, Grid]
    run_times: dict[str, np.ndarray]  # by split


@dataclass(frozen=True)
class ReportSpec:
    datasets: dict[str, str]  # each one's last job, by its folder
