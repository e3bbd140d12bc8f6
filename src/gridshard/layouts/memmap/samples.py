"""The samples of a memmap split, cut from the store as a job would cut them from the source."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Manifest
from gridshard.layouts.memmap.remote_store import RemoteStoreReader
from gridshard.layouts.memmap.store import StoreReader
from gridshard.layouts.stored import StoredSamples, load_coordinates, load_normalization
from gridshard.native.patches import UncutPatches
from gridshard.records.entries import load_array
from gridshard.records.example import Batch
from gridshard.remote.path import Location
from gridshard.sampling.features import FeatureBuilder


class MemmapSamples(StoredSamples):
    threaded_bytes = 32_000

    def __init__(self, folder: Location, manifest: Manifest, split: str, offsets: Mapping[str, int]) -> None:
        super().__init__(folder, manifest, split, offsets)
        recipe, tables, stores = manifest.recipe, manifest.splits[split], manifest.stores
        assert tables.plan
        self._recipe, self._builder = recipe, _feature_builder(folder, manifest, split)
        self.plan = load_array(folder, tables.plan)
        self._frames = {name: load_array(folder, entry) for name, entry in tables.frames.items()}
        for name, count in offsets.items():
            halves = np.split(self._frames[name], 2 if recipe.field_named(name).difference else 1, axis=1)
            self._frames[name] = np.concatenate([half[:, :count] for half in halves], 1)
        self._stores = {
            source: StoreReader(folder, manifest, source)
            if isinstance(folder, Path)
            else RemoteStoreReader(folder, manifest, source)
            for source in stores
        }
        if not isinstance(folder, Path):
            self.threaded_bytes = 0
        numbers = {source: {name: n for n, name in enumerate(stores[source].channels)} for source in stores}
        self._channels = {
            field.name: np.array([numbers[field.source][name] for name in field.channels])
            for field in recipe.fields
        }

        # 16 bits leave a class 3 at 2.99998, which a cast to integers would make a 2.
        self._rounded_classes = {
            field.name: [
                n
                for n, special in field.special.items()
                if special.kind == "class" and stores[field.source].precision == 16
            ]
            for field in recipe.fields
        }

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        self.cut(self.plan[positions], batch, is_stored=True)

    def fill_rows(self, positions: np.ndarray, batch: Batch, rows: np.ndarray) -> None:
        self.cut(self.plan[positions], batch, is_stored=True, into=rows)

    def cut(self, plan: np.ndarray, batch: Batch, is_stored: bool, into: np.ndarray | None = None) -> None:
        """Cut the samples that these rows of the plan describe.

        With `is_stored`, the build has already checked them for missing values. Redrawn samples are checked
        here.
        """
        raw: dict[str, np.ndarray | UncutPatches] = {}
        for field in self._recipe.fields:
            frames = self._frames[field.name][plan["anchor"]]  # (sample, slot, 2)
            places = np.empty((*frames.shape[:2], 4), np.int64)
            places[..., 0] = frames[..., 0] + field.lagged * plan["lag"][:, None]
            places[..., 1] = np.where(frames[..., 1] < 0, plan["member"][:, None], frames[..., 1])
            rows, cols = self._recipe.corners(field, plan["row"], plan["col"])
            places[..., 2], places[..., 3] = rows[:, None], cols[:, None]
            patches = self._stores[field.source].cut(
                places.reshape(-1, 4), self._channels[field.name], field.size
            )
            refused = [] if is_stored else field.channels_where("error")
            if refused and not np.isfinite(np.asarray(patches)[:, refused]).all():
                raise GridshardError(
                    f"a redrawn patch of '{field.name}' holds a missing value. "
                    f"Give the source '{field.source}' `missing: fill`, or open the dataset without `redraw`."
                )
            raw[field.name] = patches.reshape(*frames.shape[:2], *patches.shape[1:])
            if classes := self._rounded_classes[field.name]:
                raw[field.name] = cells = np.array(raw[field.name])
                cells[:, :, classes] = np.rint(cells[:, :, classes])
        for name, values in self._builder.features(plan, raw, batch if into is None else None).items():
            batch[name][np.s_[:] if into is None else into] = values  # NumPy skips a copy onto itself


def _feature_builder(folder: Location, manifest: Manifest, split: str) -> FeatureBuilder:
    fields = manifest.recipe.fields
    wanted = any(field.coordinates for field in fields)
    grid = load_coordinates(folder, manifest, fields[0].source) if wanted else {}
    degrees = {name[:3]: values for name, values in grid.items()}  # a recipe calls them lat and lon
    normalization = load_normalization(folder, manifest)
    return FeatureBuilder(manifest.recipe, manifest.features_of(split), normalization, degrees)
