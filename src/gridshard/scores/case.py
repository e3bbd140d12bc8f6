"""What each score is worked out from: one system's maps of one channel at one lead, for a few starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridshard.quantities.averages import averaged, subtract
from gridshard.quantities.quantity import Quantity
from gridshard.scores.areas import Areas

# What a score adds up over starts. Each is (start, region), followed by the score's own axes.
Terms = list[np.ndarray]


@dataclass(frozen=True)
class Case:
    """Maps are float32 (start, y, x), in physical units."""

    members: np.ndarray  # (start, member, y, x)
    truth: np.ndarray
    climate: np.ndarray | None
    scored: np.ndarray  # the cells that the truth, the forecast and this system all have
    quantity: Quantity
    areas: Areas
    thresholds: np.ndarray  # NaN for those that are meant for other channels
    windows: tuple[int, ...]

    @cached_property
    def mean(self) -> np.ndarray:
        """Of the members: the mean direction, or the commonest class."""
        if self.members.shape[1] == 1:
            return self.members[:, 0]
        return averaged(self.quantity, lambda part: part.mean(1, np.float64), self.members).astype(np.float32)

    @cached_property
    def error(self) -> np.ndarray:
        return subtract(self.quantity, self.mean, self.truth)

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
        """Those of the members and of the truth, both as (start, member, y, x)."""
        scored = self.scored[:, None]
        return (self.members >= threshold) & scored, (self.truth[:, None] >= threshold) & scored

    @cached_property
    def _scored_area(self) -> np.ndarray:
        return _totals(self.areas.weights, self.scored)


def _totals(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    if weights.shape[2] == 1:
        values = values.sum(2, np.float64, keepdims=True)
    return np.stack([(values * region).sum((1, 2), np.float64) for region in weights], 1)
