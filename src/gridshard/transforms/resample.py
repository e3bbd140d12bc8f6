"""`resample`: longer steps, each made from all the steps in its window."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard import limits, native
from gridshard.config.transforms import Resample
from gridshard.config.values import Duration
from gridshard.errors import GridshardError, listing, warn
from gridshard.sources.calendars import month_start, to_dates
from gridshard.sources.files.timeline import GAP
from gridshard.sources.grid import check_size
from gridshard.sources.running_totals import running_totals
from gridshard.sources.series import Series, check_names
from gridshard.sources.slabs import SLAB_BYTES
from gridshard.transforms import Context, Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Fold, Parent, Steps
from gridshard.units import duration_text, is_rate

_DAY = 86400
_ADDED_AT_ONCE = 2 * SLAB_BYTES
_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Total(Fold):
    as_mean: bool

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        group, count = [next(frames)], 0
        totals = {name: np.empty(array.shape) for name, array in group[0].items()}
        # Adding several frames at once spares fetching the totals from memory for each.
        frame_bytes = sum(array.nbytes for array in group[0].values())
        at_once = min(max(1, _ADDED_AT_ONCE // max(frame_bytes, 1)), _MOST_AT_ONCE)
        while group := [*group, *itertools.islice(frames, at_once - len(group))]:
            for name, total in totals.items():
                _accumulate(total, [frame[name] for frame in group], is_first=not count)
            count, group = count + len(group), []
        for total in totals.values() if self.as_mean else ():
            total /= count
        return totals


def _accumulate(total: np.ndarray, arrays: Sequence[np.ndarray], is_first: bool) -> None:
    if native.kernels and all(native.is_plain_float32(each) and each.shape == total.shape for each in arrays):
        addresses = np.array([each.ctypes.data for each in arrays], np.int64)
        native.kernels.accumulate(total, total.size, addresses, len(arrays), is_first)
        return
    if is_first:
        total[...] = arrays[0]
    for each in arrays[is_first:]:
        total += each


@dataclass(frozen=True)
class Extreme(Fold):
    highest: bool

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        choose = np.maximum if self.highest else np.minimum
        extremes: dict[str, np.ndarray] = {}
        for frame in frames:
            for name, array in frame.items():
                values = np.where(np.isfinite(array), array, np.nan)  # unlike infinity, NaN always wins
                extremes[name] = choose(values, extremes.get(name, values), out=values)
        return extremes


_FOLDS = {"mean": Total(True), "sum": Total(False), "min": Extreme(False), "max": Extreme(True)}


def apply(settings: Resample, source: Labelled, context: Context) -> Labelled:
    series = source.series
    check_names("variables", settings.variables, series.channels)
    if series.constant:
        return source.with_series(series)
    by_method: dict[str, list[int]] = {}
    for n, each in enumerate(series.channels):
        method = settings.variables.get(each.name, settings.variables.get(each.variable, settings.method))
        by_method.setdefault(method, []).append(n)
    only_points, by_end = set(by_method) == {"point"}, settings.label == "end"
    edges = _edges(series, settings.step, by_end)
    _check_step(series, settings.step, only_points)
    _warn_of_running_totals(by_method.get("sum", []), context)
    if series.end_stamped and not by_end and not only_points:
        warn(
            "each step is dated by the end of its interval, so every window would start one step early. "
            "Set `stamps: start` on the source, or `label: end`."
        )

    times = edges[1:] if by_end else edges[:-1]
    bounds = np.searchsorted(series.times, edges, side="right" if by_end else "left")
    touched = np.flatnonzero(np.diff(bounds))  # a window within a gap is no step that was lost
    times, lengths = times[touched], np.diff(edges)[touched]
    points = np.searchsorted(series.times, times).clip(max=len(series) - 1)
    first, end = (points, points + 1) if only_points else (bounds[touched], bounds[touched + 1])
    incomplete = np.zeros(len(times), bool) if only_points else ~_is_whole(series, first, end, lengths)
    present = _count_in(~series.present, first, end) == 0
    kept, left_out = keep_whole_steps(
        {
            "with steps missing": incomplete,
            "without a step at their label": (series.times[points] != times) & ("point" in by_method),
            "across two splits": _count_in(np.diff(source.labels) != 0, first, end - 1) > 0,
            "without a member that has all their steps": ~present.any(1),
        }
    )

    windows = np.column_stack([first, end])[kept]
    parents = [
        Parent.at(series.with_channels(own), points[kept])
        if method == "point"
        else Parent(series.with_channels(own), windows, _FOLDS[method])
        for method, own in by_method.items()
    ]
    # A sum of rates is neither a rate nor, unless the step is the rate's unit of time, an amount.
    unitless = {n for n in by_method.get("sum", []) if is_rate(series.channels[n].units)}
    resampled = Computed.over(
        series,
        [
            (replace(each, units="", standard_name="") if n in unitless else each, each.name)
            for n, each in enumerate(series.channels)
        ],
        parents,
        times=times[kept],
        follows=np.r_[False, np.diff(touched[kept]) == 1],
        present=present[kept],
        step=int(np.sort(lengths)[(len(lengths) - 1) // 2]),
        end_stamped=False,
    )
    return Labelled(resampled, source.labels[first[kept]], left_out)


def _edges(series: Series, step: Duration | str, by_end: bool) -> np.ndarray:
    """The edges of windows that cover all the series' steps."""
    calendar = series.dated("resampling")
    first, last = (int(time) - by_end for time in series.times[[0, -1]])
    if isinstance(step, Duration):
        check_size((last - first) // step.seconds, 10 * limits.STEPS, "windows in its period")
        return np.arange(first // step.seconds, last // step.seconds + 2) * step.seconds
    months = [12 * date.year + date.month - 1 for date in to_dates(np.array([first, last]), calendar)]
    return np.array([month_start(month, calendar) for month in range(months[0], months[1] + 2)])


def _check_step(series: Series, step: Duration | str, only_points: bool) -> None:
    if series.step is None:
        raise GridshardError("the source has one step, of unknown length. Add files, or remove `resample`.")
    own, seconds = duration_text(series.step), step.seconds if isinstance(step, Duration) else 31 * _DAY
    if not isinstance(step, Duration) and 28 * _DAY <= series.step <= seconds:
        raise GridshardError("the source has monthly steps already. Remove `resample`.")
    if seconds < series.step:
        raise GridshardError(f"`step: {step}` is shorter than the source's, {own}. Choose a longer one.")
    if not only_points and (seconds if isinstance(step, Duration) else _DAY) % series.step:
        raise GridshardError(
            f"`step: {step}` is no whole number of the source's steps of {own}. Choose another."
        )


def _is_whole(series: Series, first: np.ndarray, end: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Whether each window has as many steps as fit into it, evenly spaced."""
    assert series.step is not None
    uneven = ~series.follows[1:] | (np.diff(series.times) * GAP < series.step)
    return ((end - first) * series.step == lengths) & (_count_in(uneven, first, end - 1) == 0)


def _count_in(flags: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How many of the flags are set from each first position up to its end."""
    counts = np.cumsum(
        np.concatenate([np.zeros_like(flags, shape=(1, *flags.shape[1:])), flags]), 0, np.int32
    )
    return counts[end] - counts[first]


def _warn_of_running_totals(summed: list[int], context: Context) -> None:
    if summed and (preview := context.preview()) and (names := running_totals(preview, summed)):
        warn(
            f"the values of {listing(names)} grow from step to step like a running total, "
            "so a sum counts the same amount several times. `deaccumulate` first."
        )
