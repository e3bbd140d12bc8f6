"""Running totals along a forecast's leads, each of which is a channel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridshard.errors import GridshardError, warn
from gridshard.quantities.periods import Span, period_text
from gridshard.sources.series import Channel, Series
from gridshard.transforms.computed import Computed
from gridshard.transforms.deaccumulate.differences import contradicted_reset, per_step, since_last
from gridshard.transforms.deaccumulate.resets import ResetGuard, ResetSearch
from gridshard.transforms.parts import Formula, Operation, Steps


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
        return since_last(earlier[0] if earlier else None, total, self.earlier_share, self.sign)


def along_leads(
    series: Series, chosen: list[int], reset: int | None, signs: Mapping[str, int], search: ResetSearch
) -> Series:
    leads: dict[tuple[str, str | None], list[Channel]] = {}
    for at_lead in series.channels:
        leads.setdefault((at_lead.variable, at_lead.level), []).append(at_lead)
    # For each channel, the lead before it and whether its total goes on from that lead's.
    before: dict[str, tuple[Channel | None, bool]] = {}
    for channel in (series.channels[n] for n in chosen):
        if channel.lead is None or (reset and channel.lead_units != "s"):
            raise GridshardError(
                f"the leads of '{channel.variable}' are not lengths of time. Give them units in the files."
            )
        own = sorted(leads[channel.variable, channel.level], key=lambda other: other.lead or 0)
        last = own[own.index(channel) - 1] if channel != own[0] else None
        before[channel.name] = last, _goes_on(channel, last, reset)
        if last is None and not reset:
            _warn_of_long_first_lead(channel, [other.lead or 0 for other in own])
    unstated = {
        channel.name
        for channel in series.channels
        if channel.quantity.kind != "running_mean" and not channel.quantity.period_is_stated
    }
    guards = search.along_leads(
        {
            name: (last.name, goes_on)
            for name, (last, goes_on) in before.items()
            if last and last.lead and name in unstated
        }
    )
    made: list[tuple[Channel, str | Formula]] = [(channel, channel.name) for channel in series.channels]
    for n in chosen:
        channel = series.channels[n]
        (last, goes_on), lead, start = before[channel.name], channel.lead or 0, _start(channel, reset)
        since = max(start, last.lead or 0) if last else start
        share = (since - start) / (lead - start) if goes_on and channel.quantity.kind == "running_mean" else 0
        operation = SinceLastLead(signs.get(channel.name, 0), share, guards.get(channel.name))
        inputs = (channel.name, last.name) if last and goes_on else (channel.name,)
        # Nothing has fallen by lead 0, so any period is true of it. It takes that of the next lead.
        later = [other.lead for other in leads[channel.variable, channel.level] if other.lead]
        seconds = int(lead - since or min(later, default=0)) if channel.lead_units == "s" else 0
        span = Span(seconds, 1) if seconds else None
        made[n] = per_step(channel, seconds or None, None).having(lead_span=span), Formula(operation, inputs)
    return Computed.over(series, made)


def _start(channel: Channel, reset: int | None) -> float:
    """The lead at which a channel's total was 0."""
    lead, quantity = channel.lead or 0, channel.quantity
    by_reset = max(0, (lead - 1) // reset * reset) if reset else 0
    if not quantity.period_is_stated or not quantity.period:
        return by_reset
    if reset and by_reset != lead - quantity.period:
        raise contradicted_reset(channel, reset, f"covers {period_text(quantity.period)}")
    return lead - quantity.period


def _goes_on(channel: Channel, last: Channel | None, reset: int | None) -> bool:
    start, since = _start(channel, reset), last.lead or 0 if last else 0
    if start == since or (last is None and channel.quantity.period_is_stated):
        return False
    if last and start < since and _start(last, reset) == start:
        return True
    cause = "its period" if channel.quantity.period_is_stated else f"`reset: {period_text(reset or 0)}`"
    raise GridshardError(
        f"going by {cause}, the total '{channel.name}' does not start at the lead before it, nor where that "
        "lead's total starts. So the amount between the two leads is unknown. Add the lead at which it "
        "starts to `leads` or the files."
    )


def _warn_of_long_first_lead(first: Channel, leads: Sequence[float]) -> None:
    if len(leads) > 1 and leads[0] - _start(first, None) > 1.5 * (leads[1] - leads[0]):
        warn(
            f"'{first.name}' is the first lead, so it holds the whole amount since the total started, and "
            "covers a longer time than the next lead does. Read the lead before it too, and drop that one "
            "with `select` afterwards."
        )
