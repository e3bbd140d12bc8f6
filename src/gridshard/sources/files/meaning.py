"""Filling in the quantity of each channel of some files, once: from attributes, the config and the values."""

from collections.abc import Sequence
from dataclasses import replace

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.quantities.arithmetic import scaled_direction
from gridshard.quantities.units import rescaled, same_dimension
from gridshard.sources.conventions.vectors import with_partner
from gridshard.sources.files.as_recorded import as_recorded, in_recorded_order, records_of
from gridshard.sources.files.channels import ChannelChoice
from gridshard.sources.files.flags import flags_mark_missing, with_flags_missing, with_whole_classes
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
    """For a preprocessor's new files, flags and classes are read as they were in the `trained` channels."""
    for key in "scale", "offset", "units":
        check_names(key, getattr(source, key), series.channels)
    variables = [choice.variable for choice in choices]
    if source.constant:
        series = series.described_as(replace(each, varies="never") for each in series.channels)
    series = _with_flags(series, variables, source, {each.variable: each for each in trained})
    series = series.described_as(_with_partners(series, variables, headers, source))
    records = records_of(headers)
    series, complete = as_recorded(series, records, source) if records else (series, set())
    series = series.described_as(
        as_stated(tuple(_rescaled(each, source) for each in series.channels), source)
    )
    settled = {each.name for each in series.channels if each.setting(source.treat_as, None)}
    series = with_periods(series, choices, settled, complete - settled)
    is_real = {name for name, markers in source.fill_values.items() if not markers}
    series = series.described_as(
        each
        if each.quantity.kind == "class" or each.variable in is_real
        else replace(each, unchecked=each.variable)
        for each in series.channels
    )
    series = with_whole_classes(
        series, {each.name for each in trained or series.channels if each.quantity.kind == "class"}
    )
    return in_recorded_order(series, records, source) if records else series


def _with_flags(
    series: FileSeries, variables: Sequence[Variable], source: Source, trained: dict[str, Channel]
) -> FileSeries:
    flagged = {each.name: each for each in reversed(variables) if each.flags}
    markers, classes = set(), set()
    for name, n in {
        each.variable: n for n, each in enumerate(series.channels) if each.variable in flagged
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
        each.having(kind="class") if each.variable in classes else each for each in series.channels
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
    for each in (each for each in variables if each.quantity.component):
        first = components.setdefault(each.name, each)
        if (
            first.quantity.component != each.quantity.component
            and not is_never_turned
            and each.name not in stated
        ):
            raise GridshardError(
                f"'{each.name}' is {first.quantity} in {first.stored.file.path}, but {each.quantity} in "
                f"{each.stored.file.path}. Make a source of each, or say which is right with `vectors`."
            )
    unread = {each.name: each for header in headers for each in header.variables} if components else {}
    known = list((unread | components).values())
    found = {name: with_partner(each, known) for name, each in components.items()}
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
    """Give a channel its units after `scale` and `offset`, so that they cannot pass for the file's."""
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
