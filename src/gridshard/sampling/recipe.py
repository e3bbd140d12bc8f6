"""What a dataset's samples are made of. Each kind fills in these classes, and shared code does the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridshard.config.normalize import Normalize

FeatureValues = dict[str, np.ndarray | int]  # by feature: a value for each sample, or one for them all


@dataclass(frozen=True)
class Field:
    """Cells that a sample takes from one source, gathered as (slot, channel, y, x). A slot is one frame."""

    name: str
    source: str
    channels: tuple[str, ...]
    size: tuple[int, int]
    missing: str
    slots: int = 1
    reduce: str | None = None
    lagged: bool = False  # its step is moved on by the sample's lag
    all_members: bool = False  # its slots are one step's members
    slots_as_channels: bool = False
    coordinates: tuple[str, ...] = ()  # "lat" and "lon", as further channels
    scaled_like: str | None = None  # the field whose normalization it shares, channel for channel

    @property
    def nbytes(self) -> int:
        """The size of one slot."""
        return 4 * len(self.channels) * self.size[0] * self.size[1]


@dataclass(frozen=True)
class Feature:
    """One entry of a record."""

    encoding: str  # int64, float, bytes or float_list
    dtype: str
    shape: tuple[int | None, ...] = ()  # None stands for the split's number of members
    axes: tuple[str, ...] = ()
    field: str | None = None
    channels: tuple[str, ...] = ()  # the names along the axes that hold channels, in C order

    def nbytes(self, members: int = 1) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(members if n is None else n for n in self.shape)


SHARED = ("index", "time", "member", "row", "col")  # the features that every record has
INTEGER = Feature("int64", "int64")
FLOAT = Feature("float", "float32")


@dataclass(frozen=True)
class KeepRule:
    """The config's `keep`, with its names looked up."""

    field: str
    channel: int
    above: float
    fraction: float


@dataclass(frozen=True)
class Recipe:
    """All that it takes to turn gathered cells into a record, in a job or at load time."""

    kind: str
    fields: tuple[Field, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)  # the kind's own settings, as JSON values
    max_lag: int = 0
    keep: KeepRule | None = None


@dataclass(frozen=True)
class SampleSchema:
    recipe: Recipe
    features: dict[str, Feature]  # a kind leaves out masks and SHARED; `dataset_schema` adds them
    # Per field: its own `normalize` keys.
    normalize: Mapping[str, Normalize | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Anchors:
    """The steps of a split at which a whole sample fits."""

    steps: np.ndarray  # in the first field's source
    slot_steps: dict[str, np.ndarray]  # by field: (anchor, slot) steps in its source
    why_none: str = ""  # why there are no anchors, for the error message
