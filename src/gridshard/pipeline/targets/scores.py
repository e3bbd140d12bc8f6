"""The scores of a forecast in files, as a target."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.config.root import Config
from gridshard.errors import about
from gridshard.layouts.manifest import Snapshot
from gridshard.pipeline.catalog import Catalog, Plan
from gridshard.pipeline.plan.blocks import in_blocks
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.stages.score import Score
from gridshard.pipeline.target import Record, Target
from gridshard.scores import stored
from gridshard.scores.areas import Areas
from gridshard.scores.pairing import pair
from gridshard.scores.question import Question
from gridshard.scores.sums import Sums


class Scores(Target):
    kind, record_name = "scores", stored.SCORES
    rule, version = "scores", 1
    stages = (Score,)

    @classmethod
    def names(cls, config: Config) -> Iterable[str]:
        return config.scores

    @property
    def sources(self) -> list[str]:
        return self.config.scores[self.name].sources

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.source_settings("missing") | {
            "scores": self.config.scores[self.name].model_dump(mode="json")
        }

    def plan(self, sources: PlannedSources) -> Plan:
        asked, built = self.config.scores[self.name], {name: sources.build(name) for name in self.sources}
        truth, climate = built[asked.truth], built[asked.climatology].series if asked.climatology else None
        is_wanted = (
            truth.labels == truth.splits.index(asked.split)
            if asked.split
            else np.ones(len(truth.labels), bool)
        )
        with about(f"scores '{self.name}'"):
            for name in asked.forecast, asked.truth:
                sources.check_files_for_markers(built[name], always=True)
            pairing, leads = pair(built[asked.forecast].series, truth.series, climate, is_wanted)
            Areas.of(
                grid := pairing.truth.grid, asked.regions
            )  # refuses an empty region now, and not in a job
            question = Question.of(pairing.truth.channels, leads, True, grid, asked, bool(climate))
        starts = np.flatnonzero((pairing.valid_steps >= 0).any(1))
        jobs = [
            sources.graph.add(Score(pairing.select(block), question, label=f"{self.name}, block {n}"))
            for n, block in enumerate(in_blocks(pairing.forecast, starts, sources.block_size))
        ]
        notes = question, pairing.forecast.times[starts], str(pairing.truth.calendar)
        size = f"{len(starts):,} starts, with {len(leads)} leads of {len(question.channels)} channels"
        return Plan(tuple(jobs), notes, announcement=f"Planned {self.name}: {size}.")

    def assemble(
        self, catalog: Catalog, notes: tuple[Question, np.ndarray, str], staging: Path
    ) -> Mapping[str, Path]:
        question, starts, calendar = notes
        sums, errors = Sums(question), []
        for scored in map(self.cache.result, catalog.plan.last_jobs):
            sums += scored.sums
            errors.append(scored.squared_errors)
        details = {"snapshot": catalog.snapshot.model_dump(), "settings": self.settings["scores"]}
        return stored.write(staging, sums.result(), starts, calendar, np.concatenate(errors), details)

    @classmethod
    def read_record(cls, path: Path) -> Record | None:
        if not (details := stored.read_details(path)):
            return None
        files, lost = stored.files_beside(path, details)
        return Record(Snapshot.model_validate(details["snapshot"]), files, lost)

    def reserved_names(self) -> list[str]:
        return list(stored.FILES)

    def summary(self) -> Iterator[str]:
        details = stored.read_details(self.path)
        yield f"Scores are in {self.path}"
        yield from (f"  {line}" for line in (details["summary"] if details else ()))
