"""Planning the jobs that make a dataset's samples. The dataset's layout decides which of them there are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from gridshard.layouts.layout import DatasetToBuild, JobPlanner
from gridshard.pipeline.plan.graph import check_job_count
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.plan.spooling import cut_while_measuring, patches_per_source, spools_patches
from gridshard.pipeline.plan.statistics import StatisticsPass
from gridshard.pipeline.plan.store import plan_store
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.one_pass import Request
from gridshard.pipeline.stages.sample import RecordFormat, SelectSamples, SpoolPatches, SpoolRecords
from gridshard.pipeline.stages.shard import Shard, ShardSize
from gridshard.pipeline.stages.store import PlannedStore
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import Block, least_blocks, make_blocks


class SamplePlanner(JobPlanner):
    def __init__(
        self,
        name: str,
        dataset: DatasetToBuild,
        planned: PlannedSources,
        measuring: Mapping[str, StatisticsPass],
        normalize: JobId,
    ) -> None:
        """`measuring` has the sources whose statistics the dataset uses."""
        self._name, self._dataset, self._planned, self._graph = name, dataset, planned, planned.graph
        self._measuring, self._normalize = measuring, normalize
        self._samples: dict[str, list[JobId]] = defaultdict(list)  # per split
        self._encoded_by_shards: dict[str, RecordFormat] = {}  # for the splits whose spools hold patches
        self.stores: dict[str, PlannedStore] = {}  # per source
        self.shards: dict[str, list[JobId]] = defaultdict(list)  # per split

    def add_store(self, source: str, steps: np.ndarray) -> int:
        dataset, measuring = self._dataset, self._measuring.get(source)
        store = plan_store(dataset.sources[source], steps, dataset.config.precision, self._planned, measuring)
        self.stores[source] = store
        return sum(self._graph.jobs[job].cost.writes for job in store.blocks.values())

    def add_records(self, split: str, record_bytes: int, deflate: bool, shards: int) -> bool:
        dataset, schema = self._dataset, self._dataset.schema
        grid = dataset.anchor_source.series.grid
        records = RecordFormat(schema.recipe, grid, schema.features, deflate, self._normalize)
        if spools_patches(dataset, split, record_bytes, shards):
            self._encoded_by_shards[split] = records
            self._add_patches(split)
            return True
        for block, label in self._blocks(split):
            stage = SpoolRecords(block, dataset.draws, records, record_bytes, label=label)
            self._samples[split].append(self._graph.add(stage))
        return False

    def _add_patches(self, split: str) -> None:
        dataset = self._dataset
        cut_early = [source for source in self._measuring if cut_while_measuring(dataset, split, source)]
        for block, label in self._blocks(split):
            readers = {
                name: self._measuring[name].due_jobs_reading(block.series[name].times) for name in cut_early
            }
            steps_cut_early = {name: sum(jobs.values()) for name, jobs in readers.items()}
            stage = SpoolPatches(
                block, dataset.draws, *self._patches_per_sample(split), steps_cut_early, label=label
            )
            job = self._graph.add(stage, after=(reader for jobs in readers.values() for reader in jobs))
            self._samples[split].append(job)
            for name, jobs in readers.items():
                for reader in jobs:
                    self._graph.requests[reader].append(Request(job, name))

    def add_selection(self, split: str) -> None:
        for block, label in self._blocks(split):
            stored = [
                job
                for name, series in block.series.items()
                for job in self.stores[name].blocks_holding(series.times)
            ]
            needed = () if block.recipe.selects_by_value else tuple(stored)
            self._samples[split].append(
                self._graph.add(SelectSamples(block, self._dataset.draws, needed, label=label))
            )

    def add_shard(self, split: str, task: object, record_bytes: int, jobs: int) -> None:
        config, records = self._dataset.config, self._encoded_by_shards.get(split)
        patches = self._patches_per_sample(split) if records else (0, 0)
        size = ShardSize(self._dataset.splits[split].planned, jobs, record_bytes, *patches)
        samples, label = tuple(self._samples[split]), f"{self._name}, {split}"
        stage = Shard(
            self._name, split, config.format, config.shuffle, task, samples, records, size, label=label
        )
        self.shards[split].append(self._graph.add(stage))

    def _patches_per_sample(self, split: str) -> tuple[int, int]:
        """Their number, and their bytes."""
        counts, sizes = patches_per_source(self._dataset, split)
        samples = self._dataset.splits[split].planned
        return counts.total() // samples, sizes.total() // samples

    def _blocks(self, split: str) -> Iterator[tuple[Block, str]]:
        """Each block of a split, with a label for its job."""
        dataset, recipe, anchors = self._dataset, self._dataset.schema.recipe, self._dataset.anchors[split]
        check_job_count(least_blocks(recipe, dataset.sources, split, anchors, dataset.block_size))
        placement, seed = Placement.of(dataset.config, recipe), self._planned.config.seed_of(self._name)
        blocks = make_blocks(recipe, placement, seed, dataset.sources, split, anchors, dataset.block_size)
        return ((block, f"{self._name}, {split}, block {n}") for n, block in enumerate(blocks, 1))
