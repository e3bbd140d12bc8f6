"""The frames of a series, each read once while a window of steps moves through it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gridshard.sources.series import Series

Place = tuple[int, int]  # a step and a member


@dataclass(frozen=True)
class Frame:
    values: np.ndarray  # (channel, y, x)
    means: list[float]  # of each channel's valid cells; NaN if it has none


class Frames:
    def __init__(self, series: Series) -> None:
        self.series, self._reader = series, series.open()
        self.numbers = {channel.name: n for n, channel in enumerate(series.channels)}
        self._kept: dict[Place, Frame] = {}

    def load(self, places: Iterable[Place]) -> None:
        """Read those that are not at hand. Only frames that lie between them are kept for the next call."""
        wanted = sorted(set(map(self._own, places)))
        self._kept = {
            key: frame for key, frame in self._kept.items() if wanted[0][0] <= key[0] <= wanted[-1][0]
        }
        for step, member in (place for place in wanted if place not in self._kept):
            values = self._reader.read(range(step, step + 1), range(member, member + 1))[0, 0]
            self._kept[step, member] = Frame(values, list(map(_mean, values)))

    def __getitem__(self, place: Place) -> Frame:
        return self._kept[self._own(place)]

    def close(self) -> None:
        self._kept.clear()
        self._reader.close()

    def _own(self, place: Place) -> Place:
        """A series without members holds for every member."""
        return place[0], min(place[1], self.series.present.shape[1] - 1)


def _mean(plane: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):
        if np.isfinite(mean := plane.mean(dtype=np.float64)):
            return float(mean)
    valid = plane[np.isfinite(plane)]
    return float(valid.mean(dtype=np.float64)) if len(valid) else np.nan
