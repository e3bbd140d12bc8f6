"""Counting a dataset's jobs without planning them, so that too many are refused at once."""

import numpy as np

from gridshard.layouts.layout import DatasetToBuild, JobPlanner
from gridshard.pipeline.source_jobs import SourceJobs


class JobCounter(JobPlanner):
    """`jobs` is a lower bound, since a split's first blocks may be shorter than the rest."""

    def __init__(self, dataset: DatasetToBuild, sources: dict[str, SourceJobs]) -> None:
        self._dataset, self._sources = dataset, sources
        self.jobs = 0

    def add_store(self, source: str, steps: np.ndarray) -> int:
        self.jobs += self._sources[source].count_store_jobs(steps)
        return 0

    def add_records(self, split: str, record_bytes: int, deflate: bool, shards: int) -> bool:
        self.add_selection(split)
        return False

    def add_selection(self, split: str) -> None:
        dataset, first = self._dataset, self._dataset.anchor_source
        step_bytes = 0
        for name, source in dataset.sources.items():
            series, fields = source.series, dataset.schema.recipe.fields
            used = {channel for field in fields if field.source == name for channel in field.channels}
            frame_bytes = series.frame_bytes // len(series.channels) * len(used)
            if name == first.name:
                step_bytes += frame_bytes * int(series.present[first.steps(split)].sum(1).max())
            elif not series.constant:
                step_bytes += frame_bytes * series.present.shape[1]
        positions = np.searchsorted(first.steps(split), dataset.anchors[split].steps)
        self.jobs += len(np.unique(positions // max(1, dataset.block_size // step_bytes)))

    def add_shard(self, split: str, task: object, record_bytes: int, jobs: int) -> None:
        self.jobs += 1
