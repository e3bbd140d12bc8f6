"""The keys of a dataset, with one model per kind."""

from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from gridshard import limits
from gridshard.config.base import Count, Latitudes, Longitudes, Many, Model, Name, OneOrList, Seed
from gridshard.config.normalize import Method, Normalize, Rule
from gridshard.config.values import Duration, Interval, Offset, Period
from gridshard.errors import unknown

# Each `format` is a package in layouts/. It stores either finished samples, or the frames to cut them from.
LAYOUTS: dict[str, Literal["samples", "frames"]] = {
    "tfrecord": "samples",
    "memmap": "frames",
}
Compression = Literal["zlib", "gzip", "none"]
Reduce = Literal["sum", "mean", "min", "max"]
Align = Literal["exact", "past", "future"]


def _as_number(value: Any) -> Any:
    """A config's values are read as text."""
    return int(value) if value in ("16", "32") else value


class Common(Model):
    """The keys that every dataset has, whatever its kind."""

    default_method: ClassVar[Method] = "none"

    source: str | None = None
    """The name of the source to read. It may be left out if the config has only one."""
    splits: Many[str] | None = None
    """The splits to build. Default: all. A split without samples is skipped with a warning."""
    normalize: Normalize = Field(default_factory=Normalize)
    """How the values are normalized."""
    seed: Seed | None = None
    """The seed of this dataset's random draws and record order. Default: the top-level `seed`."""
    format: Literal[*LAYOUTS] = "tfrecord"  # type: ignore[valid-type]
    """`tfrecord` stores each sample. `memmap` stores each source once and cuts the same samples on load."""
    shards: Annotated[int, Field(gt=0, le=limits.SHARDS)] | None = None
    """Number of shard files per split. Default: one per 256 MB of records before compression."""
    compression: Compression = "zlib"
    """How TFRecord shards are compressed."""
    precision: Annotated[Literal[16, 32], BeforeValidator(_as_number)] = 32
    """Bits per stored value. 16 halves the size, and rounds the values. The loaders still give float32."""
    shuffle: bool = True
    """Whether to store the samples in random order. If false, they are in time order across the shards."""

    @property
    def stores_frames(self) -> bool:
        return LAYOUTS[self.format] == "frames"

    def source_names(self) -> list[str | None]:
        """The source names as the config gives them. None stands for the config's only source."""
        return [self.source]

    def split_names(self) -> list[str]:
        """The splits that any of its keys name."""
        return self.splits or []

    def normalize_rules(self) -> list[Rule]:
        return self.normalize.rules()


class Keep(Model):
    """Keeps a sample only if enough of its cells have a value, or are above a threshold."""

    field: str | None = None
    """The name of the field to test. Default: the first."""
    channel: str | None = None
    """The channel to test. `above` needs one if the field has several. Default for `valid`: all."""
    above: float | None = None
    """The threshold, in physical units."""
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """The smallest fraction of the cells that must be above the threshold."""
    valid: Annotated[float, Field(ge=0, le=1)] | None = None
    """The smallest fraction of the cells that must have a value."""
    splits: Many[str] | None = None
    """The splits in which this holds. Default: all."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if (self.above is None) != (self.fraction is None):
            raise ValueError(f"`{'above' if self.above is None else 'fraction'}` is missing. Add it.")
        if self.above is None and self.valid is None:
            raise ValueError(
                "this rule has no condition. Add `valid`, as in `valid: 0.9`, or both `above` and `fraction`."
            )
        return self


class Importance(Model):
    """Keeps a sample with the chance `min(1, floor + multiplier * mean(1 - exp(-max(x, 0) / scale)))`.

    Each record gains a `weight`, which is 1 over its chance.
    """

    field: str | None = None
    """The name of the field that gives x. Default: the first."""
    channel: str | None = None
    """Its channel. It may be left out if the field has only one."""
    scale: Annotated[float, Field(gt=0)] = 1
    """The value, in physical units, from which a cell counts nearly in full."""
    multiplier: Annotated[float, Field(ge=0)] = 0.1
    """The chance that is added to `floor` for a sample whose values are all far above `scale`."""
    floor: Annotated[float, Field(ge=1e-12, le=1)] = 2e-4
    """The chance of a sample that is 0 everywhere."""
    splits: Many[str] = Field(default=["train"])
    """The splits to which this applies. In the others every sample stays, with the weight 1."""


class Patched(Common):
    """The keys of the kinds that cut patches: `pairs`, `superres` and `windows`."""

    patch: tuple[Count, Count] | None = None
    """The height and width of a patch, in cells. Default: the whole grid."""
    per_step: Annotated[int, Field(gt=0, le=limits.DRAWS)] = 1
    """Number of samples drawn at random per time step and member."""
    stride: tuple[Count, Count] | None = None
    """Tile the grid with patches this many rows and columns apart, instead of placing them at random."""
    latitude: Latitudes | None = None
    """The range in which a patch's centre cell must lie, in degrees north."""
    longitude: Longitudes | None = None
    """The range in which a patch's centre cell must lie, in degrees east, eastward from the first value."""
    keep: Annotated[list[Keep], OneOrList()] | None = None
    """Keep only the samples that pass all these conditions."""
    importance: Importance | None = None
    """Keep samples with high values more often, and weigh them so that a loss stays unbiased."""

    def split_names(self) -> list[str]:
        rules = [*(self.keep or ()), *filter(None, [self.importance])]
        return [*super().split_names(), *(name for rule in rules for name in rule.splits or ())]

    @model_validator(mode="after")
    def _patch_keys_fit_together(self) -> Self:
        if self.stride and self.per_step != 1:
            raise ValueError(
                "`stride` cuts patches at regular intervals, and `per_step` draws them at random. Keep one "
                "of the two."
            )
        if self.patch is None:
            for key in "stride", "latitude", "longitude":
                if getattr(self, key):
                    raise ValueError(
                        f"`{key}` says where patches lie, but there is no `patch`. Add one, as in "
                        "`patch: [64, 64]`, or use the source's `crop` instead."
                    )
            if self.per_step != 1 and not isinstance(self, Pairs):
                raise ValueError(
                    "without `patch`, `per_step` would repeat the same whole frames. Add `patch`, or remove "
                    "`per_step`."
                )
        return self


class Pairs(Patched):
    """Each sample is two patches of the same place, a random number of time steps apart."""

    default_method: ClassVar[Method] = "log1p"

    kind: Literal["pairs"]
    max_lag: Count
    """The largest number of time steps between the two patches."""


class Superres(Patched):
    """Each sample is a patch and a coarser copy of it, made by averaging."""

    default_method: ClassVar[Method] = "log1p"

    kind: Literal["superres"]
    factor: Annotated[int, Field(gt=0, le=1024)] = 4
    """The coarsening factor: each coarse cell is the mean of `factor` by `factor` cells."""


class OffsetRange(Model):
    """Evenly spaced offsets. Both ends are included."""

    start: Offset = Field(alias="from")
    """The first offset."""
    end: Offset = Field(alias="to")
    """The last offset."""
    step: Interval | None = None
    """The distance between them. Default: the step of the field's source."""


OffsetsKey = Annotated[
    Annotated[Many[Offset], Tag("<list>")] | Annotated[OffsetRange, Tag("<range>")],
    Discriminator(lambda value: "<range>" if isinstance(value, dict | OffsetRange) else "<list>"),
]


class Difference(Model):
    """The change of most of a field's variables, beside the values of the others."""

    step: Interval
    """The time, or the number of steps, over which the change is taken."""
    excepted: Many[str] = Field(alias="except")
    """The variables or channels that are stored and normalized as values, such as rain."""


DifferenceKey = Annotated[
    Annotated[Interval, Tag("<one>")] | Annotated[Difference, Tag("<mapping>")],
    Discriminator(lambda value: "<mapping>" if isinstance(value, dict | Difference) else "<one>"),
]


def _in_order(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    if bounds[0] is not None and bounds[1] is not None and bounds[0] > bounds[1]:
        raise ValueError("the lower bound is above the upper one. Swap them.")
    return bounds


Bounds = Annotated[tuple[float | None, float | None], AfterValidator(_in_order)]


class Window(Model):
    """One field of a `windows` dataset."""

    source: str | None = None
    """The name of the source to read. Default: the dataset's `source`."""
    channels: Many[str] | None = None
    """The channels or whole variables to take, in this order. Default: all."""
    offsets: OffsetsKey = Field(default=cast(OffsetsKey, [0]))
    """The times to take, relative to the anchor: durations such as `-6h`, or steps of this field's source."""
    difference: DifferenceKey | None = None
    """With `6h`, each offset holds the change over the six hours before it. A number counts steps."""
    reduce: Reduce | None = None
    """How to combine the values at all the offsets into one. This is done in physical units."""
    align: Align = "exact"
    """If the source has no step at a wanted time, `past` takes the one before it and `future` the next."""
    normalize: Normalize | None = None
    """How this field is normalized. Each key given here overrides that of the dataset's `normalize`."""
    bounds: dict[str, Bounds] = Field(default_factory=dict)
    """The physical range to which predictions of a variable are clipped, as in `{tp: [0, null]}`."""

    @property
    def difference_step(self) -> int | Duration | None:
        return self.difference.step if isinstance(self.difference, Difference) else self.difference


def _allow_fields_without_keys(fields: Any) -> Any:
    return {name: field or {} for name, field in fields.items()} if isinstance(fields, dict) else fields


class Windows(Patched):
    """Each sample holds named fields at fixed offsets from one time step, which is called its anchor."""

    default_method: ClassVar[Method] = "zscore"

    kind: Literal["windows"]
    fields: Annotated[dict[Name, Window], Field(min_length=1), BeforeValidator(_allow_fields_without_keys)]
    """The fields by name; each becomes a feature. The anchors are steps of the first field's source."""
    every: Period | None = None
    """Keep only the anchors whose time since 1970-01-01 is a multiple of this duration."""

    def source_names(self) -> list[str | None]:
        return [field.source or self.source for field in self.fields.values()]

    def normalize_rules(self) -> list[Rule]:
        own = (field.normalize.rules() for field in self.fields.values() if field.normalize)
        return [*self.normalize.rules(), *(rule for rules in own for rule in rules)]


class Columns(Common):
    """Each record holds one time step by variable and level, and is loaded as atmospheric columns."""

    kind: Literal["columns"]
    inputs: Many[str]
    """The variables of the input feature `X`. They may include the coordinates `lat` and `lon`."""
    targets: Many[str]
    """The variables of the target feature `Y`."""


class Ensemble(Common):
    """Each sample holds a forecast of one variable, and the observations that verify it."""

    kind: Literal["ensemble"]
    truth: str
    """The name of the source that holds the observations."""
    members: Literal["each", "all"] = "each"
    """`each` makes one sample per member; `all` puts all the members of a forecast into one sample."""

    @model_validator(mode="after")
    def _has_full_precision(self) -> Self:
        if self.precision != 32:
            raise ValueError(
                "an `ensemble` is stored as float lists, which have 32 bits. Remove `precision`."
            )
        return self

    def source_names(self) -> list[str | None]:
        return [self.source, self.truth]


AnyKind = Pairs | Superres | Windows | Columns | Ensemble
KINDS = {get_args(model.model_fields["kind"].annotation)[0]: model for model in get_args(AnyKind)}


def _known_kind(value: Any) -> Any:
    if isinstance(value, dict):
        if value.get("kind") is None:
            raise ValueError(f"`kind` is missing. Choose from: {', '.join(KINDS)}.")
        if str(value["kind"]) not in KINDS:
            raise unknown("kind", str(value["kind"]), KINDS)
    return value


Dataset = Annotated[AnyKind, Field(discriminator="kind"), BeforeValidator(_known_kind)]
