"""`deaccumulate`: from running totals to the amount since the step or the lead before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridshard.config.transforms import Deaccumulate
from gridshard.digest import digest
from gridshard.errors import GridshardError, warn
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Fold, Formula, Operation, Parent, Steps
from gridshard.transforms.resets import ResetGuard, guards_along_leads, guards_along_time
from gridshard.units import duration_text

_MONTH = 28 * 86400  # steps this long may differ in length
_JITTER = 0.02  # of a step: radar and model clocks stamp a few seconds early or late


def _amount(before: np.ndarray | None, total: np.ndarray, clip: bool) -> np.ndarray:
    amount = total if before is None else total - before
    return np.where(np.isfinite(amount) & (amount < 0), 0, amount) if clip else amount


@dataclass(frozen=True)
class SinceLastStep(Fold):
    """A window is a step and the one before it, or just the first step after a reset."""

    clip: bool
    guards: Mapping[str, ResetGuard]  # by channel

    @cached_property
    def fingerprint(self) -> str:
        return digest([type(self).__name__, self.clip])  # the guards change no value

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        *earlier, totals = frames
        for name in (each for each in totals if each in self.guards and earlier):
            if self.guards[name].sees_reset(earlier[0][name], totals[name]):
                raise self.guards[name].error(steps.when(step))
        return {
            name: _amount(earlier[0][name] if earlier else None, total, self.clip)
            for name, total in totals.items()
        }


@dataclass(frozen=True)
class SinceLastLead(Operation):
    """Its inputs are a total, and that of the lead before unless a reset lies there."""

    clip: bool
    guard: ResetGuard | None

    @cached_property
    def fingerprint(self) -> str:
        return digest([type(self).__name__, self.clip])

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        total, *earlier = inputs
        for step in range(len(total)) if earlier else ():
            if self.guard and self.guard.sees_reset(earlier[0][step], total[step]):
                raise self.guard.error(steps.when(step))
        return _amount(earlier[0] if earlier else None, total, self.clip)


def apply(settings: Deaccumulate, source: Labelled, context: Context) -> Labelled:
    series, reset = source.series, settings.reset.seconds if settings.reset else None
    if series.grid.moving:
        raise GridshardError(
            "the grid moves with time, so a cell's totals are of different places. Use a fixed domain."
        )
    if settings.may_fall:
        context = replace(context, preview=lambda: None)  # so that nothing is checked
    chosen = series.channels_named(settings.variables)
    with_leads = [n for n in chosen if series.channels[n].lead_text]
    if with_leads:
        source = source.with_series(_along_leads(series, with_leads, reset, settings.clip, context))
    in_time = [n for n in chosen if n not in with_leads]
    return _along_time(source, in_time, reset, settings.clip, context) if in_time else source


def _along_leads(
    series: Series, chosen: list[int], reset: int | None, clip: bool, context: Context
) -> Series:
    leads: dict[tuple[str, str | None], list[Channel]] = {}
    for each in series.channels:
        leads.setdefault((each.variable, each.level), []).append(each)
    before = {}
    for channel in (series.channels[n] for n in chosen):
        if channel.lead is None or (reset and channel.lead_units != "s"):
            raise GridshardError(
                f"the leads of '{channel.variable}' are no durations. Give them units in the files."
            )
        earlier = [each for each in leads[channel.variable, channel.level] if (each.lead or 0) < channel.lead]
        last = max(earlier, key=lambda each: each.lead or 0, default=None)
        start = (last.lead or 0) if last else 0
        if reset and start // reset < (channel.lead - 1) // reset:
            raise GridshardError(
                f"`reset: {duration_text(reset)}` falls between the lead of '{channel.name}' and the one "
                "before it, so the amount is unknown. Read the lead at the reset too."
            )
        if last and start and not (reset and start % reset == 0):
            before[channel.name] = last.name
        elif last is None:
            _warn_of_long_first_lead(channel, leads[channel.variable, channel.level], reset)
    guards = guards_along_leads(context.preview(), before, reset)
    made: list[tuple[Channel, str | Formula]] = [(each, each.name) for each in series.channels]
    for n in chosen:
        name = series.channels[n].name
        inputs = (name, before[name]) if name in before else (name,)
        formula = Formula(SinceLastLead(clip, guards.get(name)), inputs)
        made[n] = replace(series.channels[n], accumulated=False), formula
    return Computed.over(series, made)


def _warn_of_long_first_lead(first: Channel, own: Sequence[Channel], reset: int | None) -> None:
    leads = sorted(each.lead or 0 for each in own)
    if len(leads) > 1 and not reset and leads[0] > 1.5 * (leads[1] - leads[0]):
        warn(
            f"'{first.name}' is the first lead, so it holds the amount since lead 0, over a longer time than "
            "the next. Read the lead before it too, and `select` afterwards."
        )


def _along_time(
    source: Labelled, chosen: list[int], reset: int | None, clip: bool, context: Context
) -> Labelled:
    series, steps = source.series, np.arange(len(source.series))
    follows = series.follows.copy()
    if series.step and series.step < _MONTH:
        follows[1:] &= np.abs(np.diff(series.times) - series.step) <= _JITTER * series.step
    fresh = _after_a_reset(series, reset)
    first = (steps - ~fresh).clip(0)
    present = series.present & series.present[first]
    kept, left_out = keep_whole_steps(
        {
            "without the step before them": ~follows & ~fresh,
            "across two splits": source.labels != source.labels[first],
            "without a member that has both steps": ~present.any(1),
        }
    )
    guards = guards_along_time(context.preview(), chosen, follows, fresh, reset)
    windows = np.column_stack([first, steps + 1])[kept]
    parents = [Parent(series.with_channels(chosen), windows, SinceLastStep(clip, guards))]
    if others := [n for n in range(len(series.channels)) if n not in chosen]:
        parents.append(Parent.at(series.with_channels(others), kept))
    made = [
        (replace(each, accumulated=False) if n in chosen else each, each.name)
        for n, each in enumerate(series.channels)
    ]
    amounts = Computed.over(
        series,
        made,
        parents,
        times=series.times[kept],
        follows=series.follows[kept] & np.r_[False, np.diff(kept) == 1],
        present=present[kept],
    )
    return Labelled(amounts, source.labels[kept], left_out)


def _after_a_reset(series: Series, reset: int | None) -> np.ndarray:
    """Whether each step's total holds that step's amount alone."""
    if reset is None or (series.dated("`reset`") and series.step is None):
        return np.zeros(len(series), bool)
    assert series.step is not None
    slack = int(_JITTER * series.step)
    starts = series.times - series.step + slack
    if len(within := np.flatnonzero(starts // reset < (series.times - 1 - slack) // reset)):
        raise GridshardError(
            f"`reset: {duration_text(reset)}` falls within the {duration_text(series.step)} up to "
            f"{series.when(within[0])}, so the amount is unknown. Read the steps at the resets too."
        )
    return starts % reset <= 2 * slack
