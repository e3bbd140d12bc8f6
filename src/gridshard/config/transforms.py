"""The keys of a source's transforms."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from gridshard.config.base import Count, Many, Model, Name, PathText
from gridshard.config.quantities import TreatAs
from gridshard.config.values import CalendarPeriod, Period
from gridshard.errors import listing, unknown

Method = Literal["mean", "sum", "min", "max", "point"]
RegridMethod = Literal["conservative", "bilinear", "nearest"]
Forcing = Literal[
    "sin_day",
    "cos_day",
    "sin_year",
    "cos_year",
    "sin_lat",
    "cos_lat",
    "sin_lon",
    "cos_lon",
    "cos_zenith",
    "tisr",
    "insolation",
]
NewName = Annotated[str, Field(min_length=1, max_length=200)]
# YAML may have made a number of a constant expression.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]


class Derived(Model):
    """A derived variable whose units or kind are stated."""

    expression: Text
    """The arithmetic, such as `hypot(u10, v10)`."""
    units: Text | None = None
    """The units of the result. Default: those that follow from the expression, or none."""
    treat_as: TreatAs | None = None
    """What the result is, as in a source's `treat_as`. Default: what follows from the expression."""


def _form(value: Any) -> str:
    return (
        "<mapping>"
        if isinstance(value, dict | Model)
        else "<list>"
        if isinstance(value, list | tuple)
        else "<one>"
    )


def _with_nearest_forcing(value: Any) -> Any:
    if isinstance(value, str) and value not in get_args(Forcing):
        raise unknown("forcing", value, get_args(Forcing))
    return value


Expression = Annotated[
    Annotated[Text, Tag("<one>")] | Annotated[Derived, Tag("<mapping>")],
    Discriminator(lambda value: "<mapping>" if _form(value) == "<mapping>" else "<one>"),
]
Factors = Annotated[
    Annotated[Count, Tag("<one>")] | Annotated[tuple[Count, Count], Tag("<list>")],
    Discriminator(lambda value: "<list>" if _form(value) == "<list>" else "<one>"),
]


class Deaccumulate(Model):
    """Turns running totals into the amount since the step or lead before."""

    variables: Many[str]
    """The running totals, or running means."""
    reset: Period | None = None
    """How often the totals start again from 0: `1d` for ERA5-Land. Default: as the files state, or never."""
    clip: bool = False
    """Set to 0 the small amounts that go against the total's own sign, which packing leaves."""
    may_fall: bool = False
    """Set this if the total can fall, as that of a heat flux can. A fall is then not taken for a reset."""


class Resample(Model):
    """Makes longer steps, or with `method: linear` finer ones."""

    step: CalendarPeriod
    """The new time step: a duration such as `6h`, counted from 1970-01-01, or `month` or `year`."""
    method: Literal[Method, "linear"] = "mean"
    """How the steps are combined. `point` takes the value at the label, and `linear` interpolates."""
    variables: dict[str, Method] = Field(default_factory=dict)
    """The method of each variable that has another."""
    label: Literal["start", "end"] | None = None
    """Which end of its window a new step is stamped with. Default: `start`, but a sum must state it."""

    @model_validator(mode="after")
    def _sums_have_a_label(self) -> Self:
        if self.label is None and "sum" in (self.method, *self.variables.values()):
            raise ValueError(
                "a sum needs its `label`. Write `label: end` if each step holds the amount up to its time, "
                "as in ERA5, and `label: start` if it holds the amount from then on."
            )
        if self.method == "linear" and isinstance(self.step, str):
            raise ValueError(
                "`method: linear` needs a `step` of fixed length, such as `1d`, and not months or years."
            )
        if self.method == "linear" and self.variables:
            raise ValueError(
                "`method: linear` takes no `variables`: it divides amounts such as rain among the finer "
                "steps, and interpolates the rest. Remove `variables`. To mark an amount, use the source's "
                "`treat_as`."
            )
        return self


class ToLevels(Model):
    """Interpolates to other levels."""

    levels: Many[Annotated[float, Field(allow_inf_nan=False)]]
    """The new levels, in `units`."""
    units: Text = "hPa"
    """Their units, such as `m` for heights or depths."""
    method: Literal["linear", "log"] = "linear"
    """Linear in the pressure or height, as in cdo, or in its logarithm."""
    along: str | None = None
    """A variable that holds each level's pressure or height. Default: what the files say of their levels."""
    outside: Literal["missing", "nearest"] = "missing"
    """What a level below the ground or above the top gets: no value, or that of the nearest level."""

    @model_validator(mode="after")
    def _logarithms_exist(self) -> Self:
        if self.method == "log" and min(self.levels) <= 0:
            raise ValueError("`method: log` needs levels above 0. Use `linear`.")
        return self


class Regrid(Model):
    """Moves the values to another grid."""

    to: Name | None = None
    """The source whose grid to take."""
    factor: Factors | None = None
    """Makes the grid of `to`, or else the source's own grid, this many times coarser."""
    resolution: Annotated[float, Field(ge=1e-4, le=90)] | None = None
    """Instead of `to`: the spacing, in degrees, of a latitude-longitude grid over the source's extent."""
    method: RegridMethod | None = None
    """How the new values are computed. Default: `conservative`, unless `weights` is set."""
    variables: dict[str, RegridMethod] = Field(default_factory=dict)
    """The method of each variable that has another, as in `{tp: conservative}`."""
    min_valid: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of a new cell that valid cells must cover, in conservative regridding."""
    weights: PathText | None = None
    """A SCRIP or ESMF file of weights, as cdo and xESMF write them."""

    @model_validator(mode="after")
    def _has_one_grid_and_one_method(self) -> Self:
        if self.resolution and (self.to or self.factor):
            raise ValueError(
                "`resolution` defines the new grid by itself. Remove either `resolution`, or `to` and "
                "`factor`."
            )
        if not (self.to or self.factor or self.resolution or self.weights):
            raise ValueError(
                "`regrid` needs a target grid. Add `to`, `factor`, `resolution` or `weights`, as in "
                "`resolution: 1`."
            )
        if self.weights and (self.method or self.variables):
            raise ValueError("the `weights` file already fixes the method. Remove `method` and `variables`.")
        return self


class Orient(Model):
    """Flips and rolls the grid, and changes no value."""

    like: Name
    """The source whose rows and columns to follow."""


class Climatology(Model):
    """Each cell's mean over train, for the step's time of year."""

    by: Literal["month", "day"] = "month"
    """`month` has one mean for each month, and `day` one for each date and time of day."""
    smooth: Annotated[int, Field(ge=1, le=180)] = 1
    """With `by: day`, the dates k days away also count, with the weight `1 - abs(k) / smooth`."""

    @model_validator(mode="after")
    def _only_days_are_smoothed(self) -> Self:
        if self.smooth > 1 and self.by != "day":
            raise ValueError("`smooth` counts days. Add `by: day`, or remove `smooth`.")
        return self


_FIRST_KEYS = {
    "deaccumulate": "variables",
    "resample": "step",
    "to_levels": "levels",
    "orient": "like",
    "climatology": "by",
    "anomaly": "by",
}


def _check_form(name: str, settings: Any) -> None:
    """Explain two common slips in a transform's YAML, such as `regrid: 1.5` for `{resolution: 1.5}`."""
    if name in (*_FIRST_KEYS, "regrid") and isinstance(settings, str | int | float | list):
        text = f"[{listing(settings)}]" if isinstance(settings, list) else str(settings)
        key = _FIRST_KEYS.get(name) or ("resolution" if text[:1].isdigit() else "to")
        raise ValueError(f"`{name}` takes keys and values. Write `{name}: {{{key}: {text}}}`.")
    for new, given in settings.items() if name == "derive" and isinstance(settings, dict) else ():
        text = str(given.get("expression") if isinstance(given, dict) else given)
        if text.count("(") > text.count(")"):
            raise ValueError(
                f"the expression of '{new}' ends at '{text[:80]}', with a bracket open. Between {{ and }}, "
                "YAML ends it at a comma, so put it in quotes."
            )


class Transform(Model):
    """One item of a source's `transforms`. It has exactly one of these keys."""

    derive: Annotated[dict[NewName, Expression], Field(min_length=1)] | None = None
    """New or replaced variables, each with its expression, computed in this order."""
    select: Many[str] | None = None
    """The variables or channels to keep, in this order."""
    rename: Annotated[dict[str, NewName], Field(min_length=1)] | None = None
    """The new name of each variable."""
    convert: Annotated[dict[str, Text], Field(min_length=1)] | None = None
    """The new units of each variable, such as `degC` or `mm/h`."""
    rotate: Literal["earth", "grid"] | None = None
    """Turns vectors to point east and north, or along the grid's axes."""
    deaccumulate: Deaccumulate | None = None
    """Turns running totals into amounts per step."""
    resample: Resample | None = None
    """Makes longer steps, or with `method: linear` finer ones."""
    to_levels: ToLevels | None = None
    """Interpolates each variable that has levels to other levels."""
    summarize_members: Many[Literal["mean", "std", "min", "max"]] | None = None
    """Replaces the members by these statistics of them: `t` becomes `t_mean`, `t_std` and so on."""
    coarsen: Factors | None = None
    """Averages blocks of so many rows and columns."""
    regrid: Regrid | None = None
    """Moves the values to another grid."""
    orient: Orient | None = None
    """Flips and rolls the grid to run as another source's does."""
    climatology: Climatology | None = None
    """Replaces each value by the mean over train for its time of year."""
    anomaly: Climatology | None = None
    """Subtracts from each value the mean over train for its time of year."""
    forcings: Many[Annotated[Forcing, BeforeValidator(_with_nearest_forcing)]] | None = None
    """Appends channels that depend only on place and time."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_key(cls, given: Any) -> Any:
        """`- anomaly` and `- anomaly:` stand for `- anomaly: {}`."""
        given = {given: None} if isinstance(given, str) else given
        if isinstance(given, dict) and len(given) != 1:
            raise ValueError(
                f"a transform has one key, and this has {listing(given)}. Start each transform with its own "
                "`-`, and indent its settings below its name."
            )
        for key, settings in given.items() if isinstance(given, dict) else ():
            _check_form(key, settings)
        return (
            {key: {} if options is None else options for key, options in given.items()}
            if isinstance(given, dict)
            else given
        )

    @property
    def name(self) -> str:
        return next(key for key, settings in self if settings is not None)

    @property
    def settings(self) -> Any:
        return getattr(self, self.name)

    @property
    def other_source(self) -> str | None:
        """The source whose grid it needs."""
        return self.regrid.to if self.regrid else self.orient.like if self.orient else None
