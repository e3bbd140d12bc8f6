"""What a dataset's arrays stand for: channels, coordinates and physical units."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import GridshardError, unknown
from gridshard.layouts.manifest import Manifest, read_manifest_json
from gridshard.layouts.stored import check_same_build, load_coordinates, load_normalization
from gridshard.sampling.features import sum_divisors
from gridshard.sampling.recipe import Feature, Field
from gridshard.stats.normalization import Normalizer

_CHANNEL_AXES = ("channel", "lead", "variable", "level")


class DatasetMetadata:
    """Describes one split of a finished dataset. Unpickling it opens the folder again."""

    def __init__(self, folder: Path, split: str) -> None:
        self.folder, self.split = folder, split
        self.manifest_json = read_manifest_json(folder)
        self.manifest = manifest = Manifest.model_validate(self.manifest_json)
        if split not in manifest.splits:
            raise GridshardError(
                f"{folder} has no split '{split}'. Choose from: {', '.join(manifest.splits)}."
            )
        self.features = manifest.features_of(split)  # of a whole record
        self._normalization = load_normalization(folder, manifest)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (str(self.folder), self.split, self.manifest.build)

    def array(self, name: str) -> tuple[Feature, Field]:
        arrays = {key: each for key, each in self.features.items() if each.field}
        if name not in arrays:
            raise unknown("array feature", name, arrays)
        return arrays[name], next(
            each for each in self.manifest.recipe.fields if each.name == arrays[name].field
        )

    def coordinates(self, name: str) -> dict[str, np.ndarray]:
        return load_coordinates(self.folder, self.manifest, self.array(name)[1].source)

    def denormalize(self, name: str, array: np.ndarray, forms: list[Feature]) -> np.ndarray:
        """Convert to physical units.

        `array` is taken to have the axes of the first of `forms` that fits it.
        """
        described, field = self.array(name)
        if described.dtype != "float32":
            raise GridshardError(
                f"'{name}' is a mask, and has no units. Name the feature that it belongs to."
            )
        axes = next(filter(None, (_channel_axes(form, array.shape) for form in forms)), None)
        if axes is None:
            raise GridshardError(
                f"'{name}' has the axes {forms[0].axes} and the shape {forms[0].shape}, "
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


def _reopen(folder: str, split: str, build: str) -> DatasetMetadata:
    metadata = DatasetMetadata(Path(folder), split)
    check_same_build(metadata.folder, metadata.manifest, build)
    return metadata


def _channel_axes(form: Feature, shape: tuple[int, ...]) -> list[int] | None:
    """Return the axes that hold channels, or None if `shape` does not fit `form`.

    They are counted from the end, so that any batch axes may come first.
    """
    axes = [n - len(form.axes) for n, name in enumerate(form.axes) if name in _CHANNEL_AXES]
    return axes if len(shape) >= -axes[0] and all(shape[n] == form.shape[n] for n in axes) else None
