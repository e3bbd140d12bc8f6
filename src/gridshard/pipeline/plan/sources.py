"""Building a target's sources, and planning the files that must be written before a source can be read.

Those are time-ordered copies of awkward input, regridding weights and climatologies.
"""

from dataclasses import replace

from gridshard.config.chains import made_from
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import about
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.plan.graph import JobGraph
from gridshard.pipeline.stages.copy import TimeOrderedCopy, copy_bytes
from gridshard.pipeline.stages.fit import FIT_STAGES
from gridshard.sampling.sources import SourceBuilder
from gridshard.sampling.splits import SplitSource
from gridshard.sources.files.copies import slice_of_copy, slices_to_copy
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp
from gridshard.stats.markers import refuse_markers_in_sample
from gridshard.transforms.computed import origins
from gridshard.transforms.fitted import Fit, Fitted, Fitter


class PlannedSources(Fitter):
    """What a Target's `plan` starts from. `build(name)` gives a source with its transforms and splits."""

    def __init__(
        self,
        config: Config,
        files: dict[str, FileSeries],
        snapshot: Snapshot,
        graph: JobGraph,
        zarr_stores: tuple[FileStamp, ...],
    ) -> None:
        """`zarr_stores` has all the input that is checked for changes only when the reading is over."""
        self.config, self.files, self.snapshot, self.graph = config, files, snapshot, graph
        self.block_size = config.block_size
        self.builder = SourceBuilder(config.sources, config.splits, files, self, self._with_copies)
        self.zarr_stores = zarr_stores

    def build(self, name: str) -> SplitSource:
        return self.builder.build(name)

    def check_files_for_markers(self, source: SplitSource, always: bool = False) -> None:
        """Transforms blend a marker such as -9999 into its neighbours, where the statistics would miss it.

        `always` is for a source that gets no statistics.
        """
        behind = made_from(self.config.sources, source.name)
        if always or any(self.config.sources[name].transforms for name in behind):
            needed = {channel.name for series in origins(source.series) for channel in series.channels}
            for name in filter(self.files.__contains__, behind):
                with about(f"source '{name}'" if name != source.name else ""):
                    refuse_markers_in_sample(self.files[name], needed)

    def add(self, fit: Fit) -> Fitted:
        """A transform calls this for each file that it fits."""
        stage = FIT_STAGES[fit.rule]
        key = digest([stage.version, fit])
        path = str(self.graph.cache.copies / f"{key}{fit.suffix}")
        self.graph.writers[path] = self.graph.add(stage(fit, f"{key}{fit.suffix}", label=fit.label))
        return Fitted(path, key, fit.file_bytes)

    def _with_copies(self, name: str, series: FileSeries) -> Series:
        """The series, reading time-ordered copies in the place of files whose chunks run along time."""
        slices, chosen = list(series.slices), slices_to_copy(series, self.block_size)
        block: dict[str, FileSlice] = {}
        size = 0
        for n, following in zip(chosen, [*chosen[1:], None], strict=False):
            # A copy is named by what it holds, and not by where the series puts that.
            content = [slices[n].stored, slices[n].take, slices[n].scale, slices[n].offset]
            file = f"{digest([TimeOrderedCopy.version, *content])}.npy"
            block[file] = replace(slices[n], steps=None, members=None, stations=None)
            size += copy_bytes(slices[n])
            stored = slices[n].stored
            # A table is parsed whole, so one job copies all its columns.
            goes_on = following and stored.table_settings and slices[following].stored.file == stored.file
            slices[n] = slice_of_copy(slices[n], self.graph.cache.copies / file)
            if following is None or (size >= self.block_size and not goes_on):
                job = self.graph.add(TimeOrderedCopy(block, label=f"{name}, in time order"))
                self.graph.writers |= {str(self.graph.cache.copies / file): job for file in block}
                block, size = {}, 0
        return replace(series, slices=tuple(slices))
