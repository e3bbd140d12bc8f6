"""What each score is worked out from: one system's maps of one channel at one lead, for a few starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridshard.quantities.averages import subtract
from gridshard.quantities.quantity import Quantity
from gridshard.scores.areas import Areas
from gridshard.scores.ensemble import EnsembleMaps

# What a score adds up over starts. Each is (start, region), followed by the score's own axes.
Terms = list[np.ndarray]


@dataclass(frozen=True)
class Case:
    """Maps are float32 (start, y, x), in physical units."""

    members: np.ndarray  # (start, member, y, x)
    ensemble: EnsembleMaps | None  # None for a single member
    truth: np.ndarray
    climate: np.ndarray | None
    scored: np.ndarray  # the cells that the truth, the forecast and this system all have
    quantity: Quantity
    areas: Areas
    thresholds: np.ndarray  # NaN for those that are meant for other channels
    windows: tuple[int, ...]

    @property
    def mean(self) -> np.ndarray:
        return self.ensemble.mean if self.ensemble else self.members[:, 0]

    @cached_property
    def error(self) -> np.ndarray:
        return subtract(self.quantity, self.mean, self.truth)

    @cached_property
    def absolute_error(self) -> np.ndarray:
        """(start, region): its mean over each map."""
        return self.map_mean(np.abs(self.error))

    def map_mean(self, values: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """(start, region): the mean by area over the scored cells, or over `cells`. NaN if there are none."""
        area = self._scored_area if cells is None else _totals(self.areas.weights, cells)
        cells = self.scored if cells is None else cells
        return _totals(self.areas.weights, values if cells.all() else np.where(cells, values, 0)) / area

    def count(self, values: np.ndarray) -> np.ndarray:
        """(start, region): the plain sum over each region's cells."""
        return _totals(self.areas.inside, values)

    def over_starts(self, of_maps: np.ndarray) -> Terms:
        """The terms of a mean over starts. Each counts by its map's area, which only patches differ in."""
        area = self.areas.weights.sum((1, 2), np.float64) * np.isfinite(of_maps)
        return [area * np.where(area > 0, of_maps, 0), area]

    def events(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Return where the members, and where the truth, reach the threshold, as (start, member, y, x)."""
        scored = self.scored[:, None]
        return (self.members >= threshold) & scored, (self.truth[:, None] >= threshold) & scored

    @cached_property
    def _scored_area(self) -> np.ndarray:
        return _totals(self.areas.weights, self.scored)


def _totals(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    if weights.shape[2] == 1:
        values = _row_sums(values).astype(np.float64)[..., None]
    return np.stack([(values * region).sum((1, 2), np.float64) for region in weights], 1)


def _row_sums(values: np.ndarray) -> np.ndarray:
    """A sum in float64 would take three times as long. NumPy adds in pairs, so float32 is good to 1e-7."""
    if values.dtype == bool and values.all():
        return np.full(values.shape[:2], values.shape[2])
    return np.ascontiguousarray(values).sum(2)
