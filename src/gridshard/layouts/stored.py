"""What the Samples of every layout share: the finished dataset that they are read from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError
from gridshard.layouts import layout_named
from gridshard.layouts.first_offsets import shortened
from gridshard.layouts.manifest import Manifest, read_manifest
from gridshard.layouts.samples import Samples
from gridshard.records.entries import check_size, file_entries, load_array, load_bytes
from gridshard.remote.path import Location, together
from gridshard.stats.normalization import Normalization, from_json

_REMOTE_PART_BYTES = 32_000_000  # so that many requests are under way at once


class StoredSamples(Samples):
    """The samples of one split. Pickling stores no data, and unpickling opens the folder again."""

    def __init__(self, folder: Location, manifest: Manifest, split: str, offsets: Mapping[str, int]) -> None:
        self._folder, self._manifest, self._split, self._offsets = folder, manifest, split, dict(offsets)
        self.features = shortened(manifest.features_of(split), offsets)
        self._is_checked = False
        if not isinstance(folder, Path):
            self.part_bytes = _REMOTE_PART_BYTES

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._folder, self._split, self._manifest.build, self._offsets)

    def __len__(self) -> int:
        return self._manifest.splits[self._split].samples

    def check_files(self) -> None:
        entries = file_entries([self._manifest.splits[self._split], self._manifest.stores])
        if isinstance(self._folder, Path):
            for entry in entries:
                check_size(self._folder / entry.file, entry)
        elif not self._is_checked:  # a server is asked only before the first epoch
            together(lambda entry: check_size(self._folder / entry.file, entry), entries)
            self._is_checked = True


def load_normalization(folder: Location, manifest: Manifest) -> Normalization:
    return from_json(json.loads(load_bytes(folder, manifest.normalization)))


def load_coordinates(folder: Location, manifest: Manifest, source: str) -> dict[str, np.ndarray]:
    """The `latitude` and `longitude` of a source, which broadcast to its grid. Empty if it has none."""
    entry = manifest.sources[source]
    files = {"latitude": entry.latitude, "longitude": entry.longitude}
    return {name: load_array(folder, file) for name, file in files.items() if file}


def check_same_build(folder: Location, manifest: Manifest, build: str) -> None:
    if manifest.build != build:
        raise GridshardError(f"{folder} was rebuilt since it was opened. Open it again.")


def _reopen(folder: Location, split: str, build: str, offsets: Mapping[str, int]) -> Samples:
    manifest = read_manifest(folder)
    check_same_build(folder, manifest, build)
    return layout_named(manifest.format).open(folder, manifest, split, offsets)
