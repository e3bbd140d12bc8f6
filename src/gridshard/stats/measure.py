"""The one pass over a block of a source."""

import functools
import itertools
import operator

import dask.local
import numpy as np

from gridshard.processes import process_pool
from gridshard.sources.reader import SLAB_BYTES, Reader, slabs
from gridshard.sources.series import Series
from gridshard.stats.sketch import Extras, Sketch, sketch_changes, sketch_values

_TASKS = 8
# Bytes of a channel a step. Its slabs are then long, and need no copy to join others.
_READ_ALONE = 1_000_000
_LEAST_STEPS = 16  # a task also reads the step before its own


def measure(series: Series, first: int, extras: Extras, workers: int) -> list[Sketch]:
    """A sketch a channel, of the steps from `first` on. A step before that only gives a difference.

    How the work is divided does not depend on `workers`, so neither does the result.
    """
    area = series.grid.area_weights()
    area = np.ones((series.grid.shape[0], 1)) if area is None else area
    groups = _channel_groups(series)
    graph: dict[str, object] = {}
    for g, channels in enumerate(groups):
        part = series.with_channels(channels)
        tasks = {
            f"read-{g}-{steps.start}": (functools.partial(_measure_stretch, part, steps, area, extras),)
            for steps in _stretches(part, first, -(-_TASKS // len(groups)))
        }
        graph |= tasks | {f"merge-{g}": (_merged, list(tasks))}
    keys = [f"merge-{g}" for g in range(len(groups))]
    return [
        sketch for group in _compute(graph, keys, min(workers, len(graph) - len(keys))) for sketch in group
    ]


def _compute(graph: dict[str, object], keys: list[str], workers: int) -> list[list[Sketch]]:
    if workers == 1:
        return dask.local.get_sync(graph, keys)
    # Processes, since netCDF and some of HDF5 decode under a lock. No file is open yet.
    with process_pool(workers) as pool:
        return dask.local.get_async(pool.submit, workers, graph, keys, chunksize=1)


def _merged(stretches: list[list[Sketch]]) -> list[Sketch]:
    return [functools.reduce(operator.add, sketches) for sketches in zip(*stretches, strict=True)]


def _channel_groups(series: Series) -> list[range]:
    """Large steps are read a few channels at a time, but channels that share a chunk stay together."""
    count = len(series.channels)
    joined = np.zeros(count + 1, bool)  # to the channel before
    for piece in series.pieces:
        if piece.stored.depth("level") > 1 or piece.stored.depth("lead") > 1:
            used = piece.channels[piece.channels >= 0]
            joined[used.min() + 1 : used.max() + 1] = True
    each = series.step_bytes // count
    at_once = 1 if each >= _READ_ALONE else SLAB_BYTES // each
    starts = [0]
    for channel in range(1, count):
        if channel - starts[-1] >= at_once and not joined[channel]:
            starts.append(channel)
    return [range(start, end) for start, end in itertools.pairwise([*starts, count])]


def _stretches(series: Series, first: int, wanted: int) -> list[range]:
    depth = max((piece.stored.depth("time") for piece in series.pieces), default=1)
    least = max(_LEAST_STEPS, 8 * depth, SLAB_BYTES // series.step_bytes)
    count = max(1, min(wanted, (len(series) - first) // least))
    bounds = np.linspace(first, len(series), count + 1).astype(int).tolist()
    return [range(start, end) for start, end in itertools.pairwise(bounds)]


def _measure_stretch(whole: Series, own: range, area: np.ndarray, extras: Extras) -> list[Sketch]:
    lead_in = int(whole.follows[own.start])
    series = whole.select(np.arange(own.start - lead_in, own.stop))
    sketches = [Sketch()] * len(series.channels)
    counted = series.present.copy()
    counted[:lead_in] = False
    changed = series.present & np.roll(series.present, 1, axis=0) & series.follows[:, None]
    last: dict[range, np.ndarray] = {}  # by members: the step before, as (1, member, channel, y, x)
    with Reader(series) as reader:
        for steps, members in slabs(series):
            values = reader.read(steps, members)
            here = slice(steps.start, steps.stop), slice(members.start, members.stop)
            pairs = [
                (last.get(members), values[:1], changed[here][:1]),
                (values[:-1], values[1:], changed[here][1:]),
            ]
            for c in range(len(sketches)):
                if counted[here].any():
                    sketches[c] += sketch_values(_frames(values, c, counted[here]), area, extras)
                for before, after, wanted in pairs:
                    if before is not None and wanted.any():
                        sketches[c] += sketch_changes(
                            _frames(before, c, wanted), _frames(after, c, wanted), area
                        )
            last[members] = values[-1:]
    return sketches


def _frames(values: np.ndarray, channel: int, wanted: np.ndarray) -> np.ndarray:
    """(time, member, channel, y, x) to (frame, y, x), without a copy if all are wanted."""
    frames = values[:, :, channel]
    return frames.reshape(-1, *frames.shape[2:]) if wanted.all() else frames[wanted]
