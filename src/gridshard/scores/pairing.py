"""Joining a forecast in files to its truth: by channel, cell and valid time."""

from dataclasses import dataclass, replace

import numpy as np

from gridshard.errors import GridshardError, about, listing
from gridshard.grids.matching import match_cells
from gridshard.scores.periods import check_same_periods
from gridshard.sources.calendars import same_dates
from gridshard.sources.series import Channel, Series
from gridshard.transforms.conform import Like, conform, matched, only_channels


@dataclass(frozen=True)
class Pairing:
    """A step of -1 is one that is not there, or not to be scored."""

    forecast: Series  # in the truth's units, and its way up
    truth: Series  # only the channels that are scored
    climate: Series | None  # those of them that it has
    places: np.ndarray  # (channel of the forecast, 2): the truth's channel, and the lead's position
    valid_steps: np.ndarray  # (start, lead): the truth's step at the valid time
    start_steps: np.ndarray  # (start,): the truth's step at the start
    climate_steps: np.ndarray  # (start, lead)

    def select(self, starts: np.ndarray) -> "Pairing":
        """Keep these starts, and only the steps that they need. The result depends on no other step."""
        valid, at_start, climate_steps = (
            self.valid_steps[starts],
            self.start_steps[starts],
            self.climate_steps[starts],
        )
        used, climate_used = _used(np.r_[valid.ravel(), at_start]), _used(climate_steps)
        return Pairing(
            self.forecast.select(starts),
            self.truth.select(used),
            self.climate.select(climate_used) if self.climate else None,
            self.places,
            positions_in(used, valid),
            positions_in(used, at_start),
            positions_in(climate_used, climate_steps),
        )


def pair(
    forecast: Series, truth: Series, climate: Series | None, is_wanted: np.ndarray
) -> tuple[Pairing, np.ndarray]:
    """Return the pairing, and the leads in seconds. `is_wanted` marks the truth's steps that are scored."""
    _check_truth(truth)
    pairs = _channel_pairs(forecast, truth)
    shared = {observed.name for _, observed in pairs}
    truth = truth.with_channels([n for n, channel in enumerate(truth.channels) if channel.name in shared])
    with about("the forecast"):
        forecast = _like(forecast, truth, [_at_lead_of(observed, own) for own, observed in pairs])
    leads = np.unique([int(own.lead or 0) for own, _ in pairs])
    names = [channel.name for channel in truth.channels]
    places = [(names.index(observed.name), np.searchsorted(leads, own.lead or 0)) for own, observed in pairs]
    valid_times = np.add.outer(forecast.times, leads)
    valid_steps = positions_in(truth.times, valid_times)
    valid_steps[~is_wanted[valid_steps]] = -1
    if (valid_steps < 0).all():
        raise GridshardError(
            f"the truth has none of the forecast's valid times{'' if is_wanted.all() else ' in the split'}. "
            f"The forecast starts from {forecast.when(0)} to {forecast.when(-1)}, and the truth runs from "
            f"{truth.when(0)} to {truth.when(-1)}. Add files, check `split`, or `resample` both to the same "
            "times."
        )
    climate_steps = np.full_like(valid_steps, -1)
    if climate:
        with about("the climatology"):
            climate, climate_steps = _climate_at(climate, truth, valid_times, valid_steps >= 0)
    start_steps = positions_in(truth.times, forecast.times)
    return Pairing(forecast, truth, climate, np.array(places), valid_steps, start_steps, climate_steps), leads


def positions_in(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return each value's position, or -1 if it is not there."""
    if not len(ascending):
        return np.full_like(wanted, -1)
    found = np.searchsorted(ascending, wanted).clip(max=len(ascending) - 1)
    return np.where(ascending[found] == wanted, found, -1)


def _used(steps: np.ndarray) -> np.ndarray:
    return np.unique(steps[steps >= 0])


def _check_truth(truth: Series) -> None:
    truth.dated("the truth")
    if any(channel.lead is not None for channel in truth.channels):
        raise GridshardError(
            "the truth has lead times, and must be dated by valid time. Give its source "
            "`axes: {time: valid_time}`."
        )
    if truth.present.shape[1] > 1:
        raise GridshardError("the truth has several ensemble members. Give its source the files of only one.")


def _channel_pairs(forecast: Series, truth: Series) -> list[tuple[Channel, Channel]]:
    """Each of the forecast's channels that the truth has too, with the truth's."""
    found = {}
    for lead in {channel.lead_text: channel for channel in forecast.channels}.values():
        wanted = {(at := _at_lead_of(channel, lead)).name: (at, channel) for channel in truth.channels}
        for own, other in matched(forecast.channels, [at for at, _ in wanted.values()]):
            found[own.name] = wanted[other.name][1]
    # Nothing has fallen yet at the start of a forecast.
    pairs = [
        (own, found[own.name])
        for own in forecast.channels
        if own.name in found and not (own.lead == 0 and own.quantity.kind == "amount")
    ]
    if not pairs:
        ours, theirs = (
            listing(dict.fromkeys(channel.name for channel in one.channels)) for one in (forecast, truth)
        )
        raise GridshardError(
            f"the forecast has {ours}, and the truth {theirs}, so they have no channel in common. "
            "Give one of them the transform `rename`, or `to_levels`."
        )
    for own, observed in pairs:
        _check_lead_is_a_duration(own)
        check_same_periods(own, forecast, observed, truth)
    return pairs


def _at_lead_of(channel: Channel, lead: Channel) -> Channel:
    name = "_".join(filter(None, [channel.name, lead.lead_text]))
    return replace(channel, name=name, lead=lead.lead, lead_units=lead.lead_units)


def _check_lead_is_a_duration(own: Channel) -> None:
    if own.lead is not None and own.lead_units != "s":
        raise GridshardError(
            f"the leads of '{own.variable}' are in {own.lead_units or 'no units'}, so they give no valid "
            "times. They must be in hours or days. Score a model of months with `data.scorer`."
        )


def _like(series: Series, truth: Series, wanted: list[Channel]) -> Series:
    if not series.constant:
        calendars = series.dated("scoring"), str(truth.calendar)
        if not same_dates(*calendars, int(series.times[0]), int(series.times[-1])):
            raise GridshardError(
                f"it has the {calendars[0]} calendar, and the truth {calendars[1]}. Convert one."
            )
    series = conform(only_channels(series, wanted), Like.of_grid(truth.grid, wanted))
    try:
        match_cells(truth.grid, series.grid)
    except ValueError as error:
        raise GridshardError(
            f"its grid is not the truth's: {error}. Give one of the sources the transform `regrid`, with "
            "`to` naming the other."
        ) from None
    return series


def _climate_at(
    climate: Series, truth: Series, valid_times: np.ndarray, is_scored: np.ndarray
) -> tuple[Series, np.ndarray]:
    wanted = [observed for _, observed in matched(climate.channels, truth.channels)]
    if not wanted or climate.present.shape[1] > 1:
        names = listing(channel.name for channel in truth.channels)
        raise GridshardError(
            f"it must have at least one of the channels {names}, and no ensemble members. Make it from the "
            "truth's source with the transform `climatology`."
        )
    climate = _like(climate, truth, wanted)
    steps = np.zeros_like(valid_times) if climate.constant else positions_in(climate.times, valid_times)
    if (steps[is_scored] < 0).any():
        raise GridshardError(
            "it lacks some of the valid times. Make it from the truth's source with the transform "
            "`climatology`, or, if it is a single map, set `constant: true` on its source."
        )
    return climate, np.where(is_scored, steps, -1)
