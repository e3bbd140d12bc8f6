"""Finding markers of missing cells that a file does not declare, such as -999 among temperatures.

A marker is a value that many cells share, far outside all the others. Those others must take many values, or
the field is a mask or a set of classes. A model's cap on a field lies next to its other values, and passes.
"""

import itertools
import re
from collections.abc import Collection

import numpy as np

from gridshard.errors import GridshardError, listing
from gridshard.sources.series import Series
from gridshard.sources.slabs import frames_at
from gridshard.stats.histogram import Histogram
from gridshard.stats.sketch import SketchOptions, sketch_values

_MANY_CELLS = 16
_MANY_BINS = 24  # a bin is under 1% wide
_MOST_MARKERS = 5  # at either end
_FAR = 3.0  # times the range of the other values
_FAR_IF_CUSTOMARY = 0.25
_FAR_ABOVE = 100.0
_MARKS_DIGITS = re.compile(r"[89.]+|25\.?5|3\.?2\.?7\.?6\.?7|6\.?5\.?5\.?3\.?5")  # as in 99.9 and 3276.7
_CUSTOMARY = np.array([-32768, -32767, -9999, -999, -99, 999, 9999, 32767, 65535, 99999])
_SAMPLE_BYTES, _MOST_FRAMES, _MOST_DECODED_BYTES = 4_000_000, 16, 256_000_000
_FILLERS = (0, 1, 100)  # what models write where a field does not apply, as for soil moisture over the sea


def markers_in(histogram: Histogram | None, is_sample: bool = False) -> list[float]:
    """In a sample of an archive's steps, one cell is enough for a customary number such as -9999."""
    if histogram is None:
        return []
    order = np.argsort(histogram.centres)
    values, counts = histogram.centres[order], histogram.totals[0, order]
    is_shared = (counts >= _MANY_CELLS) | (is_sample & np.isin(values, _CUSTOMARY))
    found: list[float] = []
    for low, high in itertools.product(range(_MOST_MARKERS + 1), repeat=2):
        end = len(values) - high
        if end - low >= _MANY_BINS:
            others, outside = values[low:end], np.r_[:low, end : len(values)]
            if all(_stands_apart(values[n], others) for n in outside):
                shared = [values[n] for n in outside if is_shared[n] and values[n] not in _FILLERS]
                found = max(found, shared, key=len)
    return [float(str(np.float32(marker))) for marker in found]  # -999.9, and not -999.9000244


def _stands_apart(value: float, others: np.ndarray) -> bool:
    gap, extent = max(others[0] - value, value - others[-1]), others[-1] - others[0]
    if np.isclose(value, _CUSTOMARY, rtol=0, atol=0.995).any():  # as -99.9 is
        return bool(gap > _FAR_IF_CUSTOMARY * extent or (value < 0 and gap > -value / 2))
    if value > 0:  # a cap, as on visibility, lies far above a foggy day's values
        return bool(gap > (_FAR if _MARKS_DIGITS.fullmatch(f"{value:.5g}") else _FAR_ABOVE) * extent)
    # Radar composites mark cells with -1 or -3, among rain that starts at 0.
    return bool(
        gap > _FAR * extent or (value in (-1, -3, -9) and 0 <= others[0] < 0.1 and np.any(others % 1))
    )


def refuse_markers(histogram: Histogram | None, variable: str) -> None:
    if markers := markers_in(histogram):
        numbers = listing(f"{marker:.7g}" for marker in markers)
        raise GridshardError(
            f"many cells of '{variable}' hold {numbers}, far from all its other values, so its statistics "
            f"would be wrong. If that marks missing cells, set `fill_values: {{{variable}: [{numbers}]}}`; "
            "where the values are packed or scaled, `gridshard inspect` gives the stored number to write "
            f"there. If it is real, set `fill_values: {{{variable}: []}}`."
        )


def refuse_markers_in_sample(series: Series, names: Collection[str]) -> None:
    """Look at a few frames of one channel of each variable. `names` are the channels that are needed."""
    chosen = {
        channel.unchecked: n
        for n, channel in enumerate(series.channels)
        if channel.unchecked and channel.name in names
    }
    for variable, n in chosen.items():
        own = series.with_channels([n])
        if affordable := _MOST_DECODED_BYTES // (own.chunking.frames * own.decoded_frame_bytes):
            count = min(max(1, _SAMPLE_BYTES // own.frame_bytes), _MOST_FRAMES, 2 * affordable)
            steps = np.unique(np.linspace(0, len(own), count + 2)[1:-1].astype(np.intp))
            sketch = sketch_values(
                np.array(list(frames_at(own, steps))), np.ones((own.grid.shape[0], 1)), SketchOptions()
            )
            refuse_markers(sketch.histogram, variable)
