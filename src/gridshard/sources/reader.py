"""Reading a Series."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from typing import Self

import numpy as np

from gridshard.errors import GridshardError
from gridshard.sources.formats import OpenFile, format_named
from gridshard.sources.gather import as_index, gather, pick
from gridshard.sources.header import Stored
from gridshard.sources.series import Series
from gridshard.sources.stamp import stamp

SLAB_BYTES = 16_000_000  # read at once, unless one frame is more
_MOST_OPEN = 32


class Reader:
    """For one thread. Read in time order, it decodes each chunk once."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._files: OrderedDict[str, OpenFile] = OrderedDict()
        # By piece: the first file position of the chunks last decoded, the positions kept, and their values.
        self._bands: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._bands.clear()
        while self._files:
            self._files.popitem()[1].close()

    def read(self, steps: range, members: range) -> np.ndarray:
        """Float32 (time, member, channel, y, x), not to be written to. What is not finite is missing."""
        series = self._series
        shape = (len(steps), len(members), len(series.channels), *series.grid.shape)
        active = series.pieces_between(steps[0], steps[-1])
        self._bands = {n: self._bands[n] for n in active if n in self._bands}
        values, filled = None, np.zeros(shape[:3], bool)
        for n in active:
            piece = series.pieces[n]
            times, rows = _overlap(piece.take["time"], piece.steps, steps)
            own, columns = _overlap(np.arange(len(piece.take["member"])), piece.members, members)
            if not len(rows) or not len(columns):
                continue
            channels = piece.channels.ravel()
            used = np.flatnonzero(channels >= 0)
            where = np.ix_(rows, columns, channels[used])
            if values is None and len(active) > 1:
                values = np.empty(shape, np.float32)
            place = None if values is None else _place(values, rows, columns, channels)
            part = self._piece_values(n, times, own, place)
            part = part.reshape(*part.shape[:2], -1, *part.shape[4:])
            if len(active) == 1 and part.shape == shape and np.array_equal(channels, np.arange(shape[2])):
                return part
            values = np.empty(shape, np.float32) if values is None else values
            if place is None:
                values[where] = pick(part, 2, used)
            elif not _is_in_place(part, place):
                place[...] = part  # it may lie there turned, and NumPy sees to that overlap
            filled[where] = True
        values = np.empty(shape, np.float32) if values is None else values
        values[~filled] = np.nan
        return values

    def _piece_values(
        self, n: int, times: np.ndarray, members: np.ndarray, out: np.ndarray | None
    ) -> np.ndarray:
        piece = self._series.pieces[n]
        stored = piece.stored
        depth = stored.depth("time")
        shared = len(piece.take["member"]) < self._series.present.shape[1] and piece.members is None
        if depth == stored.depth("member") == 1 and "time" in stored.roles and not shared:
            return gather(
                self._file(stored),
                piece,
                piece.take | {"time": times, "member": piece.take["member"][members]},
                out,
            )
        # These chunks hold other steps or members too, which the next reads will want.
        depth *= max(1, SLAB_BYTES // (depth * self._series.step_bytes))
        parts = []
        for wanted in np.split(times, np.flatnonzero(np.diff(times // depth)) + 1):
            start = wanted[0] // depth * depth
            if n not in self._bands or self._bands[n][0] != start:
                self._bands.pop(n, None)
                every = piece.take["time"]
                kept = np.unique(every[(every >= start) & (every < start + depth)])
                self._bands[n] = start, kept, gather(self._file(stored), piece, piece.take | {"time": kept})
            _, kept, band = self._bands[n]
            # A copy, so that a frame that someone keeps does not keep the whole band.
            parts.append(pick(pick(band, 0, np.searchsorted(kept, wanted)), 1, members).copy())
            del band
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _file(self, stored: Stored) -> OpenFile:
        path = stored.file.path
        if path not in self._files:
            if len(self._files) == _MOST_OPEN:
                self._files.popitem(last=False)[1].close()
            self._files[path] = open_stored(stored)
        self._files.move_to_end(path)
        return self._files[path]


def open_stored(stored: Stored) -> OpenFile:
    # Looking at every chunk of a Zarr store would take longer than most jobs.
    for file in (stored.file, *stored.parts) if stored.format != "npy" else ():
        if not os.path.isdir(file.path) and stamp(file.path) != file:
            raise GridshardError(f"{file.path} has changed since it was catalogued. Run again.")
    return format_named(stored.format).open_file(stored.file.path)


def slab_at(series: Series, step: int, member: int) -> tuple[range, range]:
    """The steps and members to read together with this frame: a few megabytes."""
    steps, members = (max(1, SLAB_BYTES // size) for size in (series.step_bytes, series.frame_bytes))
    step, member = step // steps * steps, member // members * members
    return (
        range(step, min(step + steps, len(series))),
        range(member, min(member + members, series.present.shape[1])),
    )


def slabs(series: Series) -> Iterator[tuple[range, range]]:
    """All of a series, in reading order."""
    steps, members = slab_at(series, 0, 0)
    for step in range(0, len(series), len(steps)):
        for member in range(0, series.present.shape[1], len(members)):
            yield slab_at(series, step, member)


def _place(values: np.ndarray, *positions: np.ndarray) -> np.ndarray | None:
    """The part of a slab at these steps, members and channels, if it is one stretch of memory."""
    indices = [as_index(each) for each in positions]
    if positions[-1].min() < 0 or not all(isinstance(each, slice) for each in indices):
        return None
    place = values[tuple(indices)]
    return place if place.flags.c_contiguous else None


def _is_in_place(part: np.ndarray, place: np.ndarray) -> bool:
    return part.flags.c_contiguous and part.shape == place.shape and part.ctypes.data == place.ctypes.data


def _overlap(take: np.ndarray, held: np.ndarray | None, wanted: range) -> tuple[np.ndarray, np.ndarray]:
    """What to take from a piece along an axis, and where it goes. Taking one position broadcasts it."""
    if held is None:
        return take[:1], np.arange(len(wanted))
    first, end = np.searchsorted(held, [wanted.start, wanted.stop])
    return take[first:end], held[first:end] - wanted.start
