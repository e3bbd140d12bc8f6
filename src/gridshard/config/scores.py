"""The keys of `scores`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gridshard.config.base import Count, Many, Model, Name
from gridshard.config.source import Crop


class ScoreOptions(Model):
    """What to score beside the errors over the whole map."""

    regions: dict[Name, Crop] = Field(default_factory=dict)
    """Regions to score separately, as in `{tropics: {latitude: [-20, 20]}}`. Each is written like `crop`."""
    thresholds: dict[str, Many[Annotated[float, Field(allow_inf_nan=False)]]] = Field(default_factory=dict)
    """For `csi` and `fss`: the lowest values that count as an event, as in `{tp: [0.001, 0.01]}`."""
    windows: Many[Count] | None = None
    """For `fss`: the widths of its neighbourhoods, in cells."""
    spectra: bool = False
    """Also give the power spectra along the grid's rows."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if "all" in self.regions:
            raise ValueError("the region `all` is always there, as the whole grid. Give yours another name.")
        if self.windows and not self.thresholds:
            raise ValueError("`windows` needs `thresholds`, as in `thresholds: {tp: [0.001]}`.")
        return self


class Scores(ScoreOptions):
    """A forecast in files, and what to score it against."""

    forecast: Name
    """The source to score: one with leads, or any other, which counts as lead 0."""
    truth: Name
    """The source that holds what happened. The scores and `thresholds` are in its units."""
    split: Name | None = None
    """Score only the valid times in this split. Default: all."""
    climatology: Name | None = None
    """A source with the climate at the truth's times, as the transform `climatology` makes, for `acc`."""

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.forecast, self.truth, self.climatology])))
