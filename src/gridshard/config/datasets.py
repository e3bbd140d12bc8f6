"""The keys of a dataset: one model a kind."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from gridshard import limits
from gridshard.config.base import Count, Latitudes, Longitudes, Many, Model, Name, Seed
from gridshard.config.normalize import Method, Normalize, Rule
from gridshard.config.values import Offset, Period
from gridshard.errors import unknown

Compression = Literal["zlib", "gzip", "none"]
Reduce = Literal["sum", "mean", "min", "max"]
Align = Literal["exact", "past", "future"]


class Common(Model):
    """The keys of every dataset."""

    default_method: ClassVar[Method] = "none"

    source: str | None = None
    """May be left out where there is only one."""
    splits: Many[str] | None = None
    """Default: all. A split without samples is skipped with a warning."""
    normalize: Normalize = Field(default_factory=Normalize)
    """How values are scaled."""
    seed: Seed | None = None
    """Default: the config's."""
    format: Literal["tfrecord", "memmap"] = "tfrecord"
    """`memmap` stores each source once and cuts the same samples at load time."""
    shards: Annotated[int, Field(gt=0, le=limits.SHARDS)] | None = None
    """Files a split. Default: one for each 256 MB before compression."""
    compression: Compression = "zlib"
    """Of TFRecord shards."""
    shuffle: bool = True
    """False keeps time order across the shards."""

    def source_names(self) -> list[str | None]:
        """As written: None stands for the only source."""
        return [self.source]

    def normalize_rules(self) -> list[Rule]:
        return self.normalize.rules()


class Keep(Model):
    """Keeps a draw only if enough of its cells are above a value."""

    field: str | None = None
    """The feature to look at. Default: the first."""
    channel: str | None = None
    """May be left out where the field has only one."""
    above: float
    """In physical units."""
    fraction: Annotated[float, Field(gt=0, le=1)]
    """The least share of cells that must be above it."""


class Patched(Common):
    """The keys of the kinds that cut patches: `pairs`, `superres` and `windows`."""

    patch: tuple[Count, Count] | None = None
    """Height and width in cells. Default: whole frames."""
    per_step: Annotated[int, Field(gt=0, le=limits.DRAWS)] = 1
    """Random draws a step."""
    stride: tuple[Count, Count] | None = None
    """Tile the whole grid instead of drawing."""
    latitude: Latitudes | None = None
    """Bounds the centre cell, in degrees north."""
    longitude: Longitudes | None = None
    """Bounds the centre cell, in degrees east. Runs eastward from the first."""
    keep: Keep | None = None
    """Selects samples by their content."""

    @model_validator(mode="after")
    def _patch_keys_fit_together(self) -> Self:
        if self.stride and self.per_step != 1:
            raise ValueError("`stride` tiles the grid and `per_step` draws from it. Keep one of the two.")
        if self.patch is None:
            for key in "stride", "latitude", "longitude":
                if getattr(self, key):
                    raise ValueError(f"`{key}` places patches. Add `patch`, or use the source's `crop`.")
            if self.per_step != 1 and not isinstance(self, Pairs):
                raise ValueError("`per_step` would repeat whole frames. Add `patch`, or remove it.")
        return self


class Pairs(Patched):
    """Two patches of one place, a random number of steps apart."""

    default_method: ClassVar[Method] = "log1p"

    kind: Literal["pairs"]
    max_lag: Count
    """The most steps between the two."""


class Superres(Patched):
    """A patch and its coarse average."""

    default_method: ClassVar[Method] = "log1p"

    kind: Literal["superres"]
    factor: Annotated[int, Field(gt=0, le=1024)] = 4
    """Cells averaged along each side."""


class Window(Model):
    """One field of a `windows` dataset."""

    source: str | None = None
    """Default: the dataset's."""
    channels: Many[str] | None = None
    """Channels or whole variables, in this order. Default: all."""
    offsets: Many[Offset] = Field(default=[0])
    """From the anchor: durations such as `-6h`, or whole steps of this field's source."""
    reduce: Reduce | None = None
    """Combines the offsets into one, in physical units."""
    align: Align = "exact"
    """Where the source has no step at a time, take the nearest one before or after it."""
    normalize: Normalize | None = None
    """Its keys replace the dataset's."""


def _bare_name_is_a_field(fields: Any) -> Any:
    return {name: field or {} for name, field in fields.items()} if isinstance(fields, dict) else fields


class Windows(Patched):
    """Named fields at fixed offsets from an anchor step."""

    default_method: ClassVar[Method] = "zscore"

    kind: Literal["windows"]
    fields: Annotated[dict[Name, Window], Field(min_length=1), BeforeValidator(_bare_name_is_a_field)]
    """A feature each. The first one's source gives the anchors."""
    every: Period | None = None
    """Keep only the anchors on multiples of this since 1970."""

    def source_names(self) -> list[str | None]:
        return [field.source or self.source for field in self.fields.values()]

    def normalize_rules(self) -> list[Rule]:
        own = (field.normalize.rules() for field in self.fields.values() if field.normalize)
        return [*self.normalize.rules(), *(rule for rules in own for rule in rules)]


class Columns(Common):
    """A step's fields by variable and level, to be read as atmospheric columns."""

    kind: Literal["columns"]
    inputs: Many[str]
    """The variables of `X`. `lat` and `lon` are allowed."""
    targets: Many[str]
    """The variables of `Y`."""


class Ensemble(Common):
    """Forecasts of one variable beside what was observed."""

    kind: Literal["ensemble"]
    truth: str
    """The source of observations."""
    members: Literal["each", "all"] = "each"
    """A sample a member, or all members in one."""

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
