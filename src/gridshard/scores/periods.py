"""Whether a forecast's channel and the truth's stand for the same stretch of time."""

from dataclasses import dataclass

from gridshard.errors import GridshardError
from gridshard.quantities.periods import DAY, Span, period_text, same_length
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import is_rate
from gridshard.sources.intervals import usual_span
from gridshard.sources.series import Channel, Series


@dataclass(frozen=True)
class _Side:
    """What the forecast or the truth says of the time that a channel's values cover."""

    name: str
    quantity: Quantity
    span: Span | None  # around the valid time, if that is stated
    spacing: int | None  # the seconds between its values, before any were left out

    @classmethod
    def of(cls, name: str, channel: Channel, series: Series) -> "_Side":
        quantity = channel.quantity
        if channel.lead is None:
            return cls(name, quantity, quantity.span, quantity.period or series.step)
        leads = {int(other.lead or 0) for other in series.channels if other.variable == channel.variable}
        gaps = [int(channel.lead) - lead for lead in leads - {int(channel.lead)}]
        since_the_last = [gap for gap in gaps if gap > 0]
        return cls(name, quantity, quantity.lead_span, min(since_the_last or map(abs, gaps), default=None))

    @property
    def length(self) -> int | None:
        """Of the period that a value covers, if that is known."""
        if self.span:
            return self.span.seconds
        quantity = self.quantity
        # The period of any other scalar is only its step before some were left out.
        covers_period = quantity.kind == "amount" or quantity.statistic or is_rate(quantity.units)
        return quantity.period if covers_period else None

    @property
    def is_momentary(self) -> bool:
        """By its files' word, or by `treat_as: scalar`."""
        return self.quantity.time_method == "point" and self.quantity.kind != "amount"


def check_same_periods(own: Channel, forecast: Series, observed: Channel, truth: Series) -> None:
    """Refuse a pair such as a daily mean and the temperature at midnight."""
    if own.quantity.is_running or observed.quantity.is_running:
        raise GridshardError(
            f"'{own.variable}' is a running total or mean, and the forecast and the truth would accumulate "
            "it from different starts. Give its source the transform "
            f"`deaccumulate: {{variables: [{own.variable}]}}`."
        )
    ours, theirs = _Side.of("the forecast", own, forecast), _Side.of("the truth", observed, truth)
    if ours.length and theirs.length and not same_length(ours.length, theirs.length):
        raise GridshardError(
            f"'{own.name}' is taken over {period_text(ours.length)} in the forecast, but over "
            f"{period_text(theirs.length)} in the truth. `resample` the truth, choose other `leads`, or "
            f"state a period as in `treat_as: {{{own.variable}: {{amount: 6h}}}}`."
        )
    for known, other in (ours, theirs), (theirs, ours):
        if known.length and not known.is_momentary and not other.length:
            _check_may_cover(other, known, known.length, own.variable)
    _check_dated_alike(own, ours, theirs, truth)


def _check_may_cover(side: _Side, known: _Side, length: int, name: str) -> None:
    """A side that states no period may have any that fits between its values."""
    # Rain without attributes passes for a scalar, and covers all the time since the value before it.
    is_amount = known.quantity.kind == "amount" and not is_rate(side.quantity.units)
    spacing = side.spacing or length
    if side.is_momentary:
        has = "values at single moments"
    elif not same_length(spacing, length) and (spacing < length or is_amount):
        has = f"a value every {period_text(spacing)}, with no period stated"
    else:
        return
    stated = (
        f"give {side.name}'s source `treat_as: {{{name}: {{amount: {period_text(length)}}}}}`"
        if is_amount
        else f"give {known.name}'s source `treat_as: {{{name}: scalar}}`"
    )
    raise GridshardError(
        f"'{name}' is taken over {period_text(length)} in {known.name}, but {side.name} has {has}. "
        f"`resample` one to the other's period. If they do stand for the same time, {stated}."
    )


def _check_dated_alike(own: Channel, ours: _Side, theirs: _Side, truth: Series) -> None:
    name, span = own.variable, ours.span
    is_open = span and span.seconds >= DAY and not theirs.span and not ours.is_momentary
    if span and is_open and span != usual_span(span.seconds, int(truth.times[0]), str(truth.calendar)):
        raise GridshardError(
            f"'{name}' covers {period_text(span.seconds)}, and the truth has no time bounds to show that it "
            "dates that period as the forecast does. Give it `resample` with `label: end`. If it dates the "
            "period by its start, as most daily data do, put one with `label: start` before that."
        )
    if not span and own.lead is not None and ours.length:
        span = Span(ours.length, 1)  # a lead's period ends at its valid time
    if span and theirs.span and span.position != theirs.span.position:
        label = {0.0: "start", 1.0: "end"}.get(span.position)
        raise GridshardError(
            f"'{name}' covers {period_text(span.seconds)}, and the forecast and the truth date that period "
            "differently, as when one dates a day's rain by the day's start and the other by its end. "
            f"Give {'the truth' if label else 'both'} the transform `resample`, with "
            f"`label: {label or 'end'}`."
        )
