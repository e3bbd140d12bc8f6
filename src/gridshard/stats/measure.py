"""Measuring the statistics of one block of a source, in a single pass."""

import functools
import itertools
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gridshard.grids.areas import area_weights
from gridshard.processes import process_pool
from gridshard.records.quantize import Extents
from gridshard.sources.series import Series
from gridshard.sources.slabs import SLAB_BYTES, read_slabs, slabs
from gridshard.stats.sketch import Sketch, Sketcher, SketchOptions
from gridshard.stats.traces import MisfitNotes, Thumbnails, empty_traces, note_changes, note_values

MOST_KEPT_BINS = 256  # channels of a task that keep their bins, which is faster but takes memory
_WANTED_TASKS = 8
# A channel with this many bytes per step is read by itself. Its slabs are then long, and its frames need no
# copy to be contiguous.
_READ_ALONE_BYTES = 1_000_000
_LEAST_STEPS = 16  # per task, since each task also reads the step before its first


@dataclass(frozen=True)
class Measured:
    sketches: list[Sketch]  # per channel
    traces: np.ndarray  # (time, member, channel); no step unless the options ask for them


class Rider(Protocol):
    """Other work on the values that the pass decodes anyway. Copies of it are used in several processes."""

    def take(
        self, series: Series, steps: range, members: range, values: np.ndarray, extents: Extents | None
    ) -> list[Any]:
        """Receive a slab of decoded values, with its frames' extents if they are known.

        Every value arrives at least once, and some twice. `series` is the part of the source that is being
        measured.
        """


def measure(series: Series, first: int, options: SketchOptions, workers: int) -> Measured:
    return measure_with_riders(series, first, options, workers, [])[0]


def measure_with_riders(
    series: Series, first: int, options: SketchOptions, workers: int, riders: Sequence[Rider]
) -> tuple[Measured, list[list[Any]]]:
    """Measure the steps from `first` on. Also return, per rider, all that its `take` has returned.

    The step before `first` is used only for the change from it to the next. How the work is divided does not
    depend on `workers`, so neither does the result.
    """
    area = area_weights(series.grid) if options.sketches else None
    area = np.ones((series.grid.shape[0], 1)) if area is None else area
    tasks = tasks_of(series, first)
    _, parts, stretches = zip(*tasks, strict=True)
    # Cores without a task help to read. A server's slabs are fetched several at once in any case.
    readers = 1 if series.chunking.remote else max(1, workers // len(tasks))
    measure_stretch = functools.partial(
        _measure_stretch, area=area, options=options, riders=riders, readers=readers
    )
    workers = min(workers, len(tasks))
    sketches = [Sketch()] * len(series.channels)
    traces = empty_traces((len(series) * options.traces, series.present.shape[1], len(series.channels)))
    taken: list[list[Any]] = [[] for _ in riders]
    # Use processes, since netCDF and parts of HDF5 decode under a lock. No file is open yet.
    with process_pool(workers) if workers > 1 else nullcontext() as pool:
        results = (pool.map if pool else map)(measure_stretch, parts, stretches)
        for (channels, _, steps), (result, own) in zip(tasks, results, strict=True):
            for total, more in zip(taken, own, strict=True):
                total += more
            for channel, sketch in zip(channels, result.sketches, strict=True):
                sketches[channel] += sketch
            members = result.traces.shape[1]
            traces[steps.start : steps.stop, :members, channels.start : channels.stop] = result.traces
    return Measured(sketches, traces[first:]), taken


def tasks_of(series: Series, first: int) -> list[tuple[range, Series, range]]:
    """The pieces that processes can measure side by side: some channels, their series, and some steps."""
    groups = channel_groups(series)
    return [
        (channels, part, steps)
        for channels, part in ((group, series.with_channels(group)) for group in groups)
        for steps in _stretches(part, first, -(-_WANTED_TASKS // len(groups)))
    ]


def slab_scale(series: Series) -> int:
    """Measuring makes many small calls per slab, so it doubles the slabs where that costs little memory."""
    return 1 if series.chunking.working_bytes or series.chunking.remote else 2


def channel_groups(series: Series) -> list[range]:
    """Group the channels so that large steps are read in parts. Channels that share a chunk stay together."""
    count = len(series.channels)
    channel_bytes = series.decoded_step_bytes // count
    at_once = 1 if channel_bytes >= _READ_ALONE_BYTES else SLAB_BYTES // channel_bytes
    starts = [0]
    for channel in range(1, count):
        if channel - starts[-1] >= at_once and channel not in series.chunking.joined_channels:
            starts.append(channel)
    return [range(start, end) for start, end in itertools.pairwise([*starts, count])]


def _stretches(series: Series, first: int, wanted: int) -> list[range]:
    depth = series.chunking.steps
    least = max(_LEAST_STEPS, 8 * depth, SLAB_BYTES // series.decoded_step_bytes)
    count = max(1, min(wanted, (len(series) - first) // least))
    bounds = np.linspace(first, len(series), count + 1).astype(int).tolist()
    return [range(start, end) for start, end in itertools.pairwise(bounds)]


def _measure_stretch(
    whole: Series, own: range, area: np.ndarray, options: SketchOptions, riders: Sequence[Rider], readers: int
) -> tuple[Measured, list[list[Any]]]:
    lead_in = int(whole.follows[own.start])
    series = whole.select(np.arange(own.start - lead_in, own.stop))
    slab_ranges = list(slabs(series, slab_scale(series)))
    sketchers = [Sketcher(area, options, n < MOST_KEPT_BINS) for n in range(len(series.channels))]
    traces = empty_traces((*series.present.shape, len(series.channels)))
    thumbnails = Thumbnails(series.grid) if options.traces and Thumbnails.suit(series.grid) else None
    counted = series.present.copy()
    counted[:lead_in] = False
    changed = series.present & np.roll(series.present, 1, axis=0) & series.follows[:, None]
    changed[0] = False
    last: dict[range, np.ndarray] = {}  # by members: the step before, as (1, member, channel, y, x)
    misfits: dict[range, MisfitNotes] = {}
    taken: list[list[Any]] = [[] for _ in riders]
    with closing(read_slabs(series, slab_ranges, readers)) as read:
        for values, (steps, members) in zip(read, slab_ranges, strict=True):
            here = slice(steps.start, steps.stop), slice(members.start, members.stop)
            for c, sketcher in enumerate(sketchers):
                before = last[members][:, :, c] if members in last else None
                _add_slab(
                    sketcher, values[:, :, c], before, counted[here], changed[here], traces[here][..., c]
                )
            last[members] = values[-1:]
            if riders and (new := range(max(steps.start, lead_in), steps.stop)):
                extents = _extents(
                    traces[new.start : new.stop, here[1]], counted[new.start : new.stop, here[1]]
                )
                for rider, parts in zip(riders, taken, strict=True):
                    parts += rider.take(series, new, members, values[-len(new) :], extents)
            if thumbnails:
                if members not in misfits:
                    misfits[members] = MisfitNotes(thumbnails, traces[:, here[1]], changed[:, here[1]])
                misfits[members].add(values)
    sketches = [sketcher.sketch() for sketcher in sketchers]
    return Measured(sketches, traces[lead_in:] if options.traces else traces[:0]), taken


def _extents(traces: np.ndarray, counted: np.ndarray) -> Extents | None:
    """None if a member is absent: it may still have a constant, which was not measured."""
    return Extents(traces["count"].astype(np.int64), traces["low"], traces["high"]) if counted.all() else None


def _add_slab(
    sketcher: Sketcher,
    values: np.ndarray,
    before: np.ndarray | None,
    counted: np.ndarray,
    changed: np.ndarray,
    traces: np.ndarray,
) -> None:
    """`values` is one channel's (time, member, y, x), and `before` the step before. The rest lack y and x."""
    if (alone := counted & ~changed).any():
        (moments,) = sketcher.add(_frames(values, alone))
        note_values(traces, alone, moments.by_frame)
    pairs = [(before, np.s_[:1]), (values[:-1], np.s_[1:])]
    if before is not None and not values.flags.c_contiguous:  # they need a copy anyway, and one call will do
        joined = np.concatenate([before, values])
        values, pairs = joined[1:], [(joined[:-1], np.s_[:])]
    for earlier, part in pairs:
        if earlier is not None and (wanted := changed[part]).any():
            moments, changes = sketcher.add(_frames(values[part], wanted), _frames(earlier, wanted))
            note_values(traces[part], wanted, moments.by_frame)
            note_changes(traces[part], wanted, changes.by_frame)


def _frames(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Take the wanted frames from (time, member, y, x), as (frame, y, x). It avoids a copy where it can."""
    places = np.flatnonzero(wanted)
    if places[-1] - places[0] + 1 == len(places) and (wanted.all() or wanted.shape[1] == 1):
        return values.reshape(-1, *values.shape[2:])[places[0] : places[-1] + 1]
    return values[wanted]
