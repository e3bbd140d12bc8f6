"""A dataset, as a target."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gridshard.config.datasets import Windows
from gridshard.config.root import Config
from gridshard.errors import GridshardError, listing
from gridshard.layouts.input_list import INPUT_LIST, listed_inputs
from gridshard.layouts.manifest import (
    MANIFEST,
    NewerFormat,
    Snapshot,
    lost_files,
    read_manifest,
    set_aside_if_broken,
    write_manifest,
)
from gridshard.layouts.preparation import FILE_NAMES
from gridshard.layouts.verify import Measure, find_faults, stray_shards
from gridshard.ownership import DAMAGED
from gridshard.pipeline.catalog import Catalog, Plan
from gridshard.pipeline.plan.dataset import plan_dataset
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.stages.describe import Describe
from gridshard.pipeline.stages.moments import Moments
from gridshard.pipeline.stages.normalize import Normalize
from gridshard.pipeline.stages.sample import Sample
from gridshard.pipeline.stages.shard import Shard
from gridshard.pipeline.stages.store import StoreBlock
from gridshard.pipeline.target import Examined, Record, Target
from gridshard.pipeline.targets.changes import changed_files, changed_settings
from gridshard.records.entries import file_entries
from gridshard.report.text import dataset_lines, dataset_size
from gridshard.sources.remote_stores import split_part

_OWN_NAMES = re.compile(
    r"(manifest|normalization)\.json|[^/]+\.\d{5}-of-\d{5}\.tfrecords"
    r"|index/[^/]+\.(\d{5}-of-\d{5}|coverage|runs|plan|frames-\d+)\.npy|grids/[^/]+\.(latitude|longitude|time)\.npy"
    f"|{re.escape(INPUT_LIST)}|{FILE_NAMES.pattern}"
)


class Dataset(Target):
    kind, record_name = "datasets", MANIFEST
    rule, version = "manifest", 4
    stages = StoreBlock, Moments, Normalize, Sample, Shard, Describe

    @classmethod
    def names(cls, config: Config) -> Iterable[str]:
        return config.datasets

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self.config.sources_of(self.name)))

    @cached_property
    def settings(self) -> dict[str, Any]:
        dataset = self.config.datasets[self.name]
        resolved = dataset.model_dump(mode="json", by_alias=True, exclude_none=True)
        # A `normalize` inherits the keys that it lacks, so its defaults must not be written out.
        resolved["normalize"] = dataset.normalize.model_dump(mode="json", exclude_unset=True)
        for name, field in dataset.fields.items() if isinstance(dataset, Windows) else ():
            if field.normalize:
                resolved["fields"][name]["normalize"] = field.normalize.model_dump(
                    mode="json", exclude_unset=True
                )
        return {
            "seed": self.config.seed_of(self.name),
            **self.source_settings(),
            "datasets": {self.name: resolved},
        }

    @property
    def given_files(self) -> list[str]:
        rules = self.config.datasets[self.name].normalize_rules()
        return list(dict.fromkeys(path for rule in rules for path in rule.given_files()))

    @property
    def keeps_to_splits(self) -> bool:
        return True

    def plan(self, sources: PlannedSources) -> Plan:
        set_aside_if_broken(self.path.parent)  # so that no loader opens it meanwhile
        return plan_dataset(self, sources)

    def assemble(self, catalog: Catalog, notes: None, staging: Path) -> Mapping[str, Path]:
        (describe,) = catalog.plan.last_jobs
        write_manifest(staging, self.cache.result(describe))
        folder = Path(self.kind, self.name)
        files = {Path(file.published): self.cache.locate(file) for file in self.cache.receipt(describe)}
        own = {
            str(path.relative_to(folder)): found
            for path, found in files.items()
            if path.is_relative_to(folder)
        }
        return own | {MANIFEST: staging / MANIFEST}

    @classmethod
    def read_record(cls, path: Path) -> Record | None:
        try:
            manifest = read_manifest(path.parent, path.name)
        except GridshardError:
            return None
        provenance, lost = manifest.provenance, lost_files(path.parent, manifest)
        return Record(provenance.snapshot, file_entries(manifest), lost, tuple(provenance.fitted_sources))

    @classmethod
    def examine(cls, record: Path, measure: Measure) -> Examined:
        folder = record.parent
        try:
            manifest = read_manifest(folder, record.name)
            faults = find_faults(folder, manifest, record.name, measure)
        except NewerFormat:
            raise
        except (ValueError, LookupError, TypeError):
            return Examined({record.name: "is damaged, or has been edited"})
        samples = sum(split.samples for split in manifest.splits.values())
        size = f" {len(file_entries(manifest)):,} files, {dataset_size(manifest)}, {samples:,} samples."
        return Examined(faults, stray_shards(folder, manifest), size)

    def reserved_names(self) -> list[str]:
        """Even a shard that would not be overwritten is in the way: a glob would read it with the others."""
        paths = (path for pattern in ("*", "*/*") for path in self.path.parent.glob(pattern))
        names = (path.relative_to(self.path.parent).as_posix() for path in paths)
        return sorted(name for name in names if _OWN_NAMES.fullmatch(name.removesuffix(DAMAGED)))

    def changes(self, published: Snapshot, now: Snapshot) -> Iterator[str]:
        """The manifest has the settings and the files themselves, so it can say just what has changed."""
        details: list[str] = []
        with suppress(GridshardError):  # the manifest is being replaced at this moment
            provenance, versions = read_manifest(self.path.parent).provenance, self.versions()
            details += changed_settings(provenance.config, self.settings)
            details += [
                f"gridshard's `{rule}` has changed"
                for rule in versions
                if provenance.stages.get(rule) != versions[rule]
            ]
            if published.inputs != now.inputs:
                before = (
                    file for files in listed_inputs(self.path.parent, provenance).values() for file in files
                )
                paths = (path for path in now.inputs if not split_part(path))
                details += changed_files(
                    before, (file for path in paths for file in self.inputs.stamps(path))
                )
                parts = [
                    path
                    for path in filter(split_part, now.inputs)
                    if now.inputs[path] != published.inputs.get(path)
                ]
                details += [f"changed input: {listing(parts, 3)}"] * bool(parts)
        yield from details
        if not details or published.given != now.given:
            yield from super().changes(published, now)

    def summary(self) -> Iterator[str]:
        yield from dataset_lines(self.path.parent, read_manifest(self.path.parent))
