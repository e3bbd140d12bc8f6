"""Write synthetic temperatures on a coarse grid and a fine one, and the fine grid's orography."""

from pathlib import Path

import numpy as np
import xarray

TIMES = np.datetime64("2020-01-01", "ns") + np.arange(40).astype("m8[D]")
PHASES = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, len(TIMES), 1, 1))
FINE = 48 - 0.125 * np.arange(32), 6 + 0.125 * np.arange(48)
COARSE = np.arange(42.0, 50.1, 0.75), np.arange(4.0, 14.1, 0.75)  # from the south, and wider


def air_at_sea_level(latitude, longitude):
    return 283 + 4 * np.sin(latitude[:, None] / 2 + PHASES[0]) + 3 * np.cos(longitude / 3 + PHASES[1])


def write(path, grid, name, values, **attributes):
    coordinates = {
        "lat": ("lat", grid[0], {"units": "degrees_north"}),
        "lon": ("lon", grid[1], {"units": "degrees_east"}),
    }
    if values.ndim == 3:
        coordinates["time"] = TIMES
    variable = ["time", "lat", "lon"][-values.ndim :], values.astype("f4"), attributes
    Path(path).parent.mkdir(exist_ok=True)
    xarray.Dataset({name: variable}, coordinates).to_netcdf(path)


height = 900 * (1 + np.sin(5 * FINE[0])[:, None] * np.cos(4 * FINE[1]))
temperature = {"units": "K", "standard_name": "air_temperature"}
write("data/orography.nc", FINE, "orog", height, units="m")
write("data/coarse.nc", COARSE, "tas", air_at_sea_level(*COARSE) - 0.0065 * height.mean(), **temperature)
write("data/fine.nc", FINE, "tas", air_at_sea_level(*FINE) - 0.0065 * height, **temperature)
