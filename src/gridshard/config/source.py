"""The keys of a source."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from gridshard.config.base import Index, Latitudes, Longitudes, Many, Model, PathText
from gridshard.config.values import Offset, Period, Start

BareAxis = Literal["time", "member", "channel", "y", "x"]
Level = Annotated[float | str, Field(union_mode="left_to_right")]
Missing = Literal["error", "skip", "fill"]


class Axes(Model):
    """Which dimension or coordinate plays which part, where detection fails."""

    time: str | None = None
    """The steps."""
    member: str | None = None
    """The ensemble members."""
    level: str | None = None
    """The levels, which become channels."""
    lead: str | None = None
    """The lead times, which become channels."""
    y: str | None = None
    """The rows."""
    x: str | None = None
    """The columns."""


class Crop(Model):
    """The part of the grid to keep."""

    rows: tuple[Index, Index] | None = None
    """First row and end, which is excluded."""
    cols: tuple[Index, Index] | None = None
    """First column and end, which is excluded. On a global grid the end may lie past the seam."""
    latitude: Latitudes | None = None
    """Degrees north, both ends included."""
    longitude: Longitudes | None = None
    """Degrees east, both ends included. Runs eastward from the first."""

    @model_validator(mode="after")
    def _one_way_an_axis(self) -> Self:
        if (self.rows and self.latitude) or (self.cols and self.longitude):
            raise ValueError("an axis is cropped twice. Give rows or latitude, and cols or longitude.")
        return self


class Extent(Model):
    """Where an evenly spaced bare array lies."""

    latitude: tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-90, le=90)]]
    """Of the first row and of the last."""
    longitude: Longitudes
    """Of the first column and of the last."""


class Statistics(Model):
    """Asks for a source's statistics even if no dataset needs them."""

    time_mean: bool = False
    """Also write each cell's mean over train, as `time_mean.npy`."""


def _axes_form(value: Any) -> str:
    return "<list>" if isinstance(value, list | tuple) else "<mapping>"


AxesKey = Annotated[
    Annotated[Axes, Tag("<mapping>")] | Annotated[list[BareAxis], Tag("<list>")], Discriminator(_axes_form)
]


class Source(Model):
    """Files that together hold one series of gridded fields."""

    files: Many[PathText]
    """A path, a glob or a list of them. A list keeps its order; a glob is sorted."""
    variables: Many[str] | None = None
    """In channel order. Default: every variable on the grid. For a bare array, a name for each channel."""
    levels: Many[Level] | None = None
    """By value, in this order. Default: all, in the earliest file's order."""
    leads: Many[Offset] | None = None
    """By value, in this order. Default: all."""
    axes: AxesKey | None = None
    """Overrides detection. For a bare array, its axes in order."""
    crop: Crop | None = None
    """Statistics, rows and columns all refer to the grid after this."""
    duplicates: Literal["error", "first", "last"] = "error"
    """What to do when files hold the same variable, level, member and time."""
    missing: Missing = "error"
    """What to do when a sample holds a missing value."""
    scale: dict[str, float] = Field(default_factory=dict)
    """A factor by variable: `x * scale + offset`, before statistics."""
    offset: dict[str, float] = Field(default_factory=dict)
    """An addend by variable."""
    units: dict[str, str] = Field(default_factory=dict)
    """The units by variable, after `scale` and `offset`. It converts nothing."""
    stamps: Literal["stored", "start", "middle"] = "stored"
    """Date each step as the file does, or by the start or middle of its time bounds."""
    constant: bool = False
    """Use a source of one step, such as a dated land mask, at every time."""
    periodic: bool | None = None
    """Whether the columns circle the globe. Default: found from the longitudes; true for a bare array."""
    statistics: Statistics | None = None
    """Write `moments.json` even if no dataset needs it."""
    array: str | None = None
    """The name of a bare array: one without coordinates."""
    start: Start | None = None
    """A bare array's first date, or `from_name` for the first year or date in each file's name."""
    step: Period | None = None
    """The time between a bare array's steps."""
    calendar: str | None = None
    """The CF calendar of a bare array's dates. Default: standard."""
    contiguous: bool = False
    """Undated files follow on from each other. Otherwise each is a run of its own."""
    extent: Extent | None = None
    """A bare array's place. Default: global, row 0 north, column 0 at 0 degrees east."""

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.array is None:
            if isinstance(self.axes, list):
                raise ValueError("a list of axes describes a bare array. Add `array: NAME`.")
            self._refuse_any(
                ["start", "step", "calendar", "extent"], "is for a bare array. Add `array`, or remove it."
            )
            return self
        if not isinstance(self.axes, list):
            raise ValueError("a bare array needs its axes in order, as in `axes: [time, channel, y, x]`.")
        if len(set(self.axes)) != len(self.axes) or not {"y", "x"} <= set(self.axes):
            raise ValueError("`axes` must name y and x, and no axis twice.")
        if self.start is not None and self.step is None:
            raise ValueError("`start` needs `step`, as in `step: 6h`.")
        self._refuse_any(["levels", "leads"], "needs coordinates, which a bare array lacks. Remove it.")
        return self

    def _refuse_any(self, keys: list[str], reason: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` {reason}")
