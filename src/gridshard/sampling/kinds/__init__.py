"""One module a dataset kind. Each has the three functions of `Kind`."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from gridshard.sampling.recipe import Anchors, Assembled, Design, Recipe
from gridshard.sampling.splits import Divided


class Kind(Protocol):
    """`sources` come in the order of the config model's `source_names`."""

    def design(self, config: Any, sources: Sequence[Divided], missing: Mapping[str, str]) -> Design:
        """The fields and features. Refuses a config that does not fit the sources."""

    def anchors(self, config: Any, sources: Sequence[Divided], split: str) -> Anchors:
        """Where in a split a sample fits, and which steps it takes."""

    def assemble(self, recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> Assembled:
        """Features from each field's normalized (sample, slot, channel, y, x). Masks take the same way."""


def kind_named(name: str) -> Kind:
    return importlib.import_module(f"{__name__}.{name}")
