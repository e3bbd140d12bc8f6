"""`deaccumulate`: from running totals and means to those since the step or the lead before.

The periods that the files state say where a total starts again. Without those, `reset` does, and the values
are checked against it.
"""

from collections.abc import Sequence
from dataclasses import replace

from gridshard.config.transforms import Deaccumulate
from gridshard.errors import GridshardError
from gridshard.quantities.units import is_rate
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Context, Labelled
from gridshard.transforms.deaccumulate.leads import along_leads
from gridshard.transforms.deaccumulate.resets import ResetSearch, signs_of_totals
from gridshard.transforms.deaccumulate.steps import along_time
from gridshard.transforms.fitted import Learned


def apply(settings: Deaccumulate, source: Labelled, context: Context) -> Labelled:
    series, reset = source.series, settings.reset.seconds if settings.reset else None
    if series.grid.moving:
        raise GridshardError(
            "the grid moves with time, so a cell's running totals come from different places. Use a fixed "
            "domain."
        )
    chosen = series.channels_named(settings.variables)
    for channel in (series.channels[n] for n in chosen if not context.is_replay):
        _check_kind(channel, reset)
    if context.is_replay:  # new files may state that they hold each step's own already
        chosen = [
            n
            for n in chosen
            if series.channels[n].quantity.is_running or not series.channels[n].quantity.period_is_stated
        ]
    signs = _signs(series, chosen, context) if settings.clip else {}
    search = ResetSearch(None if settings.may_fall else context.preview(), reset, not context.is_replay)
    with_leads = [n for n in chosen if series.channels[n].lead_text]
    if with_leads:
        source = source.with_series(along_leads(series, with_leads, reset, signs, search))
    if in_time := [n for n in chosen if n not in with_leads]:
        source = along_time(source, in_time, reset, signs, search)
    return replace(source, learned=Learned(series.grid, signs=signs)) if settings.clip else source


def _check_kind(channel: Channel, reset: int | None) -> None:
    quantity, name = channel.quantity, channel.variable
    if quantity.kind == "scalar" and is_rate(quantity.units):
        raise GridshardError(
            f"'{name}' is a rate, in '{quantity.units}', and the files state no running periods for it. If "
            f"it is the mean since the last `reset`, set `treat_as: {{{name}: running_mean}}`. If its units "
            f"are wrong, set `treat_as: {{{name}: running_total}}`."
        )
    if quantity.kind == "running_mean" and not (channel.lead_text or quantity.restarts or reset):
        raise GridshardError(
            f"'{name}' is a running mean, but the files do not say when it starts again. Set `reset`, as in "
            "`reset: 6h`."
        )


def _signs(series: Series, chosen: Sequence[int], context: Context) -> dict[str, int]:
    """Which way each total grows: 1, -1, or 0 if both. A preprocessor keeps what training found."""
    found = context.learned.signs if context.learned else {}
    if not context.is_replay and (preview := context.preview()):
        found = signs_of_totals(preview, chosen)
    return {(name := series.channels[n].name): found.get(name, 1) for n in chosen}
