"""Planning the jobs that belong to a source: its copies, its statistics and its memmap store."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.costs import copy_cost, moments_cost, store_cost
from gridshard.pipeline.graph import Graph
from gridshard.pipeline.specs import VERSIONS, CopySpec, MergeSpec, MomentsSpec, StoreSpec, StoreUsed
from gridshard.records.blocks import band_rows
from gridshard.sampling.splits import split_source
from gridshard.sources.files.copies import reading_copy, slices_to_copy
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.series import Series
from gridshard.stats.sketch import SketchOptions


class SourcePlan:
    def __init__(self, name: str, series: FileSeries, config: Config, graph: Graph) -> None:
        self._name, self._config, self._graph = name, config, graph
        self._copiers: dict[str, str] = {}  # the job that writes each copy
        self.divided = split_source(name, self._with_copies(series), config.splits)
        self.merge: str | None = None
        self.area_bins = False  # datasets set this before any job is planned

    def _with_copies(self, series: FileSeries) -> Series:
        slices = list(series.slices)
        group: dict[str, FileSlice] = {}
        size = 0
        awkward = slices_to_copy(series, self._config.block_size)
        for n in awkward:
            # Named by what is copied, and not by where the series puts it.
            copied = [slices[n].stored, slices[n].take, slices[n].scale, slices[n].offset]
            name = f"{digest([VERSIONS['store'], *copied])}.npy"
            group[name] = replace(slices[n], steps=None, members=None)
            size += copy_cost([slices[n]]).writes
            slices[n] = reading_copy(slices[n], self._graph.work.copy(name))
            if size >= self._config.block_size or n == awkward[-1]:
                job = self._graph.add(
                    "store", CopySpec(group), [], f"{self._name}, in time order", copy_cost(group.values())
                )
                self._copiers |= {str(self._graph.work.copy(each)): job for each in group}
                group, size = {}, 0
        return replace(series, slices=tuple(slices))

    def copies_for(self, series: Series) -> list[str]:
        """The jobs that must run before this part of the source can be read."""
        return [self._copiers[path] for path in sorted(series.opened_paths()) if path in self._copiers]

    def _stretches(self, steps: np.ndarray) -> list[np.ndarray]:
        series = self.divided.series
        length = max(
            1, self._config.block_size // (series.frame_bytes * int(series.present[steps].sum(1).max()))
        )
        self._graph.expect(len(steps) // length)
        return [steps[start : start + length] for start in range(0, len(steps), length)]

    @cached_property
    def _moments(self) -> list[MomentsSpec]:
        series, runs, steps = self.divided.series, self.divided.runs, self.divided.fitted_steps()
        specs = []
        for own in self._stretches(steps) if len(steps) else ():
            lead_in = int(own[0] > 0 and runs[own[0] - 1] == runs[own[0]])
            specs.append(
                MomentsSpec(series.select(np.r_[own[0] - lead_in : own[0], own]), lead_in, SketchOptions())
            )
        return specs

    @cached_property
    def fitted_on(self) -> str:
        """Names the values that the statistics are of, and the code that measures them."""
        return digest([VERSIONS["moments"], VERSIONS["merge"], self._moments])

    @property
    def time_mean(self) -> bool:
        asked = self._config.sources[self._name].statistics
        return bool(asked and asked.time_mean)

    def plan_statistics(self) -> str:
        if self.merge:
            return self.merge
        series, steps = self.divided.series, self.divided.fitted_steps()
        if not len(steps):
            raise GridshardError(
                f"statistics are of the split named train, which has no step ({self.divided.period()}). "
                "Change `splits`."
            )
        blocks = [
            self._graph.add(
                "moments",
                replace(spec, extras=SketchOptions(self.time_mean, self.area_bins)),
                self.copies_for(spec.series),
                f"{self._name}, block {n + 1}",
                moments_cost(spec.series, self.time_mean),
            )
            for n, spec in enumerate(self._moments)
        ]
        summary = {
            "source": self._name,
            "split": "train",
            "steps": len(steps),
            "period": [series.when(n) for n in steps[[0, -1]]],
            "fitted_on": self.fitted_on,
            "time_mean": self.time_mean,
        }
        spec = MergeSpec(self._name, blocks, series.channels, series.grid.area_weights() is not None, summary)
        self.merge = self._graph.add("merge", spec, blocks, self._name)
        return self.merge

    def plan_store(self, used: np.ndarray) -> StoreUsed:
        """The blocks that hold these steps. Every dataset of the source shares them."""
        series = self.divided.series
        wanted = np.zeros(len(series), bool)
        wanted[used] = True
        blocks = {}
        for n, steps in enumerate(self._stretches(np.arange(len(series)))):
            if wanted[steps].any():
                part = series.select(steps)
                spec, label = StoreSpec(self._name, part), f"{self._name}, block {n + 1}"
                blocks[int(steps[0])] = self._graph.add(
                    "store", spec, self.copies_for(part), label, store_cost(part)
                )
        described = {
            "channels": [channel.name for channel in series.channels],
            "variables": [channel.variable for channel in series.channels],
            "level_units": [channel.level_units for channel in series.channels],
            "members": series.present.shape[1],
            "constant": series.constant,
            "band_rows": band_rows(series.grid.shape),
        }
        return StoreUsed(blocks, series.times, described)
