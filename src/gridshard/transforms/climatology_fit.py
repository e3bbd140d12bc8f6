"""Fitting a climatology in bounded memory: first each date's mean, and then their smoothing."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.errors import listing
from gridshard.sources.formats.npy import read_planes, writing_planes
from gridshard.sources.series import Series
from gridshard.sources.slabs import read_slabs, slabs
from gridshard.transforms.dates_in_year import DatesInYear
from gridshard.transforms.fitted import Fit, Fitted

_SUMS_BYTES = 64_000_000  # held at once, unless one date's are more
_BAND_CELLS = 8192  # smoothed at once, for a whole year


def _bands(cells: int) -> tuple[int, int]:
    """The number of bands in a frame, and the cells in each."""
    count = -(-cells // _BAND_CELLS)
    return count, -(-cells // count)


@dataclass(frozen=True)
class DateMeans(Fit):
    """Writes (date, channel, band, 2, cell): each cell's mean at each date, and its count of values."""

    rule = "climatology"

    series: Series
    dates: np.ndarray  # of each step

    @property
    def label(self) -> str:
        names = listing((channel.name for channel in self.series.channels), 3)
        return f"means of {names}, from {self.series.when(0)}"

    @property
    def reads(self) -> Series:
        return self.series

    @property
    def file_bytes(self) -> int:
        return 2 * len(np.unique(self.dates)) * self.series.frame_bytes

    @property
    def memory_bytes(self) -> int:
        return 3 * max(_SUMS_BYTES, 3 * self.series.frame_bytes)

    def write(self, path: Path, threads: int) -> None:
        series, (dates, rows) = self.series, np.unique(self.dates, return_inverse=True)
        cells = math.prod(series.grid.shape)
        bands, width = _bands(cells)
        at_once = max(1, _SUMS_BYTES // (3 * series.frame_bytes))
        with writing_planes(path, (len(dates), len(series.channels), bands, 2, width)) as mapped:
            for start in range(0, len(dates), at_once):
                steps = np.flatnonzero((rows >= start) & (rows < start + at_once))
                sums, counts = _add_up(series.select(steps), rows[steps] - start, bands * width, threads)
                sums /= counts.clip(1)
                for n, values in enumerate((sums, counts)):
                    mapped()[start : start + at_once, :, :, n] = values.reshape(
                        *values.shape[:2], bands, width
                    )


def _add_up(series: Series, rows: np.ndarray, room: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Return sums and counts as (row, channel, cell), with `room` for the cells. Members are pooled."""
    shape, cells = (rows.max() + 1, len(series.channels), room), math.prod(series.grid.shape)
    sums, counts = np.zeros(shape), np.zeros(shape, np.int32)
    for (steps, members), values in zip(
        slabs(series), read_slabs(series, slabs(series), threads), strict=True
    ):
        values = values.reshape(*values.shape[:3], cells)
        valid = np.isfinite(values)
        values = np.where(valid, values, 0)
        for step, member in zip(*np.nonzero(series.present[np.ix_(steps, members)]), strict=True):
            sums[rows[steps[step]], :, :cells] += values[step, member]
            counts[rows[steps[step]], :, :cells] += valid[step, member]
    return sums, counts


@dataclass(frozen=True)
class SmoothedMeans(Fit):
    """Writes the climatology, (date, channel, y, x)."""

    rule = "climatology"

    parts: tuple[tuple[Fitted, np.ndarray], ...]  # each file of DateMeans with its dates, in order
    year: DatesInYear
    smooth: int
    dates: np.ndarray  # those of the parts, and a 29 February that they lack
    frame: tuple[int, ...]  # (channel, y, x)

    @property
    def label(self) -> str:
        return f"all {len(self.dates):,} times of year"

    @property
    def other_inputs(self) -> tuple[Fitted, ...]:
        return tuple(file for file, _ in self.parts)

    @property
    def file_bytes(self) -> int:
        return 4 * len(self.dates) * math.prod(self.frame)

    @property
    def memory_bytes(self) -> int:
        return 80 * 366 * _BAND_CELLS

    def write(self, path: Path, threads: int) -> None:
        channels, cells = self.frame[0], math.prod(self.frame[1:])
        bands, width = _bands(cells)
        measured, clocks = (
            np.concatenate([dates for _, dates in self.parts]),
            self.year.time_of_day(self.dates),
        )
        with writing_planes(path, (len(self.dates), *self.frame)) as mapped:
            for clock in np.unique(clocks):
                rows = np.flatnonzero(clocks == clock)
                dates = self.dates[rows]
                has_values = np.isin(dates, measured)
                weights = self._weights(dates, dates[has_values])
                for channel, band in np.ndindex(channels, bands):
                    means, counts = self._read(clock, channel, band, (channels, bands, 2, width))
                    with np.errstate(invalid="ignore"):  # a cell without any value is missing
                        smoothed = (weights @ (means * counts)) / (weights @ counts)
                    for leap_day in np.flatnonzero(~has_values):
                        smoothed[leap_day] = (smoothed[leap_day - 1] + smoothed[leap_day + 1]) / 2
                    own = slice(band * width, min((band + 1) * width, cells))
                    mapped().reshape(-1, channels, cells)[rows, channel, own] = smoothed[
                        :, : own.stop - own.start
                    ]

    def _weights(self, dates: np.ndarray, measured: np.ndarray) -> Any:
        """A sparse (date, measured date) matrix."""
        import scipy.sparse  # imported late: the jobs that only read a climatology start without it

        days = np.arange(1 - self.smooth, self.smooth)
        wanted = self.year.shifted(dates[:, None], days)
        found = np.searchsorted(measured, wanted).clip(max=len(measured) - 1)
        row, day = np.nonzero(measured[found] == wanted)
        weights = 1 - np.abs(days[day]) / self.smooth
        return scipy.sparse.csr_array((weights, (row, found[row, day])), (len(dates), len(measured)))

    def _read(self, clock: int, channel: int, band: int, shape: tuple[int, ...]) -> np.ndarray:
        """(2, date, cell): the means and counts of one band, at the measured dates with this time of day."""
        found = [
            read_planes(file.ready(), (len(dates), *shape), (rows, channel, band))
            for file, dates in self.parts
            if len(rows := np.flatnonzero(self.year.time_of_day(dates) == clock))
        ]
        return np.concatenate(found).swapaxes(0, 1).astype(np.float64)
