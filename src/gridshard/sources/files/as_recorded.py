"""Reading gridshard's own exports: their channels get the quantities that the export recorded."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.quantities.periods import same_length
from gridshard.quantities.units import cf_spelling
from gridshard.sources.conventions.recorded import Recorded, parse_recorded
from gridshard.sources.files.header import Header
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Channel, Varies, grouped


def records_of(headers: Sequence[Header]) -> list[Recorded]:
    """Return the distinct `gridshard_channels` records of the files, or [] if any file has none.

    One record may describe only some of the source's channels.
    """
    paths = {header.recorded: header.file.path for header in headers}
    records = [] if "" in paths else [parse_recorded(text, path) for text, path in paths.items()]
    return records if len(headers) == 1 else [replace(record, breaks=()) for record in records]


def as_recorded(
    series: FileSeries, records: Sequence[Recorded], source: Source
) -> tuple[FileSeries, set[str]]:
    """Describe the series' channels as the records do.

    Also return the names of the channels whose periods the records give, so that they need not be worked out.
    """
    has_same_times = source.stamps == "stored" and all(
        record.span == records[0].span and _has_step(record, series.step) for record in records
    )
    recorded = _channels(records)
    by_name, by_variable = {own.name: own for own in recorded}, _by_variable(recorded)
    disputed = {own.name: own for record in records for own in record.channels if own != by_name[own.name]}
    read, channels, complete = _by_variable(series.channels), [], set()
    for channel in series.channels:
        layers = by_variable.get(channel.variable, [])
        own = by_name.get(channel.name) or next(iter(layers), None)
        if own and channel.units in (own.units, cf_spelling(own.units)):
            _check_agree(own, disputed.get(own.name, own), source)
            # A lone height, such as that of u_100, is left out of the name when it is read.
            is_lone = len(layers) == len(read[channel.variable]) == 1 and own.lead == channel.lead
            is_same = own.name == channel.name or (is_lone and channel.lone_level == own.level)
            if has_same_times and is_same and own.name not in disputed:
                varies: Varies = "never" if "never" in (own.varies, channel.varies) else channel.varies
                channel = replace(own, varies=varies, is_for_levels=channel.is_for_levels)
                complete.add(channel.name)
            else:
                channel = _apart_from_time(own, channel)
        channels.append(channel)
    if complete:
        is_break = np.isin(series.times, records[0].breaks) & (series.calendar is None)
        series = replace(series, span=records[0].span, follows=series.follows & ~is_break)
    return series.described_as(channels), complete


def in_recorded_order(series: FileSeries, records: Sequence[Recorded], source: Source) -> FileSeries:
    """Restore the exported channels and their order, unless the config chooses them.

    An export's variables share one axis of levels and one of leads. If it has t at 850 hPa and z at 500 hPa,
    its file also holds t at 500 hPa as a map of NaN. Those maps are dropped here.
    """
    if source.levels or source.leads:
        return series
    recorded = _channels(records)
    order, by_variable = {own.name: n for n, own in enumerate(recorded)}, _by_variable(recorded)
    levels, leads = {own.level for own in recorded}, {own.lead for own in recorded}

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


def _check_agree(one: Channel, other: Channel, source: Source) -> None:
    if str(one.quantity) != str(other.quantity) and not one.setting(source.treat_as, None):
        raise GridshardError(
            f"'{one.name}' is {one.quantity} in one export, but {other.quantity} in another. "
            "Make a source of each, or say which is right with `treat_as`."
        )


def _has_step(record: Recorded, step: int | None) -> bool:
    return not (step and record.steps) or any(same_length(step, own) for own in record.steps)


def _channels(records: Sequence[Recorded]) -> list[Channel]:
    return list({channel.name: channel for record in records for channel in record.channels}.values())


def _by_variable(channels: Sequence[Channel]) -> dict[str, list[Channel]]:
    return grouped(channels, lambda channel: channel.variable)


def _apart_from_time(recorded: Channel, read: Channel) -> Channel:
    """Copy what does not depend on time, such as the kind, from the recorded channel to the one read.

    This is for an export whose steps have since been thinned, added up or dated by valid time.
    """
    own = recorded.quantity
    is_certain = own.is_running or not own.averages_plainly or read.quantity.kind == "scalar"
    channel = read.having(
        kind=own.kind if is_certain else read.quantity.kind,
        component=own.component,
        turn=own.turn,
        is_difference=own.is_difference,
    )
    return replace(channel, model_level=recorded.model_level) if recorded.name == read.name else channel
