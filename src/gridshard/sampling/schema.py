"""A dataset's schema: that of its kind, plus the features and the rules that all kinds share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gridshard import limits
from gridshard.config.datasets import AnyKind, Importance, Keep, Patched
from gridshard.errors import GridshardError, listing, unknown
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.recipe import (
    FLOAT,
    INTEGER,
    SHARED,
    WEIGHT,
    Feature,
    Field,
    ImportanceRule,
    KeepRule,
    Recipe,
    SampleSchema,
)
from gridshard.sampling.splits import SplitSource
from gridshard.sources.series import most_lenient
from gridshard.units import size_text


def dataset_schema(config: AnyKind, sources: Sequence[SplitSource]) -> SampleSchema:
    schema = kind_named(config.kind).schema(config, sources)
    by_name = {source.name: source for source in sources}
    fields = tuple(_with_channels_known(field, by_name[field.source]) for field in schema.recipe.fields)
    schema = replace(schema, recipe=replace(schema.recipe, fields=fields))
    filled = {field.name for field in schema.recipe.fields if field.missing == "fill"}
    added = dict.fromkeys(SHARED, INTEGER) | {
        f"{name}_mask": replace(feature, encoding="bytes", dtype="uint8")
        for name, feature in schema.features.items()
        if feature.field in filled
    }
    recipe = schema.recipe
    if isinstance(config, Patched):
        recipe = replace(recipe, keep=tuple(_keep_rule(keep, recipe) for keep in config.keep or ()))
        if config.importance:
            recipe, added[WEIGHT] = replace(recipe, importance=_importance(config.importance, recipe)), FLOAT
    if taken := [name for name in added if name in schema.features]:
        raise GridshardError(
            f"gridshard adds a feature named '{taken[0]}' to every sample. Give the field another name."
        )
    features = schema.features | added
    if config.precision == 16 and not config.stores_frames:
        arrays = [name for name, feature in features.items() if feature.shape and feature.dtype == "float32"]
        features |= {name: replace(features[name], stored_dtype="float16") for name in arrays}
    return replace(schema, recipe=recipe, features=features)


def _with_channels_known(field: Field, source: SplitSource) -> Field:
    by_name = {channel.name: channel for channel in source.series.channels}
    channels = dict(enumerate(by_name[name] for name in field.channels))
    missing = most_lenient(channels.values())
    return replace(
        field,
        missing=missing,
        stricter={n: channel.missing for n, channel in channels.items() if channel.missing != missing},
        special={
            n: channel.quantity.for_averaging
            for n, channel in channels.items()
            if not channel.quantity.averages_plainly
        },
    )


def _keep_rule(keep: Keep, recipe: Recipe) -> KeepRule:
    field = _field("keep", keep.field, recipe)
    channel = None if keep.channel is None and keep.above is None else _channel("keep", keep.channel, field)
    splits = tuple(keep.splits) if keep.splits else None
    return KeepRule(field.name, channel, keep.above, keep.fraction, keep.valid, splits)


def _importance(given: Importance, recipe: Recipe) -> ImportanceRule:
    field = _field("importance", given.field, recipe)
    channel = _channel("importance", given.channel, field)
    return ImportanceRule(
        field.name, channel, given.scale, given.multiplier, given.floor, tuple(given.splits)
    )


def _field(key: str, name: str | None, recipe: Recipe) -> Field:
    fields = {field.name: field for field in recipe.fields}
    if name is not None and name not in fields:
        raise unknown(f"field in `{key}`,", name, fields)
    return fields[name] if name else recipe.fields[0]


def _channel(key: str, name: str | None, field: Field) -> int:
    if name is None and len(field.channels) > 1:
        raise GridshardError(f"`{key}` needs a `channel`, one of: {listing(field.channels)}.")
    if name is not None and name not in field.channels:
        raise unknown(f"channel in `{key}`,", name, field.channels)
    return field.channels.index(name or field.channels[0])


def record_bytes(features: Mapping[str, Feature], members: int = 1) -> int:
    """Return an upper bound on a record's size, including protobuf's tags and lengths."""
    return sum(
        feature.stored_bytes(members) + len(name.encode()) + (28 if feature.shape else 12)
        for name, feature in features.items()
    )


def check_record_size(size: int) -> None:
    if size > limits.RECORD_BYTES:
        raise GridshardError(
            f"a record would be {size_text(size)} ({size:,} bytes), and protobuf cannot read past 2 GiB. "
            "Use a smaller `patch`, fewer channels or offsets, or `format: memmap`."
        )
