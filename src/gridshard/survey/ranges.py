"""The range of each channel over a sample of a source's steps, and what looks wrong in it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from gridshard.errors import listing
from gridshard.sources.files.packing import Packing
from gridshard.sources.files.series import FileSeries
from gridshard.sources.slabs import slabs
from gridshard.stats.markers import markers_in
from gridshard.stats.measure import channel_groups
from gridshard.stats.sketch import Sketch, Sketcher, SketchOptions

_MOST_READ_BYTES = 256_000_000


@dataclass
class ChannelRanges:
    """Each array has a value for each channel."""

    steps: int  # how many were read
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray  # the share of cells
    markers: dict[str, list[float]]  # by variable: undeclared marks of missing cells, as they are stored


def measure_ranges(series: FileSeries) -> ChannelRanges:
    """Measure all the steps of a small source, or steps spread evenly through a large one."""
    count = len(series)
    if count * series.decoded_step_bytes > _MOST_READ_BYTES:
        count = max(1, _MOST_READ_BYTES // (series.decoded_step_bytes * series.chunking.steps))
    chosen = np.linspace(0, len(series) - 1, count).round() if count > 1 else [len(series) // 2]
    part = series.select(np.unique(chosen).astype(int))
    sketchers = [
        Sketcher(np.ones((series.grid.shape[0], 1)), SketchOptions(), keeps_bins=False)
        for _ in series.channels
    ]
    # One step of all ERA5's variables takes gigabytes.
    is_large = part.decoded_step_bytes > _MOST_READ_BYTES
    for group in channel_groups(part) if is_large else [range(len(part.channels))]:
        with closing((own := part.with_channels(group)).open()) as reader:
            for steps, members in slabs(own):
                values = reader.read(steps, members)[own.present[np.ix_(steps, members)]]
                for channel, frames in zip(group, values.swapaxes(0, 1), strict=True):
                    if len(frames):
                        sketchers[channel].add(frames)
    sketches = [sketcher.sketch() for sketcher in sketchers]
    low, high, missing = np.array(
        [(sketch.low, sketch.high, 1 - sketch.plain.weight / sketch.cells) for sketch in sketches]
    ).T
    return ChannelRanges(len(part), low, high, missing, _markers(series, sketches))


def _markers(series: FileSeries, sketches: Sequence[Sketch]) -> dict[str, list[float]]:
    packings = {
        int(n): file_slice.stored.packing for file_slice in series.slices for n in file_slice.channels.ravel()
    }
    found: dict[str, set[float]] = {}
    for n, (channel, sketch) in enumerate(zip(series.channels, sketches, strict=True)):
        for marker in markers_in(sketch.histogram, is_sample=True) if channel.unchecked else ():
            found.setdefault(channel.variable, set()).add(_as_stored(marker, packings[n]))
    return {name: sorted(own) for name, own in found.items()}


def missing_values_note(series: FileSeries, values: ChannelRanges) -> list[str]:
    partly = (values.missing > 0) & (values.missing < 1)
    return _about(
        series,
        partly,
        "missing values. Set `missing: skip` on the source to drop such samples, or `missing: fill` to write "
        "0 and add a mask.",
    )


def suspicious_values(series: FileSeries, values: ChannelRanges) -> list[str]:
    notes = _about(series, values.missing == 1, "no value at all in the steps that were read.")
    notes += _about(series, values.low == values.high, "the same value everywhere, which normalizes to 0.")
    for name, own in values.markers.items():
        notes.append(
            f"{name}: some cells hold a value far from all the others, which looks like an undeclared mark "
            f"of missing cells. If it is one, set `fill_values: {{{name}: {markers_text(own)}}}`, as `init` "
            "does."
        )
    return notes


def markers_text(markers: Sequence[float]) -> str:
    return f"[{', '.join(f'{marker:.10g}' for marker in markers)}]"


def _as_stored(value: float, packing: Packing) -> float:
    stored = (value - packing.offset) / packing.scale
    return round(stored) if packing.dtype[0] in "iu" else stored


def _about(series: FileSeries, which: np.ndarray, finding: str) -> list[str]:
    names = [channel.name for channel, chosen in zip(series.channels, which, strict=True) if chosen]
    return [f"{listing(names, 6)}: {finding}"] if names else []
