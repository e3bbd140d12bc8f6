"""A small archive of synthetic weather, which is the default config's input."""

import re
from collections.abc import Iterable
from pathlib import Path

import netCDF4
import numpy as np

from gridshard.files import replacing

STEPS_PER_YEAR = 1460  # six-hourly, without leap days
_LATITUDE = 90 - 3.75 * (np.arange(48) + 0.5)
_LONGITUDE = 3.75 * np.arange(96)
_VARIABLES = {"t2m": ("K", "temperature"), "vo": ("s-1", "vorticity"), "tp": ("mm", "precipitation")}


def write_demo_files(paths: Iterable[str]) -> None:
    """Write those of these files that are the demo's and are missing. A dry run needs their headers."""
    for path in map(Path, paths):
        named = re.fullmatch(r"gridshard_synthetic_(\d+)\.nc", path.name)
        if named and path.parent.name == "synthetic" and not path.exists():
            write_year(path, int(named[1]))


def write_year(path: Path, year: int) -> None:
    """Write one year as NetCDF. Each value is a function of its time, so consecutive years join smoothly."""
    steps = (year - 2000) * STEPS_PER_YEAR + np.arange(STEPS_PER_YEAR)
    with replacing(path) as partial, netCDF4.Dataset(partial, "w") as file:
        file.title = "SYNTHETIC data from gridshard's demo. It is not an observation or a forecast."
        axes = {
            "time": (steps * 6.0, "hours since 2000-01-01"),
            "lat": (_LATITUDE, "degrees_north"),
            "lon": (_LONGITUDE, "degrees_east"),
        }
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].units = units
        file["time"].calendar = "noleap"
        for name, values in _fields(steps).items():
            file.createVariable(name, "f4", tuple(axes))[:] = values
            file[name].units, file[name].long_name = _VARIABLES[name][0], f"synthetic {_VARIABLES[name][1]}"


def _fields(steps: np.ndarray) -> dict[str, np.ndarray]:
    latitude = np.radians(_LATITUDE)[:, None]
    storms, moisture = _waves(steps, seed=0), _waves(steps, seed=1)
    storm_track = 0.25 + np.sin(2 * latitude) ** 2
    time = steps[:, None, None]
    season = -np.cos(2 * np.pi * time / STEPS_PER_YEAR) * np.sin(latitude)
    daylight = -np.cos(2 * np.pi * time / 4 + np.radians(_LONGITUDE)) * np.cos(latitude)
    return {
        "t2m": 250 + 50 * np.cos(latitude) ** 2 + 14 * season + 2 * daylight - 4 * storm_track * storms,
        "vo": 3e-5 * storm_track * np.sinh(0.8 * storms) * np.sign(latitude),
        "tp": 2 * np.cos(latitude) * np.maximum(0.6 * storms + 0.8 * moisture - 0.5, 0) ** 2,
    }


def _waves(steps: np.ndarray, seed: int) -> np.ndarray:
    """Return (time, y, x) eddies of unit variance, which drift eastward at different speeds."""
    random = np.random.default_rng(seed)
    down, across = np.fft.fftfreq(48, 1 / 48)[:, None], np.arange(49)
    power = (across > 0) / (1 + (np.hypot(2 * down, across) / 9) ** 2) ** 1.5
    phase = random.uniform(0, 2 * np.pi, power.shape)
    speed = 0.05 * across + 0.1 * random.normal(size=power.shape)
    field = np.fft.irfft2(power * np.exp(1j * (phase - speed * steps[:, None, None])), (48, 96))
    return field * 48 * 96 / np.sqrt(2 * np.sum(power**2))
