"""`summarize_members`: an ensemble's mean, spread and extremes, as variables without members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError
from gridshard.quantities.averages import averaged, subtract
from gridshard.quantities.levels import ModelLevel
from gridshard.quantities.quantity import Quantity
from gridshard.sources.series import Channel, grouped
from gridshard.transforms import Context, Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.parts import Formula, Operation, Parent, Steps


@dataclass(frozen=True)
class OverMembers(Operation):
    """A cell that is missing in one member is missing in the result."""

    statistic: str
    averaging: Quantity

    def __call__(self, inputs: Sequence[np.ndarray], steps: Steps) -> np.ndarray:
        (values,) = inputs
        if self.statistic in ("min", "max"):
            lowest, highest = values.min(1, keepdims=True), values.max(1, keepdims=True)
            extreme = lowest if self.statistic == "min" else highest
            return np.where(np.isfinite(lowest) & np.isfinite(highest), extreme, np.nan)
        mean = averaged(self.averaging, lambda part: part.mean(1, np.float64, keepdims=True), values)
        if self.statistic == "mean":
            return mean
        members = values.shape[1]
        squares = sum(subtract(self.averaging, values[:, n : n + 1], mean) ** 2 for n in range(members))
        return np.sqrt(squares / (members - 1))


def apply(statistics: list[str], source: Labelled, context: Context) -> Labelled:
    series = source.series
    # A preprocessor first runs its transforms on steps that have neither values nor members.
    if series.present.shape[1] < 2 and (not context.is_replay or context.preview() is not None):
        raise GridshardError(
            "the source has no members, or only one. Add the other members' files, or name their dimension, "
            "as in `axes: {member: number}`."
        )
    # The spread and the extremes of fewer members would not compare with those of the other steps.
    kept, left_out = keep_whole_steps({"without some of the members": np.asarray(~series.present.all(1))})
    made: list[tuple[Channel, str | Formula]] = []
    for own in grouped(series.channels, lambda channel: channel.variable).values():
        for statistic in statistics:
            operation = OverMembers(statistic, own[0].quantity.for_averaging)
            made += [(_summary(channel, statistic), Formula(operation, (channel.name,))) for channel in own]
    summary = Computed.over(
        series,
        made,
        [Parent.at(series, kept, members="all")],
        times=series.times[kept],
        follows=series.follows[kept] & np.r_[False, np.diff(kept) == 1],
        present=np.ones((len(kept), 1), bool),
        members=(),
    )
    return Labelled(summary, source.labels[kept], left_out)


def _summary(channel: Channel, statistic: str) -> Channel:
    quantity, name = channel.quantity, channel.variable
    if (quantity.kind, statistic) in (("direction", "min"), ("direction", "max"), ("class", "std")):
        raise GridshardError(
            f"'{name}' is {quantity}, which has no {statistic}. Summarize it in a source of its own, "
            f"or set `treat_as: {{{name}: scalar}}`."
        )
    if statistic != "mean" and quantity.is_running:
        raise GridshardError(
            f"'{name}' is {quantity}, and its {statistic} over the members could not be deaccumulated "
            f"afterwards. Put `deaccumulate: {{variables: [{name}]}}` first. For the {statistic} of the "
            f"totals, set `treat_as: {{{name}: scalar}}`."
        )
    component = quantity.component
    if statistic == "mean":
        partner = f"{component.partner}_mean" if component and component.partner else ""
        quantity = replace(quantity, component=component and replace(component, partner=partner))
    else:  # the highest u and the highest v make no vector
        quantity = replace(quantity.as_difference() if statistic == "std" else quantity, component=None)
    variable = f"{name}_{statistic}"
    return replace(
        channel,
        name=variable + channel.name.removeprefix(name),
        variable=variable,
        quantity=quantity,
        long_name=channel.long_name and f"{channel.long_name}, {statistic} of the members",
        # A model level lies at another pressure in each member.
        model_level=channel.model_level and ModelLevel(is_half=channel.model_level.is_half),
        unchecked="",
    )
