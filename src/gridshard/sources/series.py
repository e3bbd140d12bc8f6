"""The Series protocol: all that statistics, sampling and the store know of a source."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Self, TypeVar, get_args

import numpy as np

from gridshard.errors import GridshardError, unknown
from gridshard.grids.grid import Grid
from gridshard.quantities.levels import ModelLevel, level_scale
from gridshard.quantities.periods import Span
from gridshard.quantities.quantity import Quantity
from gridshard.sources.stamp import FileStamp

Value = TypeVar("Value")
# A forcing or a climatology varies `with_time` alone, so it is known at any step of a forecast.
Varies = Literal["with_weather", "with_time", "never"]


@dataclass(frozen=True)
class Channel:
    name: str
    variable: str
    quantity: Quantity = field(default_factory=Quantity)
    level: str | None = None
    lead: float | None = None  # seconds, where the file gives units
    lead_units: str = ""
    level_units: str = ""
    level_positive: str = ""  # CF's: `up` or `down`, the way in which its levels' numbers grow
    long_name: str = ""
    model_level: ModelLevel | None = None  # if its level follows the ground
    is_centred: bool = False  # its files have it on the faces of the cells
    is_for_levels: bool = (
        False  # a field such as the surface pressure, read only because `to_levels` needs it
    )
    lone_level: str = ""  # a single level that is left out of the name, such as the 10 m of a wind
    file_units: str = ""  # before the config's `scale`, `offset` and `units`
    flags_are_missing: bool = False  # its files' `flag_values` mark missing cells among measurements
    # These change no value, so they are no part of a fingerprint.
    varies: Varies = field(default="with_weather", compare=False)
    missing: str = field(default="error", compare=False)  # what a sample does about a missing value
    # The variable's name in the files, if its values still have to be searched for an undeclared fill value
    # such as -999. Otherwise it is empty.
    unchecked: str = field(default="", compare=False)

    @property
    def units(self) -> str:
        return self.quantity.units

    def having(self, **changes: Any) -> Self:
        """With these attributes of its quantity changed."""
        return replace(self, quantity=replace(self.quantity, **changes))

    def setting(self, by_name: Mapping[str, Value], default: Value) -> Value:
        """Its entry in a mapping of the config, which may name the channel or its whole variable."""
        return by_name.get(self.name, by_name.get(self.variable, default))

    def level_in(self, units: str) -> str | None:
        """Its level as a channel with these `level_units` names it: 85000 in Pa is `850` in hPa."""
        scale = level_scale(self.level_units, units)
        return self.level if self.level is None or scale == 1 else f"{float(self.level) * scale:g}"

    @property
    def lead_text(self) -> str | None:
        """The part of its name that stands for its lead, such as `24h`."""
        before = "_".join(filter(None, [self.variable, self.level]))
        return self.name[len(before) + 1 :] or None


def grouped(channels: Iterable[Channel], key: Callable[[Channel], Value]) -> dict[Value, list[Channel]]:
    """The groups come in the order of their first channels."""
    groups: dict[Value, list[Channel]] = {}
    for channel in channels:
        groups.setdefault(key(channel), []).append(channel)
    return groups


def most_lenient(channels: Iterable[Channel]) -> str:
    """The `missing` of a channel that is computed from these."""
    return min(
        (channel.missing for channel in channels), key=("fill", "skip", "error").index, default="error"
    )


def most_varying(channels: Iterable[Channel]) -> Varies:
    """The `varies` of a channel that is computed from these."""
    return min((channel.varies for channel in channels), key=get_args(Varies).index, default="never")


def check_names(key: str, names: Iterable[str], channels: Iterable[Channel]) -> None:
    """Refuse any name under the config key `key` that is neither a variable nor a channel."""
    known = dict.fromkeys(name for channel in channels for name in (channel.variable, channel.name))
    for name in names:
        if name not in known:
            raise unknown(f"variable in `{key}`,", name, known)


@dataclass(frozen=True)
class Chunking:
    """Which values are decoded together. It decides how to divide the reading, and changes no value."""

    steps: int = 1  # the most steps in one chunk
    frames: int = 1  # the most steps times members in one chunk
    joined_channels: frozenset[int] = frozenset()  # these share a chunk with the channel before them
    thread_safe: bool = True  # several threads may each have a reader open
    uses_netcdf_library: bool = False  # reading calls netCDF's C library, which xarray may be using too
    remote: bool = False  # it comes from servers, so reading is mostly waiting
    working_bytes: int = 0  # the memory that a reader needs beside the values that it returns


class FrameReader(Protocol):
    """Reads a Series for one thread. When it is read in time order, it decodes each chunk once."""

    def read(self, steps: range, members: range) -> np.ndarray:
        """Return float32 (time, member, channel, y, x). Do not write to it. Non-finite values are missing."""

    def close(self) -> None: ...


class Series(Protocol):
    """Float32 (time, member, channel, y, x) in physical units, which are read on demand.

    A Series is immutable and can be pickled, since a job gets the part that it reads in its spec.
    Subclass this protocol to inherit the methods that are not abstract.
    """

    channels: tuple[Channel, ...]
    grid: Grid
    times: np.ndarray  # seconds since 1970; positions in the source if there is no calendar
    follows: np.ndarray  # whether each step follows the one before it without a gap
    present: np.ndarray  # (time, member): which members a step has
    calendar: str | None
    step: int | None  # the usual time between steps, in seconds
    constant: bool  # its one step holds at every time
    why_undated: str  # why there is no calendar, for messages
    span: Span | None  # where each step's interval lies around its time, if it has time bounds
    members: tuple[float | str, ...]  # as the files label them

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes whenever any value could."""

    @property
    @abstractmethod
    def chunking(self) -> Chunking: ...

    @abstractmethod
    def open(self) -> FrameReader: ...

    @abstractmethod
    def select(self, steps: np.ndarray) -> Self:
        """Keep only these ascending steps. The result's fingerprint does not depend on any other step."""

    @abstractmethod
    def with_channels(self, chosen: Sequence[int]) -> Self:
        """Keep only these channels, in this order."""

    @abstractmethod
    def input_files(self) -> list[FileStamp]:
        """The user's files that the values come from."""

    @abstractmethod
    def opened_paths(self) -> set[str]:
        """The files that a reader opens. Some may be intermediates, which a job has to write first."""

    @abstractmethod
    def steps_by_file(self) -> list[tuple[str, np.ndarray]]:
        """The path of each input file that has steps, with those steps. A path may occur several times."""

    @abstractmethod
    def file_holding(self, step: int, member: int, channel: int) -> str | None:
        """The input file to name in a message about this field, or None if no file holds it."""

    def described_as(self, channels: Iterable[Channel]) -> Self:
        """The same values, with another description of each channel. The names must stay."""
        return replace(self, channels=tuple(channels))  # type: ignore[type-var]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def middles(self) -> np.ndarray:
        """The times that decide which split, day and month each step belongs to."""
        return self.span.middles(self.times) if self.span else self.times

    @property
    def frame_bytes(self) -> int:
        """The size of all channels of one member at one step."""
        return 4 * len(self.channels) * self.grid.shape[0] * self.grid.shape[1]

    @property
    def step_bytes(self) -> int:
        return self.frame_bytes * self.present.shape[1]

    @property
    def decoded_frame_bytes(self) -> int:
        """How much input is decoded to make one frame. It sets the size of a job, and of a read."""
        return self.frame_bytes

    @property
    def decoded_step_bytes(self) -> int:
        return self.decoded_frame_bytes * self.present.shape[1]

    def when(self, step: int) -> str:
        # Imported late: it loads pydantic, which small jobs do not need.
        from gridshard.sources.calendars import time_text

        return time_text(self.times[step], self.calendar)

    def dated(self, purpose: str) -> str:
        """Return the calendar. If there is none, raise an error that says that `purpose` needs dates."""
        if self.calendar is None:
            raise GridshardError(f"{purpose} needs dates, but the source has none: {self.why_undated}.")
        return self.calendar

    def channels_named(self, names: Sequence[str]) -> list[int]:
        """Return the positions of these channels. A variable's name stands for all its channels."""
        found: list[int] = []
        for name in names:
            exact = [n for n, channel in enumerate(self.channels) if channel.name == name]
            matching = exact or [n for n, channel in enumerate(self.channels) if channel.variable == name]
            if not matching:
                known = [channel.variable for channel in self.channels] + [
                    channel.name for channel in self.channels
                ]
                raise unknown("channel", name, dict.fromkeys(known))
            found += matching
        return list(dict.fromkeys(found))
