"""Building the sources that a target reads, each with the planner of its jobs."""

from collections.abc import Container, Mapping

from gridshard.config.chains import made_from
from gridshard.config.root import Config
from gridshard.layouts.describe_preparation import PreparationOutline, outline_series
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.graph import JobGraph
from gridshard.pipeline.jobs import JobId
from gridshard.pipeline.prepared import PreparedFiles
from gridshard.pipeline.source_jobs import SourceJobs
from gridshard.sampling.sources import SourceBuilder
from gridshard.sources.files.series import FileSeries
from gridshard.sources.stamp import stamp
from gridshard.stats.sketch import SketchOptions


class PlannedSources:
    def __init__(
        self,
        config: Config,
        files: Mapping[str, FileSeries],
        options: Mapping[str, SketchOptions],
        from_store: Container[str],
        graph: JobGraph,
    ) -> None:
        """`options` has those sources. `files` has the ones with files among all that they need."""
        self.prepared = PreparedFiles(graph, config.block_size)
        builder = SourceBuilder(
            config.sources, config.splits, files, self.prepared, self.prepared.with_copies
        )
        self.preview = builder.preview
        self._config, self._files, self._builder, self._graph = config, files, builder, graph
        self.jobs = {}
        for name, own in options.items():
            behind = made_from(config.sources, name)
            inputs = [file for each in behind if each in files for file in files[each].input_files()]
            inputs += [stamp(path) for each in behind for path in config.sources[each].other_files()]
            unique = list(dict.fromkeys(inputs))
            self.jobs[name] = SourceJobs(
                builder.build(name), unique, own, name in from_store, self.prepared, graph
            )

    def add_merge(self, name: str, snapshot: Snapshot) -> JobId:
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
            fitted_on={name: each.fitted_on for name, each in self.jobs.items()},
        )
