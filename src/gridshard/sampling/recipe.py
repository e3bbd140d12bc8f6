"""What a dataset's samples are made of. Each kind fills in these classes, and shared code does the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gridshard.config.normalize import Normalize
from gridshard.quantities.quantity import Quantity

FeatureValues = dict[str, np.ndarray | int]  # by feature: a value for each sample, or one for them all


@dataclass(frozen=True)
class Field:
    """Cells that a sample takes from one source, gathered as (slot, channel, y, x). A slot is one frame."""

    name: str
    source: str
    channels: tuple[str, ...]
    size: tuple[int, int]
    missing: str = "error"  # the most lenient of its channels'
    slots: int = 1
    reduce: str | None = None
    lagged: bool = False  # its step is moved on by the sample's lag
    all_members: bool = False  # its slots are one step's members
    slots_as_channels: bool = False
    coordinates: tuple[str, ...] = ()  # "lat" and "lon", as further channels
    scaled_like: str | None = None  # the field whose normalization it shares, channel for channel
    # The config's `difference`, as text. The second half of the slots is then subtracted from the first.
    difference: str | None = None
    as_values: tuple[int, ...] = ()  # the channels that `difference` excepts
    coarsening: tuple[int, int] = (1, 1)  # among nested grids: the finest one's cells in each of its own
    # `dataset_schema` fills these in, by the channels' positions.
    stricter: Mapping[int, str] = field(default_factory=dict)  # the `missing` of those that have another
    special: Mapping[int, Quantity] = field(default_factory=dict)  # directions and classes

    def channels_where(self, missing: str) -> list[int]:
        return [n for n in range(len(self.channels)) if self.stricter.get(n, self.missing) == missing]

    @property
    def values(self) -> tuple[str, ...]:
        """The channels that it holds as they are, and not as changes."""
        return tuple(self.channels[n] for n in self.as_values) if self.difference else self.channels

    @property
    def offsets(self) -> int:
        return self.slots // 2 if self.difference else self.slots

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
    stored_dtype: str | None = None  # that of its bytes in a record, if it is not `dtype`
    pooled: int = 1  # each cell is the mean of so many rows and columns of its field's

    def nbytes(self, members: int = 1) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(members if n is None else n for n in self.shape)

    def stored_bytes(self, members: int = 1) -> int:
        return self.nbytes(members) // (2 if self.stored_dtype else 1)

    @property
    def stored_encoding(self) -> str:
        """What `encode_examples` and `decode_examples` are to be told."""
        return self.stored_dtype or self.encoding


SHARED = ("index", "time", "member", "row", "col")  # the features that every record has
WEIGHT = "weight"  # the feature that `importance` adds
INTEGER = Feature("int64", "int64")
FLOAT = Feature("float", "float32")


@dataclass(frozen=True)
class KeepRule:
    """A condition of the config's `keep`, with its names looked up."""

    field: str
    channel: int | None  # None is all of them
    above: float | None
    fraction: float | None
    valid: float | None = None
    splits: tuple[str, ...] | None = None  # None is all of them


@dataclass(frozen=True)
class ImportanceRule:
    """The config's `importance`, with its names looked up."""

    field: str
    channel: int
    scale: float
    multiplier: float
    floor: float
    splits: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    """All that it takes to turn gathered cells into a record, in a job or at load time."""

    kind: str
    fields: tuple[Field, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)  # the kind's own settings, as JSON values
    max_lag: int = 0
    keep: tuple[KeepRule, ...] = ()
    importance: ImportanceRule | None = None

    @property
    def selects_by_value(self) -> bool:
        return bool(self.keep or self.importance)

    def of_split(self, split: str) -> Self:
        """Without the rules that are for other splits."""
        keep = tuple(rule for rule in self.keep if split in (rule.splits or [split]))
        importance = self.importance if self.importance and split in self.importance.splits else None
        return replace(self, keep=keep, importance=importance)

    def field_named(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)

    def corners(self, of: Field, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a plan's rows and columns, which count cells of the first field's grid, to another field's."""
        first, own = self.fields[0].coarsening, of.coarsening
        return (rows, cols) if first == own else (rows * first[0] // own[0], cols * first[1] // own[1])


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
