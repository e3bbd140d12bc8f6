"""A sketch holds all the statistics of one channel. The sketches of parts add up to that of the whole."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gridshard.stats.histogram import Histogram, RunningHistogram
from gridshard.stats.moments import FrameMoments, Moments, moments_of

QUANTILES = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999)


@dataclass(frozen=True)
class SketchOptions:
    """The statistics that cost enough to be measured only on request."""

    time_mean: bool = False
    area_bins: bool = False  # for area-weighted moments after a transform
    sketches: bool = True  # False where only the audit wants these steps
    traces: bool = True  # for the audit


@dataclass(frozen=True)
class Sketch:
    cells: int = 0  # including the missing ones
    low: float = np.inf
    high: float = -np.inf
    plain: Moments = field(default_factory=Moments)
    area: Moments = field(default_factory=Moments)
    changes: Moments = field(default_factory=Moments)  # from one step to the next
    area_changes: Moments = field(default_factory=Moments)
    histogram: Histogram | None = None
    by_cell: np.ndarray | None = None  # (2, y, x): sum and count, for the time mean
    blank_frames: int = 0  # without any value

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.cells + other.cells,
            min(self.low, other.low),
            max(self.high, other.high),
            self.plain + other.plain,
            self.area + other.area,
            self.changes + other.changes,
            self.area_changes + other.area_changes,
            _add(self.histogram, other.histogram),
            _add(self.by_cell, other.by_cell),
            self.blank_frames + other.blank_frames,
        )

    def moments_after(self, transform: Callable[[np.ndarray], np.ndarray], by_area: bool) -> Moments:
        """Estimate the moments of the transformed values from the histogram, so that no data is read."""
        assert self.histogram is not None
        counts = self.histogram.totals[0]
        centres, widths = self.histogram.centres, np.ptp(self.histogram.edges, axis=0)
        # The bins' means lack the variance within the bins. Two points per bin put it back.
        hidden = max(self.plain.m2 - float(np.sum(counts * (centres - self.plain.mean) ** 2)), 0.0)
        room = (counts - 1) * widths**2
        spread = np.sqrt(hidden * room / (room.sum() or 1) / counts).clip(max=widths / 2)
        values = transform(np.concatenate([centres - spread, centres + spread]))
        weights = np.tile(self.histogram.totals[2] if by_area else counts, 2) / 2
        mean = np.average(values, weights=weights)
        return Moments(float(weights.sum()), float(mean), float(np.sum(weights * (values - mean) ** 2)))


def add_up(blocks: Iterable[Sequence[Sketch]]) -> Sequence[Sketch]:
    """Add up the sketches of all the blocks, channel by channel."""
    return functools.reduce(lambda total, block: [a + b for a, b in zip(total, block, strict=True)], blocks)


def _add(one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else one + other


class Sketcher:
    """Sketches one channel, some frames at a time."""

    def __init__(self, area: np.ndarray, options: SketchOptions, keeps_bins: bool = True) -> None:
        """`area` is (y, 1) or (y, x)."""
        self._area, self._options, self._sketch = area, options, Sketch()
        self._histogram = RunningHistogram(area if options.area_bins else None, keeps_bins)

    def add(self, frames: np.ndarray, before: np.ndarray | None = None) -> list[FrameMoments]:
        """Both are float32 (frame, y, x). Returns the moments of the frames, and of their changes."""
        rows, earlier = as_rows(frames), None if before is None else as_rows(before)
        if not self._options.sketches:
            return moments_of(rows, self._area, earlier)
        tally = self._histogram.tally_for(rows)
        values, *changes = found = moments_of(rows, self._area, earlier, tally)
        self._histogram.add(rows, values, tally)
        totals = None
        if self._options.time_mean:
            valid = np.isfinite(frames)
            totals = np.array([np.sum(frames, 0, np.float64, where=valid), valid.sum(0)])
        blank = int(np.count_nonzero(values.by_frame[0] == 0))
        self._sketch += Sketch(
            rows.size,
            values.low,
            values.high,
            values.plain,
            values.weighted,
            by_cell=totals,
            blank_frames=blank,
        )
        for change in changes:
            self._sketch += Sketch(changes=change.plain, area_changes=change.weighted)
        return found

    def sketch(self) -> Sketch:
        return replace(self._sketch, histogram=self._histogram.total())


def sketch_values(frames: np.ndarray, area: np.ndarray, options: SketchOptions) -> Sketch:
    (sketcher := Sketcher(area, options)).add(frames)
    return sketcher.sketch()


def as_rows(frames: np.ndarray) -> np.ndarray:
    return np.require(frames, np.float32, ["C_CONTIGUOUS", "ALIGNED"]).reshape(-1, frames.shape[-1])


def summarize(sketch: Sketch, has_area: bool) -> dict[str, Any]:
    """Return a channel's entry in moments.json. A statistic that the data cannot give is None."""

    def pair(moments: Moments, prefix: str = "", known: bool = True) -> dict[str, float | None]:
        known = known and moments.weight > 0
        return {
            f"{prefix}mean": moments.mean if known else None,
            f"{prefix}std": moments.std if known else None,
        }

    count = int(sketch.plain.weight)
    quantiles = (
        sketch.histogram.quantiles(QUANTILES).clip(sketch.low, sketch.high) if sketch.histogram else None
    )
    return {
        "count": count,
        "missing": sketch.cells - count,
        "blank_frames": sketch.blank_frames,
        **pair(sketch.plain),
        "min": sketch.low if count else None,
        "max": sketch.high if count else None,
        **pair(sketch.area, "area_", has_area),
        **pair(sketch.changes, "diff_"),
        **pair(sketch.area_changes, "area_diff_", has_area),
        "quantiles": None
        if quantiles is None
        else dict(zip(map(str, QUANTILES), quantiles.tolist(), strict=True)),
    }
