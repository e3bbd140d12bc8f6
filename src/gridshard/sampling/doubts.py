"""Warnings about a dataset that can be built as its config says, but would teach a model the wrong thing."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from gridshard.errors import listing
from gridshard.sampling.recipe import Field, Recipe
from gridshard.sampling.splits import SplitSource
from gridshard.sources.align import match_cells
from gridshard.sources.orientation import Orientation, disagreement
from gridshard.sources.running_totals import MOST_VARIABLES, is_running_total
from gridshard.sources.series import Series
from gridshard.stats.rules import GivenFeature


def doubts(
    recipe: Recipe,
    sources: Mapping[str, SplitSource],
    given: Mapping[str, Sequence[GivenFeature]],
    preview: Callable[[str], Series | None],
) -> list[str]:
    """`given` has, per field, the features of a normalization.json that it takes constants from.

    `preview` gives a source in a form that can be read before any job has run, if there is one.
    """
    found = list(_between_sources([sources[field.source] for field in recipe.fields]))
    for field in recipe.fields:
        for feature in given.get(field.name, ()):
            found += _against_training(field, sources[field.source], feature)
        if field.reduce == "sum" and field.slots > 1 and not field.difference:
            found += _about_sum(field, sources[field.source], preview(field.source))
    return list(dict.fromkeys(found))


def _between_sources(sources: Sequence[SplitSource]) -> Iterator[str]:
    """Compare each source with those before it, since the first may say nothing, or not circle the globe."""
    sound: dict[str, Orientation] = {}
    grids = {each.name: each.series.grid for each in sources}
    for (other, like), (name, grid) in itertools.combinations(grids.items(), 2):
        with suppress(ValueError):
            if grid.points and like.points and (np.diff(match_cells(like, grid)[1]) != 1).any():
                yield (
                    f"source '{name}' has the points of source '{other}' in another order. "
                    f"Give it the transform `orient: {{like: {other}}}`."
                )
    for name, grid in grids.items():
        for other, reference in sound.items():
            if text := disagreement(grid, reference, like=other):
                yield f"source '{name}' does not line up with source '{other}': {text}"
                break
        else:
            sound[name] = Orientation.of(grid)


def _against_training(field: Field, source: SplitSource, given: GivenFeature) -> Iterator[str]:
    if text := disagreement(source.series.grid, Orientation.from_json(given.grid)):
        yield f"source '{source.name}' does not line up with the data of {given.path}: {text}"
    if given.channels != (*field.channels, *field.coordinates):
        yield (
            f"source '{source.name}' gives the channels {listing(field.channels)}, and {given.path} has "
            f"{listing(given.channels)}. Each takes the constants of its name. For a model that was trained "
            "on that order, list them so."
        )


def _about_sum(field: Field, source: SplitSource, readable: Series | None) -> Iterator[str]:
    series, certain, possible = source.series, [], []
    steps = np.flatnonzero(source.labels >= 0)
    by_variable: dict[str, list[int]] = {}
    for n in series.channels_named(field.channels) if not series.constant else ():
        by_variable.setdefault(series.channels[n].variable, []).append(n)
    marked_first = sorted(by_variable.items(), key=lambda item: not series.channels[item[1][0]].accumulated)
    for count, (variable, numbers) in enumerate(marked_first):
        channels = [series.channels[n] for n in numbers]
        running = (
            is_running_total(readable, numbers[-1], steps) if readable and count < MOST_VARIABLES else None
        )
        # Totals since each forecast's start overlap if they are longer than the time between starts.
        overlap = any(
            each.lead_units == "s" and (each.lead or 0) > (series.step or np.inf) for each in channels
        )
        if running:
            certain.append(variable)
        elif channels[0].accumulated and (running is None or overlap):
            possible.append(variable)
    subject = f"field '{field.name}' has `reduce: sum`, but in source '{source.name}'"
    fix = "give the source the transform `deaccumulate`, or take single offsets without `reduce`"
    if certain:
        yield (
            f"{subject} the values of {listing(certain)} grow from step to step like a running total. "
            "Unless it is reset between the offsets, the sum counts the same amount several times: "
            f"{fix}."
        )
    if possible:
        yield (
            f"{subject} the files mark {listing(possible)} as accumulated. "
            "An amount per step, such as ERA5's, is right to sum. "
            f"If it is a running total, as in ERA5-Land or a forecast, {fix}."
        )
