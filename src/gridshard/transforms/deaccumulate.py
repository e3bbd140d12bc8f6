"""`deaccumulate`: from running totals and means to those since the step or the lead before.

The periods that the files state say where a total starts again. Without those, `reset` does, and the values
are checked against it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gridshard.config.transforms import Deaccumulate
from gridshard.errors import GridshardError, warn
from gridshard.quantities.periods import MONTH, Restarts, Span, period_text
from gridshard.quantities.units import is_rate
from gridshard.sources.intervals import step_length
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.fitted import Learned
from gridshard.transforms.parts import Fold, Formula, Operation, Parent, Steps
from gridshard.transforms.resets import ResetGuard, ResetSearch, signs_of_totals

_JITTER = 0.02  # of a step: radar and model clocks stamp a few seconds early or late


def _since(before: np.ndarray | None, total: np.ndarray, earlier_share: float, sign: int) -> np.ndarray:
    """`earlier_share` is the part of a mean's period that lies before this step, or 0 for a total.

    A result whose sign is the opposite of `sign` becomes 0.
    """
    result = total if before is None else total - before
    if before is not None and earlier_share:
        result = before + result / (1 - earlier_share)
    return np.where(np.isfinite(result) & (sign * result < 0), 0, result) if sign else result


@dataclass(frozen=True)
class SinceLastStep(Fold):
    """A window is a step and the one before it, or just the first step after a reset."""

    signs: Mapping[str, int]  # by channel
    means: tuple[Restarts, int] | None  # if these are running means: their restarts, and the step
    guards: Mapping[str, ResetGuard] = field(compare=False)  # by channel; they change no value

    def __call__(
        self, frames: Iterator[Mapping[str, np.ndarray]], steps: Steps, step: int
    ) -> dict[str, np.ndarray]:
        *earlier, totals = frames
        for name in (each for each in totals if each in self.guards and earlier):
            if self.guards[name].sees_reset(earlier[0][name], totals[name]):
                raise self.guards[name].error(steps.when(step))
        share = 1 - self.means[1] / int(self.means[0].elapsed(steps.times[step])) if self.means else 0
        return {
            name: _since(earlier[0][name] if earlier else None, total, share, self.signs.get(name, 0))
            for name, total in totals.items()
        }


@dataclass(frozen=True)
class SinceLastLead(Operation):
    """Its inputs are a total, and that of the lead before unless a reset lies there."""

    sign: int
    earlier_share: float
    guard: ResetGuard | None = field(compare=False)

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        total, *earlier = inputs
        for step in range(len(total)) if earlier else ():
            if self.guard and self.guard.sees_reset(earlier[0][step], total[step]):
                raise self.guard.error(steps.when(step))
        return _since(earlier[0] if earlier else None, total, self.earlier_share, self.sign)


def apply(settings: Deaccumulate, source: Labelled, context: Context) -> Labelled:
    series, reset = source.series, settings.reset.seconds if settings.reset else None
    if series.grid.moving:
        raise GridshardError(
            "the grid moves with time, so a cell's totals are of different places. Use a fixed domain."
        )
    chosen = series.channels_named(settings.variables)
    for channel in (series.channels[n] for n in chosen if not context.is_replay):
        _check_kind(channel, reset)
    signs = _signs(series, chosen, context) if settings.clip else {}
    search = ResetSearch(None if settings.may_fall else context.preview(), reset, not context.is_replay)
    with_leads = [n for n in chosen if series.channels[n].lead_text]
    if with_leads:
        source = source.with_series(_along_leads(series, with_leads, reset, signs, search))
    if in_time := [n for n in chosen if n not in with_leads]:
        source = _along_time(source, in_time, reset, signs, search)
    return replace(source, learned=Learned(series.grid, signs=signs)) if settings.clip else source


def _check_kind(channel: Channel, reset: int | None) -> None:
    quantity, name = channel.quantity, channel.variable
    if quantity.kind == "scalar" and is_rate(quantity.units):
        raise GridshardError(
            f"'{name}' is a rate, in '{quantity.units}', and the files state no running periods for it. If "
            f"it is the mean since the last `reset`, set `treat_as: {{{name}: running_mean}}`. If its units "
            f"are wrong, set `treat_as: {{{name}: running_total}}`."
        )
    if quantity.kind == "running_mean" and not (channel.lead_text or quantity.restarts or reset):
        raise GridshardError(
            f"'{name}' is a running mean whose starts are not stated. Give them with `reset`."
        )


def _signs(series: Series, chosen: Sequence[int], context: Context) -> dict[str, int]:
    """Which way each total grows: 1, -1, or 0 if both. A preprocessor keeps what training found."""
    found = context.learned.signs if context.learned else {}
    if not context.is_replay and (preview := context.preview()):
        found = signs_of_totals(preview, chosen)
    return {(name := series.channels[n].name): found.get(name, 1) for n in chosen}


def _per_step(channel: Channel, seconds: int | None, span: Span | None) -> Channel:
    kind = "scalar" if channel.quantity.kind == "running_mean" else "amount"
    return channel.having(kind=kind, period=seconds, period_is_stated=False, span=span, restarts=None)


def _contradicted(channel: Channel, reset: int, stated: str) -> GridshardError:
    return GridshardError(
        f"`reset: {period_text(reset)}` contradicts the files, which state that '{channel.name}' {stated}. "
        "Remove `reset`."
    )


def _along_leads(
    series: Series, chosen: list[int], reset: int | None, signs: Mapping[str, int], search: ResetSearch
) -> Series:
    leads: dict[tuple[str, str | None], list[Channel]] = {}
    for each in series.channels:
        leads.setdefault((each.variable, each.level), []).append(each)
    # For each channel, the lead before it and whether its total goes on from that lead's.
    before: dict[str, tuple[Channel | None, bool]] = {}
    for channel in (series.channels[n] for n in chosen):
        if channel.lead is None or (reset and channel.lead_units != "s"):
            raise GridshardError(
                f"the leads of '{channel.variable}' are no durations. Give them units in the files."
            )
        own = sorted(leads[channel.variable, channel.level], key=lambda each: each.lead or 0)
        last = own[own.index(channel) - 1] if channel != own[0] else None
        before[channel.name] = last, _goes_on(channel, last, reset)
        if last is None and not reset:
            _warn_of_long_first_lead(channel, [each.lead or 0 for each in own])
    unstated = {
        each.name
        for each in series.channels
        if each.quantity.kind != "running_mean" and not each.quantity.period_is_stated
    }
    guards = search.along_leads(
        {
            name: (last.name, goes_on)
            for name, (last, goes_on) in before.items()
            if last and last.lead and name in unstated
        }
    )
    made: list[tuple[Channel, str | Formula]] = [(each, each.name) for each in series.channels]
    for n in chosen:
        channel = series.channels[n]
        (last, goes_on), lead, start = before[channel.name], channel.lead or 0, _start(channel, reset)
        since = max(start, last.lead or 0) if last else start
        share = (since - start) / (lead - start) if goes_on and channel.quantity.kind == "running_mean" else 0
        operation = SinceLastLead(signs.get(channel.name, 0), share, guards.get(channel.name))
        inputs = (channel.name, last.name) if last and goes_on else (channel.name,)
        seconds = int(lead - since) if channel.lead_units == "s" else 0
        made[n] = _per_step(channel, seconds or None, None), Formula(operation, inputs)
    return Computed.over(series, made)


def _start(channel: Channel, reset: int | None) -> float:
    """The lead at which a channel's total was 0."""
    lead, quantity = channel.lead or 0, channel.quantity
    by_reset = max(0, (lead - 1) // reset * reset) if reset else 0
    if not quantity.period_is_stated or not quantity.period:
        return by_reset
    if reset and by_reset != lead - quantity.period:
        raise _contradicted(channel, reset, f"covers {period_text(quantity.period)}")
    return lead - quantity.period


def _goes_on(channel: Channel, last: Channel | None, reset: int | None) -> bool:
    start, since = _start(channel, reset), last.lead or 0 if last else 0
    if start == since or (last is None and channel.quantity.period_is_stated):
        return False
    if last and start < since and _start(last, reset) == start:
        return True
    cause = "its period" if channel.quantity.period_is_stated else f"`reset: {period_text(reset or 0)}`"
    raise GridshardError(
        f"by {cause}, '{channel.name}' starts neither at the lead before it nor together with that one, "
        "so the amount between them is unknown. Read the lead at its start too."
    )


def _warn_of_long_first_lead(first: Channel, leads: Sequence[float]) -> None:
    if len(leads) > 1 and leads[0] - _start(first, None) > 1.5 * (leads[1] - leads[0]):
        warn(
            f"'{first.name}' is the first lead, so it holds the amount since its total started, over a "
            "longer time than the next. Read the lead before it too, and `select` afterwards."
        )


def _along_time(
    source: Labelled, chosen: list[int], reset: int | None, signs: Mapping[str, int], search: ResetSearch
) -> Labelled:
    series, steps = source.series, np.arange(len(source.series))
    groups: dict[tuple[Restarts | None, bool], list[int]] = {}
    for n in chosen:
        channel = series.channels[n]
        groups.setdefault(
            (_restarts(series, channel, reset), channel.quantity.kind == "running_mean"), []
        ).append(n)
    fresh = {key: _after_a_reset(series, key[0]) for key in groups}
    all_fresh = np.all(list(fresh.values()), 0)
    first = (steps - ~all_fresh).clip(0)
    present = series.present & series.present[first]
    kept, left_out = keep_whole_steps(
        {
            "without the step before them": ~series.follows & ~all_fresh,
            "across two splits": source.labels != source.labels[first],
            "without a member that has both steps": ~present.any(1),
        }
    )
    parents = []
    for (restarts, are_means), own in groups.items():
        quantities = {n: series.channels[n].quantity for n in own if not are_means}
        unstated = [n for n, each in quantities.items() if not each.restarts and not each.period_is_stated]
        fold = SinceLastStep(
            {name: signs[name] for n in own if (name := series.channels[n].name) in signs},
            (restarts, series.step) if are_means and restarts and series.step else None,
            search.along_time(unstated, series.follows, fresh[restarts, are_means]),
        )
        windows = np.column_stack([steps - ~fresh[restarts, are_means], steps + 1])[kept]
        parents.append(Parent(series.with_channels(own), windows, fold))
    if others := [n for n in range(len(series.channels)) if n not in chosen]:
        parents.append(Parent.at(series.with_channels(others), kept))
    is_monthly = step_length(series.times) == MONTH
    span = Span(MONTH if is_monthly else series.step, 1) if series.step else None
    made = [
        (_per_step(each, span.seconds if span else None, span) if n in chosen else each, each.name)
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


def _restarts(series: Series, channel: Channel, reset: int | None) -> Restarts | None:
    """As the files state them, or else by `reset`. A stated amount starts again at each step."""
    quantity, given = channel.quantity, Restarts(0, reset) if reset and series.dated("`reset`") else None
    stated = quantity.restarts
    if quantity.period_is_stated and quantity.period:
        if quantity.period != series.step or quantity.span != Span(quantity.period, 1):
            raise GridshardError(
                f"the files state that '{channel.name}' is {quantity} already. Remove `deaccumulate`, "
                f"or set `treat_as: {{{channel.variable}: running_total}}` if they are wrong."
            )
        stated = Restarts(int(series.times[0]), quantity.period)
    if (
        reset
        and stated
        and given
        and (
            np.abs(stated.elapsed(series.times) - given.elapsed(series.times))
            * (series.times != stated.first)
        ).any()
    ):
        how = f"every {period_text(stated.every)}" if stated.every else "only once"
        raise _contradicted(channel, reset, f"starts from 0 {how}")
    return stated or given


def _after_a_reset(series: Series, restarts: Restarts | None) -> np.ndarray:
    """Whether each step's total holds that step's amount alone."""
    if restarts is None or series.step is None:
        return np.zeros(len(series), bool)
    slack = int(_JITTER * series.step)
    elapsed = restarts.elapsed(series.times - slack) + slack
    if restarts.every and len(within := np.flatnonzero(elapsed < series.step - slack)):
        raise GridshardError(
            f"a reset, every {period_text(restarts.every)}, falls within the {period_text(series.step)} up "
            f"to {series.when(within[0])}, so the amount is unknown. Read the steps at the resets too."
        )
    return np.abs(elapsed - series.step) <= slack
