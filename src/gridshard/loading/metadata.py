"""What a dataset's arrays stand for: channels, coordinates and physical units."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from gridshard.errors import GridshardError, unknown
from gridshard.records.entries import load_array, load_bytes
from gridshard.sampling.features import FeatureBuilder, sum_divisors
from gridshard.sampling.recipe import Feature, Field, Recipe
from gridshard.stats.normalization import Normalizer, from_json

_CHANNEL_AXES = ("channel", "lead", "variable", "level")
_PARTS = TypeAdapter(tuple[dict[str, Feature], Recipe])


class DatasetMetadata:
    def __init__(self, folder: Path, manifest: Mapping[str, Any], split: str) -> None:
        self._folder, self._manifest = folder, manifest
        features, self.recipe = _PARTS.validate_python((manifest["features"], manifest["recipe"]))
        members = manifest["splits"][split].get("members")
        self.features = {  # of a record
            name: replace(each, shape=tuple(n or members for n in each.shape))
            for name, each in features.items()
        }
        self._normalization = from_json(json.loads(load_bytes(folder, manifest["normalization"])))

    def array(self, name: str) -> tuple[Feature, Field]:
        arrays = {key: each for key, each in self.features.items() if each.field}
        if name not in arrays:
            raise unknown("array feature", name, arrays)
        return arrays[name], next(each for each in self.recipe.fields if each.name == arrays[name].field)

    def grid(self, field: Field) -> dict[str, np.ndarray]:
        grid = self._manifest["sources"][field.source]
        return {
            name: load_array(self._folder, grid[name]) for name in ("latitude", "longitude") if name in grid
        }

    def feature_builder(self) -> FeatureBuilder:
        fields = self.recipe.fields
        grid = self.grid(fields[0]) if any(field.coordinates for field in fields) else {}
        degrees = {name[:3]: values for name, values in grid.items()}
        return FeatureBuilder(self.recipe, self.features, self._normalization, degrees)

    def denormalize(self, name: str, array: np.ndarray, layouts: list[Feature]) -> np.ndarray:
        """`array` is taken to have the first of the layouts that fits it."""
        described, field = self.array(name)
        if described.dtype != "float32":
            raise GridshardError(
                f"'{name}' is a mask, and has no units. Name the feature that it belongs to."
            )
        axes = next(filter(None, (_channel_axes(layout, array.shape) for layout in layouts)), None)
        if axes is None:
            raise GridshardError(
                f"'{name}' has the axes {layouts[0].axes} and the shape {layouts[0].shape}, "
                f"but the array has {array.shape}. Put its axes in that order."
            )
        last = range(-len(axes), 0)
        moved = np.moveaxis(array, axes, last)
        flat = moved.reshape(math.prod(moved.shape[: -len(axes)]), len(described.channels), 1, 1)
        scalings = self._normalization[name]
        physical = Normalizer([scalings[channel] for channel in described.channels]).inverse(flat)
        if field.reduce == "sum":
            physical *= sum_divisors(field, self._normalization)
        return np.moveaxis(physical.reshape(moved.shape), last, axes)


def _channel_axes(layout: Feature, shape: tuple[int, ...]) -> list[int] | None:
    """Counted from the end, so that any batch axes may come first."""
    axes = [n - len(layout.axes) for n, name in enumerate(layout.axes) if name in _CHANNEL_AXES]
    return axes if len(shape) >= -axes[0] and all(shape[n] == layout.shape[n] for n in axes) else None
