"""Turning samples' cells, in physical units, into features. Jobs and the memmap loader share this."""

from collections.abc import Mapping

import numpy as np

from gridshard.records.example import Batch
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.recipe import SHARED, Feature, FeatureValues, Field, Recipe
from gridshard.stats.normalization import Normalization, Normalizer

Coordinates = Mapping[str, np.ndarray]  # "lat" and "lon", each of which broadcasts to (y, x)
Cells = Mapping[str, np.ndarray]  # by field: (sample, slot, channel, y, x)


class MissingValue(Exception):
    def __init__(self, field: Field, sample: int, slot: int, channel: int) -> None:
        self.field, self.sample, self.slot, self.channel = field, sample, slot, channel


def reasons_to_drop(recipe: Recipe, raw: Cells) -> np.ndarray:
    """Return why each sample is dropped: "keep" if it fails that rule, "missing", or "" if it stays.

    Under `missing: error`, a missing value raises MissingValue, but only in a sample that stays.
    """
    reasons = np.zeros(len(raw[recipe.fields[0].name]), "U7")
    for field in recipe.fields:
        if field.missing == "skip":
            reasons[~np.isfinite(raw[field.name]).all((1, 2, 3, 4))] = "missing"
    if keep := recipe.keep:
        field = next(each for each in recipe.fields if each.name == keep.field)
        values = _reduced(field, raw[field.name][:, :, keep.channel : keep.channel + 1])
        # Compared as float32, or a stored 0.1 would be above 0.1.
        above = (values > np.float32(keep.above)) & np.isfinite(values)
        shares = np.array([np.count_nonzero(each) for each in above]) / values[0].size
        reasons[shares < keep.fraction] = "keep"
    for field in recipe.fields:
        if field.missing == "error" and not (valid := np.isfinite(raw[field.name])).all():
            valid[reasons != ""] = True
            if not valid.all():
                raise MissingValue(field, *map(int, np.unravel_index(valid.argmin(), valid.shape)[:3]))
    return reasons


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
    slots = field.slots if field.reduce == "sum" else 1
    divisors = [1 if each.method == "none" else slots for each in normalization[field.name].values()]
    return np.array(divisors, np.float32)[:, None, None]


def as_batch(assembled: FeatureValues, plan: np.ndarray, features: Mapping[str, Feature]) -> Batch:
    """Add the features that every record has, and make each scalar an array with one value per sample."""
    values = assembled | {name: plan[name] for name in SHARED}
    return {
        name: np.asarray(values[name]) if each.shape else np.full(len(plan), values[name], each.dtype)
        for name, each in features.items()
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
        self._assemble = kind_named(recipe.kind).assemble
        self._normalizers = {
            each.name: Normalizer(list(normalization[each.name].values())) for each in recipe.fields
        }
        self._divisors = {
            each.name: sum_divisors(each, normalization) for each in recipe.fields if each.reduce == "sum"
        }
        self._masked = [name for name, each in features.items() if each.dtype == "uint8"]

    def features(self, plan: np.ndarray, raw: Cells) -> Batch:
        """Build the features of the samples that these lines of a plan describe."""
        arrays, masks = {}, {}
        for field in self._recipe.fields:
            values = self._physical(field, raw[field.name])
            arrays[field.name] = self._normalizers[field.name].forward(values)
            if field.missing == "fill":
                valid = np.isfinite(values)
                arrays[field.name] = np.where(valid, arrays[field.name], np.float32(0))
                masks[field.name] = valid.view(np.uint8)
        features = self._assemble(self._recipe, plan, arrays)
        if masks:
            arranged = self._assemble(self._recipe, plan, arrays | masks)
            features |= {name: arranged[name.removesuffix("_mask")] for name in self._masked}
        return as_batch(features, plan, self._features)

    def _physical(self, field: Field, values: np.ndarray) -> np.ndarray:
        values = _reduced(field, values)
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
