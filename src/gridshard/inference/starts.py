"""Choosing the anchors to start from, or saying what the files lack for them."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gridshard.config.datasets import Windows
from gridshard.errors import GridshardError, warn
from gridshard.inference.candidates import Candidates
from gridshard.quantities.periods import DAY
from gridshard.sampling.recipe import Field
from gridshard.sources.calendars import time_text

_PROBES = 32  # of each kind, in a round of the search for the newest step with values
HasValues = Callable[[Field, int], bool]  # whether a field's channels have values at a step


def choose_starts(
    candidates: Candidates, fields: Sequence[Field], has_values: HasValues, is_for_a_model: bool, check: bool
) -> np.ndarray:
    """Positions among the candidates. The files of `fields` decide which are possible."""
    wanted, times = candidates.wanted, candidates.times
    fits = np.asarray(candidates.members.any(1))
    for field in fields:
        fits = fits & candidates.are_held(field, candidates.steps(field)).all(1)
    if wanted.dates:
        return _at_dates(candidates, fields, fits)
    every = wanted.every
    if wanted.is_period and isinstance(candidates.config, Windows):
        every = every or candidates.config.every
    allowed = wanted.within_ends(times, candidates.calendar)
    if every:
        is_daily = np.diff(times).min(initial=DAY) >= DAY  # such steps may be stamped at noon
        allowed &= (times - times % DAY * is_daily) % every.seconds == 0
    if not fields:
        allowed &= (times >= candidates.period[0]) & (times <= candidates.period[1])
    if wanted.is_latest:
        _check_end_is_usable(candidates, fields)
        anchor = _newest(candidates, fields, allowed, has_values)
        if not fits[anchor]:
            raise _cannot_start(candidates, fields, anchor, "Add files, or choose an earlier `time`.")
        return np.array([anchor])
    if not (allowed & fits).any():
        anchor = _newest(candidates, fields, allowed, lambda *_: True)
        raise _cannot_start(
            candidates,
            fields,
            anchor,
            "No other start is possible either. Add files, or leave that field out of `fields`.",
        )
    if is_for_a_model and check:  # a store's time axis may run on for years beyond its data
        allowed[_newest(candidates, fields, allowed & fits, has_values) + 1 :] = False
    starts = np.flatnonzero(allowed & fits)
    if is_for_a_model and len(lost := starts[0] + np.flatnonzero((allowed & ~fits)[starts[0] : starts[-1]])):
        warn(
            f"{len(lost)} start(s) are left out because of gaps in the files. The first is "
            f"{candidates.when(lost[0])}."
        )
    return starts


def _at_dates(candidates: Candidates, fields: Sequence[Field], fits: np.ndarray) -> np.ndarray:
    """A date names its first moment, or else its only step, as a climate model's day does at noon."""
    starts, possible = [], np.flatnonzero(fits)
    for first, end in candidates.wanted.spans(candidates.calendar):
        anchor, beyond = np.searchsorted(candidates.times, [first, end])
        is_step = beyond - anchor == 1 or (anchor < beyond and candidates.times[anchor] == first)
        if not is_step or not fits[anchor]:
            ends = " to ".join(
                dict.fromkeys(map(candidates.when, possible[[0, -1]] if len(possible) else ()))
            )
            advice = f"Choose a step from {ends}." if ends and fields else "Choose another `time`."
            if is_step:
                raise _cannot_start(candidates, fields, int(anchor), advice)
            raise GridshardError(
                f"the files have no step at {time_text(first, candidates.calendar)}. {advice}"
            )
        starts.append(anchor)
    return np.unique(starts)


def _cannot_start(
    candidates: Candidates, fields: Sequence[Field], anchor: int, advice: str
) -> GridshardError:
    lacking = (
        field for field in fields if not candidates.are_held(field, candidates.steps(field)[anchor]).all()
    )
    field = next(lacking, None)
    why = (
        candidates.what_lacks(field, candidates.steps(field)[anchor])
        if field
        else "no member has all the time steps that are needed"
    )
    return GridshardError(f"cannot start at {candidates.when(anchor)}: {why}. {advice}")


def _check_end_is_usable(candidates: Candidates, fields: Sequence[Field]) -> None:
    """After a gap, the newest steps may be too few for `resample` or `deaccumulate` to make anything of."""
    for field in fields:
        series, end = candidates.sources[field.source].from_files, candidates.new.last_time(field)
        if series and series.step and end - series.times[-1] >= 2 * series.step:
            raise GridshardError(
                f"the files end at {time_text(end, candidates.calendar)}, after a gap. The steps since the "
                f"gap are too few for the transforms of the field '{field.name}', such as a daily mean. Add "
                f"files, or start at {series.when(-1)} with `time`."
            )


def _newest(
    candidates: Candidates, fields: Sequence[Field], allowed: np.ndarray, has_values: HasValues
) -> int:
    """The last allowed anchor at which each field's newest step has arrived whole."""
    newest = [(field, candidates.steps(field).max(1)) for field in fields]
    for field, steps in newest:
        allowed = allowed & candidates.are_held(field, steps)
    anchors = np.flatnonzero(allowed)
    found = last_where(
        len(anchors), lambda n: all(has_values(field, steps[anchors[n]]) for field, steps in newest)
    )
    if found is None:
        ends = " to ".join(time_text(time, candidates.calendar) for time in candidates.period)
        raise GridshardError(
            f"the files run from {ends}, and none of the starts that `time` and `every` allow has values for "
            "all the channels that are needed. Check `time`, `every` and the files."
        )
    return int(anchors[found])


def last_where(count: int, test: Callable[[int], bool]) -> int | None:
    """The last of `count` positions that passes `test`, found with few calls, since each one reads a frame.

    A store's time axis may run to 2050 with data up to 2024, and with holes, so bisection would not do. Each
    round probes positions after the best so far: densely near it and near the end, and evenly in between.
    """
    test, best = functools.cache(test), -1
    while left := count - 1 - best:
        distances = np.r_[
            np.geomspace(1, left, _PROBES), np.linspace(1, left, _PROBES), 1 : min(left, _PROBES)
        ]
        distances = np.rint(distances).astype(np.int64)
        probes = np.unique(np.r_[best + distances, count - distances])[::-1].tolist()
        if (found := next(filter(test, probes), None)) is None:
            break
        best = found
    return best if best >= 0 else None
