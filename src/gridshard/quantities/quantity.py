"""A Quantity says what a channel's numbers are. Transforms ask it what they may do, and hand on a new one."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

from gridshard.config.quantities import Kind
from gridshard.errors import GridshardError
from gridshard.quantities.periods import MONTH, Restarts, Span, period_text, same_length
from gridshard.quantities.units import PER_MONTH, full_circle, is_rate

Frame = Literal["grid", "earth", "unstated"]
TimeMethod = Literal["", "point", "mean", "min", "max"]


@dataclass(frozen=True)
class Component:
    """One of the two horizontal components of a vector, such as the wind."""

    axis: Literal["x", "y"]  # in the frame `earth`, these are east and north
    frame: Frame
    partner: str = ""  # the variable that is the other component, if that is known


@dataclass(frozen=True)
class Quantity:
    units: str = ""
    kind: Kind = "scalar"
    standard_name: str = ""  # CF's, while the values still are that quantity
    component: Component | None = None
    # The seconds over which an amount was added up; None if that is unknown. A scalar has a period once some
    # of its steps have been left out, so that a later sum knows of the loss.
    period: int | None = None
    period_is_stated: bool = False  # by the files themselves, and not taken from their steps
    span: Span | None = None  # where an amount or a mean lies around its stamp, if that is known
    lead_span: Span | None = None  # the same for a forecast's lead, around its valid time
    time_method: TimeMethod = ""  # how a value stands for its interval, if that is known
    restarts: Restarts | None = None  # of a running total or mean, as the files state them
    may_be_running: bool = False  # an amount whose values do not show whether it is a running total
    turn: float = 360.0  # a full circle, in a direction's units
    is_difference: bool = False  # such as an anomaly: 5 K are then 5 degC
    is_subtraction: bool = False  # derived as `a - b`, so that `is_difference` is only a guess

    @property
    def is_running(self) -> bool:
        return self.kind in ("running_total", "running_mean")

    @property
    def covers_time(self) -> bool:
        """Whether a value stands for a stretch of time, and not for a moment."""
        return self.kind == "amount" or self.is_running or bool(self.period or self.span or self.statistic)

    @property
    def statistic(self) -> str:
        """`mean`, `min` or `max`, as for a daily mean or the hour's highest gust. Empty for any other."""
        return self.time_method.removeprefix("point")

    @property
    def averages_plainly(self) -> bool:
        """Whether its mean is that of its numbers."""
        return self.kind not in ("direction", "class")

    @property
    def for_averaging(self) -> Self:
        """Only what decides how it is averaged, so that channels which average alike share their work."""
        return type(self)() if self.averages_plainly else type(self)(kind=self.kind, turn=self.turn)

    def labelled(self, units: str) -> Self:
        """Return it with the units that a config states. An amount in a rate's units becomes a rate."""
        kind = "scalar" if self.kind == "amount" and is_rate(units) else self.kind
        return replace(self, units=units, kind=kind, turn=full_circle(units) or self.turn)

    def as_difference(self) -> Self:
        """A change or an anomaly of it. One of a direction is a signed angle, which averages plainly."""
        kind: Kind = "amount" if self.kind == "amount" else "scalar"
        return replace(
            self, kind=kind, standard_name="", restarts=None, is_difference=True, is_subtraction=False
        )

    def thinned(self, step: int) -> Self:
        """Return the quantity after steps were left out. `step` is the seconds between the original steps."""
        may_be_summed = self.kind == "scalar" and not self.period and not is_rate(self.units)
        return replace(self, period=step) if may_be_summed else self

    def over_time(self, method: str, name: str, step: int | None, window: int | None) -> Self:
        """The mean, sum, min or max of the variable `name` over `window` seconds, at every `step` seconds."""
        if method in ("mean", "sum"):
            self.check_is_not_running(name, method)
        if self.kind == "direction" and method != "mean":
            raise GridshardError(
                f"'{name}' is a direction, which has a mean but no {method}. Take its mean, "
                f"or set `treat_as: {{{name}: scalar}}`."
            )
        result = replace(self, span=None, restarts=None)
        if method != "sum":
            result = replace(result, time_method=cast(TimeMethod, method))
            return result if self.kind == "amount" else replace(result, period=None, period_is_stated=False)
        self._check_covers(name, step)
        if self.kind != "amount" and is_rate(self.units):
            # A sum of rates is neither a rate nor, unless the step is the rate's unit of time, an amount.
            return type(self)(component=self.component)
        units = PER_MONTH.sub("", self.units)  # twelve months in mm/month add up to mm
        units = units if units == self.units or same_length(step or 0, MONTH) else ""
        return replace(result, units=units, kind="amount", period=window, time_method="")

    def in_frame(self, frame: Frame) -> Self:
        """A component, once its vector has been turned. CF names both frames for wind, water and ice."""
        assert self.component is not None
        axis, name = self.component.axis, ""
        word = {"x": "eastward", "y": "northward"}[axis] if frame == "earth" else axis
        if re.fullmatch(r"([xy]|(grid_)?(east|north)ward)_wind", self.standard_name):
            name = f"{word}_wind"
        elif medium := re.fullmatch(
            r"(?:\w+ward_)?(sea_water|sea_ice)_(?:[xy]_)?velocity", self.standard_name
        ):
            name = f"{word}_{medium[1]}_velocity" if frame == "earth" else f"{medium[1]}_{word}_velocity"
        return replace(self, component=replace(self.component, frame=frame), standard_name=name)

    def check_is_not_running(self, name: str, method: str) -> None:
        if self.is_running:
            raise running_error(self.kind, name, method)
        if self.may_be_running:
            raise GridshardError(
                f"'{name}' is accumulated, and neither the files nor the values show whether each value "
                f"is one step's amount or a running total, so its {method} could be wrong. Set "
                f"`treat_as: {{{name}: amount}}`, or put `deaccumulate: {{variables: [{name}]}}` first."
            )

    def check_can_be_shared_out(self, name: str, step: int | None) -> None:
        """Refuse to divide an amount among finer steps, unless it covers all the time between steps."""
        if self.is_running:
            raise GridshardError(
                f"'{name}' is {self}: each value includes the steps before it, so it cannot be divided among "
                f"finer steps. Put the transform `deaccumulate: {{variables: [{name}]}}` first."
            )
        self.check_is_not_running(name, "share")
        self._check_covers(name, step, "shares")

    def known_period(self, name: str, purpose: str) -> int:
        if self.period is None:
            raise GridshardError(
                f"{purpose} needs the period of the amount '{name}', and the files state none, or several. "
                f"Give it on their source, as in `treat_as: {{{name}: {{amount: 1h}}}}`. ERA5 holds one "
                "hour's amount, even in a download of every sixth hour."
            )
        return self.period

    def _check_covers(self, name: str, step: int | None, result: str = "sum") -> None:
        if step is None or (self.kind != "amount" and self.period is None):
            return
        period = self.known_period(name, "a sum" if result == "sum" else "sharing out")
        if not same_length(period, step):
            outcome = "miss the time between them" if period < step else "count some of the time twice"
            raise GridshardError(
                f"each value of '{name}' covers {period_text(period)}, and the values are "
                f"{period_text(step)} apart, so their {result} would {outcome}. Take steps that are "
                f"{period_text(period)} apart, before any `resample` or join leaves some out. If each value "
                f"does cover {period_text(step)}, say so: "
                f"`treat_as: {{{name}: {{amount: {_setting(step)}}}}}`."
            )

    def difference_from(self, other: Self) -> str | None:
        """Why no conversion of units makes this the other quantity, or None if one might.

        A scalar may be anything that its file does not say, so it fits every kind.
        """
        kinds = {self.kind, other.kind}
        frames = {quantity.component.frame for quantity in (self, other) if quantity.component}
        if frames == {"grid", "earth"}:
            fix = "Turn it with the transform `rotate`. If the files describe it wrongly, set `vectors`."
        elif len(kinds) == 2 and "scalar" not in kinds:
            fix = "Use `deaccumulate`" if self.is_running else "Take the same variable"
            fix += ", or correct its kind with `treat_as`."
        elif kinds == {"amount"} and not same_length(self.period or 0, other.period or 0):
            fix = (
                "Sum the one with the shorter period with `resample`, or state each one's period with "
                "`treat_as`."
            )
        elif self.statistic and other.statistic and self.statistic != other.statistic:
            return f"is a {self.statistic} over time, and not a {other.statistic}. Take the same variable."
        elif (
            self.statistic
            and self.span
            and other.span
            and not same_length(self.span.seconds, other.span.seconds)
        ):
            ours, theirs = period_text(self.span.seconds), period_text(other.span.seconds)
            return (
                f"is a {self.statistic} over {ours}, and not over {theirs}. `resample` the one with the "
                "shorter period."
            )
        else:
            return None
        return f"is {self}, and not {other}. {fix}"

    def __str__(self) -> str:
        over = f" over {period_text(self.period)}" if self.period else " over an unknown period"
        text = "an amount" + over if self.kind == "amount" else f"a {self.kind.replace('_', ' ')}"
        if self.component is None:
            return text
        axis, frame = self.component.axis, self.component.frame
        ways = {"grid": f"along the grid's {axis} axis", "earth": "eastward" if axis == "x" else "northward"}
        way = ways.get(frame) or " or ".join(ways.values())
        return f"a vector's component, {way}" + f" ({text})" * (self.kind != "scalar")


def running_error(kind: Kind, name: str, method: str) -> GridshardError:
    return GridshardError(
        f"'{name}' is a {kind.replace('_', ' ')}: each value includes the steps before it, so a {method} "
        "over time would count those several times. Put the transform "
        f"`deaccumulate: {{variables: [{name}]}}` first. If each value already covers only its own step, set "
        f"`treat_as: {{{name}: {'amount' if kind == 'running_total' else 'scalar'}}}`."
    )


def _setting(seconds: int) -> str:
    return "month" if same_length(seconds, 30 * 86400) else period_text(seconds)
