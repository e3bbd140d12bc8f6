"""A source's `treat_as` and `vectors`, which say what its files do not."""

from dataclasses import replace

from gridshard.config.quantities import Amount, TreatAs
from gridshard.config.source import Source
from gridshard.config.values import Duration
from gridshard.quantities.periods import CALENDAR_PERIODS
from gridshard.quantities.quantity import Component, Frame, Quantity
from gridshard.sources.series import Channel, check_names


def as_stated(channels: tuple[Channel, ...], source: Source) -> list[Channel]:
    components: dict[str, Component] = {}
    frames: dict[Frame, list[tuple[str, str]]] = {"grid": source.vectors.grid, "earth": source.vectors.earth}
    for frame, pairs in frames.items():
        for x, y in pairs:
            components |= {x: Component("x", frame, y), y: Component("y", frame, x)}
    check_names("treat_as", source.treat_as, channels)
    check_names("vectors", components, channels)
    stated = []
    for channel in channels:
        quantity = treated_as(channel.quantity, channel.setting(source.treat_as, None))
        if component := components.get(channel.variable):
            quantity = replace(quantity, component=component).in_frame(component.frame)
        stated.append(replace(channel, quantity=quantity))
    return stated


def treated_as(quantity: Quantity, stated: TreatAs | None) -> Quantity:
    if stated is None:
        return quantity
    quantity = replace(quantity, may_be_running=False)
    if isinstance(stated, Amount):
        period = (
            stated.amount.seconds if isinstance(stated.amount, Duration) else CALENDAR_PERIODS[stated.amount]
        )
        span = quantity.span and replace(quantity.span, seconds=period)
        return replace(quantity, kind="amount", period=period, span=span, restarts=None)
    if stated == "scalar":
        return replace(
            quantity,
            kind=stated,
            component=None,
            period=None,
            period_is_stated=False,
            time_method="point",
            restarts=None,
        )
    return replace(
        quantity, kind=stated, period_is_stated=quantity.period_is_stated and stated == quantity.kind
    )
