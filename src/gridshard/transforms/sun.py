"""Where the sun stands, and how much of its light reaches the top of the atmosphere.

The orbit is the Astronomical Almanac's short one, which is good to 0.01 degrees from 1950 to 2050.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridshard.quantities.periods import DAY

TROPICAL_YEAR = 365.24219  # days
_SOLAR_CONSTANT = 1361.0  # W m-2
_J2000 = 946_728_000  # noon of 2000-01-01, in seconds since 1970


@dataclass(frozen=True)
class Sun:
    """Angles are in radians."""

    declination: np.ndarray
    hour_angle: np.ndarray  # at longitude 0
    distance: np.ndarray  # in astronomical units

    @classmethod
    def at(cls, seconds: np.ndarray, model_year: float | None) -> Self:
        """In a model's calendar, the orbit is that at the same fraction of a real year."""
        real = (
            seconds if model_year is None else (30 + seconds / (model_year * DAY) % 1) * TROPICAL_YEAR * DAY
        )
        days = (real - _J2000) / DAY
        mean_longitude = np.radians(280.460 + 0.9856474 * days)
        anomaly = np.radians(357.528 + 0.9856003 * days)
        longitude = mean_longitude + np.radians(1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
        obliquity = np.radians(23.439 - 4e-7 * days)
        right_ascension = np.arctan2(np.cos(obliquity) * np.sin(longitude), np.cos(longitude))
        equation_of_time = mean_longitude - right_ascension
        return cls(
            np.arcsin(np.sin(obliquity) * np.sin(longitude)),
            2 * np.pi * (seconds % DAY / DAY - 0.5) + equation_of_time % (2 * np.pi),
            1.00014 - 0.01671 * np.cos(anomaly) - 0.00014 * np.cos(2 * anomaly),
        )

    def cos_zenith(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        steady, daily = self._terms(latitude)
        return steady + daily * np.cos(self.hour_angle + longitude)

    def energy(self, latitude: np.ndarray, longitude: np.ndarray, seconds: np.ndarray | int) -> np.ndarray:
        """J m-2 on a level surface, over so many seconds around this moment. That must be under a day."""
        steady, daily = self._terms(latitude)
        sunset = np.arccos(np.clip(-steady / daily, -1, 1))
        width = 2 * np.pi * seconds / DAY
        start = (self.hour_angle + longitude - width / 2 + np.pi) % (2 * np.pi) - np.pi
        total = np.zeros(())
        for first in (
            start,
            start - 2 * np.pi,
        ):  # the period may run on past midnight, into the next day's light
            rise, end = np.clip(first, -sunset, sunset), np.clip(first + width, -sunset, sunset)
            total = total + steady * (end - rise) + daily * (np.sin(end) - np.sin(rise))
        return np.maximum(total, 0) * _SOLAR_CONSTANT / self.distance**2 * DAY / (2 * np.pi)

    def _terms(self, latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cosine of the zenith angle is the first, plus the second times that of the hour angle."""
        return np.sin(latitude) * np.sin(self.declination), np.cos(latitude) * np.cos(self.declination)
