"""The running sums behind all scores, and the result that they give."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gridshard.errors import listing
from gridshard.scores.formulas import SCORES
from gridshard.scores.question import Question, Share

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class Sums:
    question: Question
    # By score: float64 (system, channel, lead, term, region), followed by the score's own axes.
    totals: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, shares: Iterable[Share], weights: np.ndarray | None = None) -> None:
        """`weights` has one for each start."""
        for score, place, terms in shares:
            if score not in self.totals:
                outer = len(self.question.systems), len(self.question.channels), len(self.question.leads)
                self.totals[score] = np.zeros((*outer, *terms.shape[1:]))
            self.totals[score][place] += (
                terms.sum(0) if weights is None else np.einsum("s,s...->...", weights, terms)
            )

    def __add__(self, other: "Sums") -> "Sums":
        names = self.totals | other.totals
        return Sums(
            self.question,
            {name: np.add(self.totals.get(name, 0), other.totals.get(name, 0)) for name in names},
        )

    def result(self) -> "xarray.Dataset":
        import xarray  # imported late: jobs that only add up do not need it

        question, variables = self.question, {}
        for score in (score for score in SCORES if score.name in self.totals):
            with np.errstate(all="ignore"):
                values = score.formula.score(*np.moveaxis(self.totals[score.name], 3, 0))
            axes = ("system", "region", "channel", "lead", *score.axes)
            # In float32, the order in which blocks or ranks were added up does not show.
            variables[score.name] = (
                axes,
                np.moveaxis(values, 3, 1).astype(np.float32),
                {"long_name": score.title},
            )
        coordinates: dict[str, Any] = {
            "system": question.systems,
            "region": ["all", *question.options.regions],
            "channel": [channel.name for channel in question.channels],
            "channel_units": ("channel", [channel.units for channel in question.channels]),
            "lead": question.leads.astype("m8[s]") if question.leads_in_seconds else question.leads,
        }
        scores = xarray.Dataset(variables, coordinates)
        own_axes = {
            "threshold": question.thresholds,
            "window": question.options.windows,
            "wavenumber": np.arange(scores.sizes.get("wavenumber", 0)),
        }
        return scores.assign_coords(
            {axis: values for axis, values in own_axes.items() if axis in scores.dims}
        )


def warnings_about(scores: "xarray.Dataset") -> list[str]:
    """Warn of channels with missing forecasts, or a model that blows up would be scored on its good days."""
    coverage = scores.coverage.sel(system="forecast", region="all").min("lead")
    if not (partly := coverage.channel[coverage < 1].values.tolist()):
        return []
    return [
        f"the forecast of {listing(partly, 4)} lacks up to {100 * (1 - float(coverage.min())):.3g}% of the "
        "truth's cells, or is not finite there. The scores are of the other cells: see `coverage`."
    ]
