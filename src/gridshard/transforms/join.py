"""`source: [a, b]`: the channels of several sources on one grid, at the steps that all of them have."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridshard.errors import GridshardError, listing, warn
from gridshard.grids.matching import match_cells
from gridshard.quantities.periods import Span, median_length, same_length
from gridshard.sources.calendars import same_dates
from gridshard.sources.intervals import following
from gridshard.sources.series import Channel, Series
from gridshard.transforms import Labelled, keep_whole_steps
from gridshard.transforms.computed import Computed
from gridshard.transforms.conform import Like, conform
from gridshard.transforms.parts import Parent


def join(sources: Mapping[str, Labelled]) -> Labelled:
    timed = {name: source for name, source in sources.items() if not source.series.constant}
    first_name, first = next(iter((timed or sources).items()))
    like = Like.of_grid(first.series.grid)
    sources = {name: source.with_series(conform(source.series, like)) for name, source in sources.items()}
    members = max((source.series for source in sources.values()), key=lambda series: series.present.shape[1])
    for name, source in sources.items():
        _check_fit(first_name, first.series, name, source.series, members)
    _check_single_steps({name: source.series for name, source in timed.items()})
    every = functools.reduce(
        np.union1d, (source.series.times for source in timed.values()), first.series.times
    )
    steps = {
        name: np.searchsorted(source.series.times, every).clip(max=len(source.series) - 1)
        for name, source in sources.items()
    }
    absent, split = np.zeros((2, len(every)), bool)
    present = np.ones((len(every), 1), bool)
    for name, source in sources.items():
        present = present & source.series.present[steps[name]]
    for name, source in timed.items():
        absent |= source.series.times[steps[name]] != every
        split |= source.labels[steps[name]] != first.labels[steps[first_name]]
    kept, left_out = keep_whole_steps(
        {
            "that only some of the sources have": absent,
            "in different splits of the sources": split,
            "without a member that all the sources have": np.asarray(~present.any(1)),
        }
    )
    parents = [
        Parent.at(source.series, steps[name][kept], "same" if source.series.present.shape[1] > 1 else "only")
        for name, source in sources.items()
    ]
    own, times = steps[first_name][kept], every[kept]
    follows, step = first.series.follows[own] & np.r_[False, np.diff(own) == 1], first.series.step
    if first.series.calendar and (common := np.diff(every[~absent])).size:
        step = max(median_length(common), *(source.series.step or 0 for source in timed.values()))
        follows = following(times, step)
    spans = {source.series.span for source in timed.values()}
    span = spans.pop() if len(spans) == 1 else None
    joined = Computed.over(
        first.series,
        [
            (_joined(channel, source.series, step, span), channel.name)
            for source in sources.values()
            for channel in source.series.channels
        ],
        parents,
        times=times,
        follows=follows,
        present=present[kept],
        step=step,
        span=span,
        members=members.members,
    )
    return Labelled(joined, first.labels[own], left_out)


def _joined(channel: Channel, series: Series, step: int | None, span: Span | None) -> Channel:
    if series.constant:
        return channel.having(span=span)
    if series.step and step and not same_length(series.step, step):
        return replace(channel, quantity=channel.quantity.thinned(series.step))
    return channel


def _check_single_steps(timed: Mapping[str, Series]) -> None:
    """Advise `constant: true` for a source of one step, since land masks and orography often have a date."""
    single = [name for name, series in timed.items() if len(series) == 1]
    if 0 < len(single) < len(timed):
        advice = f"If '{single[0]}' holds at all times, give it `constant: true`."
        if not all(timed[single[0]].times[0] in series.times for series in timed.values()):
            raise GridshardError(f"the sources have no step in common. {advice}")
        warn(f"the sources have only one step in common. {advice}")


def _check_fit(first_name: str, first: Series, name: str, other: Series, with_members: Series) -> None:
    both = f"'{first_name}' and '{name}'"
    try:
        match_cells(first.grid, other.grid)
    except ValueError as error:
        raise GridshardError(
            f"{both} have different grids: {error}. Give '{name}' `regrid: {{to: {first_name}}}`."
        ) from None
    if other.present.shape[1] > 1 and other.members != with_members.members:
        raise GridshardError(
            f"'{name}' has the members {listing(other.members, 6)}, and another source "
            f"{listing(with_members.members, 6)}. They need the same members in the same order, or no "
            "members."
        )
    if other.constant:
        return
    if first.calendar is None and other.calendar is None:
        if not np.array_equal(first.times, other.times) or not np.array_equal(first.follows, other.follows):
            raise GridshardError(
                f"{both} have no dates, and differ in their steps. Give both sources dates, as with `start` "
                "and `step` for a bare array."
            )
        return
    calendars = [series.dated(f"joining {both}") for series in (first, other)]
    ends = [*first.times[[0, -1]], *other.times[[0, -1]]]
    if not same_dates(calendars[0], calendars[1], min(ends), max(ends)):
        raise GridshardError(f"{both} have the {' and the '.join(calendars)} calendar. Convert one of them.")
