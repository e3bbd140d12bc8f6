"""Write a synthetic reanalysis of 2020 with its orography, and a coarser climate model's days in 2095."""

from pathlib import Path

import numpy as np
import xarray

FINE = 48 - 0.25 * np.arange(32), 6 + 0.25 * np.arange(48)
COARSE = np.arange(37.5, 51, 1.25), np.arange(2.5, 21, 1.25)
HEIGHT = 900 * (1 + np.sin(5 * FINE[0])[:, None] * np.cos(4 * FINE[1]))
PHASES = np.random.default_rng(0).uniform(0, 2 * np.pi, (3, 61, 1, 1))


def weather(grid, days):
    """The temperature at sea level in K, and the rain in metres a day."""
    latitude, longitude, phases = grid[0][:, None], grid[1], PHASES[:, days]
    warmth = 283 + 4 * np.sin(latitude / 3 + phases[0]) + 3 * np.cos(longitude / 4 + phases[1])
    return warmth, 0.01 * np.sin(latitude / 3 + longitude / 4 + phases[2]).clip(0)


def write(path, grid, time, **variables):
    coordinates = {
        "lat": ("lat", grid[0], {"units": "degrees_north"}),
        "lon": ("lon", grid[1], {"units": "degrees_east"}),
    }
    fields = {
        name: (["time", "lat", "lon"][-values.ndim :], values.astype("f4"), attributes)
        for name, (values, attributes) in variables.items()
    }
    Path(path).parent.mkdir(exist_ok=True)
    xarray.Dataset(fields, coordinates | ({"time": ("time", *time)} if time else {})).to_netcdf(path)


write("data/orography.nc", FINE, None, orog=(HEIGHT, {"units": "m"}))

hours = np.arange(0, 60 * 24 + 1, 3)
write(
    "data/reanalysis.nc",
    FINE,
    (hours, {"units": "hours since 2020-01-01"}),
    t2m=(weather(FINE, hours // 24)[0] - 0.0065 * HEIGHT, {"units": "K"}),
    # Each value fell in the three hours before its time.
    tp=(weather(FINE, (hours - 1) // 24)[1] / 8 * (0.5 + HEIGHT / 1800), {"units": "m"}),
)

days, daily = np.arange(40), {"cell_methods": "area: time: mean"}
warmth, rain = weather(COARSE, days)
write(
    "cmip/day_2095.nc",
    COARSE,
    (days + 0.5, {"units": "days since 2095-02-01", "calendar": "360_day"}),
    tas=(warmth + 3 - 0.0065 * HEIGHT.mean() - 273.15, daily | {"units": "degC"}),
    pr=(rain * 1000 / 86400, daily | {"units": "kg m-2 s-1", "standard_name": "precipitation_flux"}),
)
