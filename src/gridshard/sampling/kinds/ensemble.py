"""Forecasts of one variable beside what was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.datasets import Ensemble
from gridshard.errors import GridshardError, listing
from gridshard.quantities.periods import Span, period_text, same_length
from gridshard.sampling.join import ABSENT, check_joinable, check_same_grid, steps_at, within_split
from gridshard.sampling.kinds.shared import whole_source
from gridshard.sampling.recipe import Anchors, Feature, FeatureValues, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Channel
from gridshard.units import duration_text

FIELDS_ARE_FEATURES = True


def schema(config: Ensemble, sources: Sequence[SplitSource]) -> SampleSchema:
    forecast, truth = sources
    leads, observed = _one_variable(forecast), _one_variable(truth)
    if leads[0].variable == "obs":
        raise GridshardError(
            "the forecast's variable is named 'obs', which is the name of the feature that holds the truth. "
            "Change it with the transform `rename`."
        )
    if truth.series.present.shape[1] > 1 or (truth.series.constant and not truth.series.calendar):
        raise GridshardError(
            f"the truth, '{truth.name}', must have a time axis and no members. Check `truth`."
        )
    check_same_grid(forecast, truth, "an ensemble")
    by_valid_time = observed[0].lead is None
    check_joinable(forecast, [truth], int(np.abs(_lead_seconds(forecast)).max()) if by_valid_time else 0)

    predicted = whole_source(leads[0].variable, forecast, None)
    predicted = replace(predicted, all_members=config.members == "all")
    seen = replace(whole_source("obs", truth, None), scaled_like=predicted.name)
    if by_valid_time:
        _check_valid_times(forecast, truth)
        for channel in leads:
            _check_same_interval(channel, observed[0].quantity.span)
        seen = replace(seen, slots=len(leads), slots_as_channels=True)
    else:
        seen = replace(seen, channels=_matching_leads(leads, observed, truth.name))
    at_leads = Feature(
        "float_list",
        "float32",
        (len(leads), *predicted.size),
        ("lead", "y", "x"),
        predicted.name,
        predicted.channels,
    )
    together = replace(at_leads, shape=(None, *at_leads.shape), axes=("member", *at_leads.axes))
    features = {
        predicted.name: together if predicted.all_members else at_leads,
        "obs": replace(at_leads, field="obs"),
    }
    return SampleSchema(Recipe("ensemble", (predicted, seen)), features)


def _one_variable(source: SplitSource) -> tuple[Channel, ...]:
    channels = source.series.channels
    if len({(channel.variable, channel.level) for channel in channels}) > 1:
        raise GridshardError(
            f"'{source.name}' must have one variable on one level, "
            f"but has {listing(channel.name for channel in channels)}. "
            "Choose with `variables` and `levels`."
        )
    first = channels[0]
    if first.lead is None and first.name != "_".join(filter(None, [first.variable, first.level])):
        raise GridshardError(
            f"the leads of '{source.name}' are text ({listing((channel.name for channel in channels), 3)}), "
            "so they cannot be joined by value. Give the lead coordinate numbers and units."
        )
    return channels


def _lead_text(channel: Channel) -> str:
    if channel.lead is None:
        return "none"
    return (
        duration_text(int(channel.lead))
        if channel.lead_units == "s"
        else f"{channel.lead:g} {channel.lead_units}".strip()
    )


def _matching_leads(leads: Sequence[Channel], observed: Sequence[Channel], truth: str) -> tuple[str, ...]:
    names = {_lead_text(channel): channel.name for channel in observed}
    if absent := [_lead_text(channel) for channel in leads if _lead_text(channel) not in names]:
        raise GridshardError(
            f"the truth, '{truth}', lacks the forecasts' lead {listing(absent)}; it has {listing(names)}. "
            "Choose the forecasts' `leads` from those."
        )
    return tuple(names[_lead_text(channel)] for channel in leads)


def _lead_seconds(forecast: SplitSource) -> np.ndarray:
    """Return the lead of each of the forecast's channels, in seconds."""
    channels = forecast.series.channels
    if any(channel.lead and channel.lead_units != "s" for channel in channels):
        raise GridshardError(
            f"the truth has no leads, and those of '{forecast.name}' "
            f"({listing(map(_lead_text, channels), 3)}) are not fixed lengths of time, so they give no valid "
            "times. Give the lead coordinate units such as days."
        )
    delays = np.array([channel.lead or 0 for channel in channels], np.int64)
    if delays.any():
        forecast.series.dated("reading the truth at the valid time")
    return delays


def _at_valid_times(forecast: SplitSource, truth: SplitSource, steps: np.ndarray) -> np.ndarray:
    return steps_at(truth, forecast.series.times[steps, None] + _lead_seconds(forecast), "exact")


def _check_valid_times(forecast: SplitSource, truth: SplitSource) -> None:
    found = _at_valid_times(forecast, truth, np.arange(len(forecast.series))) != ABSENT
    if absent := [
        _lead_text(channel)
        for channel, met in zip(forecast.series.channels, found.any(0), strict=True)
        if not met
    ]:
        step = f", every {duration_text(truth.series.step)}" if truth.series.step else ""
        raise GridshardError(
            f"the truth, '{truth.name}' ({truth.period()}{step}), has no step at any valid time of the lead "
            f"{listing(absent)}. Choose the forecasts' `leads`, or check the times in the truth's files."
        )


def _check_same_interval(forecast: Channel, theirs: Span | None) -> None:
    """A day's rain that is dated by the day's start would be paired with the forecast for the day before."""
    quantity = forecast.quantity
    up_to_lead = Span(quantity.period, 1) if quantity.period else None
    ours = quantity.span if forecast.lead is None else quantity.lead_span or up_to_lead
    if not (ours and theirs):
        return
    if ours.position != theirs.position or not same_length(ours.seconds, theirs.seconds):
        label = {0.0: "start", 1.0: "end"}.get(ours.position)
        raise GridshardError(
            f"'{forecast.name}' covers {_interval_text(ours)}, but the truth covers "
            f"{_interval_text(theirs)}. Give {'the truth' if label else 'both'} the transform `resample`, "
            f"with a `step` of {period_text(ours.seconds)} and `label: {label or 'end'}`."
        )


def _interval_text(span: Span) -> str:
    where = {0.0: "from", 1.0: "up to"}.get(span.position, "around")
    return f"{period_text(span.seconds)} {where} its time"


def anchors(config: Ensemble, sources: Sequence[SplitSource], split: str) -> Anchors:
    forecast, truth = sources
    steps = forecast.steps(split)
    times = forecast.series.times[steps]
    if truth.series.channels[0].lead is None:
        observed = _at_valid_times(forecast, truth, steps)
    else:
        observed = steps_at(truth, times[:, None], "exact")
    low, high = observed.min(1), observed.max(1)
    fits = (low != ABSENT) & (truth.runs[low] == truth.runs[high])
    fits &= within_split(
        sources,
        split,
        np.minimum(times, truth.series.times[low]),
        np.maximum(times, truth.series.times[high]),
    )
    slot_steps = {forecast.series.channels[0].variable: steps[fits, None], "obs": observed[fits]}
    why = (
        f"no forecast ({forecast.period()}) has the truth ({truth.period()}) for all its leads within the "
        "split"
    )
    return Anchors(steps[fits], slot_steps, why)


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    return {
        field.name: arrays[field.name] if field.all_members else arrays[field.name][:, 0]
        for field in recipe.fields
    }
