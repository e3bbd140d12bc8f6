"""One split of a finished dataset."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridshard.config.load import validate
from gridshard.config.scores import ScoreOptions
from gridshard.layouts import layout_named
from gridshard.loading.base import BaseDataset
from gridshard.loading.metadata import DatasetMetadata
from gridshard.loading.opening import open_samples
from gridshard.predictions.methods import FeatureMethods
from gridshard.predictions.preprocessor_file import write_preprocessor
from gridshard.remote.path import located
from gridshard.scores.scorer import Scorer


class Dataset(BaseDataset, FeatureMethods):
    """One split of a dataset. `data[i]` is a dict of shaped arrays and scalars, in stored order.

    `gridshard.open` makes one.
    """

    _metadata: DatasetMetadata

    def __init__(
        self,
        folder: str | os.PathLike[str],
        split: str = "train",
        *,
        records: bool = False,
        offsets: Mapping[str, int] | None = None,
        redraw: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._metadata = DatasetMetadata(located(folder, storage_options or {}), split)
        self._samples = open_samples(self._metadata, records, offsets or {}, redraw)

    @property
    def manifest(self) -> dict[str, Any]:
        return self._metadata.manifest_json

    @property
    def split(self) -> str:
        return self._metadata.split

    def __repr__(self) -> str:
        kind, folder = self._metadata.manifest.kind, self._metadata.folder
        return f"<gridshard {kind} dataset {folder}, {self.split}: {len(self):,} samples>"

    def feature_spec(self) -> dict[str, Any]:
        """Return the `features` argument of `tf.io.parse_example` for these records.

        Arrays that are stored as bytes stay strings.
        """
        from gridshard.loading.tensorflow import feature_spec

        manifest = self._metadata.manifest
        return feature_spec(layout_named(manifest.format).record_features(manifest, self.split))

    def scorer(self, target: str = "y", *, climatology: str | None = None, **options: Any) -> Scorer:
        """Start scoring predictions of the field `target`. `climatology` names a field with its climate.

        The `options` are `regions`, `thresholds`, `windows` and `spectra`, as under `scores` in a config.
        """
        return Scorer(self._metadata, target, climatology, validate(ScoreOptions, options))

    def save_preprocessor(self, path: str | os.PathLike[str]) -> None:
        """Write one file with all that `gridshard.load_preprocessor` needs to prepare new files alike."""
        write_preprocessor(Path(path).expanduser(), self._metadata)

    def _may_be_all_tiles(self, count: int) -> bool:
        return bool(self._metadata.manifest.splits[self.split].dropped) and count >= len(self)
