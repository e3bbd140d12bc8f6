"""Write ten days of another centre's synthetic analyses: six-hourly, with other names, units and cells."""

from pathlib import Path

import numpy as np
import xarray

LATITUDE, LONGITUDE = np.linspace(-90, 90, 49), np.arange(-180, 180, 3.75)
HOURS = np.arange(0, 240, 6)
PHASES = np.random.default_rng(1).uniform(0, 2 * np.pi, (4, 4, len(LATITUDE), 1))
AXES = "time", "lat", "lon"


def waves(field):
    """(time, latitude, longitude), of about unit size. They drift eastward."""
    angle = np.radians(LONGITUDE - 2.0 * HOURS[:, None, None])
    return sum(np.sin(k * angle + phase) / k for k, phase in enumerate(PHASES[field], 1))


celsius = -23 + 45 * np.cos(np.radians(LATITUDE))[:, None] + 5 * waves(0)
rain = 6 * (waves(1) - 0.5).clip(0)
height = np.stack([1430 + 50 * waves(2), 5500 + 90 * waves(3)], 1)

Path("centre").mkdir(exist_ok=True)
xarray.Dataset(
    {
        "zg": (
            ("time", "plev", "lat", "lon"),
            height,
            {"units": "m", "standard_name": "geopotential_height"},
        ),
        "tas": (AXES, celsius, {"units": "degC"}),
        "rain": (AXES, rain, {"units": "mm", "cell_methods": "time: sum"}),
        "time_bounds": (("time", "ends"), np.stack([HOURS - 6, HOURS], 1)),
    },
    {
        "time": ("time", HOURS, {"units": "hours since 2024-01-01", "bounds": "time_bounds"}),
        "plev": ("plev", [85000.0, 50000.0], {"units": "Pa"}),
        "lat": ("lat", LATITUDE, {"units": "degrees_north"}),
        "lon": ("lon", LONGITUDE, {"units": "degrees_east"}),
    },
).to_netcdf("centre/analyses_2024.nc")
