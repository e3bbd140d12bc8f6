"""What the report shows of a source. It is small, so that the page needs neither the traces nor the input."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np

from gridshard.audit.findings import Damage, alike, summary_line, time_of
from gridshard.audit.history import runs_of
from gridshard.audit.maps import Ground, Map, Scale, StoredArray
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


class Exhibit(ManifestModel):
    line: str
    maps: list[Map]  # none if the frames could not be read again


class Overview(ManifestModel):
    source: str
    grid: str
    files: str
    calendar: str | None
    channels: int
    steps: int
    traced: int  # steps
    period: Span
    period_text: str
    splits: dict[str, list[Span]]
    gaps: list[Span]
    times: StoredArray  # of the curves' bins; NaN breaks a curve
    curves: list[Curve]
    maps: list[Map]
    exhibits: list[Exhibit]


def make_overview(source: SplitSource, table: TraceTable, damage: Sequence[Damage]) -> Overview:
    series, steps = source.series, np.flatnonzero(table.traced)
    times, follows = series.times.astype(np.float64), series.follows
    half = float(np.median(np.diff(times))) / 2 if len(times) > 1 else 0.5
    period = times[0] - half, times[-1] + half
    bins = ((times - period[0]) / (period[1] - period[0]) * _BINS).astype(int)
    starts = np.flatnonzero(np.diff(bins[steps], prepend=-1))
    is_apart = ~follows[steps[starts]] | ~table.traced[steps[starts] - 1]
    breaks = np.flatnonzero(is_apart[1:] & (np.diff(bins[steps[starts]]) > 1)) + 1

    def spans(runs: Sequence[tuple[float, float]]) -> list[Span]:
        """Of those that start in one bin, the first stands for them all."""
        by_bin = {
            int((start - period[0]) / (period[1] - period[0]) * _BINS): (start, end)
            for start, end in runs[::-1]
        }
        return sorted(by_bin.values())

    def curve(channel: int) -> Curve:
        marks = [
            (each.kind, (times[each.steps[0]], times[each.steps[-1]]))
            for each in damage
            if each.channel == channel
        ]
        values = np.insert(_binned(table, channel, series.present, steps, starts), breaks, np.nan, 1)
        own = series.channels[channel]
        return Curve(
            channel=own.name,
            variable=own.variable,
            units=own.units,
            values=values,
            marks=list(dict.fromkeys(marks))[:_BINS],
        )

    shown = dict.fromkeys([*(each.channel for each in damage), *range(len(series.channels))])
    ground = functools.cache(lambda: Ground(series.grid))
    return Overview(
        source=source.name,
        grid=str(series.grid),
        files=listing((each.path for each in series.input_files()), 2) or "no file",
        calendar=series.calendar,
        channels=len(series.channels),
        steps=len(series),
        traced=len(steps),
        period=period,
        period_text="constant" if series.constant else source.period(),
        splits={
            name: spans(
                [(times[first] - half, times[end - 1] + half) for first, end in runs_of(source.labels == n)]
            )
            for n, name in enumerate(source.splits)
        },
        gaps=spans(
            [
                (times[n - 1] + half, max(times[n] - half, times[n - 1] + half))
                for n in np.flatnonzero(~follows)[1:]
            ]
        ),
        times=np.insert(times[steps[starts]], breaks, np.nan),
        curves=[curve(each) for each in sorted(list(shown)[:_MOST_CURVES])] if len(steps) > 1 else [],
        maps=list(_typical_maps(series, table, damage, ground)),
        exhibits=[_exhibit(series, each, ground) for each in alike(damage)[:_MOST_EXHIBITS]],
    )


def _binned(
    table: TraceTable, channel: int, present: np.ndarray, steps: np.ndarray, starts: np.ndarray
) -> np.ndarray:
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
    """A channel of each variable first, at a sound step with a good deal to see."""
    firsts = {each.variable: n for n, each in reversed(list(enumerate(series.channels)))}
    others = range(0, len(series.channels), max(1, len(series.channels) // _MOST_MAPS))
    for channel in sorted(list(dict.fromkeys([*sorted(firsts.values()), *others]))[:_MOST_MAPS]):
        member = int(series.present[table.traced].any(0).argmax())
        spread = np.where(table.traced & series.present[:, member], table.of(channel, member)["std"], np.nan)
        for each in (each for each in damage if each.channel == channel):
            spread[each.spoiled[0] : each.spoiled[1] + 1] = np.nan
        if len(usable := np.flatnonzero(np.isfinite(spread))):
            step = int(usable[np.argsort(spread[usable], kind="stable")[len(usable) * 9 // 10]])
            for frame in _frames(series, [step], member, channel):
                own = series.channels[channel]
                title = own.name if series.constant else f"{own.name[:36]}, {series.when(step)}"
                yield ground().map(frame, title, own.units, Scale.of([frame]))


def _exhibit(series: Series, group: Sequence[Damage], ground: Callable[[], Ground]) -> Exhibit:
    damage, line = group[0], summary_line(series, group)
    steps = sorted([int(damage.steps[0]), *damage.neighbours])
    frames = dict(zip(steps, _frames(series, steps, damage.member, damage.channel), strict=False))
    if not frames:
        return Exhibit(line=line, maps=[])
    scale = Scale.of(
        [frames[each] for each in damage.neighbours[: 1 if damage.kind == "jump" else 2] or steps]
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
    """Read again, and none if that would take long or the input has gone, as a temp() download may have."""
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
