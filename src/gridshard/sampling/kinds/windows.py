"""Named fields at fixed offsets from an anchor step, from any number of sources."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridshard.config.datasets import Difference, Window, Windows
from gridshard.config.values import Duration
from gridshard.errors import GridshardError, about
from gridshard.sampling.differences import steps_before
from gridshard.sampling.join import ABSENT, check_joinable, steps_at, within_split
from gridshard.sampling.nesting import check_on_edges, coarsenings
from gridshard.sampling.offsets import Offsets, offsets_of, seconds_of
from gridshard.sampling.recipe import Anchors, Feature, FeatureValues, Field, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import check_names
from gridshard.units import duration_text

FIELDS_ARE_FEATURES = True


def schema(config: Windows, sources: Sequence[SplitSource]) -> SampleSchema:
    first = sources[0]
    if first.series.constant and not all(source.series.constant for source in sources):
        raise GridshardError(
            f"the first field sets the times of the samples, but its source, '{first.name}', is a constant. "
            "List a field that changes with time first."
        )
    if config.every:
        first.series.dated("`every`")
    if config.patch:
        check_on_edges(config, factors := coarsenings(sources))
    fields, features, reach = [], {}, 0
    for n, ((name, window), source) in enumerate(zip(config.fields.items(), sources, strict=True)):
        with about(f"field '{name}'"):
            offsets = offsets_of(window, source.series.step)
            _check_offsets(offsets, window.align, source)
            field = _field(name, window, len(offsets), source)
            _check_reduction(field, offsets, source)
        if config.patch:
            height, width = (config.patch[axis] * factors[0][axis] // factors[n][axis] for axis in (0, 1))
            field = replace(field, size=(height, width), coarsening=factors[n])
        fields.append(field)
        shape = (1 if window.reduce else len(offsets), len(field.channels), *field.size)
        features[name] = Feature(
            "bytes", "float32", shape, ("offset", "channel", "y", "x"), name, field.channels
        )
        reach = max(reach, *(abs(seconds_of(offset, source.series.step)) for offset in offsets))
    check_joinable(first, sources, reach)
    own = {name: window.normalize for name, window in config.fields.items()}
    return SampleSchema(Recipe("windows", tuple(fields)), features, own)


def _field(name: str, window: Window, offsets: int, source: SplitSource) -> Field:
    """Return a window's field at the size of the whole grid, before any `patch` applies."""
    series = source.series
    chosen = series.channels_named(window.channels) if window.channels else range(len(series.channels))
    channels = tuple(series.channels[n].name for n in chosen)
    field = Field(name, source.name, channels, series.grid.shape, slots=offsets, reduce=window.reduce)
    check_names("bounds", window.bounds, own := [series.channels[n] for n in chosen])
    if window.difference_step is None:
        return field
    if series.constant:
        raise GridshardError(f"'{source.name}' is a constant, and never changes. Remove `difference`.")
    with about("`difference`"):
        _check_offsets([window.difference_step], "exact", source)
    excepted = window.difference.excepted if isinstance(window.difference, Difference) else []
    check_names("except", excepted, own)
    as_values = tuple(
        n for n, channel in enumerate(own) if channel.name in excepted or channel.variable in excepted
    )
    return replace(field, slots=2 * offsets, difference=str(window.difference_step), as_values=as_values)


def _check_reduction(field: Field, offsets: Offsets, source: SplitSource) -> None:
    """Each channel's quantity says whether it may be reduced so. Changes may be, whatever they are of."""
    series = source.series
    if not field.reduce or len(offsets) == 1 or not field.values or series.constant:
        return
    seconds = sorted(seconds_of(offset, series.step) for offset in offsets)
    for n, spacing in itertools.product(series.channels_named(field.values), set(np.diff(seconds).tolist())):
        channel = series.channels[n]
        channel.quantity.over_time(field.reduce, channel.variable, spacing if series.step else None, None)


def _check_offsets(offsets: Offsets, align: str, source: SplitSource) -> None:
    step = source.series.step
    for offset in offsets:
        if source.series.constant or not isinstance(offset, Duration) or not offset.seconds:
            continue
        try:
            source.series.dated(f"the offset {offset}")
        except GridshardError as error:
            raise GridshardError(f"{error} Count offsets in steps, as in [0, 1].") from None
        if align == "exact" and step and offset.seconds % step:
            raise GridshardError(
                f"the offset {offset} is not a multiple of the time step of '{source.name}', "
                f"{duration_text(step)}. Change the offset, or set `align: past` or `future`."
            )
        if (
            align == "exact"
            and step
            and step >= 28 * 86400
            and np.ptp(np.diff(source.series.times)[source.series.follows[1:]])
        ):
            raise GridshardError(
                f"the steps of '{source.name}' differ in length, as months do, so the offset {offset} would "
                "seldom fall on a step. Count offsets in steps, as in [0, 1]."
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
        name: steps_of_slots(window, source, times)
        for (name, window), source in zip(config.fields.items(), sources, strict=True)
    }
    fits, earliest, latest = np.ones(len(steps), bool), times, times
    timed = list({source.name: source for source in sources if not source.series.constant}.values())
    for source in timed:
        taken = [
            slot_steps[name]
            for name, field_source in zip(config.fields, sources, strict=True)
            if field_source is source
        ]
        used = np.column_stack([*taken, steps] if source is first else taken)
        low, high = used.min(1), used.max(1)
        fits &= (low != ABSENT) & (source.runs[low] == source.runs[high])
        earliest = np.minimum(earliest, source.series.times[low])
        latest = np.maximum(latest, source.series.times[high])
    fits &= within_split(timed, split, earliest, latest)
    return Anchors(
        steps[fits],
        {name: field_steps[fits] for name, field_steps in slot_steps.items()},
        _why_none(config, sources, split),
    )


def steps_of_slots(window: Window, source: SplitSource, times: np.ndarray) -> np.ndarray:
    """(anchor, slot): the steps that a field takes for anchors at these times, or ABSENT."""
    offsets = offsets_of(window, source.series.step)
    steps = np.column_stack([_steps_at_offset(source, times, offset, window.align) for offset in offsets])
    return (
        np.hstack([steps, steps_before(source, steps, window.difference_step)])
        if window.difference_step
        else steps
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
                    offsets_of(window, source.series.step),
                    key=lambda offset: (
                        seconds_of(offset, source.series.step) or (offset if isinstance(offset, int) else 0)
                    ),
                )
                for pick in (min, max)
            )
            step = f" of {duration_text(source.series.step)}" if source.series.step else ""
            offsets = " to ".join(dict.fromkeys(map(str, ends)))
            offsets += f", less {window.difference_step}," if window.difference_step else ""
            parts.append(
                f"'{name}' is at {offsets} in '{source.name}', whose longest unbroken stretch has "
                f"{source.longest_run(split)} steps{step}"
            )
    return (
        "the `offsets` span more time than any unbroken stretch of steps, or the sources' times never line "
        f"up ({'; '.join(parts)})"
    )


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    return dict(arrays)
