"""One batch of whole frames from new files, by the sampler and the feature builder of training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridshard.config.datasets import AnyKind, Pairs, Patched, Window, Windows
from gridshard.config.values import Date
from gridshard.errors import GridshardError, listing, warn
from gridshard.inference.new_sources import SPLIT, NewSources
from gridshard.predictions.metadata import Metadata
from gridshard.records.example import Batch
from gridshard.sampling.features import FeatureBuilder
from gridshard.sampling.join import check_members
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.offsets import Offsets, offsets_of, seconds_of
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import Block, make_plan, sampled_members, used_channels, used_steps
from gridshard.sampling.recipe import WEIGHT, Anchors, Field, Recipe
from gridshard.sampling.sampler import Sampler
from gridshard.sampling.splits import SplitSource
from gridshard.sources.calendars import date_span, time_text

_ANCHOR = ""  # no field has this name
_ADVICE = "Training had no missing value there, so the model has no way to take one. Mend the file."


def new_inputs(
    metadata: Metadata, files: Any, features: Sequence[str], time: Any, offsets: Mapping[str, Offsets]
) -> Batch:
    """`offsets` replaces those of some fields, for a rollout that is longer than training's."""
    config, recipe = _as_asked(metadata, features, offsets)
    anchor = (
        None
        if time is None or (isinstance(time, str) and time == "latest")
        else _seconds(time, metadata.calendar)
    )
    new = NewSources(metadata, files, recipe.fields, _reach(metadata, config), anchor)
    by_field = {field.name: new.of_field(field) for field in recipe.fields}
    sources = {each.name: each for each in by_field.values()}
    fields = (replace(each, source=by_field[each.name].name) for each in recipe.fields)
    recipe = replace(recipe, fields=tuple(fields))
    timeline, anchors = _anchors(
        metadata, config, new, {name: sources[each.name] for name, each in by_field.items()}
    )

    members, times = sampled_members(recipe, sources, anchors), timeline.series.times[anchors.steps]
    chosen = members.any(1)
    if anchor is not None or not any(new.needs_files(each.name) for each in recipe.fields):
        chosen &= (times >= new.period[0]) & (times <= new.period[1])
    if not len(kept := np.flatnonzero(chosen)):
        raise _no_anchor(metadata, config, by_field, new, times, anchor)
    kept = kept[-1:] if time is not None else kept
    slot_steps = {each.name: anchors.slot_steps[each.name][kept] for each in recipe.fields}
    steps = {name: used_steps(recipe, name, slot_steps) for name in sources}
    block = Block(
        recipe,
        Placement(),
        metadata.config.seed,
        series={
            name: each.series.with_channels(used_channels(recipe, each)).select(steps[name])
            for name, each in sources.items()
        },
        index=kept,
        time=times[kept],
        members=members[kept, : np.flatnonzero(members[kept].any(0))[-1] + 1],
        slot_steps={
            each.name: np.searchsorted(steps[each.source], slot_steps[each.name]) for each in recipe.fields
        },
    )
    return _batch(metadata, block, features)


def _as_asked(
    metadata: Metadata, features: Sequence[str], offsets: Mapping[str, Offsets]
) -> tuple[AnyKind, Recipe]:
    """Only these features' fields, of whole frames, and without the rules that chose training's samples."""
    config, recipe = metadata.dataset_config, metadata.recipe
    asked = {metadata.array(name)[1].name for name in features}
    # Training may have had only the patches without missing values. A whole frame cannot be spared those.
    has_holes = (
        isinstance(config, Patched)
        and config.patch
        and (recipe.keep_rules or any(each.channels_where("skip") for each in recipe.fields))
    )
    fields: list[Field] = []
    for each in (each for each in recipe.fields if each.name in asked or isinstance(config, Pairs)):
        slots = len(offsets[each.name]) * each.slots // each.offsets if each.name in offsets else each.slots
        if has_holes:
            each = replace(each, missing="fill" if each.missing == "fill" else "leave", stricter={})
        size = metadata.source(each.source).grid.shape
        fields.append(replace(each, size=size, coarsening=(1, 1), slots=slots))
    max_lag = recipe.max_lag * any(each.lagged and each.name in asked for each in fields)
    if isinstance(config, Pairs):
        config = config.model_copy(update={"max_lag": max_lag})
    if isinstance(config, Windows):
        windows = {each.name: config.fields[each.name] for each in fields}
        for each in fields:
            own = offsets.get(each.name) or offsets_of(windows[each.name], metadata.source(each.source).step)
            windows[each.name] = windows[each.name].model_copy(update={"offsets": own})
        config = config.model_copy(update={"fields": windows})
    return config, Recipe(recipe.kind, tuple(fields), recipe.settings, max_lag)


def _seconds(time: Any, calendar: str | None) -> int:
    if calendar is None:
        raise GridshardError("the source has no dates, so `time` can only be 'latest'.")
    text = str(time.astype("datetime64[s]")) if isinstance(time, np.datetime64) else str(time)
    try:
        return date_span(Date.parse(text), calendar)[0]
    except ValueError as error:
        raise GridshardError(f"`time` is 'latest' or a date in UTC. {error}") from None


def _reach(metadata: Metadata, config: AnyKind) -> int:
    sources = metadata.preparation.sources.values()
    longest = max(each.step or 0 for each in sources)
    if isinstance(config, Windows):
        return max(
            abs(seconds_of(offset, longest)) + seconds_of(window.difference or 0, longest)
            for window in config.fields.values()
            for offset in offsets_of(window, None)
        )
    leads = (channel.lead or 0 for each in sources for channel in each.channels if channel.lead_units == "s")
    return int(max(leads, default=0))


def _anchors(
    metadata: Metadata, config: AnyKind, new: NewSources, by_field: Mapping[str, SplitSource]
) -> tuple[SplitSource, Anchors]:
    """Return the source that the anchors are steps of, too. An anchor itself needs no file."""
    if isinstance(config, Windows):
        timeline = replace(new.without_files(metadata.recipe.fields[0].source), name=_ANCHOR)
        config = config.model_copy(update={"fields": {_ANCHOR: Window(), **config.fields}})
        listed = [timeline, *by_field.values()]
    else:
        listed = [
            by_field.get(each.name) or new.without_files(each.source) for each in metadata.recipe.fields
        ]
    check_members(listed)
    return listed[0], kind_named(config.kind).anchors(config, listed, SPLIT)


def _no_anchor(
    metadata: Metadata,
    config: AnyKind,
    by_field: Mapping[str, SplitSource],
    new: NewSources,
    fitting: np.ndarray,
    anchor: int | None,
) -> GridshardError:
    if anchor is not None and len(fitting):
        ends = " to ".join(dict.fromkeys(time_text(each, metadata.calendar) for each in fitting[[0, -1]]))
        return GridshardError(
            f"{time_text(anchor, metadata.calendar)} is no anchor at which the fields fit. "
            f"Choose a step from {ends}."
        )
    lines = []
    for name, source in ((name, each) for name, each in by_field.items() if new.needs_files(name)):
        needs = f"'{name}' needs more"
        if isinstance(config, Windows):
            window = config.fields[name]
            needs = f"'{name}' needs the offsets {listing(offsets_of(window, None), 6)} without a gap"
            needs += f", and {window.difference} before them" if window.difference else ""
        lines.append(f"{needs}; '{source.name}' has {len(source.series)} step(s), {source.period()}.")
    when = "" if anchor is None else f" for {time_text(anchor, metadata.calendar)}"
    heading = f"the new files have too few steps{when}. Add files, or leave targets out of `fields`."
    return GridshardError("\n  ".join([heading, *lines[:8]]))


def _batch(metadata: Metadata, block: Block, asked: Sequence[str]) -> Batch:
    recipe = block.recipe
    wanted = {*asked, *(f"{name}_mask" for name in asked)}
    features = {
        name: each
        for name, each in metadata.features.items()
        if name in wanted or not (each.field or name == WEIGHT)
    }
    grid = block.series[recipe.fields[0].source].grid
    degrees = {
        name: each for name, each in (("lat", grid.latitude), ("lon", grid.longitude)) if each is not None
    }
    sampler = Sampler(block, make_plan(block), None, _ADVICE)
    samples = list(sampler.batches(FeatureBuilder(recipe, features, metadata.normalization, degrees)))
    if dropped := sampler.dropped.total():
        text = f"{dropped} sample(s) hold a missing value, and training left such samples out"
        if not samples:
            raise GridshardError(f"{text}. Mend the files, or choose another `time`.")
        warn(f"{text}, as is done here.")
    samples.sort(key=lambda each: (each["time"][0], each["member"][0]))
    batch = {name: np.concatenate([each.pop(name) for each in samples]) for name in features}
    if holed := [name for name in asked if not np.isfinite(batch[name]).all()]:
        warn(f"{listing(holed)} has NaN where values are missing. Training saw only patches without any.")
    return batch
