"""Finding the period of each amount and mean of a source, and which are running totals or running means.

The files' time bounds or GRIB's step ranges decide. Without them, the step and a sample of the values do.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gridshard.quantities.periods import DAY, Span, common_length
from gridshard.quantities.quantity import Quantity
from gridshard.sources.conventions import ecmwf
from gridshard.sources.files.channels import ChannelChoice
from gridshard.sources.files.header import Variable
from gridshard.sources.files.series import FileSeries
from gridshard.sources.intervals import is_running, restarts_of, span_of, stated_length, step_length
from gridshard.sources.running_totals import runs_along_leads, runs_along_time
from gridshard.sources.series import Channel

# Each file's variable that holds a channel, with the position of the channel's lead in it.
Holders = Sequence[tuple[Variable, int]]
_SHORTEST_ACCUMULATION = 3600  # ECMWF's shortest period. Hourly steps therefore leave no time uncovered
_MOST_DECODED_VALUES = 16_000_000  # where chunks run along time, only a part of the grid is looked at


def step_span(variables: Sequence[Variable], times: np.ndarray) -> Span | None:
    """Return the interval that each step covers, from the time bounds.

    Return None if there are no bounds, or if they share a start, as a running total's do.
    """
    axes = {
        id(variable.time): variable.time
        for variable in variables
        if variable.time and variable.time.intervals is not None
    }
    rows = [
        np.column_stack([axis.values, axis.intervals]) for axis in axes.values() if axis.intervals is not None
    ]
    stamps, intervals = _not_empty(rows)
    return (
        None
        if not len(stamps) or is_running(*(stamps + intervals.T))
        else span_of(intervals, step_length(times))
    )


def with_periods(
    series: FileSeries, choices: Sequence[ChannelChoice], settled: Collection[str], complete: Collection[str]
) -> FileSeries:
    """Return the series with the period of each amount and mean filled in.

    `settled` names the channels whose kind `treat_as` gives, so their values are not looked at. `complete`
    names the channels that already have their periods.
    """
    by_name: dict[str, list[ChannelChoice]] = defaultdict(list)
    for choice in choices:
        by_name[choice.variable.name].append(choice)
    channels = list(series.channels)
    found: dict[tuple[str, Quantity], list[Quantity]] = {}  # a variable's levels have the same periods
    for own in _by_lead(series):
        first = series.channels[own[0]]
        if all(series.channels[n].name in complete for n in own):
            continue
        if (key := (first.variable, first.quantity)) not in found:
            # The channels of a bare array are not named after it.
            holding = by_name.get(first.variable, choices)
            found[key] = _quantities(series, own, holding, is_open=first.name not in settled)
        for n, quantity in zip(own, found[key], strict=True):
            channels[n] = replace(channels[n], quantity=quantity)
    return series.described_as(channels)


def _quantities(
    series: FileSeries, own: Sequence[int], choices: Sequence[ChannelChoice], is_open: bool
) -> list[Quantity]:
    first = series.channels[own[0]]
    # A constant, such as a land mask, holds for any interval.
    if not any(choice.variable.time for choice in choices):
        return [replace(first.quantity, span=series.span)] * len(own)
    has_no_bounds = all(choice.variable.intervals is None for choice in choices)
    if first.quantity.kind != "amount" and not first.quantity.statistic and has_no_bounds:
        return [first.quantity] * len(own)
    holders = [
        [
            (choice.variable, int(choice.leads[lead]))
            for choice in choices
            for lead in np.nonzero(choice.channels == n)[1]
        ]
        for n in own
    ]
    if first.lead is None:
        return [
            _along_time(series, n, channel_holders, is_open)
            for n, channel_holders in zip(own, holders, strict=True)
        ]
    quantities = _along_leads(series, own, holders, is_open)
    return [
        _with_lead_span(*found)
        for found in zip(quantities, (series.channels[n] for n in own), holders, strict=True)
    ]


def _with_lead_span(quantity: Quantity, channel: Channel, holders: Holders) -> Quantity:
    intervals = _stated(holders)[1]
    if quantity.is_running or channel.lead_units != "s" or not len(intervals):
        return quantity
    return replace(quantity, lead_span=span_of(intervals - int(channel.lead or 0), None))


def _by_lead(series: FileSeries) -> Iterator[list[int]]:
    """The channels of each variable and level, in the order of their leads."""
    groups: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for n, channel in enumerate(series.channels):
        groups[channel.variable, channel.level].append(n)
    return (sorted(own, key=lambda n: series.channels[n].lead or 0) for own in groups.values())


def _not_empty(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Join arrays of (stamp, start, end) rows, and return the stamps and the intervals.

    Empty intervals are dropped. A model's first output has one.
    """
    table = np.concatenate([np.empty((0, 3), np.int64), *rows])
    table = table[table[:, 2] > table[:, 1]]
    return table[:, 0], table[:, 1:]


def _stated(holders: Holders) -> tuple[np.ndarray, np.ndarray]:
    rows = [
        np.column_stack(
            [
                variable.time.values,
                np.broadcast_to(variable.intervals[:, lead], (len(variable.time.values), 2)),
            ]
        )
        for variable, lead in holders
        if variable.time and variable.time.calendar and variable.intervals is not None
    ]
    return _not_empty(rows)


def _as_running(quantity: Quantity) -> Quantity:
    if quantity.statistic in ("min", "max"):  # two running maxima do not give the maximum between them
        return quantity
    kinds = {"amount": "running_total", "scalar": "running_mean"}
    return replace(quantity, kind=kinds.get(quantity.kind, quantity.kind))  # type: ignore[arg-type]


def _along_time(series: FileSeries, n: int, holders: Holders, is_open: bool) -> Quantity:
    quantity, (stamps, intervals) = series.channels[n].quantity, _stated(holders)
    times = np.unique(np.concatenate([variable.time.values for variable, _ in holders if variable.time]))
    step = step_length(times) if series.calendar else None
    may_skip_time = any(variable.may_skip_time for variable, _ in holders)
    if len(stamps) and is_running(*(edges := stamps + intervals.T)) and (is_open or quantity.is_running):
        return replace(_as_running(quantity), restarts=restarts_of(*edges))
    span = span_of(intervals, step) if len(stamps) else None
    if quantity.kind != "amount":
        is_ecmwfs_hourly = may_skip_time and quantity.statistic and step == _SHORTEST_ACCUMULATION
        return replace(quantity, span=span or (Span(_SHORTEST_ACCUMULATION, 1) if is_ecmwfs_hourly else None))
    runs = is_open and runs_along_time(_affordable(series, n), 0, is_expected=span is None)
    if runs:
        return _as_running(quantity)
    quantity = replace(quantity, may_be_running=runs is None and not span and not quantity.period)
    if quantity.period is None and span:
        return replace(
            quantity, period=stated_length(np.ptp(intervals, axis=1), step), period_is_stated=True, span=span
        )
    covers_step = not may_skip_time or (step or np.inf) <= _SHORTEST_ACCUMULATION
    period = quantity.period or (step if covers_step else None)
    # ECMWF dates an amount by the end of its period, but its daily and monthly sums by their first day.
    ends_at_stamp = period and may_skip_time and (period < DAY or ecmwf.period_in_name(holders[0][0].name))
    return replace(
        quantity, period=period, span=span or (Span(period, 1) if period and ends_at_stamp else None)
    )


def _along_leads(
    series: FileSeries, own: Sequence[int], holders: Sequence[Holders], is_open: bool
) -> list[Quantity]:
    quantity, first = series.channels[own[0]].quantity, series.channels[own[0]]
    stated = [common_length(np.ptp(_stated(lead_holders)[1], axis=1)) for lead_holders in holders]
    leads = [int(series.channels[n].lead or 0) for n in own]
    is_timed, may_skip_time = (
        first.lead_units == "s",
        any(variable.may_skip_time for variable, _ in holders[0]),
    )
    if is_timed and any(stated) and quantity.period is None:
        bounds = np.array(
            [(lead - period, lead) for lead, period in zip(leads, stated, strict=True) if period]
        )
        quantity = _as_running(quantity) if is_open and is_running(*bounds.T) else quantity
        return [replace(quantity, period=period, period_is_stated=period is not None) for period in stated]
    if quantity.kind == "amount" and is_open and len(own) > 1:
        runs = runs_along_leads(series, own, is_expected=True)
        # A forecast from GRIB accumulates from its start, unless its values show otherwise.
        quantity = _as_running(quantity) if runs or (runs is None and may_skip_time) else quantity
    if quantity.kind != "amount" or quantity.period or not is_timed:
        return [quantity] * len(own)
    spacing = step_length(np.array(leads))
    covers_step = not may_skip_time or (spacing or np.inf) <= _SHORTEST_ACCUMULATION
    return [replace(quantity, period=spacing if covers_step else None)] * len(own)


def _affordable(series: FileSeries, channel: int) -> FileSeries:
    """Return one channel, cropped to the middle of the grid if reading it whole would be slow.

    Reading a few steps of a file that is chunked along time decodes all the steps in those chunks.
    """
    series = series.with_channels([channel])
    share = min(1, _MOST_DECODED_VALUES / (series.chunking.frames * series.frame_bytes / 4)) ** 0.5
    if series.chunking.frames == 1 or share == 1:
        return series
    kept = (max(1, int(size * share)) for size in series.grid.shape)
    return series.with_cells(
        *(np.arange(n) + (size - n) // 2 for n, size in zip(kept, series.grid.shape, strict=True))
    )
