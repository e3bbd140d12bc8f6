"""What a scan learns of a file, without reading its fields."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from gridshard.digest import digest, flat_digest
from gridshard.grids.grid import Grid
from gridshard.quantities.levels import ModelLevel
from gridshard.quantities.quantity import Quantity
from gridshard.remote.urls import is_url
from gridshard.sources.files.packing import Packing
from gridshard.sources.remote_chunks import ChunkVersions, object_shape
from gridshard.sources.stamp import FileStamp

# Every read is brought into this order. A bare array's channels play the part of levels.
ROLES = ("expver", "time", "member", "level", "lead", "y", "x")


@dataclass(frozen=True)
class Array:
    """An array as its format lists it, before any convention is applied."""

    path: str  # within the file, without a leading slash
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: Mapping[str, Any]
    load: Callable[[Any], np.ndarray]  # reads stored values at an index, while the file is open
    chunks: tuple[int, ...] | None = None
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def text(self, attribute: str) -> str:
        return attribute_text(self.attrs.get(attribute, ""))


def attribute_text(value: Any) -> str:
    if isinstance(value, np.ndarray | list) and np.size(value) == 1:
        value = np.ravel(value)[0]
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip(" \0")


def stated_dimensions(dims: tuple[str, ...], attrs: Mapping[str, Any]) -> tuple[str, ...]:
    """Return an array's dimension names. In plain HDF5, which has none, use NASA's `DimensionNames`."""
    named = attribute_text(attrs.get("DimensionNames", "")).split(",")
    if "DimensionNames" in attrs and len(named) == len(dims) and "phony_dim" in "".join(dims):
        return tuple(dim.strip() for dim in named)
    return dims


@dataclass(frozen=True)
class Listing:
    """The arrays and the global attributes of one file."""

    arrays: list[Array]
    attrs: Mapping[str, Any]
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # HDF5: each group's attributes


@dataclass(frozen=True)
class Codec:
    """How the chunks of an HDF5 dataset are compressed."""

    filter: int  # HDF5's number for it
    shuffled: bool
    dtype: str


@dataclass(frozen=True)
class OnlyChunk:
    """The place of an HDF5 dataset that is one compressed chunk. It can be read without the HDF5 library."""

    offset: int
    size: int
    codec: Codec


@dataclass(frozen=True)
class StoredVariable:
    """All that is needed to read one variable of one file."""

    file: FileStamp
    format: str
    path: str
    roles: tuple[str | None, ...]  # per axis; None marks an axis of length one that has no role
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    packing: Packing = field(default_factory=Packing)
    only_chunk: OnlyChunk | None = field(default=None, repr=False)
    versions: tuple[int, ...] = (0,)  # positions along expver, the preferred first
    parts: tuple[FileStamp, ...] = ()  # other files that hold its values
    # GRIB: (time, member, level, lead, n), with each field's `Place`: three numbers, and then the start
    # and the end of each span of its bytes.
    messages: np.ndarray | None = field(default=None, repr=False)
    # The JSON metadata of a Zarr array on a server, so that a job requests only chunks.
    zarr_metadata: str = ""
    # The versions of the chunks that a job reads, for a Zarr array on a server.
    chunk_versions: ChunkVersions | None = field(default=None, repr=False)
    table_settings: str = ""  # of a column: the source's `table` and `duplicates`, as JSON
    # If y and x are flattened into one last axis, with the role `cell`: their sizes, the outer one first. An
    # example is (("y", 181), ("x", 360)).
    plane: tuple[tuple[str, int], ...] = field(default=(), repr=False)
    # The axes along which it is read as the mean of a cell's two faces. They are as in `Variable.faces`.
    centred: tuple[tuple[str, int], ...] = ()
    is_rescaled: bool = False  # the config's `scale` or `offset` follows, so a read must not round to float32

    @cached_property
    def fingerprint(self) -> str:
        if self.chunk_versions:  # the chunks' versions identify the values, even if the array has since grown
            return digest([repr(replace(self, shape=())), self.chunk_versions])
        return flat_digest(repr(self), [self.messages])

    @property
    def zarr_node(self) -> dict[str, Any]:
        return json.loads(self.zarr_metadata) | {"shape": self.shape}

    def at_times(self, positions: np.ndarray) -> Self:
        """Return a copy that lists only the versions of the chunks that hold these time positions."""
        if not self.chunk_versions or "time" not in self.roles:
            return self
        axis = self.roles.index("time")
        wanted = np.unique(positions // object_shape(self.zarr_node)[axis])
        return replace(self, chunk_versions=self.chunk_versions.only(axis, wanted))

    @property
    def origin(self) -> FileStamp:
        """The user's input file. For a copy that gridshard made, that is the first of `parts`."""
        return self.parts[0] if self.format == "npy" else self.file

    @property
    def is_remote(self) -> bool:
        return is_url(self.file.path)

    def message_bytes(self, take: Mapping[str, np.ndarray]) -> int:
        """The size of the GRIB fields at these positions along each axis. It is 0 in any other format."""
        if self.messages is None:
            return 0
        places = self.messages[np.ix_(*(take[role] for role in ROLES[1:5]))]
        return int(places[..., 4::2].sum() - places[..., 3::2].sum())

    def size(self, role: str) -> int:
        return self.shape[self.roles.index(role)] if role in self.roles else dict(self.plane).get(role, 1)

    def chunk_length(self, role: str) -> int:
        """How many positions along an axis are read, wanted or not, to get one of them."""
        if role not in self.roles:
            return self.size(role)
        axis = self.roles.index(role)
        if self.chunks:
            return min(self.chunks[axis], self.shape[axis])
        interleaved = bool({"y", "x"} & set(self.roles[:axis]))
        return self.shape[axis] if interleaved else 1


@dataclass(frozen=True)
class Times:
    """A variable's times: seconds since 1970 if there is a calendar, else the file's numbers or a count."""

    values: np.ndarray
    calendar: str | None = None
    units: str | None = None  # the units of undated numbers; None if the file gives no numbers at all
    why_undated: str = ""
    intervals: np.ndarray | None = None  # (time, 2): each step's bounds, in seconds from its time
    valid: tuple[int, int] | None = None  # the first time with data and their end, if the file states those

    @property
    def valid_positions(self) -> np.ndarray:
        if self.valid is None:
            return np.arange(len(self.values))
        return np.flatnonzero((self.values >= self.valid[0]) & (self.values < self.valid[1]))


@dataclass(frozen=True)
class Layers:
    """The values along a level or lead axis. Leads with units are in seconds."""

    values: tuple[float | str, ...]
    units: str = ""
    # An incidental value, such as the 2 m of a screen temperature, is part of a channel's name only if the
    # files differ in it.
    incidental: bool = False
    positive: str = ""  # of levels: `up` or `down`, the way in which their numbers grow
    first: int = 0  # the position of the first value along the file's axis
    model: tuple[ModelLevel, ...] = ()  # one for each value, if these are model levels


@dataclass(frozen=True)
class Trait:
    """A property that may tell apart two variables with the same name, such as a chemical species.

    The kind says when a difference makes two variables. For `field`, it always does. For `origin`, which is
    the producer, it does if the two would be duplicates. For `period`, it does if they share a lead, and for
    `layer` if they share a level. A radar image's `lead` counts if it is a forecast's, or if two images have
    the same time.
    """

    kind: Literal["field", "origin", "period", "layer", "lead"]
    key: str
    value: str
    at: frozenset[float] = frozenset()  # the leads of a period, or the levels of a layer


@dataclass(frozen=True)
class Variable:
    name: str
    stored: StoredVariable
    grid: Grid
    quantity: Quantity = field(default_factory=Quantity)  # as far as its attributes tell
    time: Times | None = None
    members: tuple[float | str, ...] | None = None
    levels: Layers | None = None
    leads: Layers | None = None
    names: tuple[str, ...] | None = None  # the names of a bare array's channels
    auxiliary: bool = False  # a coordinate or the like: read only if asked for by name
    # (time, lead, 2): the period of each field, in seconds from its time. The first axis may have length 1.
    intervals: np.ndarray | None = field(default=None, compare=False)
    may_skip_time: bool = False  # if no period is stated, an amount may still cover less than a step
    flags: tuple[float, ...] = ()  # its `flag_values`, which are its classes or else mark missing cells
    notes: tuple[str, ...] = ()  # warnings, given if the variable is used
    traits: tuple[Trait, ...] = ()
    full_name: str = ""  # used instead of the stored path, if that does not identify the field
    # Its name before a suffix was added, such as `tp` for `tp_over1h`. Empty if another field kept that name.
    shared_name: str = ""
    long_name: str = ""
    attribute_date: int | None = None  # the date in its file's global attributes
    # The roles of its staggered axes, each with how many more faces than cells there are: 1 or -1.
    faces: tuple[tuple[str, int], ...] = ()

    @property
    def units(self) -> str:
        return self.quantity.units

    @property
    def path(self) -> str:
        """The name to use if variables in other groups, or on other types of level, have the same name."""
        return self.full_name or self.stored.path

    def answers_to(self, name: str) -> bool:
        shared = (self.shared_name, self.stored.path) if self.shared_name else ()
        return name == self.name or name.lstrip("/") in (self.path, *shared)


@dataclass(frozen=True)
class Header:
    file: FileStamp
    variables: tuple[Variable, ...]
    # Why each of these gridded arrays cannot be read.
    unusable: Mapping[str, str] = field(default_factory=dict)
    others: tuple[str, ...] = ()  # the arrays that lie on no grid
    skipped: tuple[str, ...] = ()  # GRIB: variables that are left out, since the source has no use for them
    axis_names: frozenset[str] = frozenset()  # the names that `axes` may use; needed only if it is set
    recorded: str = ""  # what an export of gridshard's says of its channels, as JSON
    gaps: tuple[int, ...] = ()  # the times on its axis for which it holds no values
    advice: Mapping[str, Any] = field(default_factory=dict)  # source keys that the file is best read with
    scanned_parts: tuple[FileStamp, ...] = ()  # of a store on a server: the metadata and coordinates read
    # For each field of a reanalysis that is dated by valid time: (message, 2), each message's valid time and
    # forecast start.
    forecast_times: Mapping[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    lacks_parts: bool = False  # an array needs a missing file or HDF5 filter, so scan again next time
    has_empty_totals: bool = False  # GRIB: totals at lead 0 were left out, so it may have no variable
