"""The keys of a source."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PrivateAttr, Tag, model_validator

from gridshard.config.base import (
    Index,
    Latitudes,
    Longitudes,
    Many,
    Model,
    Name,
    OneOrList,
    PathOrUrl,
    PathText,
)
from gridshard.config.quantities import TreatAs, Vectors
from gridshard.config.splits import Periods
from gridshard.config.transforms import Transform
from gridshard.config.values import Offset, Period, Start
from gridshard.remote.access import Access, access_to
from gridshard.remote.urls import is_url

BareAxis = Literal["time", "member", "channel", "y", "x"]
Level = Annotated[float | str, Field(union_mode="left_to_right")]
Missing = Literal["error", "skip", "fill"]
_WITH_SOURCE = {
    "files": "Remove one of them.",
    **dict.fromkeys(["variables", "levels", "leads"], "Use the transform `select`."),
    **dict.fromkeys(["scale", "offset", "units"], "Use the transform `convert` or `derive`."),
}


class Axes(Model):
    """Names the dimension or coordinate of each axis, for files in which it is not detected."""

    time: str | None = None
    """The name of the time axis."""
    member: str | None = None
    """The name of the axis of ensemble members."""
    level: str | None = None
    """The name of the axis of levels, which become channels."""
    lead: str | None = None
    """The name of the axis of lead times, which become channels."""
    y: str | None = None
    """The name of the axis that numbers the grid's rows."""
    x: str | None = None
    """The name of the axis that numbers the grid's columns."""


class Crop(Model):
    """The part of the grid to keep."""

    rows: tuple[Index, Index] | None = None
    """The first row to keep, and the row after the last."""
    cols: tuple[Index, Index] | None = None
    """The first column to keep, and the column after the last. On a global grid the range may wrap around."""
    latitude: Latitudes | None = None
    """The range to keep, in degrees north. Both ends are included."""
    longitude: Longitudes | None = None
    """The range to keep, in degrees east, eastward from the first value. Both ends are included."""

    @model_validator(mode="after")
    def _each_axis_cropped_once(self) -> Self:
        if (self.rows and self.latitude) or (self.cols and self.longitude):
            raise ValueError("an axis is cropped twice. Give rows or latitude, and cols or longitude.")
        return self


class Extent(Model):
    """The coordinates of a bare array's grid, which must be evenly spaced."""

    latitude: tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-90, le=90)]]
    """The latitudes of the first row and of the last, in degrees north."""
    longitude: Longitudes
    """The longitudes of the first column and of the last, in degrees east."""


class Table(Model):
    """How to read tables of stations, where that is not found by itself. Letter case does not count."""

    time: Many[str] | None = None
    """The column of times, or several that make one, as in `[date, hour]`. A time without a zone is UTC."""
    station: str | Literal[False] | None = None
    """The column that names the stations. With `false`, or without such a column, each place is a station."""
    latitude: str | None = None
    """The column of degrees north."""
    longitude: str | None = None
    """The column of degrees east."""
    day_first: bool | None = None
    """Whether 03/04/2020 is 3 April. Default: as the file's other dates show."""
    time_format: str | None = None
    """The form of unusual times, in the codes of Python's `strptime`, such as `%d.%m.%y %H%M`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other mark then groups thousands. Default: as the file's numbers show."""
    missing_words: Annotated[list[str], OneOrList()] = Field(default_factory=list)
    """Words that stand for a missing value, beside the usual ones such as `NA`."""


class Statistics(Model):
    """Asks for a source's statistics even if no dataset needs them."""

    time_mean: bool = False
    """Also write each cell's mean over the split `train`, as `time_mean.npy`."""
    audit: Literal["train", "all"] = "train"
    """Where to look for damage: in train after the transforms, or in every step of the files before them."""


def _axes_form(value: Any) -> str:
    return "<list>" if isinstance(value, list | tuple) else "<mapping>"


AxesKey = Annotated[
    Annotated[Axes, Tag("<mapping>")] | Annotated[list[BareAxis], Tag("<list>")], Discriminator(_axes_form)
]


def _levels_form(value: Any) -> str:
    return "<mapping>" if isinstance(value, dict) else "<list>"


LevelsKey = Annotated[
    Annotated[Many[Level], Tag("<list>")] | Annotated[dict[str, Many[Level]], Tag("<mapping>")],
    Discriminator(_levels_form),
]


MissingKey = Annotated[
    Annotated[Missing, Tag("<one>")] | Annotated[dict[str, Missing], Tag("<mapping>")],
    Discriminator(lambda value: "<mapping>" if isinstance(value, dict) else "<one>"),
]


def _options_or_error(value: Any) -> Any:
    if not isinstance(value, dict):  # pydantic's own message would show it
        raise ValueError("expected keys and values, as in `{anon: true}`.")
    return value


class Source(Model):
    """One series of gridded fields, from files or from other sources."""

    files: Many[PathOrUrl] = Field(default_factory=list)
    """The input files: a path, a URL, a glob or a list of them. A list keeps its order; a glob is sorted."""
    storage_options: Annotated[dict[str, Any], BeforeValidator(_options_or_error)] = Field(
        default_factory=dict
    )
    """For URLs: options for fsspec, such as `anon`, `key`, `secret` and `endpoint_url`."""
    source: Many[Name] | None = None
    """Instead of `files`: another source, or several on one grid to join at their common steps."""
    transforms: Annotated[list[Transform], OneOrList()] = Field(default_factory=list)
    """What to compute from the values, in this order, after `crop`, `scale` and `offset`."""
    variables: Many[str] | None = None
    """Variables to read, in channel order. Default: all on the grid. For a bare array, its channel names."""
    levels: LevelsKey | None = None
    """The levels to read, by value and in this order: one list, or a list per variable. Default: all.

    They are in the files' units, unless they say otherwise, as `850 hPa` does.
    """
    leads: Many[Offset] | None = None
    """The lead times to read, by value and in this order. Default: all."""
    axes: AxesKey | None = None
    """The names of axes, which override detection. For a bare array, a list of its axes in order."""
    table: Table | None = None
    """For CSV and Parquet files: which columns hold the time, the station and its place."""
    grid: PathText | None = None
    """A NetCDF file with the mesh, for values at points whose own files lack its coordinates or areas."""
    crop: Crop | None = None
    """The part of the grid to keep. Statistics and row and column numbers all refer to the cropped grid."""
    exclude: Periods | None = None
    """Steps to leave out: dates, or periods with `from` and `to`. `2003-07-14` means that whole day."""
    duplicates: Literal["error", "first", "last"] = "error"
    """What to do when files hold the same variable, level, member and time."""
    missing: MissingKey | None = None
    """What happens to a sample with a missing value, as in `fill` or `{sst: fill}`. Default: `error`."""
    fill_values: dict[str, Annotated[list[float], OneOrList()]] = Field(default_factory=dict)
    """Stored numbers that mean a missing value, as in `{rain: [-999]}`. `[]` says that all are real."""
    treat_as: dict[str, TreatAs] = Field(default_factory=dict)
    """What each variable is, where its files do not say or are wrong, as in `{wdir: direction}`."""
    vectors: Vectors = Field(default_factory=Vectors)
    """Which variables are the components of vectors, where the files do not say or are wrong."""
    scale: dict[str, float] = Field(default_factory=dict)
    """A factor per variable. Values become `x * scale + offset` before statistics are taken."""
    offset: dict[str, float] = Field(default_factory=dict)
    """A number to add per variable, after `scale`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The units of each variable after `scale` and `offset`. This is a label, and converts nothing."""
    stamps: Literal["stored", "start", "middle"] = "stored"
    """Date each step as the file does, or by the start or middle of its time bounds."""
    constant: bool = False
    """Use the source's only step at every time, as for a land mask that has a date."""
    periodic: bool | None = None
    """Whether the columns circle the globe. Default: by the longitudes, or by a bare array's shape."""
    statistics: Statistics | None = None
    """Write `moments.json` even if no dataset needs it."""
    array: str | None = None
    """The name of the array to read as a bare array: one that has no coordinates."""
    start: Start | None = None
    """A bare array's first date, or `from_name` for the first year or date in each file's name."""
    step: Period | None = None
    """The time between a bare array's steps."""
    calendar: str | None = None
    """The CF calendar of a bare array's dates. Default: standard."""
    contiguous: bool = False
    """Whether undated files continue each other. If not, no sample spans two files that lack time values."""
    extent: Extent | None = None
    """The coordinates of a bare array's grid. Default: the globe if it has twice as many columns as rows."""

    _access: dict[str, Access] | None = PrivateAttr(None)

    @property
    def access(self) -> dict[str, Access]:
        """What it takes to reach each URL in `files`. No dump of the source holds it."""
        return self._access or {}

    def __getstate__(self) -> dict[Any, Any]:
        """Keep secrets out of a pickle. A worker that scans the files looks them up again by their URLs."""
        return super().__getstate__() | {"__pydantic_private__": {"_access": {}}}

    @model_validator(mode="after")
    def _secrets_set_apart(self) -> Self:
        if self._access is not None:
            return self
        self._access = {}
        for n, url in [(n, path) for n, path in enumerate(self.files) if is_url(path)]:
            self.files[n], access = access_to(url, self.storage_options)
            if self._access.setdefault(self.files[n], access) != access:
                raise ValueError(
                    f"{self.files[n]} is listed twice, with different logins or queries. List it once."
                )
        public = Access(self.storage_options).public_options
        self.storage_options.clear()
        self.storage_options.update(public)
        return self

    @model_validator(mode="before")
    @classmethod
    def _has_files_or_sources(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("source") is None:
            return given
        return {key: value for key, value in given.items() if (key, value) != ("files", [])}

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if not self.files and not self.source:
            raise ValueError("`files` is missing. Add it, or `source` to make it from another source.")
        for key in self.model_dump(exclude_defaults=True) if self.source else ():
            if key not in (
                "source",
                "transforms",
                "crop",
                "exclude",
                "missing",
                "statistics",
                "treat_as",
                "vectors",
            ):
                advice = _WITH_SOURCE.get(key, "Set it on the source that has the files.")
                raise ValueError(f"`{key}` does not go with `source`. {advice}")
        if self.array is None:
            if isinstance(self.axes, list):
                raise ValueError(
                    "a list in `axes` is for a bare array, one without coordinates. Add `array: NAME`, or "
                    "name dimensions as in `axes: {time: valid_time}`."
                )
            self._refuse_any(
                ["start", "step", "calendar", "extent"],
                "is only for a bare array, one without coordinates. Add `array: NAME`, or remove this key.",
            )
            return self
        if not isinstance(self.axes, list):
            raise ValueError("a bare array needs its axes in order, as in `axes: [time, channel, y, x]`.")
        if len(set(self.axes)) != len(self.axes) or not {"y", "x"} <= set(self.axes):
            raise ValueError("`axes` must name y and x, and no axis twice.")
        if self.start is not None and self.step is None:
            raise ValueError("`start` needs `step`, as in `step: 6h`.")
        self._refuse_any(
            ["levels", "leads", "grid", "table"], "needs coordinates, which a bare array lacks. Remove it."
        )
        return self

    def other_sources(self) -> list[str]:
        """The names of the sources whose values or grids this one needs."""
        return list(
            dict.fromkeys(
                filter(None, [*(self.source or ()), *(step.other_source for step in self.transforms)])
            )
        )

    def other_files(self) -> list[str]:
        """Its mesh, and its weights for regridding."""
        weights = (step.regrid.weights for step in self.transforms if step.regrid)
        return list(filter(None, [self.grid, *weights]))

    def _refuse_any(self, keys: list[str], reason: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` {reason}")
