"""What the report shows of a source. It is small, so that the page needs neither the traces nor the input."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np

from gridshard.audit.choice import channels_to_show
from gridshard.audit.findings import Damage, alike, summary_line, time_of
from gridshard.audit.history import runs_of
from gridshard.audit.maps import Ground, Map, Scale, StoredArray
from gridshard.audit.spot_checks import spot_checks
from gridshard.audit.table import TraceTable
from gridshard.errors import GridshardError, listing
from gridshard.records.entries import ManifestModel
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series

_BINS = 800  # along the time axis: about one for each pixel
_MOST_CURVES = 400
_MOST_MAPS = 8
_MOST_EXHIBITS = 12
_MOST_DECODED_BYTES = 500_000_000  # for one picture, since this runs on a login node

Span = tuple[float, float]  # two times


class Curve(ManifestModel):
    channel: str
    variable: str
    units: str
    values: StoredArray  # (3, bin): the mean, the least and the greatest
    marks: list[tuple[str, Span]]  # findings, with their kind
    spot_values: StoredArray | None = None  # (3, step): as `values`, at the overview's `spot_times`


class Exhibit(ManifestModel):
    """A finding, with maps of the damaged step and of its neighbours."""

    line: str
    maps: list[Map]  # none if the frames could not be read again


class Overview(ManifestModel):
    source: str
    grid: str
    files: str
    calendar: str | None
    channels: int
    steps: int
    traced: int  # how many of the steps were audited
    period: Span
    period_text: str
    splits: dict[str, list[Span]]
    gaps: list[Span]
    times: StoredArray  # of the curves' bins; NaN breaks a curve
    curves: list[Curve]
    maps: list[Map]
    exhibits: list[Exhibit]
    unaudited: Sequence[Span] = ()
    spot_times: StoredArray | None = None  # of the few unaudited steps that were read for the curves


def make_overview(source: SplitSource, table: TraceTable, damage: Sequence[Damage]) -> Overview:
    series, steps = source.series, np.flatnonzero(table.traced)
    times, follows = series.times.astype(np.float64), series.follows
    half = float(np.median(np.diff(times))) / 2 if len(times) > 1 else 0.5
    period = times[0] - half, times[-1] + half
    bins = ((times - period[0]) / (period[1] - period[0]) * _BINS).astype(int)
    starts = np.flatnonzero(np.diff(bins[steps], prepend=-1))
    is_apart = ~follows[steps[starts]] | ~table.traced[steps[starts] - 1]
    breaks = np.flatnonzero(is_apart[1:] & (np.diff(bins[steps[starts]]) > 1)) + 1

    spot_steps, spot_values = spot_checks(series, table.traced)

    def spans(runs: Sequence[tuple[float, float]]) -> list[Span]:
        """Of the runs that start in the same pixel, keep only the longest."""
        by_bin = {
            int((start - period[0]) / (period[1] - period[0]) * _BINS): (start, end)
            for start, end in sorted(runs, key=lambda run: run[1] - run[0])
        }
        return sorted(by_bin.values())

    def spans_where(marked: np.ndarray) -> list[Span]:
        return spans([(times[first] - half, times[end - 1] + half) for first, end in runs_of(marked)])

    def curve(channel: int) -> Curve:
        marks = [
            (found.kind, (times[found.steps[0]], times[found.steps[-1]]))
            for found in damage
            if found.channel == channel
        ]
        values = np.insert(_binned(table, channel, series.present, steps, starts), breaks, np.nan, 1)
        own = series.channels[channel]
        return Curve(
            channel=own.name,
            variable=own.variable,
            units=own.units,
            values=values,
            marks=list(dict.fromkeys(marks))[:_BINS],
            spot_values=spot_values[channel],
        )

    shown = dict.fromkeys([*(found.channel for found in damage), *range(len(series.channels))])
    ground = functools.cache(lambda: Ground(series.grid))
    return Overview(
        source=source.name,
        grid=str(series.grid),
        files=listing((file.path for file in series.input_files()), 2) or "no file",
        calendar=series.calendar,
        channels=len(series.channels),
        steps=len(series),
        traced=len(steps),
        period=period,
        period_text="constant" if series.constant else source.period(),
        splits={name: spans_where(source.labels == n) for n, name in enumerate(source.splits)},
        unaudited=spans_where(~table.traced),
        spot_times=times[spot_steps],
        gaps=spans(
            [
                (times[n - 1] + half, max(times[n] - half, times[n - 1] + half))
                for n in np.flatnonzero(~follows)[1:]
            ]
        ),
        times=np.insert(times[steps[starts]], breaks, np.nan),
        curves=[curve(channel) for channel in sorted(list(shown)[:_MOST_CURVES])] if len(steps) > 1 else [],
        maps=list(_typical_maps(series, table, damage, ground)),
        exhibits=[_exhibit(series, group, ground) for group in alike(damage)[:_MOST_EXHIBITS]],
    )


def _binned(
    table: TraceTable, channel: int, present: np.ndarray, steps: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """(3, bin): the mean, the least and the greatest value of the steps in each bin, over all members."""
    total, count = np.zeros((2, len(starts)))
    low, high = np.full((2, len(starts)), np.nan)
    for member in range(present.shape[1]):
        own = table.of(channel, member)[steps]
        used = present[steps, member] & (own["count"] > 0)
        total += np.add.reduceat(np.where(used, own["mean"], 0), starts, dtype=np.float64)
        count += np.add.reduceat(used, starts, dtype=np.float64)
        low = np.fmin(low, np.fmin.reduceat(np.where(used, own["low"], np.nan), starts))
        high = np.fmax(high, np.fmax.reduceat(np.where(used, own["high"], np.nan), starts))
    return np.array([total / np.where(count > 0, count, np.nan), low, high], np.float32)


def _typical_maps(
    series: Series, table: TraceTable, damage: Sequence[Damage], ground: Callable[[], Ground]
) -> Iterator[Map]:
    """Maps of a few channels, each at an undamaged step whose values vary more than at most others."""
    member = int(series.present[table.traced].any(0).argmax())
    for channel in channels_to_show(series.channels, _MOST_MAPS):
        spread = np.where(table.traced & series.present[:, member], table.of(channel, member)["std"], np.nan)
        for first, last in (found.spoiled for found in damage if found.channel == channel):
            spread[first : last + 1] = np.nan
        if len(usable := np.flatnonzero(np.isfinite(spread))):
            step = int(usable[np.argsort(spread[usable], kind="stable")[len(usable) * 9 // 10]])
            for frame in _frames(series, [step], member, channel):
                name, units = series.channels[channel].name, series.channels[channel].units
                title = name if series.constant else f"{name}\n{series.when(step)}"
                title += f", member {member}" * (series.present.shape[1] > 1)
                yield ground().map(frame, title, units, Scale.of([frame]))


def _exhibit(series: Series, group: Sequence[Damage], ground: Callable[[], Ground]) -> Exhibit:
    damage, line = group[0], summary_line(series, group)
    steps = sorted([int(damage.steps[0]), *damage.neighbours])
    frames = dict(zip(steps, _frames(series, steps, damage.member, damage.channel), strict=False))
    if not frames:
        return Exhibit(line=line, maps=[])
    scale = Scale.of(
        [frames[step] for step in damage.neighbours[: 1 if damage.kind == "jump" else 2] or steps]
    )
    maps = []
    for step, frame in frames.items():
        valid, is_bad = np.isfinite(frame), step == damage.steps[0]
        extent = f"{frame[valid].min():.4g} to {frame[valid].max():.4g}" if valid.any() else "no value"
        role = damage.kind if is_bad else "before" if step < damage.steps[0] else "after"
        cell = None
        if is_bad and damage.kind == "outlier" and valid.any():
            cell = int(np.where(valid, np.abs(frame - (scale.low + scale.high) / 2), -1).argmax())
        title = f"{role}: {time_of(series, step).removesuffix(':00')}\n{extent}"
        maps.append(ground().map(frame, title, series.channels[damage.channel].units, scale, cell))
    return Exhibit(line=line, maps=maps)


def _frames(series: Series, steps: Sequence[int], member: int, channel: int) -> list[np.ndarray]:
    """Read these steps again. Returns no frame if that would take long, or if the input has been deleted."""
    part = series.select(np.array(steps)).with_channels([channel])
    decoded = part.decoded_frame_bytes * max(part.chunking.frames, part.chunking.steps)
    if decoded > _MOST_DECODED_BYTES or not Ground.can_show(series.grid):
        return []
    try:
        with closing(part.open()) as reader:
            return [
                reader.read(range(n, n + 1), range(member, member + 1))[0, 0, 0].copy()
                for n in range(len(steps))
            ]
    except (GridshardError, OSError):
        return []
