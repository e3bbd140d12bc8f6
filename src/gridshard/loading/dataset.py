"""One split of a finished dataset."""

import json
import math
import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from gridshard.errors import GridshardError, unknown
from gridshard.loading.checked import load_array, load_bytes
from gridshard.loading.memmap import Store
from gridshard.loading.tfrecords import Shards
from gridshard.records.manifest import read_manifest
from gridshard.sampling.finish import Finisher, sum_divisors
from gridshard.sampling.recipe import Feature, Field, Recipe
from gridshard.stats.normalization import Normalizer, from_json

_CHANNEL_AXES = ("channel", "lead", "variable", "level")


class Dataset:
    """`len(data)` samples, each `data[i]` a dict of shaped arrays and scalars, in stored order."""

    def __init__(self, folder: str | os.PathLike[str], split: str) -> None:
        self._folder = Path(folder).expanduser().resolve()
        self.manifest = manifest = read_manifest(self._folder)
        if split not in manifest["splits"]:
            raise GridshardError(
                f"{folder} has no split '{split}'. Choose from: {', '.join(manifest['splits'])}."
            )
        self.split = split
        self._features = TypeAdapter(dict[str, Feature]).validate_python(manifest["features"])
        self._recipe = TypeAdapter(Recipe).validate_python(manifest["recipe"])
        self._normalization = from_json(json.loads(load_bytes(self._folder, manifest["normalization"])))
        self._samples = self._open(manifest["splits"][split])

    def _open(self, split: dict[str, Any]) -> Shards | Store:
        if self.manifest["format"] == "tfrecord":
            return Shards(
                self._folder, split["shards"], self._features, self.manifest["compression"] != "none"
            )
        first = self._recipe.fields[0]
        needed = any(field.coordinates for field in self._recipe.fields)
        degrees = {name[:3]: values for name, values in self._grid(first).items()} if needed else {}
        finisher = Finisher(self._recipe, self._features, self._normalization, degrees)
        return Store(self._folder, split, self.manifest["stores"], self._recipe, finisher)

    def __len__(self) -> int:
        return self.manifest["splits"][self.split]["samples"]

    def __getitem__(self, position: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"there is no sample {position}: '{self.split}' has {len(self)}.")
        sample = self._samples.sample(operator.index(position) % len(self))
        return {name: sample[name] for name in self._features}

    def __repr__(self) -> str:
        return (
            f"<gridshard {self.manifest['kind']} dataset {self._folder}, {self.split}: {len(self):,} samples>"
        )

    def channels(self, feature: str) -> list[str]:
        """The names along a feature's channel axis. For `columns`, by variable and then level."""
        return list(self._array(feature)[0].channels)

    def coords(self, feature: str) -> dict[str, np.ndarray]:
        """The latitude and longitude of the whole grid that `row` and `col` refer to.

        They are (y,) and (x,) on a latitude-longitude grid, (y, x) on any other, and absent if unknown.
        """
        grid = self._grid(self._array(feature)[1])
        if grid and grid["latitude"].shape[1] == grid["longitude"].shape[0] == 1:
            return {name: values.ravel() for name, values in grid.items()}
        return grid

    def denormalize(self, feature: str, values: ArrayLike) -> np.ndarray:
        """Back to physical units, for a sample or a batch. The grid may have another size."""
        described, field = self._array(feature)
        if described.dtype != "float32":
            raise GridshardError(
                f"'{feature}' is a mask, and has no units. Name the feature that it belongs to."
            )
        array = np.asarray(values)
        # Counted from the end, so that any batch axes may come first.
        axes = [n - len(described.axes) for n, name in enumerate(described.axes) if name in _CHANNEL_AXES]
        if array.ndim < -axes[0] or any(array.shape[n] != described.shape[n] for n in axes):
            raise GridshardError(
                f"'{feature}' has the axes {described.axes} and the shape {described.shape}, "
                "but the array has "
                f"{array.shape}. Put its axes in that order."
            )
        last = range(-len(axes), 0)
        moved = np.moveaxis(array, axes, last)
        flat = moved.reshape(math.prod(moved.shape[: -len(axes)]), len(described.channels), 1, 1)
        scalings = self._normalization[feature]
        physical = Normalizer([scalings[name] for name in described.channels]).inverse(flat)
        if field.reduce == "sum":
            physical *= sum_divisors(field, self._normalization)
        return np.moveaxis(physical.reshape(moved.shape), last, axes)

    def _array(self, name: str) -> tuple[Feature, Field]:
        arrays = {key: each for key, each in self._features.items() if each.field}
        if name not in arrays:
            raise unknown("array feature", name, arrays)
        return arrays[name], next(each for each in self._recipe.fields if each.name == arrays[name].field)

    def _grid(self, field: Field) -> dict[str, np.ndarray]:
        grid = self.manifest["sources"][field.source]
        return {
            name: load_array(self._folder, grid[name]) for name in ("latitude", "longitude") if name in grid
        }
