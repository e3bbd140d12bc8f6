"""Series that take the place of a source's files: its stored constant, or steps without any value.

Forcings and climatologies are computed on such steps, so they need no file at their times.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridshard import limits
from gridshard.layouts.preparation import SeriesEntry
from gridshard.limits import check_size
from gridshard.predictions.metadata import Metadata
from gridshard.quantities.periods import MONTH, same_length
from gridshard.sources.calendars import months_later
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.files.series import FileSeries, FileSlice
from gridshard.sources.intervals import following
from gridshard.sources.series import Series
from gridshard.sources.stamp import FileStamp

_SPARE_STEPS = 4  # of the longest kind: `resample` and `deaccumulate` lose some at the ends
_UNDATED_STEPS = 16
_MONTHS = range(28 * 86400, 31 * 86400 + 1)


@dataclass(frozen=True)
class StandIn(FileSeries):
    """It has all the channels that training's files had."""

    source: str = ""


def stand_ins(
    metadata: Metadata, new: Mapping[str, Series], calendar: str | None, first: int, last: int
) -> dict[str, StandIn]:
    """One for each source with files. Its steps cover these times, and fall on those of the `new` files."""
    preparation, found = metadata.preparation, {}
    longest = max(entry.step or 0 for entry in (*preparation.files.values(), *preparation.sources.values()))
    first, last = first - _SPARE_STEPS * longest, last + _SPARE_STEPS * longest
    dated = [series for series in new.values() if not series.constant]
    for name, entry in preparation.files.items():
        own = new.get(name)
        if entry.constant or not entry.calendar:
            follows = dated[0].follows if dated and not entry.constant else np.arange(_UNDATED_STEPS) > 0
            stand_in = _without_values(name, entry, metadata, np.arange(len(follows)))
            found[name] = stand_in if entry.constant else replace(stand_in, follows=follows)
            continue
        changes: dict[str, Any] = {"calendar": calendar, "even": entry.even and calendar == entry.calendar}
        # A climate model's days may be stamped at noon, where training's were at midnight.
        alike = [
            series for series in (own, *dated) if series and same_length(series.step or 0, entry.step or 0)
        ]
        if leader := own if own and (own.step or 0) > (entry.step or 0) else next(iter(alike), None):
            changes["last_time"] = int(leader.times[-1])
        known = None
        if own and (not entry.step or (alike and alike[0] is own)):
            known, changes = own.times, changes | {"channels": own.channels, "span": own.span}
        entry = entry.model_copy(update=changes)
        found[name] = _without_values(name, entry, metadata, _times_around(entry, known, first, last))
    return found


def _without_values(name: str, trained: SeriesEntry, metadata: Metadata, times: np.ndarray) -> StandIn:
    """Return a stand-in at these times. A constant source gets its one step, with training's values."""
    grid, channels = trained.grid.load(metadata.folder), tuple(trained.channels)
    times = np.array([trained.last_time]) if trained.constant else times
    follows = following(times, trained.step) if trained.calendar else np.arange(len(times)) > 0
    present = np.ones((len(times), 1), bool)
    series = StandIn(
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
    file = FileStamp(str(metadata.folder / trained.values.file), 0, 0)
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
    members = trained.member_labels or tuple(range(trained.members)) * (trained.members > 1)
    return replace(series, slices=(kept,), present=np.ones((1, trained.members), bool), members=members)


def _times_around(trained: SeriesEntry, known: np.ndarray | None, first: int, last: int) -> np.ndarray:
    """Steps from `first` to `last`, in step with the entry's `last_time`. Any `known` times stand."""
    step, phase = trained.step, trained.last_time
    if not step or not trained.calendar:
        return np.array([phase]) if known is None else known
    check_size(
        (last - first) // step,
        limits.STEPS,
        "steps in the period of the new files",
        "Give files of a shorter period",
    )
    if step in _MONTHS and not trained.even:
        counts = np.arange((first - phase) // MONTH - 1, (last - phase) // MONTH + 2)
        regular = months_later(phase, counts, trained.calendar)
    else:
        regular = phase + step * np.arange((first - phase) // step, (last - phase) // step + 2)
    if known is None:
        return regular
    near = np.searchsorted(known, regular - step // 2, "right") < np.searchsorted(known, regular + step // 2)
    return np.union1d(known, regular[~near])
