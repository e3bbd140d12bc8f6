"""Each score is a module, named as its variable in the result.

Its `terms(case)` gives what is added up over starts, and `score(*totals)` makes the score of those sums.
In the formulas, f is the forecast, o the truth, <> the mean over a map by area, and "mean" that over starts.
"""

import importlib
from dataclasses import dataclass
from typing import Any

_NUMBERS, _AND_DIRECTIONS = ("number",), ("number", "direction")


@dataclass(frozen=True)
class Score:
    name: str
    title: str
    kinds: tuple[str, ...]  # of the channels that have it
    needs: str = ""  # `members`, `climatology`, `thresholds`, `windows` or `spectra`
    axes: tuple[str, ...] = ()  # beside system, region, channel and lead
    has_units: bool = False  # those of its channel

    @property
    def formula(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.name}")


SCORES = [
    Score("rmse", "root-mean-square error", _AND_DIRECTIONS, has_units=True),
    Score("bias", "mean error", _AND_DIRECTIONS, has_units=True),
    Score("mae", "mean absolute error", _AND_DIRECTIONS, has_units=True),
    Score("acc", "anomaly correlation", _AND_DIRECTIONS, "climatology"),
    Score("crps", "fair continuous ranked probability score", _AND_DIRECTIONS, "members", has_units=True),
    Score("spread", "spread of the members", _AND_DIRECTIONS, "members", has_units=True),
    Score("csi", "critical success index", _NUMBERS, "thresholds", ("threshold",)),
    Score("fss", "fractions skill score", _NUMBERS, "windows", ("threshold", "window")),
    Score("accuracy", "share of the area with the right class", ("class",)),
    Score("spectrum", "power along the rows", _NUMBERS, "spectra", ("wavenumber",)),
    Score("coverage", "share of the truth's cells that was scored", (*_AND_DIRECTIONS, "class")),
]
