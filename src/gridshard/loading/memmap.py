"""Any samples of a split, cut from the store as a job would have cut them from the source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.loading.store import Store
from gridshard.records.entries import load_array
from gridshard.records.example import Batch
from gridshard.sampling.features import FeatureBuilder
from gridshard.sampling.recipe import Feature, Recipe


class MemmapSamples:
    threaded_bytes = 32_000

    def __init__(
        self,
        folder: Path,
        manifest: Mapping[str, Any],
        split: str,
        recipe: Recipe,
        features: Mapping[str, Feature],
        builder: FeatureBuilder,
    ) -> None:
        self.features, self._fields, self._builder = features, recipe.fields, builder
        tables, stores = manifest["splits"][split], manifest["stores"]
        self._plan = load_array(folder, tables["plan"])
        self._frames = {name: load_array(folder, entry) for name, entry in tables["frames"].items()}
        self._stores = {source: Store(folder, manifest, source) for source in stores}
        numbers = {
            source: {name: n for n, name in enumerate(stores[source]["channels"])} for source in stores
        }
        self._channels = {
            field.name: np.array([numbers[field.source][name] for name in field.channels])
            for field in recipe.fields
        }

    def __len__(self) -> int:
        return len(self._plan)

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        plan, raw = self._plan[positions], {}
        for field in self._fields:
            frames = self._frames[field.name][plan["anchor"]]  # (sample, slot, 2)
            places = np.empty((*frames.shape[:2], 4), np.int64)
            places[..., 0] = frames[..., 0] + field.lagged * plan["lag"][:, None]
            places[..., 1] = np.where(frames[..., 1] < 0, plan["member"][:, None], frames[..., 1])
            places[..., 2], places[..., 3] = plan["row"][:, None], plan["col"][:, None]
            patches = self._stores[field.source].cut(
                places.reshape(-1, 4), self._channels[field.name], field.size
            )
            raw[field.name] = patches.reshape(*frames.shape[:2], *patches.shape[1:])
        for name, values in self._builder.features(plan, raw).items():
            batch[name][:] = values
