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
    timed = {name: each for name, each in sources.items() if not each.series.constant}
    first_name, first = next(iter((timed or sources).items()))
    like = Like.of_grid(first.series.grid)
    sources = {name: each.with_series(conform(each.series, like)) for name, each in sources.items()}
    members = max((each.series for each in sources.values()), key=lambda each: each.present.shape[1])
    for name, each in sources.items():
        _check_fit(first_name, first.series, name, each.series, members)
    _check_single_steps({name: each.series for name, each in timed.items()})
    every = functools.reduce(np.union1d, (each.series.times for each in timed.values()), first.series.times)
    steps = {
        name: np.searchsorted(each.series.times, every).clip(max=len(each.series) - 1)
        for name, each in sources.items()
    }
    absent, split = np.zeros((2, len(every)), bool)
    present = np.ones((len(every), 1), bool)
    for name, each in sources.items():
        present = present & each.series.present[steps[name]]
    for name, each in timed.items():
        absent |= each.series.times[steps[name]] != every
        split |= each.labels[steps[name]] != first.labels[steps[first_name]]
    kept, left_out = keep_whole_steps(
        {
            "that only some of the sources have": absent,
            "in different splits of the sources": split,
            "without a member that all the sources have": np.asarray(~present.any(1)),
        }
    )
    parents = [
        Parent.at(each.series, steps[name][kept], "same" if each.series.present.shape[1] > 1 else "only")
        for name, each in sources.items()
    ]
    own, times = steps[first_name][kept], every[kept]
    follows, step = first.series.follows[own] & np.r_[False, np.diff(own) == 1], first.series.step
    if first.series.calendar and (common := np.diff(every[~absent])).size:
        step = max(median_length(common), *(each.series.step or 0 for each in timed.values()))
        follows = following(times, step)
    spans = {each.series.span for each in timed.values()}
    span = spans.pop() if len(spans) == 1 else None
    joined = Computed.over(
        first.series,
        [
            (_joined(channel, each.series, step, span), channel.name)
            for each in sources.values()
            for channel in each.series.channels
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
    """Files of land masks and orography often have a date."""
    single = [name for name, each in timed.items() if len(each) == 1]
    if 0 < len(single) < len(timed):
        advice = f"If '{single[0]}' holds at all times, give it `constant: true`."
        if not all(timed[single[0]].times[0] in each.times for each in timed.values()):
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
    calendars = [each.dated(f"joining {both}") for each in (first, other)]
    ends = [*first.times[[0, -1]], *other.times[[0, -1]]]
    if not same_dates(calendars[0], calendars[1], min(ends), max(ends)):
        raise GridshardError(f"{both} have the {' and the '.join(calendars)} calendar. Convert one of them.")
