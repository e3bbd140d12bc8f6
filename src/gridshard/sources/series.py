"""A Series: what a source holds, and which piece of which file holds each part of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gridshard.digest import fields_digest, flat_digest
from gridshard.errors import GridshardError, unknown
from gridshard.sources.grid import Grid
from gridshard.sources.header import Stored
from gridshard.sources.stamp import Stamp


@dataclass(frozen=True)
class Channel:
    name: str
    variable: str
    units: str = ""
    level: str | None = None
    lead: float | None = None  # seconds, where the file gives units
    lead_units: str = ""
    level_units: str = ""
    converted: bool = False  # by `scale` or `offset`, to units that the config does not state


def check_names(key: str, names: Iterable[str], channels: Iterable[Channel]) -> None:
    """Each name under a config key must be a variable or a channel."""
    known = dict.fromkeys(name for each in channels for name in (each.variable, each.name))
    for name in names:
        if name not in known:
            raise unknown(f"variable in `{key}`,", name, known)


@dataclass(frozen=True)
class Piece:
    """One variable of one file. `take` indexes the file's axes; the rest says where that goes."""

    stored: Stored
    take: dict[str, np.ndarray]  # time, member, level, lead, y, x
    steps: np.ndarray | None  # ascending; None is every step
    members: np.ndarray | None  # ascending; None is every member
    channels: np.ndarray  # (level, lead); -1 is unused
    scale: tuple[float, ...] = ()  # the user's, a channel; both are empty if there is none
    offset: tuple[float, ...] = ()

    @property
    def fingerprint(self) -> str:
        text = f"{self.stored.fingerprint}{self.scale}{self.offset}"
        return flat_digest(text, [*self.take.values(), self.steps, self.members, self.channels])

    def with_layers(self, levels: np.ndarray, leads: np.ndarray) -> Self:
        """Only these positions among the levels and leads that it takes."""
        kept = (levels[:, None] * self.channels.shape[1] + leads).ravel().tolist() if self.scale else []
        return replace(
            self,
            take=self.take | {"level": self.take["level"][levels], "lead": self.take["lead"][leads]},
            channels=self.channels[np.ix_(levels, leads)],
            scale=tuple(self.scale[n] for n in kept),
            offset=tuple(self.offset[n] for n in kept),
        )


@dataclass(frozen=True)
class Series:
    channels: tuple[Channel, ...]
    grid: Grid
    times: np.ndarray  # seconds since 1970; positions in the source if there is no calendar
    follows: np.ndarray  # (time,): no gap lies before this step
    present: np.ndarray  # (time, member): which members a step has
    pieces: tuple[Piece, ...]  # where two hold the same values, the later wins
    calendar: str | None = None
    step: int | None = None  # the usual one, in seconds
    constant: bool = False
    why_undated: str = ""
    end_stamped: bool = False
    members: tuple[float | str, ...] = ()  # as the files label them

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def fingerprint(self) -> str:
        return fields_digest(self)

    @property
    def frame_bytes(self) -> int:
        """Of one member at one step."""
        return 4 * len(self.channels) * self.grid.shape[0] * self.grid.shape[1]

    @property
    def step_bytes(self) -> int:
        return self.frame_bytes * self.present.shape[1]

    @property
    def files(self) -> list[Stamp]:
        return list(
            dict.fromkeys(file for each in self.pieces for file in (each.stored.origin, *each.stored.parts))
        )

    def when(self, step: int) -> str:
        from gridshard.sources.calendars import time_text  # it brings pydantic, which small jobs do without

        return time_text(self.times[step], self.calendar)

    def dated(self, purpose: str) -> str:
        """The calendar, for something that cannot do without."""
        if self.calendar is None:
            raise GridshardError(f"{purpose} needs dates, but {self.why_undated}.")
        return self.calendar

    def channels_named(self, names: Sequence[str]) -> list[int]:
        """Each name is a channel, or a variable with all its channels."""
        found: list[int] = []
        for name in names:
            exact = [n for n, each in enumerate(self.channels) if each.name == name]
            matching = exact or [n for n, each in enumerate(self.channels) if each.variable == name]
            if not matching:
                known = [each.variable for each in self.channels] + [each.name for each in self.channels]
                raise unknown("channel", name, dict.fromkeys(known))
            found += matching
        return list(dict.fromkeys(found))

    @cached_property
    def _reach(self) -> np.ndarray:
        ends = [
            (0, len(self)) if each.steps is None else (each.steps[0], each.steps[-1]) for each in self.pieces
        ]
        return np.array(ends, np.int64).reshape(-1, 2)

    def pieces_between(self, first: int, last: int) -> list[int]:
        return np.flatnonzero((self._reach[:, 0] <= last) & (self._reach[:, 1] >= first)).tolist()

    def select(self, steps: np.ndarray) -> Self:
        """Ascending `steps` alone. Nothing in the result tells of other steps, so their files may change."""
        bounds = np.array([steps[0], steps[-1] + 1])
        places = np.full(bounds[1] - bounds[0], -1)
        places[steps - bounds[0]] = np.arange(len(steps))
        pieces = []
        for piece in (self.pieces[n] for n in self.pieces_between(steps[0], steps[-1])):
            if piece.steps is not None:
                at = piece.steps.searchsorted(bounds)
                there = places[piece.steps[at[0] : at[1]] - bounds[0]]
                if not len(here := np.flatnonzero(there >= 0)):
                    continue
                take = piece.take | {"time": piece.take["time"][at[0] + here]}
                piece = Piece(
                    piece.stored, take, there[here], piece.members, piece.channels, piece.scale, piece.offset
                )
            pieces.append(piece)
        present = self.present[steps]
        members = np.flatnonzero(present.any(0))[-1] + 1
        return replace(
            self,
            times=self.times[steps],
            follows=self.follows[steps] & np.r_[False, np.diff(steps) == 1],
            present=present[:, :members],
            pieces=tuple(pieces),
            step=None,
            why_undated="",
            end_stamped=False,
            members=(),
        )

    def with_channels(self, chosen: Sequence[int]) -> Self:
        if list(chosen) == list(range(len(self.channels))):
            return self
        renumbered = np.full(len(self.channels) + 1, -1)  # the extra one keeps -1 as it is
        renumbered[list(chosen)] = np.arange(len(chosen))
        pieces = []
        for piece in self.pieces:
            channels = renumbered[piece.channels]
            levels, leads = (np.flatnonzero((channels >= 0).any(axis)) for axis in (1, 0))
            if len(levels):
                pieces.append(replace(piece, channels=channels).with_layers(levels, leads))
        return replace(self, channels=tuple(self.channels[n] for n in chosen), pieces=tuple(pieces))

    def file_holding(self, step: int, member: int, channel: int) -> str | None:
        for piece in (self.pieces[n] for n in reversed(self.pieces_between(step, step))):
            wanted = zip((step, member, channel), (piece.steps, piece.members, piece.channels), strict=True)
            if all(held is None or value in held for value, held in wanted):
                return piece.stored.origin.path
        return None
