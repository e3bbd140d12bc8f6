"""Planning the files that must be written before a source can be read: copies, weights and climatologies."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gridshard.digest import digest
from gridshard.pipeline.costs import copy_cost, fit_cost
from gridshard.pipeline.graph import JobGraph
from gridshard.pipeline.jobs import VERSIONS, JobId
from gridshard.pipeline.specs import CopySpec, FitSpec, PlannedStore
from gridshard.sources.files.copies import slice_of_copy, slices_to_copy
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp
from gridshard.transforms.fitted import Fit, Fitted, Fitter


class PreparedFiles(Fitter):
    """All the sources of a target share one, since a source may be made from another."""

    def __init__(self, graph: JobGraph, block_size: int) -> None:
        self._graph, self.block_size = graph, block_size
        self._jobs: dict[str, JobId] = {}  # by the path of each file

    def jobs_before(self, part: Series) -> list[JobId]:
        """The jobs that must run before this part of a source can be read."""
        return self.jobs_writing(part.opened_paths())

    def files_of(self, part: Series) -> set[str]:
        """The user's files that are opened to read this part of a source."""
        return {path for path in part.opened_paths() if path not in self._jobs}

    def add(self, fit: Fit) -> Fitted:
        key = digest([VERSIONS[fit.rule], fit])
        path, series = str(self._graph.paths.copy(key + fit.suffix)), fit.reads
        opened = {each.path for each in fit.other_inputs} | (series.opened_paths() if series else set())
        self._jobs[path] = self._graph.add(
            fit.rule,
            FitSpec(fit, key + fit.suffix),
            self.jobs_writing(opened),
            fit.label,
            fit_cost(fit),
            files=opened - self._jobs.keys(),
            origins=series.input_files() if series else (),
        )
        return Fitted(path, key, fit.file_bytes)

    def with_copies(self, name: str, series: FileSeries) -> Series:
        """The series, reading time-ordered copies in the place of files whose chunks run along time."""
        slices, chosen = list(series.slices), slices_to_copy(series, self.block_size)
        group: dict[str, FileSlice] = {}
        size = 0
        for n in chosen:
            # A copy is named by what it holds, and not by where the series puts that.
            copied = [slices[n].stored, slices[n].take, slices[n].scale, slices[n].offset]
            copy = f"{digest([VERSIONS['store'], *copied])}.npy"
            group[copy] = replace(slices[n], steps=None, members=None)
            size += copy_cost([slices[n]]).writes
            slices[n] = slice_of_copy(slices[n], self._graph.paths.copy(copy))
            if size >= self.block_size or n == chosen[-1]:
                label, cost = f"{name}, in time order", copy_cost(group.values())
                files = (each.stored.file.path for each in group.values())
                parts = (part for each in group.values() for part in each.stored.parts)
                job = self._graph.add("store", CopySpec(group), [], label, cost, files=files, origins=parts)
                self._jobs |= {str(self._graph.paths.copy(each)): job for each in group}
                group, size = {}, 0
        return replace(series, slices=tuple(slices))

    def from_store(self, name: str, series: Series, store: PlannedStore, lengths: Iterable[int]) -> Series:
        """The series as these blocks of its memmap store hold it. Its other steps are missing."""
        slices = []
        for (first, job), length in zip(store.blocks.items(), lengths, strict=True):
            steps, path = (
                np.arange(first, first + length),
                str(self._graph.paths.store(name) / f"{job.key}.npy"),
            )
            members = int(np.flatnonzero(series.present[steps].any(0))[-1]) + 1
            sizes = {"time": length, "member": members, "level": len(series.channels)}
            sizes |= dict(zip("yx", series.grid.shape, strict=True))
            stored = StoredVariable(
                FileStamp(path, 0, 0), "store", name, tuple(sizes), tuple(sizes.values()), None
            )
            take = {role: np.arange(size) for role, size in (sizes | {"lead": 1}).items()}
            slices.append(FileSlice(stored, take, steps, take["member"], take["level"][:, None]))
            self._jobs[path] = job
        return FileSeries(
            series.channels,
            series.grid,
            series.times,
            series.follows,
            series.present,
            tuple(slices),
            series.calendar,
        )

    def jobs_writing(self, paths: Iterable[str]) -> list[JobId]:
        return [self._jobs[path] for path in sorted(paths) if path in self._jobs]
