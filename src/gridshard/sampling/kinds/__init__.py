"""One module per dataset kind. Each has what `Kind` lists."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np

from gridshard.sampling.recipe import Anchors, FeatureValues, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.stats.normalization import Scaling


class Kind(Protocol):
    """The functions of a kind's module. `sources` come in the order of the config model's `source_names`."""

    # Whether each field's cells become the feature of its name, with at most the channel moved to the end.
    FIELDS_ARE_FEATURES: bool

    def schema(self, config: Any, sources: Sequence[SplitSource]) -> SampleSchema:
        """The fields and features. Refuses a config that does not fit the sources."""

    def anchors(self, config: Any, sources: Sequence[SplitSource], split: str) -> Anchors:
        """Where in a split a sample fits, and which steps it takes."""

    def assemble(self, recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
        """Build features from each field's normalized (sample, slot, channel, y, x).

        A kind that only arranges or averages cells is called again with the fields' masks in their place.
        """


class ComputingKind(Kind, Protocol):
    """A kind whose `assemble` does other arithmetic, so that its features are not scaled as its fields are.

    Its `assemble` gets NaN for a missing cell. Under `missing: fill`, each NaN that it returns becomes 0 and
    is masked. Below, `values` is (..., channel, y, x), and `scalings` has the field's for each channel.
    """

    def normalize(self, feature: str, values: np.ndarray, scalings: Sequence[Scaling]) -> np.ndarray:
        """From physical units to what `assemble` gives."""

    def denormalize(self, feature: str, values: np.ndarray, scalings: Sequence[Scaling]) -> np.ndarray:
        """The inverse of that."""


def kind_named(name: str) -> Kind:
    return importlib.import_module(f"{__name__}.{name}")


def computes(kind: Kind) -> TypeGuard[ComputingKind]:
    return hasattr(kind, "denormalize")
