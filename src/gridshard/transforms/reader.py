"""Reading a Computed series.

Along a chain, channels travel as separate arrays, so that a transform copies none that it leaves alone.
"""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from gridshard.sources.slabs import slab_size
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Parent, Steps

Arrays = dict[str, np.ndarray]  # by name


class ComputedReader:
    """The FrameReader of a Computed series."""

    def __init__(self, series: Computed) -> None:
        self._series = series
        self._parents = [_ParentReader(parent) for parent in series.parents]

    def close(self) -> None:
        for reader in self._parents:
            reader.close()

    def read(self, steps: range, members: range) -> np.ndarray:
        series = self._series
        values = np.empty((len(steps), len(members), len(series.channels), *series.grid.shape), np.float32)
        most_steps, most_members = slab_size(series)
        for t in range(0, len(steps), most_steps):
            for m in range(0, len(members), most_members):
                part = slice(t, t + most_steps), slice(m, m + most_members)
                for n, array in enumerate(self.channels(steps[part[0]], members[part[1]])):
                    values[*part, n] = array
        return values

    def channels(self, steps: range, members: range) -> list[np.ndarray]:
        """Each channel as float32 (time, member, y, x)."""
        series = self._series
        computing = Steps(series.times[steps.start : steps.stop], series.calendar, series.grid)
        shape = len(steps), len(members), *series.grid.shape
        arrays: Arrays = {}
        with np.errstate(all="ignore"):  # a result that is not finite is missing, and needs no warning
            for parent in self._parents:
                for name, array in parent.read(steps, members, computing).items():
                    own_members = max(len(members), array.shape[1])
                    arrays[name] = np.broadcast_to(array, (len(steps), own_members, *array.shape[2:]))
            for formula in series.formulas:
                result = formula.operation([arrays[key] for key in formula.inputs], computing)
                arrays[formula.key] = np.broadcast_to(np.asarray(result, np.float32), shape)
        return [arrays[key] for key in series.outputs]


class GroupReader:
    """The FrameReader of a Computed series with large steps. It computes one group of channels at a time."""

    def __init__(self, series: Computed) -> None:
        self._series = series
        self._parts = [series.with_channels(own) for own in series.groups]

    def close(self) -> None:
        """Nothing stays open between reads, or many groups would run out of file descriptors."""

    def read(self, steps: range, members: range) -> np.ndarray:
        series = self._series
        values = np.empty((len(steps), len(members), len(series.channels), *series.grid.shape), np.float32)
        for own, part in zip(series.groups, self._parts, strict=True):
            with closing(ComputedReader(part)) as reader:
                values[:, :, own] = reader.read(steps, members)
        return values


class _ParentReader:
    def __init__(self, parent: Parent) -> None:
        self._parent, self._reader = parent, parent.series.open()
        self._names = [channel.name for channel in parent.series.channels]
        # Per range of members: the newest steps, whose channels the next window may want again.
        self._kept: dict[range, dict[int, Arrays]] = {}

    def close(self) -> None:
        self._kept.clear()
        self._reader.close()

    def read(self, steps: range, members: range, computing: Steps) -> Arrays:
        """Each channel as (time, member, y, x). The first two axes may have length 1 instead."""
        parent, windows = self._parent, self._parent.windows[steps.start : steps.stop].tolist()
        members = parent.members_for(members)
        if parent.fold is None and not parent.series.constant:
            return self._read(range(windows[0][0], windows[-1][1]), members)
        frames = self._frames(windows, members)
        if parent.fold is None:
            return {name: array[None] for name, array in next(frames).items()}
        shape = len(steps), len(members), *parent.series.grid.shape
        folded = {name: np.empty(shape, np.float32) for name in self._names}
        computing = replace(computing, windows=[parent.series.times[first:end] for first, end in windows])
        for n, (first, end) in enumerate(windows):
            window = itertools.islice(frames, end - first)
            for name, array in parent.fold(window, computing, n).items():
                folded[name][n] = array
        return folded

    def _frames(self, windows: list[list[int]], members: range) -> Iterator[Arrays]:
        """Yield the steps of one window after another, each as its channels (member, y, x)."""
        parent, end = self._parent, windows[-1][1]
        kept = self._kept.setdefault(members, {}) if parent.overlaps or parent.series.constant else {}
        for step in itertools.chain.from_iterable(range(*window) for window in windows):
            if step not in kept:
                # Windows share at most two steps, of which this is the later.
                for old in set(kept) - ({step - 1} if parent.overlaps else set()):
                    del kept[old]
                part = range(step, min(step + slab_size(parent.series)[0], end))
                slab = self._read(part, members)
                kept |= {own: {name: array[n] for name, array in slab.items()} for n, own in enumerate(part)}
            yield kept[step]

    def _read(self, steps: range, members: range) -> Arrays:
        if isinstance(self._reader, ComputedReader):
            return dict(zip(self._names, self._reader.channels(steps, members), strict=True))
        return dict(zip(self._names, np.moveaxis(self._reader.read(steps, members), 2, 0), strict=True))
