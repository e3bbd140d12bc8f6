"""Checking a dataset's config against its sources, and all that is known of it before a value is read."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridshard import limits
from gridshard.config.datasets import AnyKind
from gridshard.config.root import Config
from gridshard.errors import GridshardError, warn
from gridshard.layouts.layout import DatasetToBuild
from gridshard.layouts.manifest import SourceEntry, SplitOutline
from gridshard.sampling.conformed import Conformed
from gridshard.sampling.gaps import lost_to_gaps
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import draws_per_step, members_per_record, sampled_members
from gridshard.sampling.recipe import Anchors, Recipe
from gridshard.sampling.schema import dataset_schema
from gridshard.sampling.splits import SplitSource


def check_dataset(name: str, config: Config, conformed: Conformed) -> DatasetToBuild:
    dataset, sources = conformed.config, conformed.sources
    listed = [sources[source_name] for source_name in config.sources_of(name)]
    schema = dataset_schema(dataset, listed)
    draws = draws_per_step(listed[0], Placement.of(dataset, schema.recipe))
    anchors = _find_anchors(dataset, listed, schema.recipe, dataset.splits or list(config.splits))
    splits = {
        split: _outline(dataset, split, split_anchors, schema.recipe, sources, draws)
        for split, split_anchors in anchors.items()
    }
    return DatasetToBuild(dataset, schema, sources, anchors, splits, draws, config.block_size)


def source_entry(source: SplitSource) -> SourceEntry:
    series = source.series
    return SourceEntry(
        channels={channel.name: channel.units for channel in series.channels},
        calendar=series.calendar,
        step_seconds=series.step,
        grid=series.grid.shape,
        periodic=series.grid.periodic,
        transforms=list(source.chain),
    )


def _find_anchors(
    dataset: AnyKind, listed: Sequence[SplitSource], recipe: Recipe, splits: Sequence[str]
) -> dict[str, Anchors]:
    found, empty, first = {}, {}, listed[0]
    for split in splits:
        if not len(first.steps(split)):
            empty[split] = f"it covers no time step of '{first.name}' ({first.period()})"
            continue
        anchors = kind_named(dataset.kind).anchors(dataset, listed, split)
        if not len(anchors.steps):
            empty[split] = anchors.why_none
        elif not sampled_members(recipe, {source.name: source for source in listed}, anchors).any():
            empty[split] = "no member has all the time steps of a sample"
        else:
            found[split] = anchors
    if not found:
        reasons = [f"{split}: {why}." for split, why in empty.items()]
        heading = "no sample fits. Make the samples span less time, or change `splits` or `files`."
        raise GridshardError("\n  ".join([heading, *reasons]))
    for split, why in empty.items():
        warn(f"the split '{split}' is skipped: {why}.")
    return found


def _outline(
    dataset: AnyKind,
    split: str,
    anchors: Anchors,
    recipe: Recipe,
    sources: Mapping[str, SplitSource],
    draws: int,
) -> SplitOutline:
    planned = int(sampled_members(recipe, sources, anchors).sum()) * draws
    if planned > limits.SAMPLES:
        raise GridshardError(
            f"'{split}' would have {planned:,} samples, and the limit is {limits.SAMPLES:,}. Take fewer per "
            "time step, as with a lower `per_step` or a wider `stride`."
        )
    first = sources[recipe.fields[0].source]
    steps, members = first.steps(split), members_per_record(recipe, sources, anchors)
    return SplitOutline(
        steps=len(steps),
        period=[first.series.when(n) for n in anchors.steps[[0, -1]]],
        runs=len(np.unique(first.runs[steps])),
        anchors=len(anchors.steps),
        lost_to_gaps=lost_to_gaps(dataset, recipe, sources, split, anchors),
        planned=planned,
        **({"members": members} if members else {}),
    )
