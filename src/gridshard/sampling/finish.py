"""From a sample's cells in physical units to its features. Jobs and the memmap loader share this."""

from collections.abc import Mapping

import numpy as np

from gridshard.records.example import Value
from gridshard.sampling.design import SHARED
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.recipe import Feature, Field, Recipe, Row
from gridshard.stats.normalization import Normalization, Normalizer

Coordinates = Mapping[str, np.ndarray]  # "lat" and "lon", each of which broadcasts to (y, x)


class MissingValue(Exception):
    def __init__(self, field: Field, slot: int, channel: int) -> None:
        self.field, self.slot, self.channel = field, slot, channel


def reason_to_drop(recipe: Recipe, raw: Mapping[str, np.ndarray]) -> str | None:
    """`raw` has each field's (slot, channel, y, x). What is dropped uses no value, so it is no error."""
    keep = recipe.keep
    for field in recipe.fields:
        if keep and field.name == keep.field:
            values = _reduced(field, raw[field.name][:, keep.channel : keep.channel + 1])
            # Compared as float32, or a stored 0.1 would be above 0.1.
            above = np.count_nonzero((values > np.float32(keep.above)) & np.isfinite(values))
            if above / values.size < keep.fraction:
                return "keep"
    for field in recipe.fields:
        if field.missing == "skip" and not np.isfinite(raw[field.name]).all():
            return "missing"
    for field in recipe.fields:
        if field.missing == "error" and not (valid := np.isfinite(raw[field.name])).all():
            slot, channel = np.unravel_index(valid.argmin(), valid.shape)[:2]
            raise MissingValue(field, int(slot), int(channel))
    return None


def _reduced(field: Field, values: np.ndarray) -> np.ndarray:
    if field.reduce is None:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        if field.reduce in ("min", "max"):
            result = getattr(np, field.reduce)(values, 0, keepdims=True)
            return np.where(np.isfinite(values).all(0), result, np.float32(np.nan))
        total = values.sum(0, np.float64, keepdims=True)
        return (total / len(values) if field.reduce == "mean" else total).astype(np.float32)


def sum_divisors(field: Field, normalization: Normalization) -> np.ndarray:
    """(channel, 1, 1). A sum of n steps is normalized as sum / n, which has the statistics of one step."""
    slots = field.slots if field.reduce == "sum" else 1
    divisors = [1 if each.method == "none" else slots for each in normalization[field.name].values()]
    return np.array(divisors, np.float32)[:, None, None]


class Finisher:
    def __init__(
        self,
        recipe: Recipe,
        features: Mapping[str, Feature],
        normalization: Normalization,
        coordinates: Coordinates,
    ) -> None:
        self._recipe, self._coordinates = recipe, coordinates
        self._assemble = kind_named(recipe.kind).assemble
        self._normalizers = {
            each.name: Normalizer(list(normalization[each.name].values())) for each in recipe.fields
        }
        self._divisors = {
            each.name: sum_divisors(each, normalization) for each in recipe.fields if each.reduce == "sum"
        }
        self._masked = [name for name, each in features.items() if each.dtype == "uint8"]

    def features(self, row: Row, raw: Mapping[str, np.ndarray]) -> dict[str, Value]:
        arrays, masks = {}, {}
        for field in self._recipe.fields:
            values = self._physical(field, raw[field.name])
            arrays[field.name] = self._normalizers[field.name].forward(values)
            if field.missing == "fill":
                valid = np.isfinite(values)
                arrays[field.name] = np.where(valid, arrays[field.name], np.float32(0))
                masks[field.name] = valid.view(np.uint8)
        features = self._assemble(self._recipe, row, arrays)
        if masks:
            arranged = self._assemble(self._recipe, row, arrays | masks)
            features |= {name: arranged[name.removesuffix("_mask")] for name in self._masked}
        return features | {name: getattr(row, name) for name in SHARED}

    def _physical(self, field: Field, values: np.ndarray) -> np.ndarray:
        values = _reduced(field, values)
        if field.name in self._divisors:
            values = values / self._divisors[field.name]
        if field.slots_as_channels:
            values = values.swapaxes(0, 1)
        if field.coordinates:
            planes = [
                np.broadcast_to(self._coordinates[name], (1, 1, *field.size)) for name in field.coordinates
            ]
            values = np.concatenate([values, *planes], 1, dtype=np.float32)
        return values
