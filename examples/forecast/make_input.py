"""Write synthetic weather in ERA5's layout: hourly surface and level files, a day each, and constants.

The weather is waves that drift eastward, so a model can learn it.
"""

from pathlib import Path

import numpy as np
import xarray

LATITUDE, LONGITUDE = np.linspace(90, -90, 25), np.arange(48) * 7.5  # really 721 x 1440
LEVELS = np.array([500, 850])
random = np.random.default_rng(0)
PHASES = random.uniform(0, 2 * np.pi, (7, 4, len(LATITUDE), 1))


def waves(hours, field):
    """(time, latitude, longitude), of about unit size."""
    angle = np.radians(LONGITUDE - 2.0 * hours[:, None, None])
    return sum(np.sin(k * angle + phase) / k for k, phase in enumerate(PHASES[field], 1))


def variable(values, units, long_name):
    axes = ["valid_time", *["pressure_level"] * (values.ndim - 3), "latitude", "longitude"]
    return axes, values.astype("f4"), {"units": units, "long_name": long_name}


def write(path, hours, **variables):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    coordinates = {
        "valid_time": np.datetime64("2020-01-01", "ns") + hours.astype("m8[h]"),
        "latitude": ("latitude", LATITUDE, {"units": "degrees_north"}),
        "longitude": ("longitude", LONGITUDE, {"units": "degrees_east"}),
    }
    if any(len(axes) == 4 for axes, _, _ in variables.values()):
        coordinates["pressure_level"] = "pressure_level", LEVELS, {"units": "hPa"}
    xarray.Dataset(variables, coordinates).to_netcdf(path)


def write_day(folder, day):
    hours, date = 24 * day + np.arange(24), np.datetime64("2020-01-01") + day
    climate = 250 + 45 * np.cos(np.radians(LATITUDE))[:, None]
    write(
        f"{folder}/surface_{date}.nc",
        hours,
        t2m=variable(climate + 5 * waves(hours, 0), "K", "2 metre temperature"),
        u10=variable(6 * waves(hours, 1), "m s**-1", "10 metre U wind component"),
        v10=variable(4 * waves(hours, 2), "m s**-1", "10 metre V wind component"),
        tp=variable(1e-3 * (waves(hours, 3) - 0.5).clip(0), "m", "Total precipitation"),
    )
    z = np.stack([54_000 + 900 * waves(hours, 4), 14_000 + 500 * waves(hours, 5)], 1)
    write(f"{folder}/levels_{date}.nc", hours, z=variable(z, "m**2 s**-2", "Geopotential"))


for day in range(20):
    write_day("data", day)
for day in 40, 41:
    write_day("new", day)
start = np.arange(1)
write("data/constants.nc", start, lsm=variable(waves(start, 6) > 0.5, "1", "Land-sea mask"))
