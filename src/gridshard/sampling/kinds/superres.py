"""A patch and its coarse average."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridshard.config.datasets import Superres
from gridshard.sampling.kinds.shared import channels_last, whole_source
from gridshard.sampling.recipe import INTEGER, Anchors, Feature, FeatureValues, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource

FIELDS_ARE_FEATURES = False


def schema(config: Superres, sources: Sequence[SplitSource], missing: Mapping[str, str]) -> SampleSchema:
    sources[0].series.grid.check_has_rows("`superres`")
    field = whole_source("data_HR", sources[0], config.patch, missing)
    features = {}
    for name, factor in ("data_HR", 1), ("data_LR", config.factor):
        shape = (*(-(-side // factor) for side in field.size), len(field.channels))
        features[name] = Feature("bytes", "float32", shape, ("y", "x", "channel"), field.name, field.channels)
    features |= dict.fromkeys(["h_HR", "w_HR", "h_LR", "w_LR", "c"], INTEGER)
    return SampleSchema(Recipe("superres", (field,), {"factor": config.factor}), features)


def anchors(config: Superres, sources: Sequence[SplitSource], split: str) -> Anchors:
    steps = sources[0].steps(split)
    return Anchors(steps, {"data_HR": steps[:, None]})


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    fine = arrays["data_HR"][:, 0]
    # As uint8, a mask's average is 1 only where all its cells are valid.
    coarse = average_pool(fine, recipe.settings["factor"]).astype(fine.dtype)
    return {
        "data_HR": channels_last(fine),
        "data_LR": channels_last(coarse),
        "h_HR": fine.shape[2],
        "w_HR": fine.shape[3],
        "h_LR": coarse.shape[2],
        "w_LR": coarse.shape[3],
        "c": fine.shape[1],
    }


def average_pool(values: np.ndarray, factor: int) -> np.ndarray:
    """Average (..., y, x) as TensorFlow's SAME pooling does.

    Padding does not count towards a mean. If it is uneven, the smaller part comes first.
    """
    counts = np.ones(1)
    for axis in values.ndim - 2, values.ndim - 1:
        size = values.shape[axis]
        starts = np.arange(-(-size % factor // 2), size, factor).clip(0)
        values = _sum_between(values, starts, axis, factor)
        counts = np.multiply.outer(counts, np.diff(starts, append=size))
    return values / counts


def _sum_between(values: np.ndarray, starts: np.ndarray, axis: int, factor: int) -> np.ndarray:
    if values.shape[axis] % factor:
        return np.add.reduceat(values, starts, axis, np.float64)
    # The factor usually divides the size, and then this is several times as fast as `reduceat`.
    every = (values[(slice(None),) * axis + (slice(n, None, factor),)] for n in range(factor))
    return sum(every, np.zeros(1))
