"""Planning the jobs that belong to a source: its statistics and its memmap store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gridshard.audit.table import with_steps_before
from gridshard.config.values import Duration
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.grids.areas import area_weights
from gridshard.layouts.manifest import Snapshot, StoreOutline
from gridshard.pipeline.costs import moments_cost, store_cost
from gridshard.pipeline.graph import JobGraph, check_job_count
from gridshard.pipeline.jobs import VERSIONS, JobId
from gridshard.pipeline.prepared import PreparedFiles
from gridshard.pipeline.specs import AuditSpec, MergeSpec, MomentsSpec, PlannedStore, StoreSpec
from gridshard.records.blocks import band_rows
from gridshard.sampling.differences import differences, pairs_in_train
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp
from gridshard.stats.sketch import SketchOptions


class SourceJobs:
    def __init__(
        self,
        source: SplitSource,
        input_files: list[FileStamp],
        options: SketchOptions,
        from_store: bool,
        prepared: PreparedFiles,
        graph: JobGraph,
    ) -> None:
        self.source, self.input_files = source, input_files
        self._name, self._options, self._from_store = source.name, options, from_store
        self._prepared, self._graph = prepared, graph
        self._measuring: list[JobId] = []

    @cached_property
    def fitted_on(self) -> str:
        """A digest of the values that the statistics are of, and of the code that measures them."""
        return digest([VERSIONS["moments"], self._moments_specs])

    def add_moments(self) -> list[JobId]:
        if not self._moments_specs:
            raise GridshardError(
                f"statistics are of the split named train, which has no step ({self.source.period()}). "
                "Change `splits`."
            )
        specs = self._specs_of(self._measured_series) if self._from_store else self._moments_specs
        self._measuring = [
            self._add_moments(replace(spec, options=self._options), f"{self._name}, block {n + 1}")
            for n, spec in enumerate(specs)
        ]
        return self._measuring

    def jobs_measuring(self, times: np.ndarray) -> dict[JobId, int]:
        """Those of `add_moments` that read any of these steps, each with how many of them it reads."""
        train, length = self._train
        places = np.searchsorted(train, times).clip(max=len(train) - 1)
        numbers, counts = np.unique(places[train[places] == times] // length, return_counts=True)
        return {self._measuring[n]: count for n, count in zip(numbers.tolist(), counts.tolist(), strict=True)}

    @cached_property
    def _train(self) -> tuple[np.ndarray, int]:
        """Its times, and how many of them make a block."""
        steps = self.source.fitted_steps()
        return self.source.series.times[steps], self._block_length(steps)

    def add_difference_moments(self, difference: int | Duration, channels: Sequence[str]) -> list[JobId]:
        """Jobs that sketch these channels' changes in train. No job if `add_moments` measures those."""
        pairs = pairs_in_train(self.source, difference)
        # The pass over the values subtracts plain numbers, so 350 to 10 degrees would be -340 there.
        kinds = {each.quantity.kind for each in self.source.series.channels if each.name in channels}
        if np.array_equal(pairs, pairs_in_train(self.source, 1)) and (
            "direction" not in kinds or not pairs.size
        ):
            return []
        if not pairs.size:
            raise GridshardError(
                f"no run of train in '{self._name}' is as long as `difference: {difference}`, so it cannot "
                "be normalized. Shorten it, or change `splits`."
            )
        earlier, later = pairs
        series = self._measured_series.with_channels(self.source.series.channels_named(channels))
        return [
            self._add_moments(
                MomentsSpec(
                    differences(series, earlier[np.searchsorted(later, own)], own),
                    0,
                    SketchOptions(traces=False),
                ),
                f"{self._name}, changes over {difference}, block {n + 1}",
            )
            for n, own in enumerate(self._blocks(later))
        ]

    def _add_moments(self, spec: MomentsSpec, label: str) -> JobId:
        return self._graph.add(
            "moments",
            spec,
            self._prepared.jobs_before(spec.series),
            label,
            moments_cost(spec.series, spec.options.time_mean),
            files=self._prepared.files_of(spec.series),
            origins=() if self._from_store else spec.series.input_files(),
        )

    def add_traces(self, measured: Sequence[JobId], every_step: bool) -> AuditSpec:
        """`measured` are the jobs of `add_moments`, or none. They have traced train."""
        source, series = self.source, self.source.series
        train = source.fitted_steps() if measured else np.zeros(0, np.intp)
        traced = list(zip(measured, self._blocks(train) if measured else [], strict=True))
        # Those jobs do not compare the first step of a run with the one before, which is in another split.
        starts = train[series.follows[train] & (source.runs[train] != source.runs[train - 1])]
        rest = np.union1d(np.setdiff1d(np.arange(len(series)), train), starts)
        for n, own in enumerate(self._blocks(rest) if every_step and len(rest) else ()):
            part, steps = with_steps_before(series, own)
            spec = MomentsSpec(part, 0, SketchOptions(sketches=False))
            traced.append((self._add_moments(spec, f"{self._name}, audit, block {n + 1}"), steps))
        return AuditSpec(source, traced)

    def add_merge(self, snapshot: Snapshot, in_full: Sequence["SourceJobs"]) -> JobId:
        """`in_full` are the sources to audit at every step, if not this one's train."""
        moments, series, steps = self.add_moments(), self.source.series, self.source.fitted_steps()
        summary = {
            "source": self._name,
            "split": "train",
            "steps": len(steps),
            "period": [series.when(n) for n in steps[[0, -1]]],
            "fitted_on": self.fitted_on,
            "time_mean": self._options.time_mean,
            "snapshot": snapshot.model_dump(),
        }
        audited = [
            each.add_traces(moments if each is self else [], bool(in_full)) for each in in_full or [self]
        ]
        has_area = area_weights(series.grid) is not None
        spec = MergeSpec(self._name, series.channels, has_area, summary, moments, audited)
        traced = (job for each in audited for job, _ in each.traced)
        return self._graph.add("merge", spec, [*moments, *traced], self._name)

    def add_store(self, steps: np.ndarray, precision: int = 32, rides: bool = False) -> PlannedStore:
        """Adds the blocks that hold these steps. The source's datasets of that precision share them.

        With `rides`, a block follows the job of `add_moments` that can write most of it on the way.
        """
        series = self.source.series
        wanted = np.zeros(len(series), bool)
        wanted[steps] = True
        blocks = {}
        for n, own in enumerate(self._blocks(np.arange(len(series)))):
            if wanted[own].any():
                part, label = series.select(own), f"{self._name}, block {n + 1}"
                spec, before = StoreSpec(self._name, part, precision), self._prepared.jobs_before(part)
                carrier = self._carrier(part.times) if rides else {}
                blocks[int(own[0])] = self._graph.add(
                    "store",
                    spec,
                    [*before, *carrier],
                    label,
                    store_cost(part, precision, sum(carrier.values())),
                    identity=[spec, tuple(dict.fromkeys(before))],
                    files=self._prepared.files_of(part),
                    origins=part.input_files(),
                )
        outline = StoreOutline(
            channels=[channel.name for channel in series.channels],
            variables=[channel.variable for channel in series.channels],
            level_units=[channel.level_units for channel in series.channels],
            members=series.present.shape[1],
            constant=series.constant,
            band_rows=band_rows(series.grid.shape, precision),
            precision=precision,
        )
        return PlannedStore(outline, series.times, blocks)

    def _carrier(self, times: np.ndarray) -> dict[JobId, int]:
        """The `moments` job that is still to read most of these steps, if any, with how many it reads."""
        counts = {} if self._from_store else self.jobs_measuring(times)
        due = {job: count for job, count in counts.items() if self._graph.is_due(job)}
        return dict(Counter(due).most_common(1))

    def count_moments_jobs(self) -> int:
        steps = self.source.fitted_steps()
        return -(-len(steps) // self._block_length(steps)) if len(steps) else 0

    def count_store_jobs(self, steps: np.ndarray) -> int:
        return len(np.unique(steps // self._block_length(np.arange(len(self.source.series)))))

    @cached_property
    def _measured_series(self) -> Series:
        """Where the memmap store holds computed values, statistics read those, and not the input again."""
        if not self._from_store:
            return self.source.series
        series = self.source.series
        store, length = self.add_store(self.source.fitted_steps()), self._block_length(np.arange(len(series)))
        lengths = (min(length, len(series) - first) for first in store.blocks)
        return self._prepared.from_store(self._name, series, store, lengths)

    def _block_length(self, steps: np.ndarray) -> int:
        series = self.source.series
        return max(
            1,
            self._prepared.block_size
            // (series.decoded_frame_bytes * int(series.present[steps].sum(1).max())),
        )

    def _blocks(self, steps: np.ndarray) -> list[np.ndarray]:
        length = self._block_length(steps)
        check_job_count(len(steps) // length)
        return [steps[start : start + length] for start in range(0, len(steps), length)]

    @cached_property
    def _moments_specs(self) -> list[MomentsSpec]:
        return self._specs_of(self.source.series)

    def _specs_of(self, series: Series) -> list[MomentsSpec]:
        runs, steps = self.source.runs, self.source.fitted_steps()
        specs = []
        for own in self._blocks(steps) if len(steps) else ():
            # The step before the block gives the block's first difference.
            lead_in = int(own[0] > 0 and runs[own[0] - 1] == runs[own[0]])
            part = series.select(np.r_[own[0] - lead_in : own[0], own])
            specs.append(MomentsSpec(part, lead_in, SketchOptions()))
        return specs
