"""A dataset's schema: that of its kind, plus the features and the `keep` rule that all kinds share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gridshard import limits
from gridshard.config.datasets import AnyKind, Keep, Patched
from gridshard.errors import GridshardError, listing, unknown
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.recipe import INTEGER, SHARED, Feature, KeepRule, SampleSchema
from gridshard.sampling.splits import SplitSource
from gridshard.units import size_text


def dataset_schema(
    config: AnyKind, sources: Sequence[SplitSource], missing: Mapping[str, str]
) -> SampleSchema:
    schema = kind_named(config.kind).schema(config, sources, missing)
    filled = {field.name for field in schema.recipe.fields if field.missing == "fill"}
    added = dict.fromkeys(SHARED, INTEGER) | {
        f"{name}_mask": replace(feature, encoding="bytes", dtype="uint8")
        for name, feature in schema.features.items()
        if feature.field in filled
    }
    if taken := [name for name in added if name in schema.features]:
        raise GridshardError(f"every record has its own feature '{taken[0]}'. Give the field another name.")
    keep = _keep_rule(config.keep, schema) if isinstance(config, Patched) and config.keep else None
    return replace(schema, recipe=replace(schema.recipe, keep=keep), features=schema.features | added)


def _keep_rule(keep: Keep, schema: SampleSchema) -> KeepRule:
    fields = {field.name: field for field in schema.recipe.fields}
    field = fields.get(keep.field or next(iter(fields)))
    if field is None:
        raise unknown("field in `keep`,", str(keep.field), fields)
    if keep.channel is None and len(field.channels) > 1:
        raise GridshardError(f"`keep` needs a `channel`, one of: {listing(field.channels)}.")
    if keep.channel is not None and keep.channel not in field.channels:
        raise unknown("channel in `keep`,", keep.channel, field.channels)
    return KeepRule(
        field.name, field.channels.index(keep.channel or field.channels[0]), keep.above, keep.fraction
    )


def record_bytes(features: Mapping[str, Feature], members: int = 1) -> int:
    """Return an upper bound on a record's size, including protobuf's tags and lengths."""
    return sum(
        feature.nbytes(members) + len(name.encode()) + (28 if feature.shape else 12)
        for name, feature in features.items()
    )


def check_record_size(size: int) -> None:
    if size > limits.RECORD_BYTES:
        raise GridshardError(
            f"a record would be {size_text(size)} ({size:,} bytes), and protobuf cannot read past 2 GiB. "
            "Use a smaller `patch`, fewer channels or offsets, or `format: memmap`."
        )
