"""One module a dataset kind. Each has the three functions of `Kind`."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from gridshard.records.example import Value
from gridshard.sampling.recipe import Anchors, Design, Recipe, Row
from gridshard.sampling.splits import Divided


class Kind(Protocol):
    """`sources` come in the order of the config model's `source_names`."""

    def design(self, config: Any, sources: Sequence[Divided], missing: Mapping[str, str]) -> Design:
        """The fields and features. Refuses a config that does not fit the sources."""

    def anchors(self, config: Any, sources: Sequence[Divided], split: str) -> Anchors:
        """Where in a split a sample fits, and which steps it takes."""

    def assemble(self, recipe: Recipe, row: Row, arrays: Mapping[str, np.ndarray]) -> dict[str, Value]:
        """Features from each field's normalized (slot, channel, y, x) array. Masks take the same way."""


def kind_named(name: str) -> Kind:
    return importlib.import_module(f"{__name__}.{name}")
