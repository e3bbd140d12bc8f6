"""What a field's channels are after its `difference` and its `reduce`."""

from dataclasses import replace

import numpy as np

from gridshard.config.datasets import Windows
from gridshard.predictions.metadata import Metadata
from gridshard.quantities.periods import Span
from gridshard.sampling.offsets import offsets_of, seconds_of
from gridshard.sampling.recipe import Field
from gridshard.sources.series import Channel


def held_channels(metadata: Metadata, feature: str) -> list[Channel | None]:
    field, channels = metadata.array(feature)[1], metadata.channels(feature)
    if not isinstance(dataset := metadata.dataset_config, Windows):
        return channels
    source = metadata.source(field.source)
    seconds = sorted(
        seconds_of(offset, source.step) for offset in offsets_of(dataset.fields[feature], source.step)
    )
    return [
        channel and _reduced(_as_change(channel, field), field, seconds, source.even) for channel in channels
    ]


def _as_change(channel: Channel, field: Field) -> Channel:
    if channel.name in field.values:
        return channel
    over = f"{field.difference} steps" if str(field.difference).isdigit() else field.difference
    quantity = channel.quantity.as_difference()
    return replace(
        channel,
        quantity=replace(quantity, kind="scalar", period=None, span=None, time_method=""),
        long_name=f"change of {channel.long_name or channel.variable} over {over}",
    )


def _reduced(channel: Channel, field: Field, seconds: list[int], has_even_steps: bool) -> Channel:
    """Describe a channel after the field's `reduce`. The result is dated by the field's last offset."""
    if not field.reduce or len(seconds) == 1:
        return channel
    own, spacing = channel.quantity.span, int(np.diff(seconds).max())
    length = seconds[-1] - seconds[0] + (own.seconds if own else spacing * (field.reduce == "sum"))
    span = None
    if length and has_even_steps:
        span = Span(length, 1 - (1 - own.position) * own.seconds / length if own else 1)
    quantity = channel.quantity.over_time(
        field.reduce, channel.variable, None, span.seconds if span else None
    )
    name = f"{field.reduce} of {channel.long_name or channel.variable} at {len(seconds)} offsets"
    return replace(channel, quantity=replace(quantity, span=span), long_name=name)
