"""`climatology`: each cell's mean over train, for the step's time of year."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridshard.config.transforms import Climatology
from gridshard.errors import GridshardError
from gridshard.sources.formats.npy import read_planes
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled
from gridshard.transforms.climatology_fit import DateMeans, SmoothedMeans
from gridshard.transforms.computed import Computed
from gridshard.transforms.dates_in_year import DatesInYear
from gridshard.transforms.fitted import Fitted, Learned
from gridshard.transforms.parts import Formula, Operation, Steps


@dataclass(frozen=True)
class Table:
    """A fitted climatology: float32 (date, channel, y, x) in a file."""

    file: Fitted
    year: DatesInYear
    dates: np.ndarray
    channels: int
    is_for_new_files: bool = False  # whose dates have not been checked

    @cached_property
    def fingerprint(self) -> str:
        return self.file.fingerprint


@dataclass(frozen=True)
class Normal(Operation):
    """One channel's climatology or, if it has an input, that input's anomaly."""

    table: Table
    channel: int

    @property
    def fitted(self) -> Fitted:
        return self.table.file

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        table = self.table
        dates, order = np.unique(table.year.of(steps.times), return_inverse=True)
        rows = np.searchsorted(table.dates, dates).clip(max=len(table.dates) - 1)
        shape = len(table.dates), table.channels, *steps.grid.shape
        means = read_planes(table.file.ready(), shape, (rows, self.channel))
        lacking = table.dates[rows] != dates
        if table.is_for_new_files and lacking.any():
            raise GridshardError(
                "training had no step at the time of year and day of "
                f"{steps.when(int(lacking[order].argmax()))}, so its climatology lacks that. "
                "Choose another `time`."
            )
        means[lacking] = np.nan  # only at steps that are in no split
        normal = means[order][:, None]
        return inputs[0] - normal if inputs else normal


def apply(settings: Climatology, source: Labelled, context: Context) -> Labelled:
    return with_normals(settings, source, context, subtract=False)


def with_normals(settings: Climatology, source: Labelled, context: Context, subtract: bool) -> Labelled:
    series, table = source.series, _fit(settings, source, context)
    made = [
        (_described(each, subtract), Formula(Normal(table, n), (each.name,) * subtract))
        for n, each in enumerate(series.channels)
    ]
    learned = Learned(series.grid, table.file, tuple(table.dates.tolist()))
    return source.with_series(Computed.over(series, made), learned)


def _described(channel: Channel, is_anomaly: bool) -> Channel:
    name = f"{channel.long_name or channel.variable} {'anomaly' if is_anomaly else 'climatology'}"
    standard_name = "" if is_anomaly else channel.standard_name
    return replace(channel, accumulated=False, standard_name=standard_name, long_name=name)


def _fit(settings: Climatology, source: Labelled, context: Context) -> Table:
    series = source.series
    if series.constant:
        raise GridshardError("the source is a constant, which has no time of year. Remove this transform.")
    year = DatesInYear(series.dated("a climatology"), settings.by)
    if (learned := context.learned) and learned.file:
        return Table(learned.file, year, np.array(learned.dates), len(series.channels), is_for_new_files=True)
    train = np.flatnonzero(source.labels == context.train)
    if not len(train):
        raise GridshardError(
            "it is fitted on the split named train, which has no step here. Change `splits`."
        )
    dates = year.of(series.times)
    measured = np.unique(dates[train])
    known = np.union1d(measured, year.leap_days_between(measured))
    if len(lacking := np.flatnonzero(~np.isin(dates, known) & (source.labels >= 0))):
        date = "month" if year.by == "month" else "day of the year and time of day"
        raise GridshardError(
            f"train has no step in the same {date} "
            f"as {series.when(lacking[0])}. Let train cover a whole year, or split by years."
        )
    parts = []
    for own in _divide(series, dates[train], context.fitter.block_size):
        steps = train[(dates[train] >= own[0]) & (dates[train] <= own[-1])]
        parts.append((context.fitter.add(DateMeans(series.select(steps), dates[steps])), own))
    fit = SmoothedMeans(
        tuple(parts), year, settings.smooth, known, (len(series.channels), *series.grid.shape)
    )
    return Table(context.fitter.add(fit), year, known, len(series.channels))


def _divide(series: Series, dates: np.ndarray, block_size: int) -> list[np.ndarray]:
    """Share the dates out among jobs. Each date is one job's, so the sums do not depend on the division."""
    distinct, counts = np.unique(dates, return_counts=True)
    decoded = np.cumsum(counts) * float(series.decoded_frame_bytes * series.present.shape[1])
    starts = np.flatnonzero(np.diff((decoded - 1) // block_size, prepend=-1))
    return [distinct[start:end] for start, end in itertools.pairwise([*starts, len(distinct)])]
