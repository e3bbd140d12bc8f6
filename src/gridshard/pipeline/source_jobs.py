"""Planning the jobs that belong to a source: its copies, its statistics and its memmap store."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Snapshot, StoreOutline
from gridshard.pipeline.costs import copy_cost, moments_cost, store_cost
from gridshard.pipeline.graph import JobGraph, check_job_count
from gridshard.pipeline.jobs import VERSIONS, JobId
from gridshard.pipeline.specs import CopySpec, MergeSpec, MomentsSpec, PlannedStore, StoreSpec
from gridshard.records.blocks import band_rows
from gridshard.sampling.splits import split_source
from gridshard.sources.files.copies import slice_of_copy, slices_to_copy
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.series import Series
from gridshard.stats.sketch import SketchOptions


class SourceJobs:
    def __init__(
        self, name: str, series: FileSeries, config: Config, options: SketchOptions, graph: JobGraph
    ) -> None:
        self._name, self._block_size, self._options, self._graph = name, config.block_size, options, graph
        self._copy_jobs: dict[str, JobId] = {}  # by the path of each copy
        self.source = split_source(name, self._with_copies(series), config.splits)
        self.uncopied = replace(self.source, series=series)  # can be read before any job has run

    def copy_jobs(self, part: Series) -> list[JobId]:
        """The jobs that must run before this part of the source can be read."""
        return [self._copy_jobs[path] for path in sorted(part.opened_paths()) if path in self._copy_jobs]

    def files_of(self, part: Series) -> set[str]:
        """The user's files that are opened to read this part of the source."""
        return {path for path in part.opened_paths() if path not in self._copy_jobs}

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
        return [
            self._graph.add(
                "moments",
                replace(spec, options=self._options),
                self.copy_jobs(spec.series),
                f"{self._name}, block {n + 1}",
                moments_cost(spec.series, self._options.time_mean),
                files=self.files_of(spec.series),
                origins=spec.series.input_files(),
            )
            for n, spec in enumerate(self._moments_specs)
        ]

    def add_merge(self, snapshot: Snapshot) -> JobId:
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
        spec = MergeSpec(self._name, series.channels, series.grid.area_weights() is not None, summary)
        return self._graph.add("merge", spec, moments, self._name)

    def add_store(self, steps: np.ndarray) -> PlannedStore:
        """Adds the blocks that hold these steps. Every dataset of the source shares them."""
        series = self.source.series
        wanted = np.zeros(len(series), bool)
        wanted[steps] = True
        blocks = {}
        for n, own in enumerate(self._blocks(np.arange(len(series)))):
            if wanted[own].any():
                part, label = series.select(own), f"{self._name}, block {n + 1}"
                spec, copies = StoreSpec(self._name, part), self.copy_jobs(part)
                blocks[int(own[0])] = self._graph.add(
                    "store",
                    spec,
                    copies,
                    label,
                    store_cost(part),
                    files=self.files_of(part),
                    origins=part.input_files(),
                )
        outline = StoreOutline(
            channels=[channel.name for channel in series.channels],
            variables=[channel.variable for channel in series.channels],
            level_units=[channel.level_units for channel in series.channels],
            members=series.present.shape[1],
            constant=series.constant,
            band_rows=band_rows(series.grid.shape),
        )
        return PlannedStore(outline, series.times, blocks)

    def count_moments_jobs(self) -> int:
        steps = self.source.fitted_steps()
        return -(-len(steps) // self._block_length(steps)) if len(steps) else 0

    def count_store_jobs(self, steps: np.ndarray) -> int:
        return len(np.unique(steps // self._block_length(np.arange(len(self.source.series)))))

    def _with_copies(self, series: FileSeries) -> Series:
        """The series, reading time-ordered copies in the place of files whose chunks run along time."""
        slices, chosen = list(series.slices), slices_to_copy(series, self._block_size)
        group: dict[str, FileSlice] = {}
        size = 0
        for n in chosen:
            # A copy is named by what it holds, and not by where the series puts that.
            copied = [slices[n].stored, slices[n].take, slices[n].scale, slices[n].offset]
            name = f"{digest([VERSIONS['store'], *copied])}.npy"
            group[name] = replace(slices[n], steps=None, members=None)
            size += copy_cost([slices[n]]).writes
            slices[n] = slice_of_copy(slices[n], self._graph.paths.copy(name))
            if size >= self._block_size or n == chosen[-1]:
                label, cost = f"{self._name}, in time order", copy_cost(group.values())
                files = (each.stored.file.path for each in group.values())
                parts = (part for each in group.values() for part in each.stored.parts)
                job = self._graph.add("store", CopySpec(group), [], label, cost, files=files, origins=parts)
                self._copy_jobs |= {str(self._graph.paths.copy(each)): job for each in group}
                group, size = {}, 0
        return replace(series, slices=tuple(slices))

    def _block_length(self, steps: np.ndarray) -> int:
        series = self.source.series
        return max(1, self._block_size // (series.frame_bytes * int(series.present[steps].sum(1).max())))

    def _blocks(self, steps: np.ndarray) -> list[np.ndarray]:
        length = self._block_length(steps)
        check_job_count(len(steps) // length)
        return [steps[start : start + length] for start in range(0, len(steps), length)]

    @cached_property
    def _moments_specs(self) -> list[MomentsSpec]:
        series, runs, steps = self.source.series, self.source.runs, self.source.fitted_steps()
        specs = []
        for own in self._blocks(steps) if len(steps) else ():
            # The step before the block gives the block's first difference.
            lead_in = int(own[0] > 0 and runs[own[0] - 1] == runs[own[0]])
            part = series.select(np.r_[own[0] - lead_in : own[0], own])
            specs.append(MomentsSpec(part, lead_in, SketchOptions()))
        return specs
