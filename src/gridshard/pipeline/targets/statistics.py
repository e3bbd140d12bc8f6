"""A source's statistics and the findings of its audit, as a target."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.audit.result import audit_source, joined
from gridshard.config.chains import made_from
from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.files import json_bytes, read_checked_json
from gridshard.grids.areas import area_weights
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.catalog import Catalog, Plan
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.plan.statistics import StatisticsPass, Traced
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.moments import Moments
from gridshard.pipeline.target import Record, Target
from gridshard.records.entries import array_bytes
from gridshard.report.text import audit_lines
from gridshard.sampling.splits import SplitSource
from gridshard.stats.markers import refuse_markers
from gridshard.stats.sketch import add_up, summarize
from gridshard.stats.stored import (
    AUDIT,
    MOMENTS,
    OVERVIEW,
    TIME_MEAN,
    listed_files,
    read_beside,
    unsound_files,
    write_statistics,
)


@dataclass(frozen=True)
class Notes:
    source: SplitSource
    fitted_on: str
    sketched: list[JobId]
    audited: list[tuple[SplitSource, Traced]]


class Statistics(Target):
    kind, record_name = "sources", MOMENTS
    rule, version = "merge", 6
    stages = (Moments,)

    @classmethod
    def names(cls, config: Config) -> Iterable[str]:
        return config.sources

    @property
    def sources(self) -> list[str]:
        return [self.name]

    @cached_property
    def settings(self) -> dict[str, Any]:
        asked = {
            "time_mean": self.config.wants_time_mean(self.name),
            "audit_all": self.config.audits_all(self.name),
        }
        return self.source_settings("missing") | asked

    @property
    def is_asked_for(self) -> bool:
        return self.config.sources[self.name].statistics is not None

    @property
    def keeps_to_splits(self) -> bool:
        return not self.config.audits_all(self.name)

    def plan(self, sources: PlannedSources) -> Plan:
        source = sources.build(self.name)
        with about(f"source '{self.name}'"):
            sources.check_files_for_markers(source)
            train = StatisticsPass(source, sources)
            audited = [(source, train.traces_of_train())]
            if self.config.audits_all(self.name):
                audited = list(self._trace_every_step(train, sources))
        traced = (job for _, jobs in audited for job, _ in jobs)
        return Plan(
            tuple(dict.fromkeys([*train.jobs, *traced])), Notes(source, train.fitted_on, train.jobs, audited)
        )

    def _trace_every_step(
        self, train: StatisticsPass, sources: PlannedSources
    ) -> Iterator[tuple[SplitSource, Traced]]:
        """`audit: all` looks at the files themselves, before any transform."""
        for name in filter(sources.files.__contains__, made_from(self.config.sources, self.name)):
            if name == self.name and not self.config.sources[name].transforms:
                yield train.source, train.traces_of_train() + train.add_traces(train.source.fitted_steps())
            else:
                raw = sources.builder.before_transforms(name)
                yield raw, StatisticsPass(raw, sources).add_traces(np.zeros(0, np.intp))

    def assemble(self, catalog: Catalog, notes: Notes, staging: Path) -> Mapping[str, Path]:
        """Add up the blocks' sketches, and audit their traces."""
        cache, series, steps = self.cache, notes.source.series, notes.source.fitted_steps()
        sketches = dict(
            zip(series.channels, add_up(cache.result(job).sketches for job in notes.sketched), strict=True)
        )
        with about(f"source '{self.name}'"):
            for channel, sketch in sketches.items():
                refuse_markers(sketch.histogram if channel.unchecked else None, channel.unchecked)
        audit = joined(
            [
                audit_source(
                    source, ((steps, cache.result(job).traces) for job, steps in traced), self.output.work
                )
                for source, traced in notes.audited
            ]
        )
        files = {AUDIT: json_bytes(audit.to_json()), OVERVIEW: audit.overview_bytes()}
        if self.settings["time_mean"]:
            sums_and_counts = (sketch.by_cell for sketch in sketches.values() if sketch.by_cell is not None)
            with np.errstate(invalid="ignore"):  # NaN where a cell never has a value
                files[TIME_MEAN] = array_bytes(
                    np.stack([np.divide(*pair).astype("<f4") for pair in sums_and_counts])
                )
        has_area = area_weights(series.grid) is not None
        moments = {
            "source": self.name,
            "split": "train",
            "steps": len(steps),
            "period": [series.when(step) for step in steps[[0, -1]]],
            "fitted_on": notes.fitted_on,
            "time_mean": self.settings["time_mean"],
            "snapshot": catalog.snapshot.model_dump(),
            "channels": {
                channel.name: summarize(sketch, has_area) | {"units": channel.units}
                for channel, sketch in sketches.items()
            },
        }
        write_statistics(staging, moments, files)
        return {name: staging / name for name in (*files, MOMENTS)}

    @classmethod
    def read_record(cls, path: Path) -> Record | None:
        if not (moments := read_checked_json(path)):
            return None
        lost = [file.name for file in unsound_files(path.parent, moments)]
        return Record(Snapshot.model_validate(moments["snapshot"]), listed_files(moments), lost)

    def reserved_names(self) -> list[str]:
        return [MOMENTS, AUDIT, OVERVIEW, *([TIME_MEAN] if self.settings["time_mean"] else [])]

    def warnings(self) -> list[str]:
        return audit_lines(read_beside(self.path, AUDIT)["summary"], self.path.with_name(AUDIT))

    def summary(self) -> Iterator[str]:
        yield f"Statistics are in {self.path}"
