"""Working out each channel's quantity from the files' attributes, the config and the values."""

from collections.abc import Sequence
from dataclasses import replace

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.quantities.arithmetic import scaled_direction
from gridshard.quantities.units import rescaled, same_dimension
from gridshard.sources.conventions.vectors import with_partner
from gridshard.sources.files.as_recorded import as_recorded, in_recorded_order, records_of
from gridshard.sources.files.channels import ChannelChoice
from gridshard.sources.files.flags import (
    flags_mark_missing,
    holds_fractions,
    with_flags_missing,
    with_whole_classes,
)
from gridshard.sources.files.header import Header, Variable
from gridshard.sources.files.periods import with_periods
from gridshard.sources.files.series import FileSeries
from gridshard.sources.series import Channel, check_names
from gridshard.sources.stated_quantities import as_stated


def with_meaning(
    series: FileSeries,
    choices: Sequence[ChannelChoice],
    headers: Sequence[Header],
    source: Source,
    trained: Sequence[Channel],
) -> FileSeries:
    """Return the series with the quantity of each channel filled in.

    When a preprocessor reads new files, `trained` has training's channels. Flags and classes are then read as
    they were in training.
    """
    for key in "scale", "offset", "units":
        check_names(key, getattr(source, key), series.channels)
    variables = [choice.variable for choice in choices]
    if source.constant:
        series = series.described_as(replace(channel, varies="never") for channel in series.channels)
    in_training = {channel.variable: channel for channel in trained}
    series = _without_false_classes(_with_flags(series, variables, source, in_training), source, in_training)
    series = series.described_as(_with_partners(series, variables, headers, source))
    records = records_of(headers)
    series, complete = as_recorded(series, records, source) if records else (series, set())
    series = series.described_as(
        as_stated(tuple(_rescaled(channel, source) for channel in series.channels), source)
    )
    settled = {channel.name for channel in series.channels if channel.setting(source.treat_as, None)}
    series = with_periods(series, choices, settled, complete - settled)
    is_real = {name for name, markers in source.fill_values.items() if not markers}
    series = series.described_as(
        channel
        if channel.quantity.kind == "class" or channel.variable in is_real
        else replace(channel, unchecked=channel.variable)
        for channel in series.channels
    )
    series = with_whole_classes(
        series, {channel.name for channel in trained or series.channels if channel.quantity.kind == "class"}
    )
    return in_recorded_order(series, records, source) if records else series


def _with_flags(
    series: FileSeries, variables: Sequence[Variable], source: Source, trained: dict[str, Channel]
) -> FileSeries:
    flagged = {variable.name: variable for variable in reversed(variables) if variable.flags}
    markers, classes = set(), set()
    for name, n in {
        channel.variable: n for n, channel in enumerate(series.channels) if channel.variable in flagged
    }.items():
        if name in trained:
            markers |= {name} if trained[name].flags_are_missing else set()
        elif (
            series.channels[n].quantity.kind == "class"
            or source.treat_as.get(name) == "class"
            or not flags_mark_missing(flagged[name], series, n)
        ):
            classes.add(name)
        elif source.fill_values.get(name) != []:
            markers.add(name)
    series = with_flags_missing(series, variables, markers) if markers else series
    return series.described_as(
        channel.having(kind="class") if channel.variable in classes else channel
        for channel in series.channels
    )


def _without_false_classes(series: FileSeries, source: Source, trained: dict[str, Channel]) -> FileSeries:
    """Rounding would ruin fractions that are labelled as classes, such as a cell's share of land."""
    labelled = {
        channel.variable: n
        for n, channel in enumerate(series.channels)
        if channel.quantity.kind == "class" and not channel.setting(source.treat_as, None)
    }
    scalars = {
        name
        for name, n in labelled.items()
        if (trained[name].quantity.kind != "class" if name in trained else holds_fractions(series, n))
    }
    return series.described_as(
        channel.having(kind="scalar") if channel.variable in scalars else channel
        for channel in series.channels
    )


def _with_partners(
    series: FileSeries, variables: Sequence[Variable], headers: Sequence[Header], source: Source
) -> list[Channel]:
    stated = {
        *source.treat_as,
        *(name for pair in (*source.vectors.grid, *source.vectors.earth) for name in pair),
    }
    is_never_turned = series.grid.is_regular or series.grid.points
    components: dict[str, Variable] = {}
    for variable in (variable for variable in variables if variable.quantity.component):
        first = components.setdefault(variable.name, variable)
        if (
            first.quantity.component != variable.quantity.component
            and not is_never_turned
            and variable.name not in stated
        ):
            raise GridshardError(
                f"'{variable.name}' is {first.quantity} in {first.stored.file.path}, but "
                f"{variable.quantity} in {variable.stored.file.path}. "
                "Make a source of each, or say which is right with `vectors`."
            )
    unread = (
        {variable.name: variable for header in headers for variable in header.variables} if components else {}
    )
    known = list((unread | components).values())
    found = {name: with_partner(variable, known) for name, variable in components.items()}
    channels = []
    for channel in series.channels:
        quantity = replace(channel.quantity, component=found.get(channel.variable))
        if quantity.component and quantity.component.frame == "grid":
            # ecCodes calls u the eastward wind, whichever way it points.
            quantity = quantity.in_frame("earth" if is_never_turned else "grid")
        elif quantity.component and is_never_turned:
            quantity = replace(quantity, component=replace(quantity.component, frame="earth"))
        channels.append(replace(channel, quantity=quantity))
    return channels


def _rescaled(channel: Channel, source: Source) -> Channel:
    """Update a channel's units for the config's `scale` and `offset`, so that they are not the file's."""
    scale, offset = channel.setting(source.scale, 1.0), channel.setting(source.offset, 0.0)
    quantity, given = channel.quantity, channel.setting(source.units, "")
    if (scale, offset) != (1, 0):
        if not same_dimension(given, quantity.units):
            quantity = replace(quantity, standard_name="")  # geopotential over g is another quantity
        if quantity.kind == "direction":
            quantity = scaled_direction(quantity, scale)
        quantity = replace(quantity, units=rescaled(quantity.units, scale, offset))
    return replace(
        channel, quantity=quantity.labelled(given) if given else quantity, file_units=channel.units
    )
