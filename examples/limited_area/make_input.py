"""Write ten days of a region and its driver, and for a later day one analysis and the driver's forecast."""

from pathlib import Path

import numpy as np
import xarray

REGION = 50 - 0.25 * np.arange(12), 5 + 0.25 * np.arange(16)
DRIVER = np.arange(52.0, 44, -1), np.arange(2.0, 13)
A, B = np.array([20000.0, 10000, 0]), np.array([0.3, 0.7, 0.99])  # a level lies at A + B * ps
START = 20 * 24  # of the forecast, in hours
HOURS = {"units": "hours since 2020-01-01"}
HYBRID = {
    "standard_name": "atmosphere_hybrid_sigma_pressure_coordinate",
    "formula_terms": "ap: ap b: b ps: ps",
    "axis": "Z",
}


def temperature(grid, hours, pressure=85000):
    """(time, level, y, x) in K. Waves drift eastward by a quarter of a degree an hour."""
    latitude, drifted = grid[0][:, None], grid[1] - 0.25 * hours[:, None, None, None]
    waves = 4 * np.sin(drifted / 2.5 + latitude / 3) + 3 * np.cos(drifted / 4.1 - latitude / 2)
    return 275 + waves + (pressure - 85000) / 1600


def write(path, grid, fields, coordinates):
    coordinates |= {
        "lat": ("lat", grid[0], {"units": "degrees_north"}),
        "lon": ("lon", grid[1], {"units": "degrees_east"}),
    }
    Path(path).parent.mkdir(exist_ok=True)
    xarray.Dataset(fields, coordinates).to_netcdf(path)


def write_region(path, hours):
    fields = {"t": (["time", "level", "lat", "lon"], temperature(REGION, hours), {"units": "K"})}
    write(path, REGION, fields, {"time": ("time", hours, HOURS), "level": ("level", [850], {"units": "hPa"})})


def write_driver(path, hours, axis, times):
    surface = 99000 + 2000 * np.sin(DRIVER[1] + hours[:, None, None] / 30) * np.cos(DRIVER[0][:, None])
    pressure = A[:, None, None] + B[:, None, None] * surface[:, None]
    fields = {
        "t": ([axis, "lev", "lat", "lon"], temperature(DRIVER, hours, pressure), {"units": "K"}),
        "ps": ([axis, "lat", "lon"], surface, {"units": "Pa"}),
        "ap": ("lev", A, {"units": "Pa"}),
        "b": ("lev", B),
    }
    write(path, DRIVER, fields, times | {"lev": ("lev", A / 1e5 + B, HYBRID)})


hours, leads = np.arange(10 * 24 + 1), np.arange(0, 25, 6)
write_region("data/region.nc", hours)
write_driver("data/driver.nc", hours[::6], "time", {"time": ("time", hours[::6], HOURS)})

write_region("new/region.nc", np.array([START]))
start = ((), START, HOURS | {"standard_name": "forecast_reference_time"})
write_driver(
    "new/driver.nc", START + leads, "step", {"time": start, "step": ("step", leads, {"units": "hours"})}
)
