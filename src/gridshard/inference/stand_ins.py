"""Series that take the place of a source's files: its stored constant, or steps without any value.

Forcings and climatologies are computed on such steps, so they need no file at their times.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gridshard import limits
from gridshard.layouts.preparation import SeriesEntry
from gridshard.limits import check_size
from gridshard.sources.calendars import month_start, to_dates
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.stamp import FileStamp

_MONTHS = range(28 * 86400, 31 * 86400 + 1)


@dataclass(frozen=True)
class NamedFiles(FileSeries):
    """It has all the channels that training's files had, though its slices may hold only some."""

    source: str = ""


def without_values(name: str, trained: SeriesEntry, folder: Path, times: np.ndarray) -> NamedFiles:
    """For a constant, its one step with the values that were kept."""
    grid, channels = trained.grid.load(folder), tuple(trained.channels)
    times = np.array([trained.last_time]) if trained.constant else times
    follows, present = np.arange(len(times)) > 0, np.ones((len(times), 1), bool)
    series = NamedFiles(
        channels,
        grid,
        times,
        follows,
        present,
        (),
        trained.calendar,
        trained.step,
        trained.constant,
        span=trained.span,
        source=name,
    )
    if trained.values is None:
        return series
    sizes = {
        "time": 1,
        "member": trained.members,
        "level": len(channels),
        "y": grid.shape[0],
        "x": grid.shape[1],
    }
    file = FileStamp(str(folder / trained.values.file), 0, 0)
    stored = StoredVariable(
        file,
        "npy",
        name,
        tuple(sizes),
        tuple(sizes.values()),
        None,
        parts=(FileStamp("the preprocessor", 0, 0),),
    )
    take = {role: np.arange(size) for role, size in (sizes | {"lead": 1}).items()}
    kept = FileSlice(stored, take, take["time"], take["member"], take["level"][:, None])
    members = tuple(range(trained.members)) if trained.members > 1 else ()
    return replace(series, slices=(kept,), present=np.ones((1, trained.members), bool), members=members)


def times_around(trained: SeriesEntry, known: np.ndarray | None, first: int, last: int) -> np.ndarray:
    """Steps as training's from `first` to `last`. Where new files have steps, `known`, those stand."""
    step, phase = trained.step, trained.last_time if known is None else int(known[-1])
    if not step or not trained.calendar:
        return np.array([phase]) if known is None else known
    check_size((last - first) // step, limits.STEPS, "steps in the period of the new files")
    if step in _MONTHS and not trained.even:
        regular = _months(trained.calendar, phase, first, last)
    else:
        regular = phase + step * np.arange((first - phase) // step, (last - phase) // step + 2)
    if known is None:
        return regular
    near = np.searchsorted(known, regular - step // 2, "right") < np.searchsorted(known, regular + step // 2)
    return np.union1d(known, regular[~near])


def _months(calendar: str, like: int, first: int, last: int) -> np.ndarray:
    """A time in each month: its middle if `like` is one, or else as far from its nearer end as that is."""
    low, own, high = (
        12 * date.year + date.month - 1 for date in to_dates(np.array([first, like, last]), calendar)
    )
    edges = np.array([month_start(month, calendar) for month in range(low, high + 2)])
    start, end = month_start(own, calendar), month_start(own + 1, calendar)
    if 2 * like == start + end:
        return (edges[:-1] + edges[1:]) // 2
    return (
        edges[:-1] + (like - start)
        if like - start < 28 * 86400 and end - like > 86400
        else edges[1:] - (end - like)
    )
