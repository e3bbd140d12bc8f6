"""Putting the steps and members of many files in one order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridshard import limits
from gridshard.config.source import Source
from gridshard.errors import Duplicates, GridshardError
from gridshard.quantities.periods import median_length
from gridshard.sources.calendars import same_dates, time_text
from gridshard.sources.files.header import Times, Variable
from gridshard.sources.intervals import following

_UNDATED_SLACK = 0.12  # the fraction by which undated steps may vary: they may be months, counted in days
AxisPlacement = tuple[np.ndarray, np.ndarray]  # positions in the file, and ascending positions in the series


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray
    follows: np.ndarray
    placements: list[AxisPlacement | None]  # per variable; None if it has no time
    calendar: str | None = None
    step: int | None = None
    why_undated: str = ""


def merge_times(variables: Sequence[Variable], source: Source) -> Timeline:
    """Put the steps of all the variables on one timeline. `variables` come in the order of their files."""
    timed = [(variable, variable.time) for variable in variables if variable.time is not None]
    if not timed:
        return Timeline(
            np.zeros(1, np.int64), np.zeros(1, bool), [None] * len(variables), why_undated="it has no time"
        )
    first, first_times = timed[0]
    axes = {id(times): times for _, times in timed}
    values = np.unique(np.concatenate([times.values[times.valid_positions] for times in axes.values()]))
    for variable, times in timed:
        if not _comparable(first_times, times, values):
            raise GridshardError(
                f"the times of {first.stored.file.path} ({_calendar_text(first_times)}) and "
                f"{variable.stored.file.path} ({_calendar_text(times)}) cannot be put in one order. "
                "Correct one of them, or make two sources."
            )
    why = f"in {first.stored.file.path} {first_times.why_undated}" if first_times.why_undated else ""
    if first_times.calendar is None and (first_times.units is None or source.contiguous):
        return _in_file_order(variables, source.contiguous, why)

    _check_length(len(values))
    placed = {key: _place(times, values, source.duplicates) for key, times in axes.items()}
    for variable, times in timed if source.duplicates == "error" else ():
        if len(placed[id(times)][0]) < len(times.valid_positions):
            ordered = np.sort(times.values[times.valid_positions])
            raise Duplicates(
                f"{variable.stored.file.path} holds "
                f"{_moment_text(ordered[1:][np.diff(ordered) == 0][0], first_times)} twice. "
                "Set `duplicates: first` or `last`.",
                {"duplicates": "first"},
            )
    placements = [None if variable.time is None else placed[id(variable.time)] for variable in variables]
    lengths = np.diff(values)
    if first_times.calendar is None:
        usual = np.sort(lengths)[(len(lengths) - 1) // 2] if len(lengths) else 0
        follows = np.r_[False, np.abs(lengths - usual) <= _UNDATED_SLACK * usual]
        return Timeline(np.arange(len(values)), follows, placements, why_undated=why)
    step = median_length(lengths) if len(lengths) else None
    return Timeline(values, following(values, step), placements, first_times.calendar, step)


def _comparable(one: Times, other: Times, values: np.ndarray) -> bool:
    if one.calendar and other.calendar:
        return same_dates(one.calendar, other.calendar, values[0], values[-1])
    return (one.calendar, one.units) == (other.calendar, other.units)


def _calendar_text(times: Times) -> str:
    return f"{times.calendar} calendar" if times.calendar else times.why_undated


def _moment_text(value: float, times: Times) -> str:
    return time_text(int(value), times.calendar) if times.calendar else f"time {value:g}"


def _check_length(steps: int) -> None:
    if steps > limits.STEPS:
        raise GridshardError(f"it has {steps:,} steps, and the limit is {limits.STEPS:,}. Narrow `files`.")


def _place(times: Times, everything: np.ndarray, duplicates: str) -> AxisPlacement:
    positions = times.valid_positions[:: -1 if duplicates == "last" else 1]
    distinct, take = np.unique(times.values[positions], return_index=True)
    return positions[take], np.searchsorted(everything, distinct)


def _in_file_order(variables: Sequence[Variable], contiguous: bool, why: str) -> Timeline:
    """Order undated steps by file. The nth file of one variable goes with the nth file of another."""
    lengths: dict[object, list[int]] = {}
    totals: dict[object, int] = {}
    placements: list[AxisPlacement | None] = []
    for variable in variables:
        if variable.time is None:
            placements.append(None)
            continue
        key = (
            variable.name,
            variable.members,
            *(frozenset(axis.values) for axis in (variable.levels, variable.leads) if axis),
        )
        start, take = totals.get(key, 0), np.arange(len(variable.time.values))
        _check_length(start + len(take))
        placements.append((take, start + take))
        totals[key] = start + len(take)
        lengths.setdefault(key, []).append(len(take))
    runs, *others = lengths.values()
    if any(other != runs for other in others):
        raise GridshardError(
            f"its variables differ in their number of files or steps, and cannot be matched by date: {why}. "
            "Make a source of each."
        )
    follows = np.ones(sum(runs), bool)
    follows[0 if contiguous else np.cumsum([0, *runs[:-1]])] = False
    return Timeline(np.arange(sum(runs)), follows, placements, why_undated=why)


def merge_members(
    variables: Sequence[Variable],
) -> tuple[tuple[float | str, ...], list[AxisPlacement | None]]:
    """Return the members in order, and each variable's placement among them.

    A file that has all the members decides the order. Without one, they are sorted.
    """
    labels = dict.fromkeys(label for variable in variables for label in variable.members or ())
    if len(labels) > limits.MEMBERS:
        raise GridshardError(f"it has more than {limits.MEMBERS:,} members. Narrow `files`.")
    whole = (
        variable.members
        for variable in variables
        if variable.members and len(set(variable.members)) == len(labels)
    )
    ordered = next(whole, tuple(sorted(labels, key=_natural_key)))
    order = {label: n for n, label in enumerate(ordered)}
    placements: list[AxisPlacement | None] = []
    for variable in variables:
        if variable.members and len(set(variable.members)) < len(variable.members):
            raise GridshardError(
                f"{variable.stored.file.path} has two members with the same number. Correct the file."
            )
        positions = np.array([order[label] for label in variable.members or ()], np.intp)
        placements.append((np.argsort(positions), np.sort(positions)) if variable.members else None)
    return ordered, placements


def _natural_key(label: float | str) -> tuple[float, list[str]]:
    """A sort key that puts r2i1p1 before r10i1p1."""
    if isinstance(label, str):
        return np.inf, [part.zfill(12) for part in re.split(r"(\d+)", label)]
    return label, []
