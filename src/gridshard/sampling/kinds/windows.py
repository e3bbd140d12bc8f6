"""Named fields at fixed offsets from an anchor step, from any number of sources."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridshard.config.datasets import Window, Windows
from gridshard.config.values import Duration
from gridshard.errors import GridshardError, about
from gridshard.sampling.join import ABSENT, check_joinable, check_same_grid, steps_at, within_split
from gridshard.sampling.recipe import Anchors, Feature, FeatureValues, Field, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.units import duration_text


def schema(config: Windows, sources: Sequence[SplitSource], missing: Mapping[str, str]) -> SampleSchema:
    first = sources[0]
    if first.series.constant and not all(each.series.constant for each in sources):
        raise GridshardError(
            f"the first field gives the anchors, but its source, '{first.name}', is a constant. "
            "Put another first."
        )
    if config.every:
        first.series.dated("`every`")
    fields, features, reach = [], {}, 0
    for (name, window), source in zip(config.fields.items(), sources, strict=True):
        series = source.series
        with about(f"field '{name}'"):
            _check_offsets(window, source)
            chosen = (
                series.channels_named(window.channels) if window.channels else range(len(series.channels))
            )
        if config.patch:
            check_same_grid(first, source, "`patch`")
        channels = tuple(series.channels[n].name for n in chosen)
        size = config.patch or series.grid.shape
        fields.append(
            Field(name, source.name, channels, size, missing[source.name], len(window.offsets), window.reduce)
        )
        shape = (1 if window.reduce else len(window.offsets), len(channels), *size)
        features[name] = Feature("bytes", "float32", shape, ("offset", "channel", "y", "x"), name, channels)
        reach = max(reach, *(abs(_seconds(offset, source)) for offset in window.offsets))
    check_joinable(first, sources, reach)
    own = {name: window.normalize for name, window in config.fields.items()}
    return SampleSchema(Recipe("windows", tuple(fields)), features, own)


def _seconds(offset: int | Duration, source: SplitSource) -> int:
    return offset.seconds if isinstance(offset, Duration) else offset * (source.series.step or 0)


def _check_offsets(window: Window, source: SplitSource) -> None:
    step = source.series.step
    for offset in window.offsets:
        if source.series.constant or not isinstance(offset, Duration) or not offset.seconds:
            continue
        try:
            source.series.dated(f"the offset {offset}")
        except GridshardError as error:
            raise GridshardError(f"{error} Count offsets in steps, as in [0, 1].") from None
        if window.align == "exact" and step and offset.seconds % step:
            raise GridshardError(
                f"the offset {offset} is no multiple of the step of '{source.name}', {duration_text(step)}. "
                "Change it, or set `align: past` or `future`."
            )
        if (
            window.align == "exact"
            and step
            and step >= 28 * 86400
            and np.ptp(np.diff(source.series.times)[source.series.follows[1:]])
        ):
            raise GridshardError(
                f"the steps of '{source.name}' differ in length, so {offset} would seldom meet one. "
                "Count offsets in steps."
            )


def anchors(config: Windows, sources: Sequence[SplitSource], split: str) -> Anchors:
    first = sources[0]
    steps = first.steps(split)
    if config.every:
        steps = steps[first.series.times[steps] % config.every.seconds == 0]
        if not len(steps):
            return Anchors(
                steps, {}, f"no step ({first.period()}) lies on a multiple of `every`, {config.every}"
            )
    times = first.series.times[steps]
    slot_steps = {
        name: np.column_stack(
            [_steps_at_offset(source, times, offset, window.align) for offset in window.offsets]
        )
        for (name, window), source in zip(config.fields.items(), sources, strict=True)
    }
    fits, earliest, latest = np.ones(len(steps), bool), times, times
    timed = list({each.name: each for each in sources if not each.series.constant}.values())
    for source in timed:
        taken = [
            slot_steps[name] for name, each in zip(config.fields, sources, strict=True) if each is source
        ]
        used = np.column_stack([*taken, steps] if source is first else taken)
        low, high = used.min(1), used.max(1)
        fits &= (low != ABSENT) & (source.runs[low] == source.runs[high])
        earliest = np.minimum(earliest, source.series.times[low])
        latest = np.maximum(latest, source.series.times[high])
    fits &= within_split(timed, split, earliest, latest)
    return Anchors(
        steps[fits],
        {name: each[fits] for name, each in slot_steps.items()},
        _why_none(config, sources, split),
    )


def _steps_at_offset(
    source: SplitSource, times: np.ndarray, offset: int | Duration, align: str
) -> np.ndarray:
    if source.series.constant:
        return np.zeros(len(times), np.int64)
    if isinstance(offset, Duration):
        return steps_at(source, times + offset.seconds, align)
    start = steps_at(source, times, align)
    moved = (start + offset).clip(0, len(source.series) - 1)
    # An offset in steps must stay within one run: across a gap, it would stand for another time.
    counted = (start != ABSENT) & (moved == start + offset) & (source.runs[start] == source.runs[moved])
    return np.where(counted, moved, ABSENT)


def _why_none(config: Windows, sources: Sequence[SplitSource], split: str) -> str:
    parts = []
    for (name, window), source in zip(config.fields.items(), sources, strict=True):
        if not source.series.constant:
            ends = (
                pick(
                    window.offsets,
                    key=lambda each: _seconds(each, source) or (each if isinstance(each, int) else 0),
                )
                for pick in (min, max)
            )
            step = f" of {duration_text(source.series.step)}" if source.series.step else ""
            offsets = " to ".join(dict.fromkeys(map(str, ends)))
            parts.append(
                f"'{name}' is at {offsets} in '{source.name}', "
                f"whose longest run has {source.longest_run(split)} steps{step}"
            )
    return f"the window fits no run, or the sources' steps never meet ({'; '.join(parts)})"


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    return dict(arrays)
