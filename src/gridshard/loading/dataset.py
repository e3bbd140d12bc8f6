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
    """One split of a dataset. `gridshard.open` makes one.

    `len(data)` is its number of samples. `data[i]` is one sample, as a dict of arrays and scalars. They are
    in the order in which they were written.

    Example:
        data = gridshard.open("results/datasets/weather")
        print(len(data), data[0]["x"].shape)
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
        """The dataset's `manifest.json`, as a dict.

        Example:
            print(data.manifest["splits"]["train"]["samples"])
        """
        return self._metadata.manifest_json

    @property
    def split(self) -> str:
        """The name of the split that was opened.

        Example:
            assert data.split == "train"
        """
        return self._metadata.split

    def __repr__(self) -> str:
        kind, folder = self._metadata.manifest.kind, self._metadata.folder
        return f"<gridshard {kind} dataset {folder}, {self.split}: {len(self):,} samples>"

    def feature_spec(self) -> dict[str, Any]:
        """Return the `features` argument of `tf.io.parse_example`, to read the TFRecords yourself.

        Arrays stay strings of bytes. They hold float32, or float16 under `precision: 16`.

        Example:
            if data.manifest["format"] == "tfrecord":
                spec = data.feature_spec()
        """
        from gridshard.loading.tensorflow import feature_spec

        manifest = self._metadata.manifest
        return feature_spec(layout_named(manifest.format).record_features(manifest, self.split))

    def scorer(self, target: str = "y", *, climatology: str | None = None, **options: Any) -> Scorer:
        """Return a new `Scorer`, which scores predictions one batch at a time.

        Args:
            target: The field that the model predicts.
            climatology: A field that holds the climatology at the target's offsets. `acc` needs it.
            **options: `regions`, `thresholds`, `windows` and `spectra`, as under `scores` in a config.

        Example:
            scorer = data.scorer("y", climatology="normal", thresholds={"tp": [0.001]})
        """
        return Scorer(self._metadata, target, climatology, validate(ScoreOptions, options))

    def save_preprocessor(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds all that is needed to prepare new files as this dataset's were.

        Args:
            path: Where to write it. `gridshard.load_preprocessor` opens it.

        Example:
            data.save_preprocessor("model.gridshard")
        """
        write_preprocessor(Path(path).expanduser(), self._metadata)

    def _may_be_all_tiles(self, count: int) -> bool:
        return bool(self._metadata.manifest.splits[self.split].dropped) and count >= len(self)
