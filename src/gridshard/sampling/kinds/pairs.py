"""Two patches of one place, a random number of steps apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.datasets import Pairs
from gridshard.sampling.kinds.shared import channels_last, whole_source
from gridshard.sampling.recipe import FLOAT, INTEGER, Anchors, Feature, FeatureValues, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource

FIELDS_ARE_FEATURES = True


def schema(config: Pairs, sources: Sequence[SplitSource]) -> SampleSchema:
    first = whole_source("patch1", sources[0], config.patch)
    second = replace(first, name="patch2", lagged=True, scaled_like="patch1")
    shape, axes = (*first.size, len(first.channels)), ("y", "x", "channel")
    features = {
        field.name: Feature("bytes", "float32", shape, axes, field.name, field.channels)
        for field in (first, second)
    }
    features |= dict.fromkeys(["label", "T_max", "H", "W", "C"], INTEGER)
    features |= dict.fromkeys(["lat_start", "long_start", "lat_end", "long_end"], FLOAT)
    settings = {"grid": list(sources[0].series.grid.shape)}
    return SampleSchema(Recipe("pairs", (first, second), settings, config.max_lag), features)


def anchors(config: Pairs, sources: Sequence[SplitSource], split: str) -> Anchors:
    source = sources[0]
    steps = source.steps(split)
    steps = steps[steps + config.max_lag < len(source.series)]
    steps = steps[source.runs[steps] == source.runs[steps + config.max_lag]]
    why = (
        f"`max_lag` {config.max_lag} needs {config.max_lag + 1} steps in a row, and the longest unbroken "
        f"stretch has {source.longest_run(split)}"
    )
    return Anchors(steps, dict.fromkeys(["patch1", "patch2"], steps[:, None]), why)


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    channels, height, width = arrays["patch1"].shape[2:]
    ny, nx = recipe.settings["grid"]
    return {
        "patch1": channels_last(arrays["patch1"][:, 0]),
        "patch2": channels_last(arrays["patch2"][:, 0]),
        "label": plan["lag"],
        "T_max": recipe.max_lag,
        "H": height,
        "W": width,
        "C": channels,
        # Existing readers require these. They are true degrees only on a global grid from the north pole.
        "lat_start": plan["row"] / ny * 180,
        "long_start": plan["col"] / nx * 360,
        "lat_end": (plan["row"] + height) / ny * 180,
        "long_end": (plan["col"] + width) / nx * 360,
    }
