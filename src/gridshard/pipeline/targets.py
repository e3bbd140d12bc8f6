"""Targets: a dataset, or a source's statistics. Nothing here writes, so a dry run can ask all of it.

Each target has its own settings and its own catalog. A change to one therefore never reaches the rules
downstream of another.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from gridshard.config.chains import needed_sources
from gridshard.config.datasets import Windows
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST, Manifest, Snapshot, lost_files, read_manifest
from gridshard.ownership import DAMAGED
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.jobs import VERSIONS
from gridshard.pipeline.own_files import own_in_statistics
from gridshard.pipeline.paths import OUTDATED, OutputPaths
from gridshard.pipeline.snapshots import InputState
from gridshard.remote.access import grant
from gridshard.stats.stored import is_of_release_1_0, unsound_files


@dataclass(frozen=True)
class Target(ABC):
    kind: ClassVar[str]  # the folder that it is published in
    stages: ClassVar[tuple[str, ...]]

    name: str
    config: Config
    inputs: InputState

    @property
    def paths(self) -> OutputPaths:
        return OutputPaths.of(self.config)

    @property
    @abstractmethod
    def path(self) -> Path:
        """The file that exists once the target is finished."""

    @property
    @abstractmethod
    def sources(self) -> list[str]: ...

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """A config that holds all that this target depends on, and nothing else."""

    @abstractmethod
    def published_snapshot(self) -> Snapshot | None:
        """What the published target was made from. None unless it is there and whole."""

    def is_published_from(self, catalog: Catalog) -> bool:
        """Whether the jobs of this catalog made what is published at this moment."""
        return self.published_snapshot() == catalog.snapshot

    @property
    def is_marked_outdated(self) -> bool:
        return self.path.with_name(OUTDATED).exists()

    @property
    def needed_sources(self) -> list[str]:
        """Its sources, and those whose values or grids they need."""
        return needed_sources(self.config.sources, self.sources)

    @property
    def patterns(self) -> list[str]:
        sources = (self.config.sources[name] for name in self.needed_sources)
        return [pattern for source in sources for pattern in (*source.files, *source.other_files())]

    @property
    def given_files(self) -> list[str]:
        return []

    def awaited_constants(self, due: Container[str]) -> list[str]:
        """Its given constants that another target is yet to write. `due` has the outputs' real paths."""
        published = {each: os.path.realpath(published_with(each)) for each in self.given_files}
        return [
            each for each, path in published.items() if path in due and path != os.path.realpath(self.path)
        ]

    @cached_property
    def key(self) -> str:
        return digest([self.settings, [VERSIONS[stage] for stage in self.stages]])

    @property
    def catalog_path(self) -> Path:
        return self.paths.work / "catalog" / self.kind / self.name / f"{self.key}.json"

    @property
    def is_up_to_date(self) -> bool:
        """Whether the published target was made from today's settings and input."""
        published = self.published_snapshot()
        listed = {*self.patterns, *self.given_files}
        return bool(published and self.inputs.matches(published, self.key, may_be_gone=listed))

    def has_current_catalog(self) -> bool:
        """Whether the catalog on disk tells what a run would do now."""
        catalog = Catalog.read(self.catalog_path)
        if catalog is None or catalog.jobs(self.paths) is None:
            return False
        if self.is_up_to_date:
            return self.is_published_from(catalog)
        # What happened to the published files since the catalog was made is not in it.
        return self.was_planned_since_publishing() and self.inputs.matches(catalog.snapshot, self.key)

    def was_planned_since_publishing(self) -> bool:
        return not self.path.exists() or self.catalog_path.stat().st_mtime > self.path.stat().st_mtime

    def _shared_settings(self, *left_out: str) -> dict[str, Any]:
        """The keys of the sources and the splits, with the defaults written out."""
        whole = self.config.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"sources", "splits"}
        )
        sources = {
            name: {key: value for key, value in whole["sources"][name].items() if key not in left_out}
            for name in self.needed_sources
        }
        return {"block_size": f"{self.config.block_size}B", "sources": sources, "splits": whole["splits"]}


class DatasetTarget(Target):
    kind = "datasets"
    stages = tuple(VERSIONS)

    @property
    def path(self) -> Path:
        return self.paths.dataset(self.name) / MANIFEST

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self.config.sources_of(self.name)))

    @property
    def given_files(self) -> list[str]:
        rules = self.config.datasets[self.name].normalize_rules()
        return list(dict.fromkeys(path for rule in rules for path in rule.given_files()))

    @cached_property
    def settings(self) -> dict[str, Any]:
        dataset = self.config.datasets[self.name]
        resolved = dataset.model_dump(mode="json", by_alias=True, exclude_none=True)
        # Defaults that are written out would override what a level inherits.
        resolved["normalize"] = dataset.normalize.model_dump(mode="json", exclude_unset=True)
        for name, field in dataset.fields.items() if isinstance(dataset, Windows) else ():
            if field.normalize:
                resolved["fields"][name]["normalize"] = field.normalize.model_dump(
                    mode="json", exclude_unset=True
                )
        seed = self.config.seed if dataset.seed is None else dataset.seed
        return {"seed": seed, **self._shared_settings("statistics"), "datasets": {self.name: resolved}}

    @cached_property
    def published(self) -> Manifest | None:
        """The manifest that was there when this was first asked. None unless the dataset was whole."""
        return self._whole_manifest()

    def _whole_manifest(self) -> Manifest | None:
        try:
            manifest = read_manifest(self.path.parent)
        except GridshardError:
            return None
        return None if self.is_marked_outdated or lost_files(self.path.parent, manifest) else manifest

    def published_snapshot(self) -> Snapshot | None:
        return self.published.provenance.snapshot if self.published else None

    def is_published_from(self, catalog: Catalog) -> bool:
        manifest = self._whole_manifest()
        return bool(manifest and manifest.build == catalog.last_job.key)


class StatisticsTarget(Target):
    kind = "sources"
    stages = ("catalog", "store", "weights", "climatology", "moments", "merge")

    @property
    def path(self) -> Path:
        return self.paths.moments(self.name)

    @property
    def sources(self) -> list[str]:
        return [self.name]

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = self._shared_settings("missing", "statistics")
        # A time mean that is there does no harm.
        settings["sources"][self.name]["statistics"] = (
            {"audit": "all"} if self.config.audits_all(self.name) else {}
        )
        return settings

    def published_snapshot(self) -> Snapshot | None:
        moments = read_checked_json(self.path)
        if not moments or self.is_marked_outdated or unsound_files(self.path.parent, moments):
            return None
        lacking = self.config.wants_time_mean(self.name) and not moments["time_mean"]
        return None if lacking else Snapshot.model_validate(moments["snapshot"])

    @cached_property
    def was_damaged(self) -> bool:
        """When this was first asked. A run mends such statistics even if its config does not ask for them."""
        own = own_in_statistics(self.paths, self.name)
        if self.path.name not in own or is_of_release_1_0(self.path):
            return self.path.name + DAMAGED in own
        moments = read_checked_json(self.path)
        return not moments or bool(unsound_files(self.path.parent, moments))


def published_with(constants: str) -> str:
    """The file whose rule writes these given constants: for a dataset's own, its manifest."""
    path = Path(constants)
    return str(path.with_name(MANIFEST)) if path.name == "normalization.json" else constants


def targets_of(config: Config) -> dict[tuple[str, str], Target]:
    """All that can be asked for, by kind and name."""
    grant(config.access)
    inputs = InputState()
    datasets = [DatasetTarget(name, config, inputs) for name in config.datasets]
    statistics = [StatisticsTarget(name, config, inputs) for name in config.sources]
    return {(each.kind, each.name): each for each in (*statistics, *datasets)}


def asked_statistics(config: Config) -> list[str]:
    return [name for name, source in config.sources.items() if source.statistics]


def reported_statistics(paths: OutputPaths, folders: Sequence[Path], asked: Sequence[str]) -> dict[Path, int]:
    """The moments.json that the report of these datasets shows, each with its checksum."""
    fitted = (name for folder in folders for name in read_manifest(folder).provenance.fitted_sources)
    found = {paths.moments(name): read_checked_json(paths.moments(name)) for name in [*fitted, *asked]}
    return {
        path: each["checksum"]
        for path, each in found.items()
        if each and not unsound_files(path.parent, each)
    }


def report_key(paths: OutputPaths, folders: Sequence[Path], asked: Sequence[str]) -> str:
    """Names what a report shows. The page carries it, so that a stale page can be told."""
    statistics = list(reported_statistics(paths, folders, asked).values())
    return digest([[(folder.name, read_manifest(folder).build) for folder in folders], statistics])


def report_is_up_to_date(config: Config) -> bool:
    paths = OutputPaths.of(config)
    try:
        key = report_key(paths, [paths.dataset(name) for name in config.datasets], asked_statistics(config))
        with paths.report.open("rb") as page:
            return key.encode() in page.read(200)
    except (OSError, GridshardError):
        return False
