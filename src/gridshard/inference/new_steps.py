"""New files whose steps are not as far apart as training's were.

Values at single moments can be picked from finer steps. Any others go through training's transforms as they
are, which may still give what the model knows: a day's rain is the sum of 24 hours, or of four times six.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError, listing, warn
from gridshard.quantities.periods import DAY, Span, period_text, same_length
from gridshard.quantities.units import same_dimension
from gridshard.sources.intervals import following
from gridshard.sources.series import Channel, Series

_UNITS_OF_AMOUNTS = ("m", "kg m-2", "J m-2", "s")
Pairs = Sequence[tuple[Channel, Channel]]  # each new channel, with training's


@dataclass(frozen=True)
class OtherStep:
    """Files that keep a step of their own."""

    refusal: str  # for when training's transforms do not make training's step of it
    may_leave_gaps: bool  # its values are of single moments, so steps that it lacks are just gaps


def at_training_step(
    series: Series, trained: Series, pairs: Pairs, statistics: Mapping[str, str], took_plain_numbers: bool
) -> tuple[Series, OtherStep | None]:
    """`statistics` has, by training's channel, what its transforms take of it over time, such as `mean`."""
    step, own = trained.step, series.step
    if not step or not series.calendar:
        return series, None
    if not own and (own := _step_of_one(pairs, step)):
        series = _with_step(series, np.arange(1), own)
    has_gaps = own and own > step and same_length(np.diff(series.times), step).any()
    if not own or same_length(own, step) or has_gaps:
        return _with_step(series, np.arange(len(series)), own if own and not has_gaps else step), None
    steps = f"their steps are {period_text(own)} apart, and training's were {period_text(step)}"
    changed = [pair for pair in pairs if not _means_the_same_at_any_step(*pair)]
    # At a day or more, values are mostly means, even where the files do not say so.
    is_alike = not changed and step < DAY and max(step, own) % min(step, own) == 0
    if is_alike and own < step:
        if not len(kept := np.flatnonzero((series.times - trained.times[0]) % step == 0)):
            raise GridshardError(
                f"{steps}, and none is at a time of day that training had. Add files for those times of day."
            )
        warn(f"{steps}. Only the steps at the same times of day as training's are used.")
        return _with_step(series, kept, step), None
    unfit = [
        (new, old) for new, old in pairs if not _gives(statistics.get(old.name, ""), new, old, own < step)
    ]
    refusal = _refusal(steps, unfit or changed or pairs, own, step)
    if unfit or (took_plain_numbers and not is_alike):  # without quantities, nothing would notice a wrong sum
        raise GridshardError(refusal)
    return series, OtherStep(refusal, is_alike)


def at_step(channel: Channel, old: int, new: int) -> Channel:
    """One of training's channels, as it would be in files with another step."""
    quantity = channel.quantity
    if channel.lead is None and quantity.period and same_length(quantity.period, old):
        channel = channel.having(period=new)
    if quantity.span and same_length(quantity.span.seconds, old):
        channel = channel.having(span=replace(quantity.span, seconds=new))
    return channel


def moved_spans(channels: Sequence[Channel], trained: Sequence[Channel]) -> dict[Span, Span]:
    """Each of training's intervals that the new files stamp elsewhere, with the new files' own.

    A daily mean may be stamped at 12:00 where training's was at 00:00. Six hours' rain that is stamped at its
    start and not at its end is refused: it would lie six hours off against the other fields.
    """
    moved, olds = {}, {channel.name: channel.quantity.span for channel in trained}
    for channel in channels:
        old, new = olds[channel.name], channel.quantity.span
        if not old or not new or old == new or channel.varies != "with_weather":
            continue
        if old.seconds < DAY and old.position != new.position:
            method = "sum" if channel.quantity.kind == "amount" else channel.quantity.statistic or "mean"
            keys = f"step: {period_text(old.seconds)}, method: point, "
            keys += f"variables: {{{channel.variable}: {method}}}"
            fix = f"Add the transform `resample: {{{keys}, label: {'end' if old.position else 'start'}}}`."
            raise GridshardError(
                f"'{channel.variable}' is dated {_place(new)} of its interval, but in training it was dated "
                f"{_place(old)}. {'Set `stamps: middle`.' if 0 < old.position < 1 else fix}"
            )
        moved[old] = new
    return moved


def _place(span: Span) -> str:
    return {0.0: "at the start", 1.0: "at the end"}.get(span.position, "in the middle")


def _step_of_one(pairs: Pairs, step: int) -> int | None:
    """A single step has no spacing, so go by its interval: one monthly mean is no step of a daily series."""
    for new, old in (pair for pair in pairs if pair[0].lead is None):
        if (length := _length(new)) and not same_length(length, _length(old) or step):
            return length
    return None


def _length(channel: Channel) -> int | None:
    quantity = channel.quantity
    if quantity.statistic:
        return quantity.span.seconds if quantity.span else None
    return quantity.period if quantity.kind == "amount" else None


def _with_step(series: Series, kept: np.ndarray, step: int) -> Series:
    follows, selected = following(series.times[kept], step), series.select(kept)
    return replace(selected, follows=follows, step=step, members=series.members)  # type: ignore[type-var]


def _means_the_same_at_any_step(new: Channel, old: Channel) -> bool:
    ours, theirs = new.quantity, old.quantity
    if "never" in (new.varies, old.varies) or new.lead is not None or ours.is_running or theirs.is_running:
        return True
    if "amount" in (ours.kind, theirs.kind):
        return ours.period is not None and ours.period == theirs.period
    if ours.covers_time or theirs.covers_time:
        return False
    is_known = any(quantity.standard_name or quantity.time_method == "point" for quantity in (ours, theirs))
    may_be_amount = not ours.units or any(same_dimension(ours.units, units) for units in _UNITS_OF_AMOUNTS)
    return is_known or not may_be_amount


def _gives(statistic: str, new: Channel, old: Channel, is_finer: bool) -> bool:
    """Whether a channel at another step gives the same sum, mean or extreme over a longer one."""
    if not statistic or "never" in (new.varies, old.varies) or new.quantity.statistic == statistic:
        return True
    if statistic == "sum":
        return old.quantity.kind in ("amount", "running_total")
    return statistic == "mean" and is_finer


def _refusal(steps: str, pairs: Pairs, own: int, step: int) -> str:
    names = list(dict.fromkeys(old.variable for _, old in pairs))
    text = f"{steps}, so {listing(names)} would not cover the same length of time as in training."
    if own > step or step % own:
        covering = f"{{amount: {period_text(step)}}}" if pairs[0][1].quantity.kind == "amount" else "scalar"
        fix = (
            " If the files only skip steps, and each value is as in training, say so: "
            f"`treat_as: {{{names[0]}: {covering}}}`."
        )
        return f"{text} Give files with training's step." + fix * (step < DAY and own % step == 0)
    methods = {
        old.variable: "sum" if "amount" in (old.quantity.kind, new.quantity.kind) else old.quantity.statistic
        for new, old in pairs
    }
    exceptions = ", ".join(f"{name}: {method}" for name, method in methods.items() if method)
    keys = f"variables: {{{exceptions}}}, label: end" if exceptions else "label: end"
    return (
        f"{text} Add the transform `resample: {{step: {period_text(step)}, method: point, {keys}}}`, "
        "with `sum` for each amount and `mean` for each mean."
    )
