"""Target: something that a run publishes, such as a dataset or a source's statistics.

A published target records what it was made from, and `why_stale` compares that with the present. Each target
has its own settings and its own catalog, so a change to one starts no job of another. Nothing here writes.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from gridshard.config.chains import needed_sources
from gridshard.config.root import Config
from gridshard.digest import digest
from gridshard.errors import listing
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import MANIFEST, Snapshot
from gridshard.layouts.verify import Measure, faults_of
from gridshard.ownership import DAMAGED, OwnFiles
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.catalog import Catalog, Plan
from gridshard.pipeline.inputs import Inputs
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.stage import Stage
from gridshard.pipeline.stages.copy import TimeOrderedCopy
from gridshard.pipeline.stages.fit import FIT_STAGES
from gridshard.records.entries import FileEntry

if TYPE_CHECKING:
    from gridshard.pipeline.plan.sources import PlannedSources

# Raise it when files are read or jobs are planned in another way. Every target is then planned again.
CATALOG_VERSION = 7
FORCED = ".gridshard-outdated"  # --forceall leaves this empty file in the folder of each target to rebuild


@dataclass(frozen=True)
class Record:
    """What a published target says of itself, in its manifest.json or the like."""

    snapshot: Snapshot | None
    files: list[FileEntry] = field(default_factory=list)  # the others that belong to it
    lost: list[str] = field(default_factory=list)  # those of them that are missing or damaged
    statistics: tuple[str, ...] = ()  # as in its Plan


@dataclass(frozen=True)
class Examined:
    faults: dict[str, str]  # what is wrong with each file that is not sound, by its name
    strays: list[str] = field(default_factory=list)  # files that would be read as its own, and are not
    size: str = ""  # in words


@dataclass(frozen=True)
class Target(ABC):
    kind: ClassVar[str]  # it is published in the folder KIND/NAME
    record_name: ClassVar[str]  # the file there that exists once the target is whole
    rule: ClassVar[str]  # the rule that publishes it
    version: ClassVar[int]  # raise it when `assemble` would write something else
    stages: ClassVar[tuple[type[Stage], ...]]  # those that its plan may use

    name: str
    config: Config
    inputs: Inputs

    # Each kind of target says these things for itself.

    @classmethod
    @abstractmethod
    def names(cls, config: Config) -> Iterable[str]:
        """The targets of this kind that a config has."""

    @property
    @abstractmethod
    def sources(self) -> list[str]:
        """The sources that it reads."""

    @property
    def settings(self) -> dict[str, Any]:
        """The part of the config that it depends on."""
        return self.source_settings()

    @property
    def given_files(self) -> list[str]:
        """Files of normalization constants that it reads."""
        return []

    @property
    def is_asked_for(self) -> bool:
        """Whether a run builds it when no target is named."""
        return True

    @abstractmethod
    def plan(self, sources: PlannedSources) -> Plan:
        """Add its jobs to `sources.graph`."""

    @abstractmethod
    def assemble(self, catalog: Catalog, notes: Any, staging: Path) -> Mapping[str, Path]:
        """Turn the last jobs' results into its files, which may be written in `staging`.

        Returns where each file lies, by the name that it is published under. The record comes last.
        """

    @classmethod
    def read_record(cls, path: Path) -> Record | None:
        """None if the file is missing or damaged. By default it is JSON with the key `snapshot`."""
        content = read_checked_json(path)
        return Record(Snapshot.model_validate(content["snapshot"])) if content else None

    def reserved_names(self) -> list[str]:
        """A file of the user's with one of these names in the target's folder is in the way."""
        return [self.record_name]

    def summary(self) -> Iterator[str]:
        """What a run says of it at the end."""
        yield f"{self.path} is up to date."

    def warnings(self) -> list[str]:
        """What the user should know about the published target."""
        return []

    @classmethod
    def examine(cls, record: Path, measure: Measure) -> Examined:
        """For `verify`: check every byte of the target that has this record. `measure` gives a CRC-32."""
        found = cls.read_record(record)
        if found is None:
            return Examined({record.name: "fails its checksum"})
        return Examined(faults_of(record.parent, found.files, measure))

    # The rest is the same for all.

    @property
    def output(self) -> OutputFolder:
        return OutputFolder(Path(self.config.output))

    @property
    def cache(self) -> Cache:
        return Cache(self.output)

    @property
    def path(self) -> Path:
        return self.output.path / self.kind / self.name / self.record_name

    @property
    def catalog_path(self) -> Path:
        """Its name is the settings' digest, so a catalog of other settings is never mistaken for it."""
        return self.output.cache / "catalog" / self.kind / self.name / self.key

    @classmethod
    def all_stages(cls) -> list[type[Stage]]:
        """Its own stages, after those that any source may need before it can be read."""
        return [TimeOrderedCopy, *FIT_STAGES.values(), *cls.stages]

    @classmethod
    def versions(cls) -> dict[str, int]:
        of_stages = {stage.rule: stage.version for stage in cls.all_stages()}
        return {"catalog": CATALOG_VERSION, **of_stages, cls.rule: cls.version}

    @cached_property
    def key(self) -> str:
        return digest([self.settings, self.versions()])

    @property
    def needed_sources(self) -> list[str]:
        """Its sources, and any others that their transforms take values or grids from."""
        return needed_sources(self.config.sources, self.sources)

    @property
    def patterns(self) -> list[str]:
        """The paths, folders and globs of all its input."""
        sources = (self.config.sources[name] for name in self.needed_sources)
        return [pattern for source in sources for pattern in (*source.files, *source.other_files())]

    def source_settings(self, *left_out: str) -> dict[str, Any]:
        """The settings of its sources and of the splits, with the defaults written out."""
        whole = self.config.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"block_size", "sources", "splits"}
        )
        sources = {
            name: {
                key: value
                for key, value in whole["sources"][name].items()
                if key not in ("statistics", *left_out)
            }
            for name in self.needed_sources
        }
        return whole | {"sources": sources}

    @cached_property
    def record(self) -> Record | None:
        """The published record. It is read once, so it does not show what is published afterwards."""
        return self.read_record(self.path)

    @property
    def is_damaged(self) -> bool:
        if self.record:
            return bool(self.record.lost)
        own = self.own_files(self.path.parent)
        return self.record_name in own or self.record_name + DAMAGED in own

    @classmethod
    def own_files(cls, folder: Path) -> OwnFiles:
        """gridshard's files in a target's folder: those of the hidden list, and those of a sound record."""
        record = cls.read_record(folder / cls.record_name) or cls.read_record(
            folder / (cls.record_name + DAMAGED)
        )
        return OwnFiles(folder, [cls.record_name, *(entry.file for entry in record.files)] if record else ())

    def why_stale(self, planned: Snapshot | None = None) -> list[str]:
        """The reasons to build it. There are none if what is published is whole and up to date.

        With `planned`, it is compared with that snapshot, and not with the input as it is now.
        """
        if self.record is None:
            return ["it is damaged" if self.is_damaged else "not built yet"]
        if (published := self.record.snapshot) is None:
            return ["it was built by an earlier release"]
        now = planned or self.snapshot_now(published)
        reasons = list(self.changes(published, now)) if now != published else []
        if self.path.with_name(FORCED).exists():
            reasons.append("--forceall has read its input anew")
        if self.record.lost:
            reasons.append(f"missing or damaged: {listing(self.record.lost, 3)}")
        return reasons

    def has_current_catalog(self) -> bool:
        """Whether the catalog was made from the input as it is now, and the cache still has its jobs."""
        catalog = Catalog.read(self.catalog_path)
        if not catalog or self.snapshot_now(catalog.snapshot) != catalog.snapshot:
            return False
        return catalog.is_whole(self.cache)

    def given_records(self) -> dict[str, str]:
        """For each file of given constants, the file to wait for.

        That is the file itself, or the manifest beside a normalization.json. The target's own is left out.
        """
        records = {
            path: os.path.join(os.path.dirname(path), MANIFEST)
            if Path(path).name == "normalization.json"
            else path
            for path in self.given_files
        }
        return {
            path: record
            for path, record in records.items()
            if os.path.realpath(record) != os.path.realpath(self.path)
        }

    def snapshot_now(self, earlier: Snapshot) -> Snapshot:
        return self.inputs.retake(earlier, self.key, may_be_deleted={*self.patterns, *self.given_files})

    def changes(self, published: Snapshot, now: Snapshot) -> Iterator[str]:
        """Put the difference between two snapshots into words. It yields one line at least."""
        if published.settings != now.settings:
            yield "its settings, or gridshard's way of making it, have changed"
        for what, before, after in (
            ("input", published.inputs, now.inputs),
            ("constants", published.given, now.given),
        ):
            if changed := [path for path in before | after if before.get(path) != after.get(path)]:
                yield f"changed {what}: {listing(changed, 3)}"
