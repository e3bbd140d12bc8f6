"""Reading the values of a FileSeries."""

import threading
from collections import OrderedDict

import numpy as np

from gridshard.sources.files.gather import REMOTE_READS, gather
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries
from gridshard.sources.files.stations import conflict_error
from gridshard.sources.files.watched import WatchedFile, check_stamps, files_to_check
from gridshard.sources.formats import OpenFile, format_named
from gridshard.sources.indexing import as_index, outer_index, pick
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.threads import ordered_map

_MOST_OPEN = 32
# A slice's position, the times and members to take from it, and the steps and members that those become.
_Wanted = tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class FileReader:
    """The FrameReader of a FileSeries."""

    def __init__(self, series: FileSeries) -> None:
        self._series = series
        self._files: OrderedDict[str, OpenFile] = OrderedDict()
        self._opening = threading.Lock()
        # Per file slice, the chunks last decoded: their first step in the file, the steps kept, the values.
        self._decoded: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}

    def close(self) -> None:
        self._decoded.clear()
        while self._files:
            self._files.popitem()[1].close()

    def read(self, steps: range, members: range) -> np.ndarray:
        series = self._series
        shape = (len(steps), len(members), len(series.channels), *series.grid.shape)
        active = series.slices_between(steps[0], steps[-1])
        self._decoded = {n: self._decoded[n] for n in active if n in self._decoded}
        values, filled = None, np.zeros(shape[:3], bool)
        wanted = []
        for n in active:
            file_slice = series.slices[n]
            times, rows = _overlap(file_slice.take["time"], file_slice.steps, steps)
            own, columns = _overlap(np.arange(len(file_slice.take["member"])), file_slice.members, members)
            if len(rows) and len(columns):
                wanted.append((n, times, own, rows, columns))
        if wanted and series.slices[wanted[0][0]].stations is not None:
            return self._read_stations(shape, wanted, steps)
        together = series.chunking.remote and len(wanted) > 1
        fetched = ordered_map(
            lambda wanted_slice: self._slice_values(*wanted_slice[:3], None), wanted, REMOTE_READS
        )
        for n, times, own, rows, columns in wanted:
            file_slice = series.slices[n]
            channels = file_slice.channels.ravel()
            used = np.flatnonzero(channels >= 0)
            where = np.ix_(rows, columns, channels[used])
            if values is None and len(active) > 1:
                values = np.empty(shape, np.float32)
            place = None if values is None else _contiguous_part(values, rows, columns, channels)
            part = next(fetched) if together else self._slice_values(n, times, own, place)
            part = part.reshape(*part.shape[:2], -1, *part.shape[4:])
            if len(active) == 1 and part.shape == shape and np.array_equal(channels, np.arange(shape[2])):
                return part
            values = np.empty(shape, np.float32) if values is None else values
            if place is None:
                values[where] = pick(part, 2, used)
            elif not _is_in_place(part, place):
                place[...] = part  # `part` may be a transposed view of `place`; NumPy handles the overlap
            filled[where] = True
        values = np.empty(shape, np.float32) if values is None else values
        values[~filled] = np.nan
        return values

    def _read_stations(self, shape: tuple[int, ...], wanted: list[_Wanted], steps: range) -> np.ndarray:
        """Read files that each have some of the stations.

        A missing value never replaces another file's value.
        """
        series, values = self._series, np.full(shape, np.nan, np.float32)
        for n, times, own, rows, columns in wanted:
            file_slice = series.slices[n]
            assert file_slice.stations is not None
            channels = file_slice.channels.ravel()
            used = np.flatnonzero(channels >= 0)
            part = self._slice_values(n, times, own, None)
            part = pick(part.reshape(*part.shape[:2], -1, *part.shape[4:]), 2, used)
            places = rows, columns, channels[used], np.arange(1), file_slice.stations
            where = outer_index(places)
            earlier = values[where]
            if (is_held := np.isfinite(earlier)).any():
                conflicts = np.argwhere(is_held & np.isfinite(part) & (earlier != part))
                if series.refuses_conflicts and len(conflicts):
                    row, _, channel, _, station = (
                        axis[at] for axis, at in zip(places, conflicts[0], strict=True)
                    )
                    raise conflict_error(series, n, steps[row], channel, station)
                part = np.where(np.isfinite(part), part, earlier)
            values[where] = part
        return values

    def _slice_values(
        self, n: int, times: np.ndarray, members: np.ndarray, out: np.ndarray | None
    ) -> np.ndarray:
        file_slice = self._series.slices[n]
        stored = file_slice.stored
        depth = stored.chunk_length("time")
        shared = len(file_slice.take["member"]) < self._series.present.shape[1] and file_slice.members is None
        if depth == stored.chunk_length("member") == 1 and "time" in stored.roles and not shared:
            return gather(
                self._file(stored),
                file_slice,
                file_slice.take | {"time": times, "member": file_slice.take["member"][members]},
                out,
            )
        # These chunks hold other steps or members too, which the next reads will want.
        depth *= max(1, SLAB_BYTES // (depth * self._series.step_bytes))
        parts = []
        for wanted in np.split(times, np.flatnonzero(np.diff(times // depth)) + 1):
            start = wanted[0] // depth * depth
            if n not in self._decoded or self._decoded[n][0] != start:
                self._decoded.pop(n, None)
                every = file_slice.take["time"]
                kept = np.unique(every[(every >= start) & (every < start + depth)])
                self._decoded[n] = (
                    start,
                    kept,
                    gather(self._file(stored), file_slice, file_slice.take | {"time": kept}),
                )
            _, kept, decoded = self._decoded[n]
            # Copy, so that a frame which the caller keeps does not keep all the decoded chunks alive.
            parts.append(pick(pick(decoded, 0, np.searchsorted(kept, wanted)), 1, members).copy())
            del decoded
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _file(self, stored: StoredVariable) -> OpenFile:
        path = stored.file.path
        with self._opening:
            if path not in self._files:
                if len(self._files) == _MOST_OPEN:
                    self._files.popitem(last=False)[1].close()
                self._files[path] = WatchedFile(stored)
            self._files.move_to_end(path)
            return self._files[path]


def open_stored(stored: StoredVariable) -> OpenFile:
    """For a file that stays open throughout training. It is checked only now."""
    check_stamps(files_to_check(stored))
    return format_named(stored.format).open_file(stored.file.path)


def _contiguous_part(values: np.ndarray, *positions: np.ndarray) -> np.ndarray | None:
    """Return the view of a slab at these steps, members and channels, or None if it is not contiguous."""
    indices = [as_index(axis_positions) for axis_positions in positions]
    if positions[-1].min() < 0 or not all(isinstance(index, slice) for index in indices):
        return None
    place = values[tuple(indices)]
    return place if place.flags.c_contiguous else None


def _is_in_place(part: np.ndarray, place: np.ndarray) -> bool:
    return part.flags.c_contiguous and part.shape == place.shape and part.ctypes.data == place.ctypes.data


def _overlap(take: np.ndarray, held: np.ndarray | None, wanted: range) -> tuple[np.ndarray, np.ndarray]:
    """Return what to take from a file slice along one axis, and where that goes within `wanted`.

    If `held` is None, the slice applies everywhere: one position is taken, to be broadcast.
    """
    if held is None:
        return take[:1], np.arange(len(wanted))
    first, end = np.searchsorted(held, [wanted.start, wanted.stop])
    return take[first:end], held[first:end] - wanted.start
