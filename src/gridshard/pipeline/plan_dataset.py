"""Planning one dataset's jobs, from normalization to its manifest."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gridshard import limits
from gridshard.config.root import Config
from gridshard.errors import GridshardError, warn
from gridshard.pipeline.costs import sample_cost, shard_cost
from gridshard.pipeline.graph import Graph
from gridshard.pipeline.plan_source import SourcePlan
from gridshard.pipeline.specs import ManifestSpec, NormalizeSpec, SampleSpec, ShardSpec, StoreUsed, TableSpec
from gridshard.records.shards import DEFAULT_SHARD_BYTES
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import (
    draws_per_step,
    frame_tables,
    make_blocks,
    members_together,
    sampled_members,
    used_steps,
)
from gridshard.sampling.recipe import Anchors
from gridshard.sampling.scalings import wanted_scalings
from gridshard.sampling.schema import check_record_size, dataset_schema, record_bytes
from gridshard.stats.fit import FitRequest
from gridshard.stats.rules import ScalingResolver
from gridshard.units import size_text

_MANY_TIMES = 4  # the source's size, past which TFRecords are worth a warning


class DatasetPlan:
    def __init__(
        self,
        name: str,
        config: Config,
        sources: dict[str, SourcePlan],
        graph: Graph,
        resolver: ScalingResolver,
    ) -> None:
        self._name, self._config, self._graph = name, config, graph
        self._dataset = dataset = config.datasets[name]
        self._plans = {each: sources[each] for each in config.sources_of(name)}
        self._sources = {each: plan.divided for each, plan in self._plans.items()}
        self._listed = [self._sources[each] for each in config.sources_of(name)]
        self._seed = config.seed if dataset.seed is None else dataset.seed
        self._records = dataset.format == "tfrecord"
        self._schema = dataset_schema(
            dataset, self._listed, {each: config.sources[each].missing for each in self._plans}
        )
        self._placement = Placement.of(dataset)
        self._draws = draws_per_step(self._listed[0], self._placement)
        self._needs = wanted_scalings(dataset, self._schema, self._sources, resolver)
        needs = (need for channels in self._needs.values() for need in channels.values())
        self._requests = [need for need in needs if isinstance(need, FitRequest)]
        for request in self._requests:
            # For any method, so that changing to log1p reads no data.
            self._plans[request.source].area_bins |= request.by_area

    def plan(self) -> dict[str, Any]:
        """Adds the jobs. Returns the last one, and what to expect of them."""
        anchors = self._anchors()
        splits = {split: self._describe_split(split, each) for split, each in anchors.items()}
        normalize = self._plan_normalization()
        stores = {} if self._records else self._plan_stores(anchors)
        shards = {
            split: self._plan_split(split, each, splits[split], normalize, stores)
            for split, each in anchors.items()
        }
        grids = {name: source.series.grid for name, source in self._sources.items()}
        runs = {split: self._listed[0].run_times(split) for split in splits}
        spec = ManifestSpec(self._name, self._describe(splits), normalize, shards, stores, grids, runs)
        blocks = [job for store in stores.values() for job in store.blocks.values()]
        needs = [normalize, *(job for jobs in shards.values() for job in jobs), *blocks]
        size = sum(self._graph.jobs[job]["writes"] for job in blocks)
        size += sum(self._split_bytes(split) for split in splits.values()) if self._records else 0
        if self._records:
            self._warn_if_bloated(size)
        return {
            "job": self._graph.add("manifest", spec, needs, self._name),
            "samples": {split: each["planned"] for split, each in splits.items()},
            "bytes": size,
            "format": self._dataset.format,
            "may_drop": bool(self._schema.recipe.keep)
            or any(each.missing == "skip" for each in self._schema.recipe.fields),
        }

    def _anchors(self) -> dict[str, Anchors]:
        found, empty, first = {}, {}, self._listed[0]
        for split in self._dataset.splits or self._config.splits:
            if not len(first.steps(split)):
                empty[split] = f"it has no step of '{first.name}' ({first.period()})"
                continue
            anchors = kind_named(self._dataset.kind).anchors(self._dataset, self._listed, split)
            if not len(anchors.steps):
                empty[split] = anchors.why_none
            elif not sampled_members(self._schema.recipe, self._sources, anchors).any():
                empty[split] = "no member is there at all the steps of a sample"
            else:
                found[split] = anchors
        if not found:
            reasons = [f"{split}: {why}." for split, why in empty.items()]
            raise GridshardError(
                "\n  ".join(["no sample fits. Shorten the sample, or change `splits` or `files`.", *reasons])
            )
        for split, why in empty.items():
            warn(f"the split '{split}' is skipped: {why}.")
        return found

    def _describe_split(self, split: str, anchors: Anchors) -> dict[str, Any]:
        first, recipe = self._listed[0], self._schema.recipe
        planned = int(sampled_members(recipe, self._sources, anchors).sum()) * self._draws
        if planned > limits.SAMPLES:
            raise GridshardError(
                f"'{split}' would have {planned:,} samples, and the limit is {limits.SAMPLES:,}. "
                "Take fewer a step."
            )
        steps = first.steps(split)
        described = {
            "steps": len(steps),
            "period": [first.series.when(n) for n in steps[[0, -1]]],
            "runs": len(np.unique(first.runs[steps])),
            "anchors": len(anchors.steps),
            "planned": planned,
        }
        if members := members_together(recipe, self._sources, anchors):
            described["members"] = members
        if self._records:
            check_record_size(record_bytes(self._schema.features, members or 1))
        return described

    def _split_bytes(self, described: dict[str, Any]) -> int:
        return described["planned"] * record_bytes(self._schema.features, described.get("members", 1))

    def _plan_normalization(self) -> str:
        fitted = {request.source: self._plans[request.source] for request in self._requests}
        merges = {name: plan.plan_statistics() for name, plan in fitted.items()}
        identity = [self._needs, [plan.fitted_on for plan in fitted.values()]]
        return self._graph.add(
            "normalize", NormalizeSpec(self._needs, merges), merges.values(), self._name, identity=identity
        )

    def _plan_sampling(
        self, split: str, anchors: Anchors, record: int, normalize: str, stores: dict[str, StoreUsed]
    ) -> list[str]:
        recipe, jobs = self._schema.recipe, []
        blocks = make_blocks(
            recipe, self._placement, self._seed, self._sources, split, anchors, self._config.block_size
        )
        for n, block in enumerate(blocks):
            self._graph.expect(1)
            needs = [
                job for name, series in block.series.items() for job in self._plans[name].copies_for(series)
            ]
            if self._records:
                spec = identity = SampleSpec(
                    block, self._schema.features, normalize, self._dataset.compression != "none"
                )
                needs.append(normalize)
            else:
                identity = SampleSpec(block, {}, None, False)
                holding = [
                    job for name, series in block.series.items() for job in stores[name].holding(series.times)
                ]
                spec = identity if recipe.keep else replace(identity, stores=tuple(holding))
                needs += spec.stores
            label, cost = f"{self._name}, {split}, block {n + 1}", sample_cost(block, self._draws, record)
            jobs.append(self._graph.add("sample", spec, needs, label, cost, identity))
        return jobs

    def _plan_split(
        self,
        split: str,
        anchors: Anchors,
        described: dict[str, Any],
        normalize: str,
        stores: dict[str, StoreUsed],
    ) -> list[str]:
        dataset, recipe, block_size = self._dataset, self._schema.recipe, self._config.block_size
        record = record_bytes(self._schema.features, described.get("members", 1)) if self._records else 0
        samples = self._plan_sampling(split, anchors, record, normalize, stores)
        label = f"{self._name}, {split}"
        if not self._records:
            index = np.searchsorted(self._listed[0].steps(split), anchors.steps)
            table = TableSpec(
                self._name,
                split,
                samples,
                dataset.shuffle,
                index,
                frame_tables(recipe, self._sources, anchors),
            )
            return [self._graph.add("shard", table, samples, label, shard_cost(described["planned"], 0, 1))]
        size = self._split_bytes(described)
        # Copying is several times as fast as sampling, and each of these jobs reads every spool's table.
        jobs = min(-(-size // (4 * block_size)), dataset.shards or -(-size // DEFAULT_SHARD_BYTES), 64)
        specs = (
            ShardSpec(
                self._name, split, samples, dataset.shuffle, dataset.compression, dataset.shards, (n, jobs)
            )
            for n in range(jobs)
        )
        return [
            self._graph.add("shard", spec, samples, label, shard_cost(described["planned"], record, jobs))
            for spec in specs
        ]

    def _plan_stores(self, anchors: dict[str, Anchors]) -> dict[str, StoreUsed]:
        recipe, stores = self._schema.recipe, {}
        for name, plan in self._plans.items():
            used = (used_steps(recipe, name, each.slot_steps) for each in anchors.values())
            stores[name] = plan.plan_store(np.concatenate(list(used)))
        return stores

    def _warn_if_bloated(self, size: int) -> None:
        stored = sum(len(each.series) * each.series.step_bytes for each in self._sources.values())
        if size > _MANY_TIMES * stored and not self._schema.recipe.keep:
            warn(
                f"its TFRecords will be {size / stored:.0f} times the size of its input "
                f"({size_text(size)} against "
                f"{size_text(stored)}). `format: memmap` gives the same samples and stores each value once."
            )

    def _describe(self, splits: dict[str, Any]) -> dict[str, Any]:
        config, dataset = self._config, self._dataset
        resolved = dataset.model_dump(mode="json", by_alias=True, exclude_none=True)
        # Defaults that are written out would override what a level inherits.
        resolved["normalize"] = dataset.normalize.model_dump(mode="json", exclude_unset=True)
        for name, own in self._schema.normalize.items():
            if own:
                resolved["fields"][name]["normalize"] = own.model_dump(mode="json", exclude_unset=True)
        whole = config.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"sources", "splits"}
        )
        sources = {
            name: {key: value for key, value in whole["sources"][name].items() if key != "statistics"}
            for name in self._sources
        }
        return {
            "name": self._name,
            "kind": dataset.kind,
            "format": dataset.format,
            "compression": dataset.compression if self._records else "none",
            "features": {name: asdict(feature) for name, feature in self._schema.features.items()},
            "splits": splits,
            "sources": {
                name: {
                    "channels": {channel.name: channel.units for channel in source.series.channels},
                    "calendar": source.series.calendar,
                    "step_seconds": source.series.step,
                    "grid": list(source.series.grid.shape),
                    "periodic": source.series.grid.periodic,
                }
                for name, source in self._sources.items()
            },
            "recipe": asdict(self._schema.recipe),
            "provenance": {
                "config": {
                    "seed": self._seed,
                    "sources": sources,
                    "splits": whole["splits"],
                    "datasets": {self._name: resolved},
                },
                "inputs": {
                    name: [
                        {"path": file.path, "bytes": file.size, "modified_ns": file.modified}
                        for file in source.series.input_files()
                    ]
                    for name, source in self._sources.items()
                },
            },
        }
