"""Turning samples' cells, in physical units, into features. Jobs and the memmap loader share this."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gridshard.grids.blocks import average_pool
from gridshard.native.patches import UncutPatches
from gridshard.quantities.averages import averaged, subtract
from gridshard.records.example import Batch
from gridshard.sampling.kinds import computes, kind_named
from gridshard.sampling.recipe import SHARED, WEIGHT, Feature, FeatureValues, Field, Recipe
from gridshard.stats.normalization import Normalization, Normalizer

Coordinates = Mapping[str, np.ndarray]  # "lat" and "lon", each of which broadcasts to (y, x)
Cells = Mapping[str, np.ndarray]  # by field: (sample, slot, channel, y, x)


def combine_slots(field: Field, values: np.ndarray) -> np.ndarray:
    """Apply a field's `difference`, and then its `reduce`."""
    if field.difference:
        later, earlier = np.split(values, 2, axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            values = later - earlier
            for n, quantity in field.special.items():
                values[:, :, n] = subtract(quantity, later[:, :, n], earlier[:, :, n])
        values[:, :, list(field.as_values)] = later[:, :, list(field.as_values)]
    result = _reduced(field, values)
    for n, quantity in field.special.items() if field.reduce == "mean" else ():
        if not field.difference or n in field.as_values:
            result[:, :, n] = averaged(quantity, lambda part: part.mean(1, keepdims=True), values[:, :, n])
    return result


def _reduced(field: Field, values: np.ndarray) -> np.ndarray:
    if field.reduce is None:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        if field.reduce in ("min", "max"):
            result = getattr(np, field.reduce)(values, 1, keepdims=True)
            return np.where(np.isfinite(values).all(1, keepdims=True), result, np.float32(np.nan))
        total = values.sum(1, np.float64, keepdims=True)
        return (total / values.shape[1] if field.reduce == "mean" else total).astype(np.float32)


def sum_divisors(field: Field, normalization: Normalization) -> np.ndarray:
    """Return the (channel, 1, 1) numbers that a field is divided by before it is normalized.

    A sum of n steps is normalized as sum / n, which has the statistics of one step.
    """
    slots = field.offsets if field.reduce == "sum" else 1
    divisors = [1 if scaling.method == "none" else slots for scaling in normalization[field.name].values()]
    return np.array(divisors, np.float32)[:, None, None]


def as_batch(assembled: FeatureValues, plan: np.ndarray, features: Mapping[str, Feature]) -> Batch:
    """Add the features that every record has, and make each scalar an array with one value per sample."""
    values = {name: plan[name] for name in (*SHARED, WEIGHT) if name in (plan.dtype.names or ())} | assembled
    return {
        name: np.asarray(values[name]) if feature.shape else np.full(len(plan), values[name], feature.dtype)
        for name, feature in features.items()
    }


class FeatureBuilder:
    def __init__(
        self,
        recipe: Recipe,
        features: Mapping[str, Feature],
        normalization: Normalization,
        coordinates: Coordinates,
    ) -> None:
        self._recipe, self._features, self._coordinates = recipe, features, coordinates
        self._kind, self._normalization = kind_named(recipe.kind), normalization
        self._normalizers = {
            field.name: Normalizer(list(normalization[field.name].values())) for field in recipe.fields
        }
        self._divisors = {
            field.name: sum_divisors(field, normalization) for field in recipe.fields if field.reduce == "sum"
        }
        self._masked = [name for name, feature in features.items() if feature.dtype == "uint8"]

    def features(
        self, plan: np.ndarray, raw: Mapping[str, np.ndarray | UncutPatches], out: Batch | None = None
    ) -> Batch:
        """Build the features of the samples that these lines of a plan describe.

        Where it can, it writes them straight into `out`, a contiguous batch, and returns views of that.
        """
        arrays, masks = {}, {}
        for field in self._recipe.fields:
            values, name = self._physical(field, raw[field.name]), field.name
            if field.missing == "fill" and not computes(self._kind):
                masks[name] = self._room(name, values.shape, np.uint8, out and out.get(f"{name}_mask"))
            room = self._room(name, values.shape, np.float32, out and out.get(name))
            arrays[name] = self._normalizers[name].forward(values, room, masks.get(name))
        features = self._kind.assemble(self._recipe, plan, arrays)
        for name, feature in self._features.items():
            if feature.pooled > 1 and feature.dtype == "float32":
                self._pool_special_channels(feature, raw[str(feature.field)], np.asarray(features[name]))
        if masks:
            arranged = self._kind.assemble(self._recipe, plan, arrays | masks)
            features |= {name: arranged[name.removesuffix("_mask")] for name in self._masked}
        if computes(self._kind):
            for name in (mask.removesuffix("_mask") for mask in self._masked):
                valid = np.isfinite(features[name])
                features[f"{name}_mask"] = valid.view(np.uint8)
                features[name] = np.where(valid, features[name], np.float32(0))
        return as_batch(features, plan, self._features)

    def _pool_special_channels(
        self, feature: Feature, cells: np.ndarray | UncutPatches, out: np.ndarray
    ) -> None:
        """A kind averages normalized numbers, which is no way to average directions and classes."""
        field = self._recipe.field_named(str(feature.field))
        scalings = list(self._normalization[field.name].values())
        for n, quantity in field.special.items():
            pooled = averaged(
                quantity, partial(average_pool, factor=feature.pooled), np.asarray(cells)[:, 0, n]
            )
            normalized = Normalizer([scalings[n]]).forward(pooled[:, None].astype(np.float32))
            out[..., n] = np.nan_to_num(normalized[:, 0]) if field.missing == "fill" else normalized[:, 0]

    def _room(self, field: str, shape: tuple[int, ...], dtype: type, offered: Any) -> np.ndarray:
        """An array of (sample, slot, channel, y, x) that lies in memory as the field's feature will."""
        if not (self._kind.FIELDS_ARE_FEATURES and field in self._features):
            return np.empty(shape, dtype)
        room = offered if isinstance(offered, np.ndarray) else np.empty(shape, dtype)
        if self._features[field].axes[-1] == "channel":
            return np.moveaxis(room.reshape(*shape[:2], *shape[3:], shape[2]), -1, 2)
        return room.reshape(shape)

    def _physical(self, field: Field, cells: np.ndarray | UncutPatches) -> np.ndarray | UncutPatches:
        if not (field.difference or field.reduce or field.slots_as_channels or field.coordinates):
            return cells
        values = np.asarray(cells)
        values = combine_slots(field, values)
        if field.name in self._divisors:
            values = values / self._divisors[field.name]
        if field.slots_as_channels:
            values = values.swapaxes(1, 2)
        if field.coordinates:
            planes = [
                np.broadcast_to(self._coordinates[name], (len(values), 1, 1, *field.size))
                for name in field.coordinates
            ]
            values = np.concatenate([values, *planes], 2, dtype=np.float32)
        return values
