"""Sources that compute. Each transform is a module, named as its key in the config.

Its `apply(settings, source, context)` checks the settings, and returns the source that they make.
"""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gridshard.config.transforms import Transform
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.sources.series import Series
from gridshard.transforms.fitted import Fitter, Learned


@dataclass(frozen=True)
class Labelled:
    """A series with the split of each step."""

    series: Series
    labels: np.ndarray  # (time,): the split's position among the config's, or -1
    left_out: Mapping[str, int] = field(default_factory=dict)  # the last transform's lost steps, by reason
    learned: Learned | None = None  # by the last transform

    def with_series(self, series: Series, learned: Learned | None = None) -> Self:
        """For a transform that keeps every step."""
        return replace(self, series=series, left_out={}, learned=learned)


@dataclass(frozen=True)
class Context:
    """What a transform may need beside its own source."""

    grid_of: Callable[[str], Grid]  # another source's
    train: int | None  # the label of the split named train
    fitter: Fitter
    # The source that the transform gets, in a form that can be read before any job has run. None if it
    # cannot, or is not to be looked at.
    preview: Callable[[], Series | None]
    learned: Learned | None = None  # in a preprocessor: what this transform learned in training
    # In a preprocessor, the model expects whatever training's config gave, so the config is not judged again.
    is_replay: bool = False


def apply_transform(transform: Transform, source: Labelled, context: Context) -> Labelled:
    module: Any = importlib.import_module(f"{__name__}.{transform.name}")
    return module.apply(transform.settings, source, context)


def keep_whole_steps(lost: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, int]]:
    """From a mask of lost steps per reason, return the steps that stay and the count for each reason."""
    gone = np.zeros(len(next(iter(lost.values()))), bool)
    counts = {}
    for reason, mask in lost.items():
        if count := int((mask & ~gone).sum()):
            counts[reason] = count
        gone |= mask
    if gone.all():
        raise GridshardError(
            f"every time step is left out: {left_out_text(counts)}. Check the source's steps and `splits`."
        )
    return np.flatnonzero(~gone), counts


def left_out_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
