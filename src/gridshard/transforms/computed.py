"""The Series that every transform makes: some parents, and formulas over their channels.

A parent gives each of its channels under its name, either step by step or folded over a window of steps.
A formula makes a new array from earlier ones. Each channel of the series is one of all these arrays.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gridshard import limits
from gridshard.digest import fields_digest
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.quantities.periods import Span
from gridshard.quantities.quantity import Quantity
from gridshard.sources.series import Channel, Chunking, FrameReader, Series
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.sources.stamp import FileStamp
from gridshard.transforms.parts import Formula, Operation, Parent

NO_FILE = "its transforms"  # what holds a channel that is made from none


@dataclass(frozen=True)
class Computed(Series):
    channels: tuple[Channel, ...]
    grid: Grid
    times: np.ndarray
    follows: np.ndarray
    present: np.ndarray
    calendar: str | None
    step: int | None
    constant: bool
    why_undated: str
    span: Span | None
    members: tuple[float | str, ...]
    parents: tuple[Parent, ...]  # their channels' names differ
    formulas: tuple[Formula, ...]
    outputs: tuple[str, ...]  # per channel: the name of a parent's channel, or the key of a formula

    @classmethod
    def over(
        cls,
        series: Series,
        made: Sequence[tuple[Channel, str | Formula]],
        parents: Sequence[Parent] | None = None,
        earlier: Sequence[Formula] = (),
        **changes: Any,
    ) -> Self:
        """Make a series of the channels in `made`, which is like `series` but for `changes`.

        By default `series` is the only parent. `earlier` has the formulas that others need, in order.
        """
        _check_channels([channel for channel, _ in made])
        kept = {key: getattr(series, key) for key in Series.__annotations__} | changes
        kept["channels"] = tuple(channel for channel, _ in made)
        formulas = [*earlier, *(output for _, output in made if isinstance(output, Formula))]
        whole = cls(
            **kept,
            parents=tuple(
                parent.trimmed() for parent in parents or [Parent.at(series, np.arange(len(series)))]
            ),
            formulas=tuple({formula.key: formula for formula in formulas}.values()),
            outputs=tuple(output.key if isinstance(output, Formula) else output for _, output in made),
        )
        if whole.frame_bytes > limits.FRAME_BYTES:
            raise GridshardError("one step would be over 16 GiB. Take fewer channels, or a coarser grid.")
        return whole.with_channels(range(len(made)))

    @classmethod
    def of_each_channel(cls, series: Series, operation: Operation, grid: Grid) -> Self:
        return cls.averaging(series, lambda _: operation, grid)

    @classmethod
    def averaging(cls, series: Series, operation: Callable[[Quantity], Operation], grid: Grid) -> Self:
        """As `of_each_channel`, where each channel's quantity decides the operation."""
        made_for = functools.cache(operation)
        made = [
            (channel, Formula(made_for(channel.quantity.for_averaging), (channel.name,)))
            for channel in series.channels
        ]
        return cls.over(series, made, grid=grid)

    @cached_property
    def fingerprint(self) -> str:
        return fields_digest(self)

    def select(self, steps: np.ndarray) -> Self:
        present = self.present[steps]
        return replace(
            self,
            times=self.times[steps],
            follows=self.follows[steps] & np.r_[False, np.diff(steps) == 1],
            present=present[:, : np.flatnonzero(present.any(0))[-1] + 1],
            parents=tuple(parent.select(steps) for parent in self.parents),
            step=None,
            why_undated="",
            members=(),
        )

    def with_channels(self, chosen: Sequence[int]) -> Self:
        outputs = tuple(self.outputs[n] for n in chosen)
        needed, formulas = set(outputs), []
        for formula in reversed(self.formulas):
            if formula.key in needed:
                needed.update(formula.inputs)
                formulas.append(formula)
        parents = []
        for parent in self.parents:
            if own := [n for n, channel in enumerate(parent.series.channels) if channel.name in needed]:
                parents.append(replace(parent, series=parent.series.with_channels(own)))
        channels = tuple(self.channels[n] for n in chosen)
        return replace(
            self, channels=channels, parents=tuple(parents), formulas=tuple(formulas[::-1]), outputs=outputs
        )

    def open(self) -> FrameReader:
        from gridshard.transforms import reader  # imported late: it imports this module

        return reader.GroupReader(self) if self.groups else reader.ComputedReader(self)

    @cached_property
    def groups(self) -> list[list[int]]:
        """Channels that can be computed apart from the others, so that a large step is never held whole.

        Empty if the step is small, or a reader must keep what it has decoded for the next step.
        """
        if self.decoded_frame_bytes <= 2 * SLAB_BYTES or self._reads_in_order:
            return []
        linked = {n: {n} for n in range(len(self.channels))}
        for users in self._users_of_chunks():
            together = set().union(*(linked[n] for n in users))
            linked |= dict.fromkeys(together, together)
        least = SLAB_BYTES * len(self.channels) / self.decoded_frame_bytes
        groups: list[list[int]] = []
        for own in (sorted(group) for n, group in linked.items() if n == min(group)):
            if groups and len(groups[-1]) < least:
                groups[-1] += own
            else:
                groups.append(own)
        return groups if len(groups) > 1 else []

    @cached_property
    def _reads_in_order(self) -> bool:
        """A step that two windows share, like a chunk of several, is decoded once only by one reader."""
        return any(parent.series.chunking.frames > 1 or parent.overlaps for parent in self.parents)

    @cached_property
    def decoded_frame_bytes(self) -> int:
        decoded = (parent.series.decoded_frame_bytes * parent.frames_per_frame for parent in self.parents)
        return max(self.frame_bytes, sum(decoded))

    @cached_property
    def chunking(self) -> Chunking:
        own = [parent.series.chunking for parent in self.parents]
        steps = (
            -(-parent.series.chunking.steps // int(np.diff(parent.windows).max())) for parent in self.parents
        )
        return Chunking(
            steps=max(steps, default=1),
            frames=1 + self._reads_in_order,
            joined_channels=frozenset(
                n for users in self._users_of_chunks() for n in range(users[0] + 1, users[-1] + 1)
            ),
            thread_safe=all(chunking.thread_safe for chunking in own),
            uses_netcdf_library=any(chunking.uses_netcdf_library for chunking in own),
            remote=any(chunking.remote for chunking in own),
            working_bytes=self._working_bytes(),
        )

    @cached_property
    def ingredients(self) -> dict[str, list[str]]:
        """For each array, the parents' channels that it is made from."""
        found = {
            channel.name: [channel.name] for parent in self.parents for channel in parent.series.channels
        }
        for formula in self.formulas:
            found[formula.key] = list(dict.fromkeys(name for key in formula.inputs for name in found[key]))
        return found

    @cached_property
    def _chunks(self) -> list[set[str]]:
        """For each channel, the chunks of the files that it needs. A chunk is named by its first channel."""
        needs: dict[str, set[str]] = {}
        for parent in self.parents:
            series = parent.series
            for n, channel in enumerate(series.channels):
                if parent.is_shared:
                    needs[channel.name] = set()
                elif isinstance(series, Computed):
                    needs[channel.name] = series._chunks[n]
                elif n in series.chunking.joined_channels:
                    needs[channel.name] = needs[series.channels[n - 1].name]
                else:
                    needs[channel.name] = {channel.name}
        return [set().union(*(needs[name] for name in self.ingredients[key])) for key in self.outputs]

    def _users_of_chunks(self) -> list[list[int]]:
        """For each chunk, the channels that need it. They are best computed together."""
        users: dict[str, list[int]] = {}
        for n, chunks in enumerate(self._chunks):
            for chunk in chunks:
                users.setdefault(chunk, []).append(n)
        return list(users.values())

    def _working_bytes(self) -> int:
        chunks = [len(set().union(*(self._chunks[n] for n in own))) for own in self.groups]
        share = max(chunks) / max(1, len(self._users_of_chunks())) if chunks else 1
        plane = max(min(SLAB_BYTES, len(self) * self.step_bytes), self.frame_bytes) // len(self.channels)
        total = len(self.formulas) * plane + sum({formula.operation.held_bytes for formula in self.formulas})
        for parent in self.parents:
            series = parent.series
            slab = min(SLAB_BYTES, len(series) * series.step_bytes)
            frames = max(series.chunking.frames, len(parent.members_for(range(1))))
            slab = max(slab, int((1 if parent.is_shared else share) * frames * series.frame_bytes))
            slab += series.step_bytes * parent.overlaps
            # As stored and as decoded, and in float64: a channel for a formula, and all of it for a fold,
            # which also holds the frames that it adds at once.
            total += (7 if parent.fold else 3) * slab + 6 * max(slab, series.frame_bytes) // len(
                series.channels
            )
            total += series.chunking.working_bytes
        return total

    def input_files(self) -> list[FileStamp]:
        return list(dict.fromkeys(file for parent in self.parents for file in parent.series.input_files()))

    def opened_paths(self) -> set[str]:
        fitted = {formula.operation.fitted.path for formula in self.formulas if formula.operation.fitted}
        return fitted.union(*(parent.series.opened_paths() for parent in self.parents))

    def steps_by_file(self) -> list[tuple[str, np.ndarray]]:
        found = []
        for parent in self.parents:
            first, end = parent.windows.T
            for path, steps in parent.series.steps_by_file():
                found.append(
                    (path, np.flatnonzero(np.searchsorted(steps, first) < np.searchsorted(steps, end)))
                )
        return found

    def file_holding(self, step: int, member: int, channel: int) -> str | None:
        names, files = self.ingredients[self.outputs[channel]], []
        for parent in self.parents:
            for n, parent_channel in enumerate(parent.series.channels):
                for own in range(*parent.windows[step]) if parent_channel.name in names else ():
                    members = parent.members_for(range(member, member + 1))
                    files += [parent.series.file_holding(own, one, n) for one in members]
        if None in files:
            return None
        return ", ".join(list(dict.fromkeys(map(str, files)))[:3]) or NO_FILE


def input_period(series: Series, step: int, channel: int) -> tuple[int, int]:
    """The times of the first and the last step of the files that a step is made from."""
    times: list[int] = []
    for parent in series.parents if isinstance(series, Computed) else ():
        assert isinstance(series, Computed)
        names, (first, end) = series.ingredients[series.outputs[channel]], parent.windows[step]
        for n, parent_channel in enumerate(parent.series.channels):
            if parent_channel.name in names and not parent.series.constant:
                times += [*input_period(parent.series, first, n), *input_period(parent.series, end - 1, n)]
    times = times or [int(series.times[step])]
    return min(times), max(times)


def origins(series: Series) -> list[Series]:
    """The series that a chain starts from, each with only the channels that it needs."""
    if not isinstance(series, Computed):
        return [series]
    return [origin for parent in series.parents for origin in origins(parent.series)]


def _check_channels(channels: Sequence[Channel]) -> None:
    if len(channels) > limits.CHANNELS:
        raise GridshardError(f"it would have more than {limits.CHANNELS:,} channels. `select` fewer first.")
    for name, count in Counter(channel.name for channel in channels).items():
        if count > 1:
            raise GridshardError(f"two channels would be named '{name}'. `rename` one, or `select` only one.")
