"""From new files as they were read to the series that training's transforms start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.inference.new_files import AsRead
from gridshard.inference.new_steps import OtherStep, at_step, at_training_step
from gridshard.inference.presence import held_by_files
from gridshard.quantities.units import parsed, same_units
from gridshard.sources.series import Channel, Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.conform import Like, conform, only_channels
from gridshard.transforms.convert import Linear
from gridshard.transforms.parts import Formula, Operation, Steps


@dataclass(frozen=True)
class AsTrained:
    series: Series  # with all of training's channels; those that are not needed have no values
    other_step: OtherStep | None
    last_time: int  # the newest at which the files hold all that is needed


@dataclass(frozen=True)
class _Absent(Operation):
    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        return np.full((1, 1, 1, 1), np.nan, np.float32)


def as_trained(
    read: AsRead, source: Source, trained: Series, needs: Mapping[str, str], took_plain_numbers: bool
) -> AsTrained:
    """`needs` has the channels that are needed, each with the statistic that training takes of it, if any."""
    wanted = [each for each in trained.channels if each.name in needs]
    series = _with_dates_like(only_channels(read.series, wanted), trained)
    pairs = list(zip(series.channels, wanted, strict=True))
    series, other_step = at_training_step(series, trained, pairs, needs, took_plain_numbers)
    channels = list(trained.channels)
    if other_step and trained.step and series.step:
        as_long = {old.name for new, old in pairs if new.quantity.period == old.quantity.period is not None}
        channels = [
            each if each.name in as_long else at_step(each, trained.step, series.step) for each in channels
        ]
        wanted = [each for each in channels if each.name in needs]
    series = series.described_as(
        _completed(new, old, has_training_step=not other_step)
        for (new, _), old in zip(pairs, wanted, strict=True)
    )

    # A bare array is scaled as it is read. Any other is scaled here, if it has the units of training's files.
    unscaled = {
        old.name for new, old in pairs if not read.settings.array and _is_unscaled(new, old, read.settings)
    }
    units = [
        (old.file_units if old.name in unscaled else old.units) or new.units
        for new, old in zip(series.channels, wanted, strict=True)
    ]
    like = [old.having(units=own) for old, own in zip(wanted, units, strict=True)]
    series = conform(series, Like(like, grid=trained.grid, is_exact=True))

    found = {each.name: each for each in series.channels}
    made: list[tuple[Channel, str | Formula]] = []
    for old in channels:
        scaling = old.setting(source.scale, 1.0), old.setting(source.offset, 0.0)
        if old.name not in found:
            made.append((old, Formula(_Absent())))
        elif old.name in unscaled and scaling != (1, 0):
            made.append((_with_own_periods(old, found[old.name]), Formula(Linear(*scaling), (old.name,))))
        else:
            made.append((_with_own_periods(old, found[old.name]), old.name))
    return AsTrained(Computed.over(series, made), other_step, _last_time(read, series))


def _with_dates_like(series: Series, trained: Series) -> Series:
    if trained.constant and len(series) > 1:
        raise GridshardError(f"they have {len(series)} steps, and the source is a constant. Give one step.")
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


def _completed(new: Channel, old: Channel, has_training_step: bool) -> Channel:
    """What the new files leave open is taken to be as in training."""
    quantity = new.quantity
    if old.quantity.is_running and quantity.kind == "amount" and not quantity.period_is_stated:
        # A few steps cannot show a total. `deaccumulate` refuses it if it falls.
        return new.having(kind=old.quantity.kind, period=None, span=None)
    if quantity.kind == "amount" and quantity.period is None and has_training_step:
        return new.having(period=old.quantity.period)
    return new


def _is_unscaled(new: Channel, old: Channel, settings: Source) -> bool:
    """Whether a channel takes the way through the units of training's files, and training's `scale`."""
    is_stated = bool(new.setting(settings.units, "")) or new.units != new.file_units
    return parsed(old.units) is None or (not is_stated and same_units(new.units, old.file_units))


def _with_own_periods(old: Channel, new: Channel) -> Channel:
    """Training's channel, but for where the new files' values lie in time."""
    ours, theirs = new.quantity, old.quantity
    return replace(old, varies="never" if new.varies == "never" else old.varies).having(
        period=ours.period or theirs.period,
        period_is_stated=ours.period_is_stated,
        span=ours.span or theirs.span,
        restarts=ours.restarts,
    )


def _last_time(read: AsRead, series: Series) -> int:
    """If the files' own transforms could make nothing of their newest steps, it is one of those."""
    if series.step and read.last_time - series.times[-1] >= 2 * series.step:
        return read.last_time
    whole = np.flatnonzero(held_by_files(series).all(1))
    return int(series.times[whole[-1] if len(whole) else 0])
