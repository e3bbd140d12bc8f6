"""What each stage's script is told, and what it leaves for the next."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # every job imports this module, and most need few of these
    from gridshard.grids.grid import Grid
    from gridshard.layouts.describe_preparation import PreparationOutline
    from gridshard.layouts.manifest import DatasetOutline, SplitOutline, StoreOutline
    from gridshard.pipeline.jobs import JobId
    from gridshard.sampling.plan import Block
    from gridshard.sampling.recipe import Feature, Recipe
    from gridshard.sampling.scalings import WantedScalings
    from gridshard.sampling.splits import SplitSource
    from gridshard.sources.files.series import FileSlice
    from gridshard.sources.series import Channel, Series
    from gridshard.stats.normalization import Normalization
    from gridshard.stats.sketch import SketchOptions
    from gridshard.transforms.fitted import Fit


@dataclass(frozen=True)
class CopySpec:
    """Parts of files whose chunks run along time, by the name of each one's time-ordered copy."""

    slices: dict[str, FileSlice]


@dataclass(frozen=True)
class FitSpec:
    fit: Fit
    file: str  # its name among the copies


@dataclass(frozen=True)
class StoreSpec:
    """A block of the memmap store."""

    source: str
    series: Series
    precision: int


@dataclass(frozen=True)
class MomentsSpec:
    series: Series
    first: int  # 1 if the series starts with the step before the block
    options: SketchOptions


@dataclass(frozen=True)
class AuditSpec:
    source: SplitSource
    traced: list[tuple[JobId, np.ndarray]]  # each job, and the step of each of its traces, or -1


@dataclass(frozen=True)
class MergeSpec:
    source: str
    channels: tuple[Channel, ...]
    has_area: bool
    summary: dict[str, Any]  # the keys of moments.json that come before the channels
    sketched: list[JobId]
    audited: list[AuditSpec]


@dataclass(frozen=True)
class NormalizeSpec:
    wanted: WantedScalings
    moments: dict[str, list[JobId]]  # per source
    channels: dict[str, list[str]]  # per source, in the order of its sketches
    has_area: dict[str, bool]  # per source
    # Per source and difference: the jobs, and their channels. Changes over one step are in `moments`.
    differences: dict[tuple[str, str], tuple[list[JobId], list[str]]]


@dataclass(frozen=True)
class NormalizeResult:
    normalization: Normalization
    statistics: dict[str, dict[str, Any]]  # per source that was measured: each channel, as in moments.json


@dataclass(frozen=True)
class RecordSpec:
    """How cells become records, given the normalization."""

    recipe: Recipe
    grid: Grid  # of the first field
    features: dict[str, Feature]
    deflate: bool


@dataclass(frozen=True)
class SampleSpec:
    """A job that spools neither records nor patches only finds out which samples are kept."""

    block: Block
    records: RecordSpec | None = None
    spools_patches: bool = False


@dataclass(frozen=True)
class SampleResult:
    keys: np.ndarray  # which decide the shuffled order
    rows: np.ndarray  # of the spool's table or, without records, of the plan
    coverage: np.ndarray
    dropped: dict[str, int]
    patches: np.ndarray | None = None  # (row, cut) of PATCH_ENTRY, if it spooled those
    spools: tuple[
        tuple[str, int], ...
    ] = ()  # the paths of those patches' spools below `work`, and their sizes


@dataclass(frozen=True)
class ShardSpec:
    dataset: str
    split: str
    format: str
    shuffle: bool
    task: object  # the layout's own
    records: RecordSpec | None = None  # set if the spools hold patches, which this job has to encode


@dataclass(frozen=True)
class PlannedStore:
    """What a memmap dataset reads of one source's store."""

    outline: StoreOutline
    times: np.ndarray
    blocks: dict[int, JobId]  # by their first step

    def blocks_holding(self, times: np.ndarray) -> list[JobId]:
        firsts = np.array(list(self.blocks))
        numbers = np.searchsorted(firsts, np.searchsorted(self.times, times), side="right") - 1
        return [self.blocks[first] for first in firsts[np.unique(numbers)].tolist()]


@dataclass(frozen=True)
class DescribeSpec:
    outline: DatasetOutline
    splits: dict[str, SplitOutline]
    shards: dict[str, list[JobId]]  # per split
    run_times: dict[str, np.ndarray]  # per split
    grids: dict[str, Grid]  # per source
    stores: dict[str, PlannedStore]  # per source
    preparation: PreparationOutline
