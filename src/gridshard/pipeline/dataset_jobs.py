"""Planning one dataset's jobs, from normalization to its description."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gridshard.config.root import Config
from gridshard.config.values import parse_offset
from gridshard.grids.areas import area_weights
from gridshard.layouts import layout_named
from gridshard.layouts.layout import JobPlanner
from gridshard.layouts.manifest import FORMAT_VERSION, DatasetOutline, InputFile, Provenance, Snapshot
from gridshard.layouts.outline import check_dataset, source_entry
from gridshard.pipeline.costs import patches_cost, sample_cost, shard_cost
from gridshard.pipeline.graph import JobGraph, check_job_count
from gridshard.pipeline.job_count import JobCounter
from gridshard.pipeline.jobs import VERSIONS, Cost, JobId
from gridshard.pipeline.planned_sources import PlannedSources
from gridshard.pipeline.route import cuts_per_source, may_ride, spools_patches
from gridshard.pipeline.specs import (
    DescribeSpec,
    NormalizeSpec,
    PlannedStore,
    RecordSpec,
    SampleSpec,
    ShardSpec,
)
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import Block, make_blocks
from gridshard.sampling.rounding import check_rounding
from gridshard.sampling.scalings import WantedScalings, wanted_scalings
from gridshard.sources.running_totals import refuse_unmarked_totals
from gridshard.stats.fit import FitRequest
from gridshard.stats.rules import ScalingResolver
from gridshard.units import size_text


class DatasetJobs(JobPlanner):
    """The dataset's layout decides which jobs there are, and adds them through the JobPlanner's methods."""

    def __init__(self, name: str, config: Config, planned: PlannedSources, graph: JobGraph) -> None:
        sources, self._prepared = planned.jobs, planned.prepared
        self._name, self._source_jobs, self._graph, self._seed = name, sources, graph, config.seed
        self._dataset = check_dataset(name, config, planned.conformed)
        self._layout = layout_named(self._dataset.config.format)
        self._preparation = planned.preparation()
        self._stores: dict[str, PlannedStore] = {}
        self._samples: dict[str, list[JobId]] = defaultdict(list)  # per split
        self._shards: dict[str, list[JobId]] = defaultdict(list)
        self._left_to_shards: dict[str, RecordSpec] = {}  # for the splits whose spools hold patches
        self.riders: dict[JobId, list[tuple[str, JobId]]] = defaultdict(list)
        dataset, resolver = self._dataset, ScalingResolver(planned.given)
        wanted = wanted_scalings(dataset.config, dataset.schema, dataset.sources, resolver)
        scalings = (each for channels in wanted.values() for each in channels.values())
        # The sources whose statistics it needs.
        self.fitted_sources = list(
            dict.fromkeys(each.source for each in scalings if isinstance(each, FitRequest))
        )
        self._check_job_count()
        self._normalize = self._add_normalize(wanted)
        for source in self.fitted_sources:
            planned.check_files_for_markers(source)
        for field in dataset.schema.recipe.fields:
            if (
                field.reduce == "sum"
                and field.offsets > 1
                and field.values
                and (series := planned.preview(field.source))
            ):
                refuse_unmarked_totals(series, series.channels_named(field.values))
        if dataset.config.precision == 16:
            anchors = next(iter(dataset.anchors.values()))
            check_rounding(
                dataset.config.format,
                dataset.schema.recipe,
                anchors,
                dataset.sources,
                wanted,
                planned.preview,
            )
        self._bytes = self._layout.plan(self._dataset, self)

    def add_store(self, source: str, steps: np.ndarray) -> int:
        self._stores[source] = store = self._source_jobs[source].add_store(
            steps, self._dataset.config.precision, rides=source in self.fitted_sources
        )
        for block in store.blocks.values():
            for carrier in self._graph.jobs[block].upstream_of("moments"):
                self.riders[carrier].append((source, block))
        return sum(self._graph.jobs[job].cost.writes for job in store.blocks.values())

    def add_records(self, split: str, record_bytes: int, deflate: bool, shards: int) -> bool:
        dataset = self._dataset
        records = RecordSpec(
            dataset.schema.recipe, dataset.anchor_source.series.grid, dataset.schema.features, deflate
        )
        if spools_patches(dataset, split, record_bytes, shards):
            self._left_to_shards[split] = records
            self._add_patches(split)
            return True
        for block in self._blocks(split):
            spec, cost = SampleSpec(block, records), sample_cost(block, dataset.draws, record_bytes)
            self._add_sample(split, spec, [self._normalize], cost, identity=[spec, self._normalize])
        return False

    def _add_patches(self, split: str) -> None:
        dataset = self._dataset
        ridden = [each for each in self.fitted_sources if may_ride(dataset, split, each)]
        counts, sizes = (
            each.total() // dataset.splits[split].planned for each in cuts_per_source(dataset, split)
        )
        for block in self._blocks(split):
            carriers = {
                name: self._source_jobs[name].jobs_measuring(block.series[name].times) for name in ridden
            }
            due = {
                job: size for own in carriers.values() for job, size in own.items() if self._graph.is_due(job)
            }
            saved = {name: sum(due.get(job, 0) for job in own) for name, own in carriers.items()}
            spec, cost = (
                SampleSpec(block, spools_patches=True),
                patches_cost(block, dataset.draws, counts, sizes, saved),
            )
            job = self._add_sample(split, spec, list(due), cost, identity=spec)
            for name, own in carriers.items():
                for carrier in own:
                    self.riders[carrier].append((name, job))

    def add_selection(self, split: str) -> None:
        for block in self._blocks(split):
            # The store counts missing values as it is written. If it finds none, no input is read again.
            stores = [
                job
                for source, series in block.series.items()
                for job in self._stores[source].blocks_holding(series.times)
            ]
            spec, cost = SampleSpec(block), sample_cost(block, self._dataset.draws, 0)
            self._add_sample(
                split, spec, [] if block.recipe.selects_by_value else stores, cost, identity=spec
            )

    def add_shard(self, split: str, task: object, record_bytes: int, jobs: int) -> None:
        config = self._dataset.config
        records, planned = self._left_to_shards.get(split), self._dataset.splits[split].planned
        spec = ShardSpec(self._name, split, config.format, config.shuffle, task, records)
        patches = [each.total() // planned for each in cuts_per_source(self._dataset, split) if records]
        upstream = [*self._samples[split], *[self._normalize] * bool(records)]
        cost = shard_cost(planned, record_bytes, jobs, *patches)
        self._shards[split].append(self._graph.add("shard", spec, upstream, f"{self._name}, {split}", cost))

    def add_describe(self, resolved_config: dict[str, Any], snapshot: Snapshot) -> JobId:
        dataset, sources = self._dataset, self._dataset.sources
        inputs = {
            name: [
                InputFile(path=file.path, bytes=file.size, modified_ns=file.modified)
                for file in source.input_files
            ]
            for name, source in self._source_jobs.items()
        }
        outline = DatasetOutline(
            format_version=FORMAT_VERSION,
            name=self._name,
            kind=dataset.config.kind,
            format=dataset.config.format,
            compression=self._layout.compression(dataset.config),
            features=dataset.schema.features,
            sources={name: source_entry(source) for name, source in sources.items()},
            recipe=dataset.schema.recipe,
            provenance=Provenance(
                config=resolved_config,
                inputs=inputs,
                stages=VERSIONS,
                snapshot=snapshot,
                fitted_sources=self.fitted_sources,
            ),
        )
        run_times = {split: dataset.anchor_source.run_times(split) for split in dataset.splits}
        grids = {name: source.series.grid for name, source in sources.items()}
        spec = DescribeSpec(
            outline, dataset.splits, dict(self._shards), run_times, grids, self._stores, self._preparation
        )
        shards = [job for jobs in self._shards.values() for job in jobs]
        blocks = [job for store in self._stores.values() for job in store.blocks.values()]
        fits = self._prepared.jobs_writing(each.path for each in self._preparation.fitted_files())
        return self._graph.add("describe", spec, [self._normalize, *shards, *blocks, *fits], self._name)

    def announcement(self) -> str:
        recipe = self._dataset.schema.recipe
        may_drop = recipe.selects_by_value or any(each.channels_where("skip") for each in recipe.fields)
        counts = ", ".join(f"{name} {split.planned:,}" for name, split in self._dataset.splits.items())
        size = f"{size_text(self._bytes)} {self._layout.size_note}"
        return f"Planned {self._name}: {'at most ' if may_drop else ''}{counts} samples, {size}."

    def _check_job_count(self) -> None:
        self._layout.plan(self._dataset, counter := JobCounter(self._dataset, self._source_jobs))
        moments = sum(self._source_jobs[each].count_moments_jobs() for each in self.fitted_sources)
        check_job_count(len(self._graph.jobs) + moments + counter.jobs + 2)  # `normalize` and `describe`

    def _add_normalize(self, wanted: WantedScalings) -> JobId:
        dataset, fitted = self._dataset, self.fitted_sources
        spec = NormalizeSpec(
            wanted,
            moments={source: self._source_jobs[source].add_moments() for source in fitted},
            channels={
                source: [each.name for each in dataset.sources[source].series.channels] for source in fitted
            },
            has_area={
                source: area_weights(dataset.sources[source].series.grid) is not None for source in fitted
            },
            differences=self._add_differences(wanted),
        )
        upstream = [job for jobs in spec.moments.values() for job in jobs]
        upstream += [job for jobs, _ in spec.differences.values() for job in jobs]
        # Measuring more in the same pass, such as the time mean, changes no constant.
        identity = [wanted, [self._source_jobs[source].fitted_on for source in fitted]]
        return self._graph.add("normalize", spec, upstream, self._name, identity=identity)

    def _add_differences(
        self, wanted: WantedScalings
    ) -> dict[tuple[str, str], tuple[list[JobId], list[str]]]:
        channels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for each in (each for own in wanted.values() for each in own.values()):
            if isinstance(each, FitRequest) and each.difference:
                channels[each.source, each.difference][each.channel] = None
        return {
            (source, text): (jobs, list(names))
            for (source, text), names in channels.items()
            if (jobs := self._source_jobs[source].add_difference_moments(parse_offset(text), list(names)))
        }

    def _blocks(self, split: str) -> Iterator[Block]:
        dataset = self._dataset
        recipe, placement, anchors = (
            dataset.schema.recipe,
            Placement.of(dataset.config, dataset.schema.recipe),
            dataset.anchors[split],
        )
        return make_blocks(recipe, placement, self._seed, dataset.sources, split, anchors, dataset.block_size)

    def _add_sample(
        self, split: str, spec: SampleSpec, upstream: list[JobId], cost: Cost, identity: object
    ) -> JobId:
        block, jobs = spec.block, self._samples[split]
        parts = block.series.values()
        before = [job for part in parts for job in self._prepared.jobs_before(part)]
        files = [path for part in parts for path in self._prepared.files_of(part)]
        origins = [file for part in parts for file in part.input_files()]
        label = f"{self._name}, {split}, block {len(jobs) + 1}"
        jobs.append(
            self._graph.add("sample", spec, [*before, *upstream], label, cost, identity, files, origins)
        )
        return jobs[-1]
