"""Reading a Computed series.

Along a chain, channels travel as separate arrays, so that a transform copies none that it leaves alone.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from gridshard.sources.slabs import slab_size
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Parent, Steps

Arrays = dict[str, np.ndarray]  # by name


class ComputedReader:
    """The FrameReader of a Computed series."""

    def __init__(self, series: Computed) -> None:
        self._series = series
        self._parents = [_ParentReader(each) for each in series.parents]

    def close(self) -> None:
        for each in self._parents:
            each.close()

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
                    arrays[name] = np.broadcast_to(array, shape[:2] + array.shape[2:])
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
        self._names = [each.name for each in parent.series.channels]
        # Per range of members: a step that will be wanted again, and its channels as (member, y, x).
        self._kept: dict[range, tuple[int, Arrays]] = {}

    def close(self) -> None:
        self._kept.clear()
        self._reader.close()

    def read(self, steps: range, members: range, computing: Steps) -> Arrays:
        """Each channel as (time, member, y, x). The first two axes may have length 1 instead."""
        parent, windows = self._parent, self._parent.windows[steps.start : steps.stop].tolist()
        members = members if parent.has_members else range(1)
        if parent.fold is None and not parent.series.constant:
            return self._read(range(windows[0][0], windows[-1][1]), members)
        frames = self._frames(range(windows[0][0], windows[-1][1]), members)
        if parent.fold is None:
            return {name: array[None] for name, array in next(frames).items()}
        shape = len(steps), len(members), *parent.series.grid.shape
        folded = {name: np.empty(shape, np.float32) for name in self._names}
        cursor = _Cursor(frames, windows[0][0])
        for n, window in enumerate(windows):
            for name, array in parent.fold(map(cursor.at, range(*window)), computing, n).items():
                folded[name][n] = array
        return folded

    def _frames(self, steps: range, members: range) -> Iterator[Arrays]:
        """Yield these steps one by one, reading a slab at a time."""
        step, frame = self._kept.get(members, (-1, {}))
        if step == steps.start:
            yield frame
            steps = steps[1:]
        most = slab_size(self._parent.series)[0]
        for part in (steps[n : n + most] for n in range(0, len(steps), most)):
            slab = self._read(part, members)
            if part.stop == steps.stop and (self._parent.overlaps or self._parent.series.constant):
                self._kept[members] = part[-1], {name: array[-1] for name, array in slab.items()}
            for n in range(len(part)):
                yield {name: array[n] for name, array in slab.items()}

    def _read(self, steps: range, members: range) -> Arrays:
        if isinstance(self._reader, ComputedReader):
            return dict(zip(self._names, self._reader.channels(steps, members), strict=True))
        return dict(zip(self._names, np.moveaxis(self._reader.read(steps, members), 2, 0), strict=True))


class _Cursor:
    """Gives consecutive frames by their step. The last one may be asked for again."""

    def __init__(self, frames: Iterator[Arrays], first: int) -> None:
        self._frames, self._step = frames, first - 1
        self._frame: Arrays = {}

    def at(self, step: int) -> Arrays:
        while self._step < step:
            self._step, self._frame = self._step + 1, next(self._frames)
        return self._frame
