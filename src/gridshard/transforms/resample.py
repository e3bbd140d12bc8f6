"""`resample`: longer steps, each made from all the steps in its window. finer_steps.py has the rest."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from gridshard import limits
from gridshard.config.transforms import Resample
from gridshard.config.values import Duration
from gridshard.errors import GridshardError
from gridshard.limits import check_size
from gridshard.quantities.periods import CALENDAR_PERIODS, DAY, MONTH, Span, median_length, same_length
from gridshard.quantities.quantity import Quantity
from gridshard.sources.calendars import month_start, to_dates
from gridshard.sources.running_totals import refuse_unmarked_totals
from gridshard.sources.series import Channel, Series, check_names
from gridshard.transforms import Context, Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.finer_steps import finer_steps
from gridshard.transforms.folds import MeanOfMonths, fold_for
from gridshard.transforms.parts import Fold, Parent
from gridshard.units import duration_text


@dataclass(frozen=True)
class _Group:
    """Channels that take the same steps, and combine them in the same way."""

    method: str
    span: Span | None
    averaging: Quantity
    weighs_months: bool  # a year's mean of months counts each by its days, unless they are amounts


@dataclass(frozen=True)
class _Windows:
    """The windows that hold any step. One that lies within a gap is no lost step, and is not among them."""

    numbers: np.ndarray  # counted from the first window
    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray  # the times that date them
    steps: dict[_Group, np.ndarray]  # (2, window): the first step that a group takes, and the end


def apply(settings: Resample, source: Labelled, context: Context) -> Labelled:
    series = source.series
    check_names("variables", settings.variables, series.channels)
    if series.constant:
        return source.with_series(series)
    if settings.method == "linear":
        assert isinstance(settings.step, Duration)
        return finer_steps(source, settings.step.seconds, settings.label)
    methods = [channel.setting(settings.variables, settings.method) for channel in series.channels]
    groups: dict[_Group, list[int]] = {}
    for n, (method, channel) in enumerate(zip(methods, series.channels, strict=True)):
        span = None if method == "point" else channel.quantity.span
        weighs_months = (
            method == "mean" and _has_months(series, settings.step) and channel.quantity.kind != "amount"
        )
        groups.setdefault(_Group(method, span, channel.quantity.for_averaging, weighs_months), []).append(n)
    windows = _windows(series, groups, settings)
    _check_step(series, settings.step, only_points=set(methods) == {"point"})
    seconds = (
        settings.step.seconds if isinstance(settings.step, Duration) else CALENDAR_PERIODS[settings.step]
    )
    span = Span(seconds, float(settings.label == "end"))
    channels = [
        _resampled(channel, method, settings, series, span)
        for channel, method in zip(series.channels, methods, strict=True)
    ]
    if not context.is_replay and (summed := [n for n, method in enumerate(methods) if method == "sum"]):
        refuse_unmarked_totals(context.preview(), summed)

    taken = np.array(list(windows.steps.values()))
    first, end = taken[:, 0].min(0).clip(max=len(series) - 1), taken[:, 1].max(0)
    present = _count_in(~series.present, first, end) == 0
    kept, left_out = keep_whole_steps(
        _lacking_steps(series, windows, settings.step)
        | {
            "across two splits": _count_in(np.diff(source.labels) != 0, first, end - 1) > 0,
            "without a member that has all their steps": ~present.any(1),
        }
    )
    parents = [
        Parent(
            series.with_channels(own),
            np.ascontiguousarray(windows.steps[group].T[kept]),
            _fold(group, settings),
        )
        for group, own in groups.items()
    ]
    resampled = Computed.over(
        series,
        [(channel, channel.name) for channel in channels],
        parents,
        times=windows.labels[kept],
        follows=np.r_[False, np.diff(windows.numbers[kept]) == 1],
        present=present[kept],
        step=median_length(windows.ends - windows.starts),
        span=series.span if "point" in methods else span,
    )
    return Labelled(resampled, source.labels[first[kept]], left_out)


def _fold(group: _Group, settings: Resample) -> Fold | None:
    if group.weighs_months:
        return MeanOfMonths(group.averaging, is_dated_by_end=settings.label == "end")
    return None if group.method == "point" else fold_for(group.method, group.averaging)


def _has_months(series: Series, step: Duration | str) -> bool:
    """Whether months are made into years."""
    return step == "year" and 28 * DAY <= (series.step or 0) <= 31 * DAY


def _windows(series: Series, groups: Collection[_Group], settings: Resample) -> _Windows:
    by_end = settings.label == "end"
    # A step with an interval belongs to the window that holds the interval's middle.
    placed = {group: group.span.middles(series.times) if group.span else series.times for group in groups}
    edges = _edges(series.dated("resampling"), list(placed.values()), settings.step, by_end)
    bounds = {
        group: np.searchsorted(times, edges, side="right" if by_end else "left")
        for group, times in placed.items()
    }
    numbers = np.flatnonzero(sum(map(np.diff, bounds.values())))
    labels = edges[numbers + by_end]
    points = np.searchsorted(series.times, labels).clip(max=len(series) - 1)
    steps = {
        group: np.array([points, points + 1] if group.method == "point" else [own[numbers], own[numbers + 1]])
        for group, own in bounds.items()
    }
    return _Windows(numbers, edges[numbers], edges[numbers + 1], labels, steps)


def _lacking_steps(series: Series, windows: _Windows, step: Duration | str) -> dict[str, np.ndarray]:
    """The windows that lack a step which they need, by reason."""
    incomplete, no_point = np.zeros((2, len(windows.numbers)), bool)
    assert series.step is not None
    wanted = 12 if _has_months(series, step) else (windows.ends - windows.starts) / series.step
    for group, (first, end) in windows.steps.items():
        if group.method == "point":
            no_point |= series.times[first] != windows.labels
        else:
            gaps = _count_in(~series.follows[1:], first.clip(max=len(series) - 1), (end - 1).clip(0))
            incomplete |= (end - first != wanted) | (gaps > 0)
    ends_at_stamps = any(group.span and group.span.position == 1 for group in windows.steps)
    cut_short = incomplete & ends_at_stamps & (windows.ends - series.times[-1] == series.step)
    return {
        "without the step at their end, which holds the amount of their last interval": cut_short,
        "with steps missing": incomplete,
        "without a step at the exact time that `method: point` picks": no_point,
    }


def _resampled(channel: Channel, method: str, settings: Resample, series: Series, span: Span) -> Channel:
    quantity, name = channel.quantity, channel.variable
    assert series.step is not None
    if quantity.is_running and method in ("min", "max") and settings.label != "end" and channel.lead is None:
        raise GridshardError(
            f"'{name}' is {quantity}, so its value at the start of a new step's period belongs to the period "
            f"before. In ERA5-Land, for example, the value at 00:00 is yesterday's rain. For its {method}, "
            "set `label: end`."
        )
    if method != "point":
        quantity = quantity.over_time(method, name, series.step, span.seconds)
        # The periods of a forecast's leads do not lie around its start.
        return replace(channel, quantity=replace(quantity, span=span if channel.lead is None else None))
    if same_length(series.step, span.seconds):
        return channel
    is_lost = quantity.kind == "amount" and channel.lead is None and (quantity.period or 0) < span.seconds
    if is_lost and not channel.setting(settings.variables, None):
        raise GridshardError(
            f"'{name}' is {quantity}, so `method: point` would lose what falls between the new steps. "
            f"To add it up, set `variables: {{{name}: sum}}` and `label: end`. "
            f"To keep only the amounts at the new steps, set `variables: {{{name}: point}}`."
        )
    return replace(channel, quantity=quantity.thinned(series.step))


def _edges(calendar: str, times: list[np.ndarray], step: Duration | str, by_end: bool) -> np.ndarray:
    """The edges of windows that cover all these times."""
    first, last = (
        int(min(some_times[0] for some_times in times)) - by_end,
        int(max(some_times[-1] for some_times in times)) - by_end,
    )
    if isinstance(step, Duration):
        check_size((last - first) // step.seconds, 10 * limits.STEPS, "new steps", "Choose a longer `step`")
        return np.arange(first // step.seconds, last // step.seconds + 2) * step.seconds
    count = CALENDAR_PERIODS[step] // MONTH
    numbers = [
        (12 * date.year + date.month - 1) // count for date in to_dates(np.array([first, last]), calendar)
    ]
    return np.array([month_start(n * count, calendar) for n in range(numbers[0], numbers[1] + 2)])


def _check_step(series: Series, step: Duration | str, only_points: bool) -> None:
    if series.step is None:
        raise GridshardError(
            "the source has only one time, so its time step is unknown. Add files, or remove `resample`."
        )
    own = duration_text(series.step)
    seconds = step.seconds if isinstance(step, Duration) else CALENDAR_PERIODS[step]
    if isinstance(step, str) and same_length(series.step, seconds):
        raise GridshardError(f"the source has {step}ly steps already. Remove `resample`.")
    if seconds < series.step:
        raise GridshardError(
            f"`step: {step}` is shorter than the source's, {own}. Choose a longer one, or interpolate with "
            "`method: linear`."
        )
    needs_whole_steps = not only_points and not _has_months(series, step)
    if needs_whole_steps and (seconds if isinstance(step, Duration) else DAY) % series.step:
        raise GridshardError(
            f"`step: {step}` is not a whole number of the source's steps of {own}. Choose a multiple of "
            f"{own}."
        )


def _count_in(flags: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How many of the flags are set from each first position up to its end."""
    counts = np.cumsum(
        np.concatenate([np.zeros_like(flags, shape=(1, *flags.shape[1:])), flags]), 0, np.int32
    )
    return counts[end] - counts[first]
