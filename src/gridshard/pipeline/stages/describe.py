"""`describe`: putting a dataset's manifest together, and writing its small files.

It is the last job that can refuse a dataset, and it does not touch the one that is published.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard.files import json_bytes
from gridshard.grids.grid import Grid
from gridshard.grids.orientation import Orientation
from gridshard.layouts.describe import (
    describe_source,
    describe_splits,
    describe_store,
    library_versions,
    set_keys,
)
from gridshard.layouts.describe_preparation import PreparationOutline, describe_preparation
from gridshard.layouts.input_list import describe_inputs
from gridshard.layouts.manifest import DatasetOutline, Manifest, SplitOutline
from gridshard.pipeline.cache import RESULT, RunningJob
from gridshard.pipeline.inputs import check_stores_unchanged
from gridshard.pipeline.stage import JobId, Stage
from gridshard.pipeline.stages.normalize import Constants
from gridshard.pipeline.stages.store import PlannedStore
from gridshard.records.entries import file_entries, write_file
from gridshard.sources.stamp import FileStamp
from gridshard.stats.given import normalization_json
from gridshard.stats.normalization import Normalization


@dataclass(frozen=True)
class Describe(Stage):
    rule, version = "describe", 6

    outline: DatasetOutline
    inputs: dict[str, list[FileStamp]] = field(compare=False)  # per source. The outline has their digest
    splits: dict[str, SplitOutline]
    run_times: dict[str, np.ndarray]  # per split
    grids: dict[str, Grid]  # per source
    preparation: PreparationOutline
    zarr_stores: tuple[FileStamp, ...]
    normalize: JobId
    shards: dict[str, list[JobId]]  # per split
    stores: dict[str, PlannedStore]  # per source
    fits: tuple[JobId, ...]  # the weights and climatologies that a preprocessor needs

    def upstream(self) -> Iterable[JobId]:
        return [self.normalize, *self._jobs_with_files, *self.fits]

    def opened_paths(self) -> set[str]:
        return {store.path for store in self.zarr_stores}

    def run(self, job: RunningJob) -> Manifest:
        """Its receipt lists every file of the dataset, those of earlier jobs too."""
        check_stores_unchanged(self.zarr_stores)
        cache, dataset = job.cache, job.cache.output.dataset(self.outline.name)
        for earlier in *self._jobs_with_files, *self.fits:
            files = [file for file in cache.receipt(earlier) if os.path.basename(file.written) != RESULT]
            for file in files:
                cache.locate(file)  # a lost file must stop the run now, before anything is replaced
            job.made.extend(files if earlier not in self.fits else [])
        manifest = self._manifest(job)
        for entry in file_entries(manifest):
            if (job.folder / entry.file).is_file():
                job.keep(job.folder / entry.file, dataset / entry.file)
        return manifest

    @property
    def _jobs_with_files(self) -> list[JobId]:
        blocks = (job for store in self.stores.values() for job in store.blocks.values())
        return [*(job for jobs in self.shards.values() for job in jobs), *blocks]

    def _manifest(self, job: RunningJob) -> Manifest:
        cache, outline, staging = job.cache, self.outline, job.folder
        constants: Constants = cache.result(self.normalize)
        shards = {split: list(map(cache.result, jobs)) for split, jobs in self.shards.items()}
        checksums = {name: checksum for fit in self.fits for name, checksum in cache.result(fit).items()}
        keys: dict[str, Any] = set_keys(outline) | {
            "splits": describe_splits(outline, self.splits, self.run_times, shards, staging),
            "sources": {
                name: describe_source(name, entry, self.grids[name], staging)
                for name, entry in outline.sources.items()
            },
            "normalization": write_file(
                staging, "normalization.json", self._constants_file(constants.normalization)
            ),
            "provenance": outline.provenance.model_copy(
                update={"versions": library_versions(), **describe_inputs(self.inputs, staging)}
            ),
            "preparation": describe_preparation(self.preparation, constants.statistics, checksums, staging),
            "build": job.id.key,
        }
        for name, store in self.stores.items():
            blocks = {first: cache.result(block).entry for first, block in store.blocks.items()}
            folder = os.path.relpath(cache.output.store(name), cache.output.dataset(outline.name))
            keys.setdefault("stores", {})[name] = describe_store(
                name, store.outline, store.times, blocks, staging, folder
            )
        return Manifest(**keys)

    def _constants_file(self, normalization: Normalization) -> bytes:
        channels, orientations = {}, {}
        for feature, scalings in normalization.items():
            source = self.outline.recipe.field_named(str(self.outline.features[feature].field)).source
            of_source = self.preparation.sources[source].entry.channels
            channels[feature] = [channel for channel in of_source if channel.name in scalings]
            orientations[feature] = Orientation.of(self.grids[source])
        return json_bytes(normalization_json(normalization, channels, orientations))
