"""Blocks of anchors, and each block's plan: a table with a line for every sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gridshard import limits
from gridshard.errors import GridshardError, listing
from gridshard.sampling.draws import LAG, ORDER, PLACE, draw, random_below
from gridshard.sampling.patches import Placement, find_corners
from gridshard.sampling.recipe import SHARED, WEIGHT, Anchors, Recipe
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Series

PLAN = np.dtype([*((name, "<i8") for name in (*SHARED, "lag", "anchor")), ("key", "<u8")])
WEIGHTED_PLAN = np.dtype([*PLAN.descr, (WEIGHT, "<f4")])
_MOST_CUTS = 2_000_000  # patches per block, so that its plan stays small
_FIRST_BLOCK_CUTS = 10_000  # patches in each of a split's first blocks


@dataclass(frozen=True)
class Block:
    """All that one sampling job needs, and nothing that depends on other blocks."""

    recipe: Recipe
    placement: Placement
    seed: int
    series: dict[str, Series]  # by source: just the steps and channels that are used
    index: np.ndarray  # (anchor,): its position within the split
    time: np.ndarray  # (anchor,)
    members: np.ndarray  # which members give a sample
    slot_steps: dict[str, np.ndarray]  # by field: (anchor, slot) steps in `series`
    weighted: bool = False  # the dataset has `importance`, though perhaps not in this split


def draws_per_step(source: SplitSource, placement: Placement) -> int:
    corners = find_corners(source.series.grid, placement)
    if placement.stride and len(corners) > limits.DRAWS:
        raise GridshardError(
            f"`stride` makes {len(corners):,} tiles per step, and the limit is {limits.DRAWS:,}. Choose a "
            "larger `stride`."
        )
    return len(corners) if placement.stride else placement.per_step


def sampled_members(recipe: Recipe, sources: Mapping[str, SplitSource], anchors: Anchors) -> np.ndarray:
    """Return (anchor, member): whether the member is present at every step that the sample may take."""
    members = np.ones((len(anchors.steps), 1), bool)
    for field in recipe.fields:
        present = sources[field.source].series.present
        if field.all_members or present.shape[1] == 1:
            continue
        absences = np.vstack([np.zeros_like(present[:1]), np.cumsum(~present, axis=0)])
        for steps in anchors.slot_steps[field.name].T:
            members = members & (absences[steps + 1 + field.lagged * recipe.max_lag] == absences[steps])
    return members


def members_per_record(recipe: Recipe, sources: Mapping[str, SplitSource], anchors: Anchors) -> int | None:
    """Return the number of members per record under `members: all`, else None.

    It must not vary in a split.
    """
    for field in recipe.fields:
        if field.all_members:
            counts = np.unique(sources[field.source].series.present[anchors.steps].sum(1))
            if len(counts) > 1:
                raise GridshardError(
                    f"its forecasts have {listing(counts)} members, so `members: all` would mix shapes. "
                    "Put them into different splits, or use `members: each`."
                )
            return int(counts[0])
    return None


def frame_tables(
    recipe: Recipe, sources: Mapping[str, SplitSource], anchors: Anchors
) -> dict[str, np.ndarray]:
    """Return, per field, the (anchor, slot, 2) step and member to read. Member -1 is the sample's own."""
    tables = {}
    for field in recipe.fields:
        steps, present = anchors.slot_steps[field.name], sources[field.source].series.present
        members = np.array(0 if present.shape[1] == 1 else -1)
        if field.all_members:
            members = np.nonzero(present[steps[:, 0]])[1].reshape(len(steps), -1)
        tables[field.name] = np.stack(np.broadcast_arrays(steps, members), -1).astype("<i4")
    return tables


def make_blocks(
    recipe: Recipe,
    placement: Placement,
    seed: int,
    sources: Mapping[str, SplitSource],
    split: str,
    anchors: Anchors,
    block_size: int,
) -> Iterator[Block]:
    """Divide a split into blocks.

    They are counted from the split's first step, so appending steps changes only the last block.
    """
    first = sources[recipe.fields[0].source]
    used = {
        name: source.series.with_channels(used_channels(recipe, source)) for name, source in sources.items()
    }
    members = sampled_members(recipe, sources, anchors)
    index = np.searchsorted(first.steps(split), anchors.steps)
    cuts = (
        int(members.sum(1).max())
        * draws_per_step(first, placement)
        * sum(field.slots for field in recipe.fields)
    )
    length = max(1, min(block_size // _bytes_per_step(used, first, split), _MOST_CUTS // cuts))
    ends = _block_ends(int(index[-1]), max(1, _FIRST_BLOCK_CUTS // cuts), length)
    for part in np.split(np.arange(len(index)), np.searchsorted(index, ends)):
        if not members[part].any():
            continue
        slot_steps = {field.name: anchors.slot_steps[field.name][part] for field in recipe.fields}
        steps = {name: used_steps(recipe, name, slot_steps) for name in sources}
        yield Block(
            recipe.of_split(split),
            placement,
            seed,
            series={name: used[name].select(source_steps) for name, source_steps in steps.items()},
            index=index[part],
            time=first.series.times[anchors.steps[part]],
            members=members[part, : np.flatnonzero(members[part].any(0))[-1] + 1],
            slot_steps={
                field.name: np.searchsorted(steps[field.source], slot_steps[field.name])
                for field in recipe.fields
            },
            weighted=recipe.importance is not None,
        )


def _block_ends(last: int, first_length: int, length: int) -> list[int]:
    """Return where each block ends. The first blocks are short, and later ones grow to `length`.

    Many small samples are much work on little input, and short blocks give every core some of it.
    """
    ends = [0]
    while ends[-1] <= last:
        ends.append(ends[-1] + min(length, first_length << min(len(ends) // 8, 32)))
    return ends[1:]


def least_blocks(
    recipe: Recipe, sources: Mapping[str, SplitSource], split: str, anchors: Anchors, block_size: int
) -> int:
    """A lower bound on the number of a split's blocks, which is known at once."""
    first = sources[recipe.fields[0].source]
    used = {
        name: source.series.with_channels(used_channels(recipe, source)) for name, source in sources.items()
    }
    return len(anchors.steps) // max(1, block_size // _bytes_per_step(used, first, split))


def used_channels(recipe: Recipe, source: SplitSource) -> list[int]:
    names = {name for field in recipe.fields if field.source == source.name for name in field.channels}
    return [n for n, channel in enumerate(source.series.channels) if channel.name in names]


def used_steps(recipe: Recipe, source: str, slot_steps: Mapping[str, np.ndarray]) -> np.ndarray:
    steps = []
    for field in recipe.fields:
        if field.source == source:
            own = np.unique(slot_steps[field.name])
            # Add every step up to the longest lag. Only those past the end of each unbroken stretch are new.
            ends = own[np.diff(own, append=-1) != 1] if field.lagged else own[:0]
            steps += [own, (ends[:, None] + np.arange(1, recipe.max_lag + 1)).ravel()]
    return np.unique(np.concatenate(steps))


def _bytes_per_step(used: Mapping[str, Series], first: SplitSource, split: str) -> int:
    """Return the bytes read from all sources per step of the anchors' source."""
    own = used[first.name]
    total = own.decoded_frame_bytes * int(own.present[first.steps(split)].sum(1).max())
    for name, series in used.items():
        if name != first.name and not series.constant:
            # Round the ratio of the steps, since the usual length of a month can change as files are added.
            total += series.decoded_step_bytes * max(
                1, round((own.step or 1) / (series.step or own.step or 1))
            )
    return total


def make_plan(block: Block) -> np.ndarray:
    """Return a block's plan, in the order of time, member and draw.

    Each line depends only on those three and the seed.
    """
    placement = block.placement
    corners = find_corners(block.series[block.recipe.fields[0].source].grid, placement)
    draws = len(corners) if placement.stride else placement.per_step
    anchors, members = (np.repeat(positions, draws) for positions in np.nonzero(block.members))
    numbers = np.tile(np.arange(draws), len(anchors) // draws)
    identity = block.time[anchors], members, numbers

    plan = np.zeros(len(anchors), WEIGHTED_PLAN if block.weighted else PLAN)
    if block.weighted:
        plan[WEIGHT] = 1  # until the sample's values have been seen
    plan["anchor"], plan["member"] = anchors, members
    plan["index"], plan["time"] = block.index[anchors], block.time[anchors]
    plan["row"], plan["col"] = (
        corners.numbered(numbers) if placement.stride else corners.random(draw(block.seed, PLACE, *identity))
    )
    if block.recipe.max_lag:
        plan["lag"] = 1 + random_below(draw(block.seed, LAG, *identity), block.recipe.max_lag)
    plan["key"] = draw(block.seed, ORDER, *identity)
    return plan
