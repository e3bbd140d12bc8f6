"""A Series whose values lie in files, and which part of which file holds each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gridshard.digest import fields_digest, flat_digest
from gridshard.grids.grid import Grid
from gridshard.quantities.periods import Span
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import FORMATS
from gridshard.sources.series import Channel, Chunking, FrameReader, Series
from gridshard.sources.stamp import FileStamp


@dataclass(frozen=True)
class FileSlice:
    """One variable of one file.

    `take` indexes the file's axes. `steps`, `members` and `channels` say where those values go in the series.
    """

    stored: StoredVariable
    take: dict[str, np.ndarray]  # time, member, level, lead, y, x
    steps: np.ndarray | None  # ascending; None is every step
    members: np.ndarray | None  # ascending; None is every member
    channels: np.ndarray  # (level, lead); -1 is unused
    scale: tuple[float, ...] = ()  # the config's scale factor per channel; empty if it sets none
    offset: tuple[float, ...] = ()  # the config's offset per channel; empty whenever `scale` is
    stations: np.ndarray | None = None  # where its points go along x, if files may each have other stations

    @property
    def fingerprint(self) -> str:
        text = f"{self.stored.fingerprint}{self.scale}{self.offset}"
        places = [self.steps, self.members, self.channels, self.stations]
        return flat_digest(text, [*self.take.values(), *places])

    @property
    def unwanted_values(self) -> int:
        """For one member at one step: how many values are decoded only since they share the wanted chunks."""
        stored, decoded, wanted = self.stored, 1, 1
        for role in ("level", "lead", "y", "x") if stored.chunks else ():
            take, side, size = self.take[role], stored.chunk_length(role), stored.size(role)
            wanted *= len(take)
            if side > 1 and len(take) < size:
                decoded *= int(np.minimum(side, size - np.unique(take // side) * side).sum())
            else:
                decoded *= len(take)
        return max(0, decoded - wanted)

    def with_cells(self, rows: np.ndarray, cols: np.ndarray) -> Self:
        """Keep only these rows and columns of the series. A slice of stations may be left with none."""
        stations = None
        if self.stations is not None:
            _, own, stations = np.intersect1d(self.stations, cols, return_indices=True)
            cols = own
        take = self.take | {"y": self.take["y"][rows], "x": self.take["x"][cols]}
        return replace(self, take=take, stations=stations)

    def with_layers(self, levels: np.ndarray, leads: np.ndarray) -> Self:
        """Keep only these levels and leads, given as positions among those that the slice takes."""
        kept = (levels[:, None] * self.channels.shape[1] + leads).ravel().tolist() if self.scale else []
        return replace(
            self,
            take=self.take | {"level": self.take["level"][levels], "lead": self.take["lead"][leads]},
            channels=self.channels[np.ix_(levels, leads)],
            scale=tuple(self.scale[n] for n in kept),
            offset=tuple(self.offset[n] for n in kept),
        )


@dataclass(frozen=True)
class FileSeries(Series):
    channels: tuple[Channel, ...]
    grid: Grid
    times: np.ndarray
    follows: np.ndarray
    present: np.ndarray
    slices: tuple[FileSlice, ...]  # where two hold the same values, the later wins
    calendar: str | None = None
    step: int | None = None
    constant: bool = False
    why_undated: str = ""
    span: Span | None = None
    members: tuple[float | str, ...] = ()
    refuses_conflicts: bool = False  # two slices may hold one station's value only if they agree on it

    @cached_property
    def fingerprint(self) -> str:
        return fields_digest(self)

    @cached_property
    def decoded_frame_bytes(self) -> int:
        """The bytes decoded per frame. Reading one level or a crop still decodes whole chunks.

        The first file of each channel is taken to be typical.
        """
        counted, unwanted = {-1}, 0
        for part in self.slices:
            if len(counted) > len(self.channels):
                break
            if not counted.issuperset(channels := part.channels.ravel().tolist()):
                counted.update(channels)
                unwanted += part.unwanted_values
        return self.frame_bytes + 4 * unwanted

    @cached_property
    def chunking(self) -> Chunking:
        joined = np.zeros(len(self.channels) + 1, bool)
        steps, frames, formats = 1, 1, set()
        for part in self.slices:
            stored = part.stored
            steps = max(steps, stored.chunk_length("time"))
            frames = max(frames, stored.chunk_length("time") * stored.chunk_length("member"))
            formats.add(stored.format)
            if stored.chunk_length("level") > 1 or stored.chunk_length("lead") > 1:
                used = part.channels[part.channels >= 0]
                joined[used.min() + 1 : used.max() + 1] = True
        return Chunking(
            steps,
            frames,
            frozenset(np.flatnonzero(joined).tolist()),
            thread_safe=all(FORMATS[name].thread_safe for name in formats),
            uses_netcdf_library="netcdf3" in formats,
            remote=any(part.stored.is_remote for part in self.slices),
            # The rest of the chunks, as they are stored and as they are decoded.
            working_bytes=2 * frames * (self.decoded_frame_bytes - self.frame_bytes),
        )

    def open(self) -> FrameReader:
        from gridshard.sources.files.reader import FileReader  # imported late: it imports this module

        return FileReader(self)

    def input_files(self) -> list[FileStamp]:
        return list(
            dict.fromkeys(file for part in self.slices for file in (part.stored.origin, *part.stored.parts))
        )

    def opened_paths(self) -> set[str]:
        return {part.stored.file.path for part in self.slices}

    def steps_by_file(self) -> list[tuple[str, np.ndarray]]:
        return [(part.stored.origin.path, part.steps) for part in self.slices if part.steps is not None]

    @cached_property
    def _step_ranges(self) -> np.ndarray:
        ends = [
            (0, len(self)) if part.steps is None else (part.steps[0], part.steps[-1]) for part in self.slices
        ]
        return np.array(ends, np.int64).reshape(-1, 2)

    def slices_between(self, first: int, last: int) -> list[int]:
        return np.flatnonzero((self._step_ranges[:, 0] <= last) & (self._step_ranges[:, 1] >= first)).tolist()

    def select(self, steps: np.ndarray) -> Self:
        bounds = np.array([steps[0], steps[-1] + 1])
        places = np.full(bounds[1] - bounds[0], -1)
        places[steps - bounds[0]] = np.arange(len(steps))
        slices = []
        # Slices that shared a time array still share one. With a file per station, copies of it would take
        # more memory than the values.
        selected: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        for file_slice in (self.slices[n] for n in self.slices_between(steps[0], steps[-1])):
            if file_slice.steps is not None:
                if (key := (id(file_slice.steps), id(file_slice.take["time"]))) not in selected:
                    at = file_slice.steps.searchsorted(bounds)
                    there = places[file_slice.steps[at[0] : at[1]] - bounds[0]]
                    here = np.flatnonzero(there >= 0)
                    selected[key] = file_slice.take["time"][at[0] + here], there[here]
                times, own_steps = selected[key]
                if not len(times):
                    continue
                take = file_slice.take | {"time": times}
                file_slice = FileSlice(
                    file_slice.stored.at_times(times),
                    take,
                    own_steps,
                    file_slice.members,
                    file_slice.channels,
                    file_slice.scale,
                    file_slice.offset,
                    file_slice.stations,
                )
            slices.append(file_slice)
        present = self.present[steps]
        members = np.flatnonzero(present.any(0))[-1] + 1
        return replace(
            self,
            times=self.times[steps],
            follows=self.follows[steps] & np.r_[False, np.diff(steps) == 1],
            present=present[:, :members],
            slices=tuple(slices),
            step=None,
            why_undated="",
            members=(),
        )

    def with_channels(self, chosen: Sequence[int]) -> Self:
        if list(chosen) == list(range(len(self.channels))):
            return self
        renumbered = np.full(len(self.channels) + 1, -1)  # the extra last entry maps -1 to -1
        renumbered[list(chosen)] = np.arange(len(chosen))
        slices = []
        for file_slice in self.slices:
            channels = renumbered[file_slice.channels]
            levels, leads = (np.flatnonzero((channels >= 0).any(axis)) for axis in (1, 0))
            if len(levels):
                slices.append(replace(file_slice, channels=channels).with_layers(levels, leads))
        return replace(self, channels=tuple(self.channels[n] for n in chosen), slices=tuple(slices))

    def with_cells(self, rows: np.ndarray, cols: np.ndarray) -> Self:
        """Keep only these rows and columns, in this order."""
        slices = (part.with_cells(rows, cols) for part in self.slices)
        kept = tuple(part for part in slices if len(part.take["x"]))
        return replace(self, grid=self.grid.take(rows, cols), slices=kept)

    def file_holding(self, step: int, member: int, channel: int) -> str | None:
        for file_slice in (self.slices[n] for n in reversed(self.slices_between(step, step))):
            steps = file_slice.steps  # ascending, and perhaps a million
            if steps is not None:
                steps = steps[np.searchsorted(steps, step) :][:1]
            wanted = zip(
                (step, member, channel), (steps, file_slice.members, file_slice.channels), strict=True
            )
            if all(held is None or value in held for value, held in wanted):
                return file_slice.stored.origin.path
        return None
