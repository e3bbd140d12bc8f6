"""Giving the channels of gridshard's own exports the meaning that those record."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.source import Source
from gridshard.quantities.periods import same_length
from gridshard.quantities.units import cf_spelling
from gridshard.sources.conventions.recorded import Recorded, parse_recorded
from gridshard.sources.files.header import Header
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Channel, Varies, grouped


def common_record(headers: Sequence[Header]) -> Recorded | None:
    """What all the files record. Each may have some of the channels. None if one lacks it or they differ."""
    paths = {header.recorded: header.file.path for header in headers}
    if "" in paths:
        return None
    records = [parse_recorded(text, path) for text, path in paths.items()]
    channels = {channel.name: channel for record in records for channel in record.channels}
    if len({record.span for record in records}) > 1 or any(
        channels[channel.name] != channel for record in records for channel in record.channels
    ):
        return None
    steps = tuple({step for record in records for step in record.steps})
    return Recorded(tuple(channels.values()), steps, records[0].span, records[0].breaks * (len(headers) == 1))


def as_recorded(series: FileSeries, recorded: Recorded, source: Source) -> tuple[FileSeries, set[str]]:
    """Also returns the names of the channels whose periods are known, so that none need be worked out."""
    has_same_times = source.stamps == "stored" and (
        not (series.step and recorded.steps) or any(same_length(series.step, step) for step in recorded.steps)
    )
    by_name, by_variable = {own.name: own for own in recorded.channels}, _by_variable(recorded.channels)
    read, channels, complete = _by_variable(series.channels), [], set()
    for channel in series.channels:
        layers = by_variable.get(channel.variable, [])
        own = by_name.get(channel.name) or next(iter(layers), None)
        if own and channel.units in (own.units, cf_spelling(own.units)):
            # A lone height, such as that of u_100, is left out of the name when it is read.
            is_lone = len(layers) == len(read[channel.variable]) == 1 and own.lead == channel.lead
            if has_same_times and (own.name == channel.name or (is_lone and channel.lone_level == own.level)):
                varies: Varies = "never" if "never" in (own.varies, channel.varies) else channel.varies
                channel = replace(own, varies=varies, is_for_levels=channel.is_for_levels)
                complete.add(channel.name)
            else:
                channel = _apart_from_time(own, channel)
        channels.append(channel)
    if complete:
        is_break = np.isin(series.times, recorded.breaks) & (series.calendar is None)
        series = replace(series, span=recorded.span, follows=series.follows & ~is_break)
    return series.described_as(channels), complete


def in_recorded_order(series: FileSeries, recorded: Recorded, source: Source) -> FileSeries:
    """The channels that were exported, in their order, as far as the config does not choose.

    Variables share their axes of levels and leads, and have maps of NaN where they lack one.
    """
    if source.levels or source.leads:
        return series
    order, by_variable = (
        {own.name: n for n, own in enumerate(recorded.channels)},
        _by_variable(recorded.channels),
    )
    levels, leads = {own.level for own in recorded.channels}, {own.lead for own in recorded.channels}

    def is_padding(channel: Channel) -> bool:
        if channel.name in order or not (layers := by_variable.get(channel.variable)):
            return False
        has_same_axes = all(
            (getattr(channel, axis) is None) == (getattr(layers[0], axis) is None)
            for axis in ("level", "lead")
        )
        return has_same_axes and channel.level in levels and channel.lead in leads

    kept = [n for n, channel in enumerate(series.channels) if not is_padding(channel)]
    if not source.variables:
        kept.sort(key=lambda n: order.get(series.channels[n].name, len(order)))
    return series.with_channels(kept) if kept else series


def _by_variable(channels: Sequence[Channel]) -> dict[str, list[Channel]]:
    return grouped(channels, lambda channel: channel.variable)


def _apart_from_time(recorded: Channel, read: Channel) -> Channel:
    """What still holds of a channel whose steps were thinned or added up, or are dated by valid time."""
    own = recorded.quantity
    is_certain = own.is_running or not own.averages_plainly or read.quantity.kind == "scalar"
    channel = read.having(
        kind=own.kind if is_certain else read.quantity.kind,
        component=own.component,
        turn=own.turn,
        is_difference=own.is_difference,
    )
    return replace(channel, model_level=recorded.model_level) if recorded.name == read.name else channel
