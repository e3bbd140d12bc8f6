"""Counting the samples that gaps in time cost."""

from collections.abc import Mapping

import numpy as np

from gridshard.config.datasets import AnyKind, Windows
from gridshard.sampling.recipe import Anchors, Recipe
from gridshard.sampling.splits import SplitSource


def lost_to_gaps(
    config: AnyKind, recipe: Recipe, sources: Mapping[str, SplitSource], split: str, anchors: Anchors
) -> int:
    """The steps of a split that are no anchors, and whose sample would reach into or across a gap."""
    first = sources[recipe.fields[0].source]
    times = first.series.times[np.setdiff1d(first.steps(split), anchors.steps)]
    if isinstance(config, Windows) and config.every:
        times = times[times % config.every.seconds == 0]
    lost = np.zeros(len(times), bool)
    for field in (field for field in recipe.fields if not sources[field.source].series.constant):
        series, steps = sources[field.source].series, anchors.slot_steps[field.name]
        taken = series.times[[steps.min(1), steps.max(1) + field.lagged * recipe.max_lag]]
        back, ahead = taken - first.series.times[anchors.steps]
        # No sample could reach into another split anyway, so a gap between two splits costs none.
        is_within_a_split = np.diff(sources[field.source].labels) == 0
        after_gaps = np.flatnonzero(~series.follows[1:] & is_within_a_split) + 1
        begun = np.searchsorted(series.times[after_gaps - 1], times + max(ahead.min(), 0))
        lost |= begun > np.searchsorted(series.times[after_gaps], times + min(back.max(), 0), side="right")
    return int(lost.sum())
