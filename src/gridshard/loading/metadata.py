"""The metadata of a dataset in its folder."""

import json
from collections.abc import Mapping
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import read_checked_json
from gridshard.layouts.manifest import Manifest, manifest_from, read_manifest_json
from gridshard.layouts.stored import check_same_build
from gridshard.predictions.metadata import Description, Metadata
from gridshard.records.entries import load_bytes
from gridshard.remote.path import Location


class DatasetMetadata(Metadata):
    """Describes one split of a finished dataset. Unpickling it opens the folder again."""

    def __init__(self, folder: Location, split: str) -> None:
        self.split, self.manifest_json = split, read_manifest_json(folder)
        self.manifest = manifest = manifest_from(self.manifest_json)
        if split not in manifest.splits:
            raise GridshardError(
                f"{folder} has no split '{split}'. Choose from: {', '.join(manifest.splits)}."
            )
        description = Description(
            name=manifest.name,
            features=manifest.features_of(split),
            recipe=manifest.recipe,
            config=manifest.provenance.config,
            normalization=manifest.normalization,
            preparation=manifest.preparation,
        )
        super().__init__(folder, description)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.folder, self.split, self.manifest.build)

    def source_statistics(self, name: str) -> Mapping[str, Any] | None:
        """A dataset keeps only what its normalization needed. The rest may be in the output's `sources`."""
        if measured := super().source_statistics(name):
            return measured
        if packed := self.manifest.packed_statistics.get(name):
            return json.loads(load_bytes(self.folder, packed))
        return statistics_beside(self.folder, self.manifest, name)


def statistics_beside(folder: Location, manifest: Manifest, source: str) -> Mapping[str, Any] | None:
    """Return the channels of the source's moments.json, if it was measured on this dataset's data."""
    moments = read_checked_json(folder.parent.parent / "sources" / source / "moments.json")
    is_own = moments and moments["fitted_on"] == manifest.preparation.fitted_on.get(source)
    return moments["channels"] if moments and is_own else None


def _reopen(folder: Location, split: str, build: str) -> DatasetMetadata:
    metadata = DatasetMetadata(folder, split)
    check_same_build(metadata.folder, metadata.manifest, build)
    return metadata
