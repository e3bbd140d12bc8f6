"""Building the sources that a target reads, each with the planner of its jobs."""

from collections.abc import Container, Mapping

from gridshard.config.chains import made_from
from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.layouts.describe_preparation import PreparationOutline, outline_series
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.graph import JobGraph
from gridshard.pipeline.jobs import JobId
from gridshard.pipeline.prepared import PreparedFiles
from gridshard.pipeline.source_jobs import SourceJobs
from gridshard.sampling.conformed import conformed
from gridshard.sampling.sources import SourceBuilder
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Series
from gridshard.sources.stamp import stamp
from gridshard.stats.given import GivenFiles
from gridshard.stats.markers import refuse_markers_in_sample
from gridshard.stats.sketch import SketchOptions
from gridshard.transforms.computed import origins
from gridshard.transforms.conform import Like, conform


class PlannedSources:
    def __init__(
        self,
        config: Config,
        files: Mapping[str, FileSeries],
        options: Mapping[str, SketchOptions],
        from_store: Container[str],
        graph: JobGraph,
        dataset: str | None,
    ) -> None:
        """`options` has those sources. `files` has the ones with files among all that they need."""
        self.prepared = PreparedFiles(graph, config.block_size)
        builder = SourceBuilder(
            config.sources, config.splits, files, self.prepared, self.prepared.with_copies
        )
        self._config, self._files, self._builder, self._graph = config, files, builder, graph
        self._as_built = sources = {name: builder.build(name) for name in options}
        if dataset:
            self.given, listed = GivenFiles(), [sources[each] for each in config.sources_of(dataset)]
            with about(f"dataset '{dataset}'"):
                self.conformed = conformed(config.datasets[dataset], listed, self.given)
            sources = self.conformed.sources
        self.jobs = {}
        for name, own in options.items():
            behind = made_from(config.sources, name)
            inputs = [file for each in behind if each in files for file in files[each].input_files()]
            inputs += [stamp(path) for each in behind for path in config.sources[each].other_files()]
            unique = list(dict.fromkeys(inputs))
            self.jobs[name] = SourceJobs(sources[name], unique, own, name in from_store, self.prepared, graph)

    def preview(self, name: str) -> Series | None:
        """A source as the target reads it, in a form that can be read before any job has run."""
        series, wanted = self._builder.preview(name), self.jobs[name].source.series
        return series and conform(series, Like(wanted.channels))

    def fitted_on(self, name: str) -> str:
        """As in the source's own moments.json, which is of its values before a dataset has conformed them."""
        source = self._as_built[name]
        if source.series is self.jobs[name].source.series:
            return self.jobs[name].fitted_on
        return SourceJobs(source, [], SketchOptions(), False, self.prepared, self._graph).fitted_on

    def check_files_for_markers(self, name: str) -> None:
        """Transforms blend a marker into its neighbours, where the statistics would no longer show it."""
        behind = made_from(self._config.sources, name)
        if any(self._config.sources[each].transforms for each in behind):
            needed = {
                each.name for series in origins(self.jobs[name].source.series) for each in series.channels
            }
            for each in (each for each in behind if each in self._files):
                with about(f"source '{each}'" * (each != name)):
                    refuse_markers_in_sample(self._files[each], needed)

    def add_merge(self, name: str, snapshot: Snapshot) -> JobId:
        self.check_files_for_markers(name)
        behind = made_from(self._config.sources, name) if self._config.audits_all(name) else ()
        in_full = [
            self.jobs[name]
            if each == name and not self._config.sources[name].transforms
            else SourceJobs(
                self._builder.before_transforms(each), [], SketchOptions(), False, self.prepared, self._graph
            )
            for each in behind
            if each in self._files
        ]
        return self.jobs[name].add_merge(snapshot, in_full)

    def preparation(self) -> PreparationOutline:
        behind = dict.fromkeys(each for name in self.jobs for each in made_from(self._config.sources, name))
        return PreparationOutline(
            sources={name: outline_series(each.source.series, False) for name, each in self.jobs.items()},
            files={name: outline_series(self._files[name], True) for name in behind if name in self._files},
            learned={name: self._builder.learned(name) for name in behind},
            # A source's own statistics still hold after a flip, and not in other units.
            fitted_on={
                name: self.fitted_on(name)
                if set(each.source.series.channels) == set(self._as_built[name].series.channels)
                else each.fitted_on
                for name, each in self.jobs.items()
            },
        )
