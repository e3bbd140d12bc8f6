"""From new files as they were read to the series that training's transforms start from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError, about
from gridshard.inference.new_files import AsRead
from gridshard.inference.new_steps import OtherStep, Pairs, at_step, at_training_step
from gridshard.inference.presence import held_by_files
from gridshard.inference.scaling import is_unscaled, scaling_of
from gridshard.quantities.periods import DAY, MONTH, period_text
from gridshard.quantities.units import is_rate
from gridshard.sources.intervals import usual_span
from gridshard.sources.series import Channel, Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.conform import Like, conform, only_channels
from gridshard.transforms.convert import Linear
from gridshard.transforms.parts import Absent, Formula

_HOUR = 3600


@dataclass(frozen=True)
class AsTrained:
    series: Series  # with all of training's channels; those that are not needed have no values
    other_step: OtherStep | None
    last_time: int  # the newest at which the files hold all that is needed


def as_trained(
    read: AsRead, source: Source, trained: Series, needs: Mapping[str, str], took_plain_numbers: bool
) -> AsTrained:
    """`needs` has the channels that are needed, each with the statistic that training takes of it, if any."""
    wanted = [channel for channel in trained.channels if channel.name in needs]
    series = _with_dates_like(only_channels(read.series, wanted), trained)
    pairs = list(zip(series.channels, wanted, strict=True))
    series, other_step = at_training_step(series, trained, pairs, needs, took_plain_numbers)
    channels = {channel.name: channel for channel in trained.channels}
    if other_step:
        channels = _at_new_step(channels, pairs, trained.step, series.step)
    channels |= _already_deaccumulated(pairs, read.settings, series.step)
    pairs = [(new, channels[old.name]) for new, old in pairs]
    for new, old in pairs:
        if "never" not in (new.varies, old.varies):
            _check_is_no_moment(new, old, read.settings)
            _check_is_no_statistic(new, old, source, needs[old.name])
    pairs = [
        (_completed(new, old, not other_step and _period_carries_over(old, read, source)), old)
        for new, old in pairs
    ]

    # A bare array is scaled as it is read, and any other here.
    unscaled = {
        old.name
        for new, old in pairs
        if not read.settings.array and is_unscaled(new, old, read.settings, source)
    }
    like = [
        old.having(units=(old.file_units if old.name in unscaled else old.units) or new.units)
        for new, old in pairs
    ]
    with about(f"with steps of {period_text(series.step or 0)}" if other_step else ""):
        series = conform(
            series.described_as(new for new, _ in pairs), Like(like, grid=trained.grid, is_exact=True)
        )

    found = {channel.name: channel for channel in series.channels}
    made: list[tuple[Channel, str | Formula]] = []
    for old in channels.values():
        if old.name not in found:
            made.append((old, Formula(Absent())))
            continue
        channel, scaling = _with_own_periods(old, found[old.name], series, trained), scaling_of(old, source)
        is_to_scale = old.name in unscaled and scaling != (1, 0)
        made.append((channel, Formula(Linear(*scaling), (old.name,)) if is_to_scale else old.name))
    return AsTrained(Computed.over(series, made), other_step, _last_time(read, series))


def _at_new_step(
    channels: dict[str, Channel], pairs: Pairs, trained_step: int | None, new_step: int | None
) -> dict[str, Channel]:
    """Training's channels as they would be at the new files' step: hourly rain as six-hourly rain."""
    if not trained_step or not new_step:
        return channels
    same_period = {old.name for new, old in pairs if new.quantity.period == old.quantity.period is not None}
    return {
        name: channel if name in same_period else at_step(channel, trained_step, new_step)
        for name, channel in channels.items()
    }


def _already_deaccumulated(pairs: Pairs, settings: Source, step: int | None) -> dict[str, Channel]:
    """Find the channels that were running totals in training, but hold amounts per step in the new files.

    They are returned with that meaning, so that `deaccumulate` leaves them as they are.
    """
    return {
        old.name: old.having(
            kind="amount" if old.quantity.kind == "running_total" else "scalar",
            period=new.quantity.period or step,
            period_is_stated=True,
        )
        for new, old in pairs
        if old.quantity.is_running and _is_per_step(new, settings)
    }


def _with_dates_like(series: Series, trained: Series) -> Series:
    if trained.constant and len(series) > 1:
        raise GridshardError(
            f"they have {len(series)} time steps, but in training this source was a constant. Give a file "
            "with one step."
        )
    if trained.calendar and not trained.constant and not series.calendar:
        series.dated("the model was trained on dated files, so it")
    if trained.constant or not trained.calendar:
        times = trained.times if trained.constant else np.arange(len(series))
        keys = {
            "times": times,
            "calendar": trained.calendar,
            "step": trained.step,
            "constant": trained.constant,
        }
        return replace(series, **keys)  # type: ignore[type-var]
    return series


def _check_is_no_moment(new: Channel, old: Channel, settings: Source) -> None:
    """An analysis at midnight is no daily mean, even if there is one each day."""
    is_moment = new.quantity.time_method == "point" and not new.setting(settings.treat_as, None)
    if is_moment and (statistic := old.quantity.statistic):
        raise GridshardError(
            f"'{new.variable}' holds values at single moments, and training's was a {statistic} over time. "
            f"Give files with finer steps and a `resample` with `method: {statistic}`. If each value is as "
            f"in training, say so: `treat_as: {{{new.variable}: scalar}}`."
        )


def _check_is_no_statistic(new: Channel, old: Channel, source: Source, taken: str) -> None:
    """Nor is a daily mean an analysis. It will do where training itself has `taken` a mean or a sum."""
    was_moment = old.quantity.time_method == "point" and not old.setting(source.treat_as, None)
    statistic = new.quantity.statistic
    if was_moment and statistic and statistic != {"sum": "mean"}.get(taken, taken):
        raise GridshardError(
            f"'{new.variable}' is a {statistic} over time, and training's held values at single moments. "
            "Give files with such values. If each value is as in training, say so: "
            f"`treat_as: {{{new.variable}: scalar}}`."
        )


def _period_carries_over(old: Channel, read: AsRead, source: Source) -> bool:
    """Whether an amount of the new files that states no period may be taken to have training's.

    ERA5 holds one hour's rain at any step. So a longer period carries over to such files only if training's
    files needed `treat_as` to say it too.
    """
    is_longer = (old.quantity.period or 0) > _HOUR
    return not (read.may_skip_time and is_longer) or bool(old.setting(source.treat_as, None))


def _completed(new: Channel, old: Channel, has_training_period: bool) -> Channel:
    """What the new files leave open is taken to be as in training."""
    new = new.having(may_be_running=False)
    quantity = new.quantity
    if old.quantity.is_running and quantity.kind == "amount" and not quantity.period_is_stated:
        # A few steps cannot show a total. `deaccumulate` refuses it if it falls.
        return new.having(kind=old.quantity.kind, period=None, span=None)
    if quantity.kind == "amount" and quantity.period is None and has_training_period:
        return new.having(period=old.quantity.period)
    return new


def _is_per_step(new: Channel, settings: Source) -> bool:
    """Whether it is known to be no running total. Too few of its values might not show one."""
    quantity = new.quantity
    is_known = (
        quantity.period_is_stated or bool(new.setting(settings.treat_as, None)) or is_rate(quantity.units)
    )
    return is_known and not quantity.is_running


def _with_own_periods(old: Channel, new: Channel, series: Series, trained: Series) -> Channel:
    """Return training's channel, with the time interval that the new files' values cover."""
    ours, theirs = new.quantity, old.quantity
    span = ours.span or theirs.span
    if span and not ours.span and span.seconds >= DAY and series.calendar and trained.calendar:
        if span.seconds == 30 * DAY and trained.calendar == "360_day" != series.calendar:
            span = replace(span, seconds=MONTH)
        # Without time bounds, go by the time stamps: a daily value stamped at noon covers midnight to
        # midnight.
        own, usual = (
            usual_span(span.seconds, int(side.times[-1]), str(side.calendar)) for side in (series, trained)
        )
        span = span if own == usual else own
    return replace(old, varies="never" if new.varies == "never" else old.varies).having(
        period=ours.period or theirs.period,
        period_is_stated=ours.period_is_stated or (theirs.period_is_stated and not theirs.is_running),
        span=span,
        restarts=ours.restarts,
    )


def _last_time(read: AsRead, series: Series) -> int:
    """The newest time with all channels, or the files' own end if their transforms dropped the last steps.

    Those come after a gap. `time="latest"` must know of them, or it would silently start before the gap.
    """
    if series.step and read.last_time - series.times[-1] >= 2 * series.step:
        return read.last_time
    whole = np.flatnonzero(held_by_files(series).all(1))
    return int(series.times[whole[-1] if len(whole) else 0])
