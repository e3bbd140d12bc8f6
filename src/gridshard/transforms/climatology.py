"""`climatology`: each cell's mean over train, for the step's time of year."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridshard.config.transforms import Climatology
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.quantities.averages import joined, parts_of, subtract
from gridshard.quantities.periods import DAY, Span
from gridshard.quantities.quantity import Quantity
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
    span: Span | None  # of the steps, which count by the middles of their intervals
    is_for_new_files: bool = False  # whose dates have not been checked
    is_any_hour: bool = False  # new daily steps may be stamped at another time of day than training's

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.file.fingerprint, self.span])


@dataclass(frozen=True)
class Normal(Operation):
    """One channel's climatology or, if it has an input, that input's anomaly."""

    table: Table
    channel: int  # in the table, where a direction takes two: its sine and its cosine
    quantity: Quantity

    @property
    def fitted(self) -> Fitted:
        return self.table.file

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        table = self.table
        middles = table.span.middles(steps.times) if table.span else steps.times
        dates, order = np.unique(table.year.of(middles, steps.calendar), return_inverse=True)
        if table.is_any_hour and len(hours := np.unique(table.year.time_of_day(table.dates))) == 1:
            dates = dates - table.year.time_of_day(dates) + hours
        rows = np.searchsorted(table.dates, dates).clip(max=len(table.dates) - 1)
        shape = len(table.dates), table.channels, *steps.grid.shape
        means = read_planes(table.file.ready(), shape, (rows, self.channel))
        if self.quantity.kind == "direction":
            means = joined(
                self.quantity,
                enumerate([means, read_planes(table.file.ready(), shape, (rows, self.channel + 1))]),
            )
        lacking = table.dates[rows] != dates
        if table.is_for_new_files and lacking.any():
            raise GridshardError(
                "training had no step at the time of year and day of "
                f"{steps.when(int(lacking[order].argmax()))}, so the climatology has no value for it. Choose "
                "another `time`."
            )
        means[lacking] = np.nan  # only at steps that are in no split
        normal = means[order][:, None]
        return subtract(self.quantity, inputs[0], normal) if inputs else normal


def apply(settings: Climatology, source: Labelled, context: Context) -> Labelled:
    return with_normals(settings, source, context, is_anomaly=False)


def with_normals(settings: Climatology, source: Labelled, context: Context, is_anomaly: bool) -> Labelled:
    series = source.series
    averaged = [_averaged(channel) for channel in series.channels]
    parts = [part for own in averaged for part in own]
    fitted = series if len(parts) == len(averaged) else Computed.over(series, parts)
    table = _fit(settings, source.with_series(fitted), context)
    places = np.cumsum([0, *map(len, averaged)]).tolist()
    made = [
        (
            _described(channel, is_anomaly),
            Formula(Normal(table, n, channel.quantity.for_averaging), (channel.name,) * is_anomaly),
        )
        for n, channel in zip(places, series.channels, strict=False)
    ]
    learned = Learned(series.grid, table.file, tuple(table.dates.tolist()))
    return source.with_series(Computed.over(series, made), learned)


def _averaged(channel: Channel) -> list[tuple[Channel, str | Formula]]:
    """What is averaged for a channel: itself, or a direction's sine and cosine."""
    name, quantity = channel.name, channel.quantity
    quantity.check_is_not_running(channel.variable, "mean")
    if quantity.kind == "class":
        raise GridshardError(
            f"'{name}' is a class, and classes have no climatology or anomaly. Keep it in another source, or "
            f"`derive` a field for one class, such as `{channel.variable} == 1`. "
            f"If it is a number, set `treat_as: {{{channel.variable}: scalar}}`."
        )
    if quantity.averages_plainly:
        return [(channel, name)]
    return [(Channel(f"part {n} of {name}", name), Formula(_Part(quantity, n), (name,))) for n in (0, 1)]


@dataclass(frozen=True)
class _Part(Operation):
    quantity: Quantity
    key: int

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return dict(parts_of(self.quantity, inputs[0]))[self.key]


def _described(channel: Channel, is_anomaly: bool) -> Channel:
    name = f"{channel.long_name or channel.variable} {'anomaly' if is_anomaly else 'climatology'}"
    channel = replace(channel, long_name=name)
    if is_anomaly:
        return replace(channel, quantity=channel.quantity.as_difference())
    return channel if channel.varies == "never" else replace(channel, varies="with_time")


def _fit(settings: Climatology, source: Labelled, context: Context) -> Table:
    series = source.series
    if series.constant:
        raise GridshardError("the source is a constant, which has no time of year. Remove this transform.")
    year = DatesInYear(series.dated("a climatology"), settings.by)
    if (learned := context.learned) and learned.file:
        return Table(
            learned.file,
            replace(year, calendar=learned.calendar or year.calendar),
            np.array(learned.dates),
            len(series.channels),
            series.span,
            is_for_new_files=True,
            is_any_hour=(series.step or 0) >= DAY,
        )
    train = np.flatnonzero(source.labels == context.train)
    if not len(train):
        raise GridshardError(
            "the climatology is computed from the split named train, which covers no time step of this "
            "source. Change `splits`."
        )
    dates = year.of(series.middles)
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
    return Table(context.fitter.add(fit), year, known, len(series.channels), series.span)


def _divide(series: Series, dates: np.ndarray, block_size: int) -> list[np.ndarray]:
    """Share the dates out among jobs. Each date is one job's, so the sums do not depend on the division."""
    distinct, counts = np.unique(dates, return_counts=True)
    decoded = np.cumsum(counts) * float(series.decoded_frame_bytes * series.present.shape[1])
    starts = np.flatnonzero(np.diff((decoded - 1) // block_size, prepend=-1))
    return [distinct[start:end] for start, end in itertools.pairwise([*starts, len(distinct)])]
