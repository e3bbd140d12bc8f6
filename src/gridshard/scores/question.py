"""What is to be scored, and the terms that some maps add to each score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridshard.config.scores import ScoreOptions
from gridshard.grids.grid import Grid
from gridshard.scores.areas import Areas
from gridshard.scores.case import Case
from gridshard.scores.ensemble import ensemble_maps
from gridshard.scores.formulas import SCORES
from gridshard.sources.series import Channel, check_names

_ROUNDING = 5e-7  # a few steps of float32


class Maps(NamedTuple):
    """One channel at one lead, for a few starts. Each map is float32 (start, y, x), in physical units."""

    channel: int
    lead: int
    members: np.ndarray  # the forecast, as (start, member, y, x)
    truth: np.ndarray
    at_start: np.ndarray | None  # the truth then
    climate: np.ndarray | None


class Share(NamedTuple):
    """What some maps add to one score of one system."""

    score: str
    place: tuple[int, int, int]  # the system, the channel and the lead
    terms: np.ndarray  # (start, term, region), followed by the score's own axes


@dataclass(frozen=True)
class Question:
    channels: tuple[Channel, ...]  # the truth's
    leads: np.ndarray
    leads_in_seconds: bool  # or else in steps
    options: ScoreOptions
    has_climatology: bool
    cutoffs: np.ndarray  # (channel, threshold): what an event must reach, or NaN if it is another channel's

    @classmethod
    def of(
        cls,
        channels: Sequence[Channel],
        leads: np.ndarray,
        leads_in_seconds: bool,
        grid: Grid,
        options: ScoreOptions,
        has_climatology: bool,
    ) -> "Question":
        check_names("thresholds", options.thresholds, channels)
        for key in (key for key in ("windows", "spectra") if getattr(options, key)):
            grid.check_has_rows(f"`{key}`")
        question = cls(tuple(channels), leads, leads_in_seconds, options, has_climatology, np.zeros(0))
        every = question.thresholds
        is_own = [np.isin(every, channel.setting(options.thresholds, [])) for channel in channels]
        cutoffs = np.where(is_own, every, np.nan)
        return replace(question, cutoffs=cutoffs).with_slack(_ROUNDING * np.abs(cutoffs))

    def with_slack(self, slack: np.ndarray) -> "Question":
        """Rain of exactly 1 mm must still reach 1 mm after it was converted, or normalized and restored."""
        return replace(
            self, cutoffs=(self.cutoffs - np.minimum(slack, np.abs(self.cutoffs) / 10)).astype(np.float32)
        )

    @property
    def thresholds(self) -> list[float]:
        return sorted({value for own in self.options.thresholds.values() for value in own})

    @property
    def systems(self) -> list[str]:
        return [
            "forecast",
            "persistence",
            *["climatology"] * self.has_climatology,
            *["truth"] * self.options.spectra,
        ]

    def shares(self, maps: Maps, areas: Areas) -> list[Share]:
        with np.errstate(all="ignore"):  # a score of no cells is NaN, and needs no warning
            return list(self._shares(maps, areas))

    def _shares(self, maps: Maps, areas: Areas) -> Iterator[Share]:
        quantity, windows = self.channels[maps.channel].quantity, tuple(self.options.windows or ())
        kind = "number" if quantity.averages_plainly else quantity.kind
        has = dict(self.options) | {
            "": True,
            "members": maps.members.shape[1] > 1,
            "climatology": self.has_climatology,
        }
        scores = [score for score in SCORES if kind in score.kinds and has[score.needs]]
        ensemble = ensemble_maps(quantity, maps.members, maps.truth) if has["members"] else None
        scored = np.isfinite(maps.truth) & np.isfinite(ensemble.mean if ensemble else maps.members[:, 0])
        forecast = Case(
            maps.members,
            ensemble,
            maps.truth,
            maps.climate,
            scored,
            quantity,
            areas,
            self.cutoffs[maps.channel],
            windows,
        )
        baselines: Mapping[str, np.ndarray | None] = {
            "persistence": maps.at_start,
            "climatology": maps.climate,
            "truth": maps.truth,
        }
        for n, system in enumerate(self.systems):
            if (values := baselines.get(system)) is not None:
                case = replace(
                    forecast, members=values[:, None], ensemble=None, scored=scored & np.isfinite(values)
                )
            elif system == "forecast":
                case = forecast
            else:
                continue
            for score in (score for score in scores if system != "truth" or score.name == "spectrum"):
                if terms := score.formula.terms(case):
                    yield Share(score.name, (n, maps.channel, maps.lead), np.stack(terms, 1))
