"""`resample` with `method: linear`: steps between the source's own.

A state, such as a temperature, is interpolated. An amount, such as rain, is shared out, and keeps its sum.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gridshard import limits
from gridshard.errors import GridshardError
from gridshard.limits import check_size
from gridshard.quantities.averages import between
from gridshard.quantities.periods import DAY, Span, period_text
from gridshard.quantities.quantity import Quantity
from gridshard.sources.intervals import edges_of, usual_span
from gridshard.sources.series import Channel, Series, grouped
from gridshard.transforms import Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Fold, Parent, Steps

Frames = Iterator[Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Interpolated(Fold):
    """A window is the two steps around the new one, or the one step at its very time."""

    averaging: Quantity
    span: Span | None  # of a mean over an interval, which stands for the interval's middle

    def __call__(self, frames: Frames, steps: Steps, step: int) -> Mapping[str, np.ndarray]:
        first, *later = frames
        if not later:
            return first
        before, after = _middles(self.span, steps.windows[step], str(steps.calendar))
        weight = float((steps.times[step] - before) / (after - before))
        return {name: between(self.averaging, array, later[0][name], weight) for name, array in first.items()}

    def windows(self, series: Series, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The window of each new time, and whether the source has it."""
        own = _middles(self.span, series.times, str(series.calendar))
        first = (np.searchsorted(own, times, "right") - 1).clip(0)
        last = np.searchsorted(own, times).clip(max=len(own) - 1)
        is_there = (own[first] <= times) & (times <= own[last]) & ((first == last) | series.follows[last])
        return np.column_stack([first, last + 1]), is_there


@dataclass(frozen=True)
class SharedOut(Fold):
    """A window is the one step whose period holds the new step's."""

    span: Span
    new_span: Span

    def __call__(self, frames: Frames, steps: Steps, step: int) -> Mapping[str, np.ndarray]:
        (start,), (end,) = edges_of(self.span, steps.windows[step], str(steps.calendar))
        return {
            name: array * float(self.new_span.seconds / (end - start)) for name, array in next(frames).items()
        }

    def windows(self, series: Series, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = edges_of(self.span, series.times, str(series.calendar))
        if (np.r_[starts, ends] % self.new_span.seconds).any():
            raise GridshardError(
                f"the amounts cover {period_text(self.span.seconds)}, and their periods are not made of "
                f"whole steps of {period_text(self.new_span.seconds)}. Choose a `step` that divides them."
            )
        middles = self.new_span.middles(times)
        holder = (np.searchsorted(starts, middles, "right") - 1).clip(0)
        return np.column_stack([holder, holder + 1]), (starts[holder] <= middles) & (middles < ends[holder])


def finer_steps(source: Labelled, step: int, label: str | None) -> Labelled:
    series = source.series
    series.dated("resampling")
    groups = grouped(series.channels, lambda channel: _fold_for(channel, series, step, label))
    times = _new_times(series, step)
    windows, is_there = (
        np.array(found) for found in zip(*(fold.windows(series, times) for fold in groups), strict=True)
    )
    # A time in a gap, or beyond the ends, is no lost step.
    if not (inside := is_there.all(0)).any():
        raise GridshardError(
            f"no multiple of {period_text(step)} lies between two steps of the source. Add files."
        )
    times, windows = times[inside], windows[:, inside]
    taken = np.concatenate([windows[..., 0], windows[..., 1] - 1])
    present, labels = np.logical_and.reduce([series.present[own] for own in taken]), source.labels[taken]
    kept, left_out = keep_whole_steps(
        {
            "across two splits": (labels != labels[0]).any(0),
            "without a member that has the steps around them": ~present.any(1),
        }
    )
    folds = {channel.name: fold for fold, own in groups.items() for channel in own}
    channels = [_resampled(channel, folds[channel.name]) for channel in series.channels]
    parents = [
        Parent(
            series.with_channels(series.channels_named([channel.name for channel in own])), steps[kept], fold
        )
        for (fold, own), steps in zip(groups.items(), windows, strict=True)
    ]
    spans = {channel.quantity.span for channel in channels}
    finer = Computed.over(
        series,
        [(channel, channel.name) for channel in channels],
        parents,
        times=times[kept],
        follows=np.r_[False, np.diff(times[kept]) == step],
        present=present[kept],
        step=step,
        span=spans.pop() if len(spans) == 1 else None,
    )
    return Labelled(finer, labels[0, kept], left_out)


def _fold_for(channel: Channel, series: Series, step: int, label: str | None) -> Interpolated | SharedOut:
    quantity, name = channel.quantity, channel.variable
    # The periods of a forecast's leads do not lie between its starts.
    if channel.lead is not None or (quantity.kind != "amount" and not quantity.is_running):
        return Interpolated(quantity.for_averaging, None if channel.varies == "never" else quantity.span)
    quantity.check_can_be_shared_out(name, series.step)
    period, span = quantity.known_period(name, "dividing it among finer steps"), quantity.span
    if span is None and label is None:
        raise GridshardError(
            f"'{name}' is {quantity}, and the files do not say whether that period ends or starts at the "
            "step's time. Write `label: end` if each step holds the amount up to its time, as in ERA5, and "
            "`label: start` if it holds the amount from then on."
        )
    if span is None:
        # A month's stamp may lie anywhere in it, and a day's at its noon. Gauges' days run from 06 or 09 UTC.
        usual = usual_span(period, int(series.times[0]), str(series.calendar))
        is_inside = usual.position > 0 if period > DAY else (usual.position, label) == (0.5, "start")
        span = usual if is_inside else Span(period, float(label == "end"))
    return SharedOut(span, Span(step, float(label == "end" if label else span.position == 1)))


def _new_times(series: Series, step: int) -> np.ndarray:
    """The multiples of the step, as far as the intervals of the first and the last step could reach."""
    reach = 2 * (series.step or 0)
    first, last = (int(series.times[0]) - reach) // step, (int(series.times[-1]) + reach) // step
    check_size(last - first, limits.STEPS, "new steps", "Choose a longer `step`")
    return np.arange(first, last + 1) * step


def _middles(span: Span | None, times: np.ndarray, calendar: str) -> np.ndarray:
    return times if span is None else np.add(*edges_of(span, times, calendar)) // 2


def _resampled(channel: Channel, fold: Interpolated | SharedOut) -> Channel:
    if isinstance(fold, SharedOut):
        return channel.having(period=fold.new_span.seconds, span=fold.new_span)
    if channel.lead is not None:
        return channel
    # An interpolated mean stands for a moment. An interpolated daily maximum is still no hour's temperature.
    method = channel.quantity.time_method
    return channel.having(
        span=None, period=None, period_is_stated=False, time_method="" if method == "mean" else method
    )
