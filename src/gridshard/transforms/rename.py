"""`rename`: variables under other names. Their channels keep their levels and leads."""

from collections.abc import Mapping
from dataclasses import replace

from gridshard.errors import GridshardError, unknown
from gridshard.sources.series import Channel
from gridshard.transforms import Context, Labelled
from gridshard.transforms.computed import Computed


def apply(new_names: Mapping[str, str], source: Labelled, context: Context) -> Labelled:
    channels = source.series.channels
    variables = dict.fromkeys(channel.variable for channel in channels)
    for old in (name for name in new_names if name not in variables):
        if any(channel.name == old for channel in channels):
            raise GridshardError(f"'{old}' is a channel. Rename its variable, or `derive` a copy of it.")
        raise unknown("variable", old, variables)
    results = [new_names.get(variable, variable) for variable in variables]
    for name in (name for name in new_names.values() if results.count(name) > 1):
        raise GridshardError(f"two variables would be named '{name}'. Choose another name.")
    made = [(_renamed(channel, new_names), channel.name) for channel in channels]
    return source.with_series(Computed.over(source.series, made))


def _renamed(channel: Channel, new_names: Mapping[str, str]) -> Channel:
    variable = new_names.get(channel.variable, channel.variable)
    if (component := channel.quantity.component) and component.partner in new_names:
        channel = channel.having(component=replace(component, partner=new_names[component.partner]))
    return replace(channel, name=variable + channel.name.removeprefix(channel.variable), variable=variable)
