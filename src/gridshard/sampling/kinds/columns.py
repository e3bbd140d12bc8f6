"""A step's fields by variable and level, to be read as atmospheric columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridshard.config.datasets import Columns
from gridshard.errors import GridshardError, listing, unknown
from gridshard.sampling.recipe import Anchors, Feature, FeatureValues, Field, Recipe, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import Channel

FIELDS_ARE_FEATURES = False
_COORDINATES = ("lat", "lon")


def schema(config: Columns, sources: Sequence[SplitSource]) -> SampleSchema:
    source = sources[0]
    grid = source.series.grid
    by_variable: dict[str, list[Channel]] = {}
    for channel in source.series.channels:
        by_variable.setdefault(channel.variable, []).append(channel)
    for name in (*config.inputs, *config.targets):
        if name not in by_variable:
            if name not in _COORDINATES:
                raise unknown("variable", name, [*by_variable, *_COORDINATES])
            grid.coordinates(f"the variable `{name}`")
    levels = _common_levels(
        {name: by_variable[name] for name in (*config.inputs, *config.targets) if name in by_variable}
    )

    fields, features, channel_tables = [], {}, {}
    for feature, names in ("X", config.inputs), ("Y", config.targets):
        channels = tuple(channel.name for name in names for channel in by_variable.get(name, ()))
        coordinates = tuple(name for name in names if name not in by_variable)
        if not channels:
            raise GridshardError(f"{feature} has only coordinates ({listing(names)}). Add a variable.")
        table = [_at_levels(name, by_variable.get(name, []), levels) for name in names]
        order = {name: n for n, name in enumerate(channels + coordinates)}
        channel_tables[feature] = [[order[name] for name in row] for row in table]
        fields.append(Field(feature, source.name, channels, grid.shape, coordinates=coordinates))
        shape, flat = (len(names), len(levels), *grid.shape), tuple(name for row in table for name in row)
        features[feature] = Feature("bytes", "float32", shape, ("variable", "level", "y", "x"), feature, flat)
    return SampleSchema(Recipe("columns", tuple(fields), channel_tables), features)


def _common_levels(variables: Mapping[str, list[Channel]]) -> list[str]:
    found = {}
    for name, channels in variables.items():
        if len({channel.lead for channel in channels}) > 1:
            raise GridshardError(
                f"'{name}' has several leads, and a column has no place for them. Choose one with `leads`."
            )
        if len(channels) > 1:
            found[name] = [str(channel.level) for channel in channels]
    first = next(iter(found), None)
    for name, levels in found.items():
        if set(levels) != set(found[str(first)]):
            raise GridshardError(
                f"'{first}' has the levels {listing(found[str(first)], 6)}, but '{name}' has "
                f"{listing(levels, 6)}. The variables of a column need the same levels: choose them with "
                "`levels`, or leave one variable out."
            )
    for name, (channel, *others) in variables.items():
        if first and not others and channel.name != name and str(channel.level) in found[first]:
            raise GridshardError(
                f"'{name}' has only the level {channel.level}, which would be repeated over all of a "
                "column's levels. Read its other levels too, or make it a surface field: "
                f"`derive: {{{name}: {channel.name}}}`."
            )
    return found[first] if first else [""]


def _at_levels(name: str, channels: list[Channel], levels: list[str]) -> list[str]:
    """Return a variable's channel name at each level. A surface field or a coordinate is repeated."""
    if len(channels) <= 1:
        return [channels[0].name if channels else name] * len(levels)
    by_level = {str(channel.level): channel.name for channel in channels}
    return [by_level[level] for level in levels]


def anchors(config: Columns, sources: Sequence[SplitSource], split: str) -> Anchors:
    steps = sources[0].steps(split)
    return Anchors(steps, dict.fromkeys("XY", steps[:, None]))


def assemble(recipe: Recipe, plan: np.ndarray, arrays: Mapping[str, np.ndarray]) -> FeatureValues:
    return {name: values[:, 0].take(recipe.settings[name], 1) for name, values in arrays.items()}
