"""The range of each channel over a sample of a source's steps, and what looks wrong in it."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from gridshard.errors import listing
from gridshard.sources.files.packing import Packing
from gridshard.sources.files.series import FileSeries
from gridshard.sources.slabs import slabs

_MOST_READ_BYTES = 256_000_000
_USUAL_FILLS = (-9999.9, -9999, -999.9, -999, -99.99, -99, 9999, 99999, -32767, -32768, 32767, 65535)
_EXTREMES = 3  # a field may have two markers at one end, and the next value shows how far off they are


@dataclass
class ChannelRanges:
    steps: int  # how many were read
    extremes: list[np.ndarray]  # per channel: its few lowest and highest distinct values, ascending
    missing: np.ndarray  # per channel: the share of cells

    @property
    def low(self) -> np.ndarray:
        return np.array([each.min(initial=np.inf) for each in self.extremes])

    @property
    def high(self) -> np.ndarray:
        return np.array([each.max(initial=-np.inf) for each in self.extremes])


def measure_ranges(series: FileSeries) -> ChannelRanges:
    """Measure all the steps of a small source, or steps spread evenly through a large one."""
    count = len(series)
    if count * series.step_bytes > _MOST_READ_BYTES:
        count = max(1, _MOST_READ_BYTES // (series.step_bytes * series.chunking.steps))
    part = series.select(np.unique(np.linspace(0, len(series) - 1, count).round().astype(int)))
    extremes, valid = [np.empty(0, np.float32) for _ in series.channels], np.zeros(len(series.channels))
    with closing(part.open()) as reader:
        for steps, members in slabs(part):
            values = reader.read(steps, members)[part.present[np.ix_(steps, members)]]
            for n, channel in enumerate(values.swapaxes(0, 1)):
                finite = channel[np.isfinite(channel)]
                valid[n] += finite.size
                distinct = np.unique(np.concatenate([extremes[n], finite]))
                extremes[n] = np.union1d(distinct[:_EXTREMES], distinct[-_EXTREMES:])
    return ChannelRanges(len(part), extremes, 1 - valid / (part.present.sum() * np.prod(series.grid.shape)))


def missing_values_note(series: FileSeries, values: ChannelRanges) -> list[str]:
    partly = (values.missing > 0) & (values.missing < 1)
    return _about(series, partly, "missing values. A source needs `missing: skip` or `fill` for those.")


def suspicious_values(series: FileSeries, values: ChannelRanges) -> list[str]:
    notes = _about(series, values.missing == 1, "no value at all in the steps that were read.")
    notes += _about(series, values.low == values.high, "the same value everywhere, which normalizes to 0.")
    markers: dict[str, dict[float, None]] = {}
    packings = {int(n): each.stored.packing for each in series.slices for n in each.channels.ravel()}
    for n, channel in enumerate(series.channels):
        for marker in _likely_markers(values.extremes[n]):
            markers.setdefault(channel.variable, {})[_as_stored(marker, packings[n])] = None
    for name, own in list(markers.items())[:6]:
        stated = ", ".join(f"{marker:.10g}" for marker in own)
        notes.append(
            f"{name}: an extreme looks like a fill value which the file does not declare. "
            f"If it is one, set `fill_values: {{{name}: [{stated}]}}`."
        )
    return notes


def _as_stored(value: np.float32, packing: Packing) -> float:
    stored = (float(str(value)) - packing.offset) / packing.scale  # -999.9, and not -999.9000244
    return round(stored) if packing.dtype[0] in "iu" else stored


def _likely_markers(extremes: np.ndarray) -> np.ndarray:
    """The extremes that are customary fill values, or whole numbers that lie apart from all other values."""
    likely = np.isin(extremes, np.array(_USUAL_FILLS, np.float32)) | (np.abs(extremes) >= 1e19)
    values, whole = extremes.astype(np.float64), extremes == np.rint(extremes)
    if len(values) == 2 * _EXTREMES:  # with fewer distinct values it is a mask or a set of classes
        for n in 1, 2:
            below_zero = values[n - 1] < 0 == values[n] and values[-1] > -2 * values[0]  # such as -3 in rain
            far_below = values[n] - values[n - 1] > values[-1] - values[n]
            far_above = values[-n] - values[-n - 1] > 10 * (values[-n - 1] - values[0])
            likely[:n] |= whole[:n].all() and (far_below or (below_zero and not whole.all()))
            likely[-n:] |= whole[-n:].all() and far_above and values[-n] > 0
    return extremes[likely]


def _about(series: FileSeries, which: np.ndarray, finding: str) -> list[str]:
    names = [channel.name for channel, chosen in zip(series.channels, which, strict=True) if chosen]
    return [f"{listing(names, 6)}: {finding}"] if names else []
