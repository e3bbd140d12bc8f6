"""A patch and its coarse average."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridshard.config.datasets import Superres
from gridshard.grids.blocks import average_pool
from gridshard.sampling.kinds.shared import channels_last, whole_source
from gridshard.sampling.recipe import INTEGER, Anchors, Feature, FeatureValues, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource

FIELDS_ARE_FEATURES = False


def schema(config: Superres, sources: Sequence[SplitSource]) -> SampleSchema:
    sources[0].series.grid.check_has_rows("`superres`")
    field = whole_source("data_HR", sources[0], config.patch)
    features = {}
    for name, factor in ("data_HR", 1), ("data_LR", config.factor):
        shape = (*(-(-side // factor) for side in field.size), len(field.channels))
        features[name] = Feature(
            "bytes", "float32", shape, ("y", "x", "channel"), field.name, field.channels, pooled=factor
        )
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
