"""Write synthetic days of two climate models, with other variables, levels, grids and calendars."""

from pathlib import Path

import numpy as np
import xarray

DAYS = np.arange(120)[:, None, None, None]
VARIABLES = {"ta": ("K", 220, 65, 6), "ua": ("m s-1", 30, -25, 8), "hus": ("1", 0.001, 0.008, 0.001)}


def model(names, calendar, rows, pressure, levels):
    """Each variable is linear in pressure, beneath waves that drift 30 degrees east each day."""
    latitude, longitude = (np.arange(rows) + 0.5) * 180 / rows - 90, np.arange(2 * rows) * 180 / rows
    coordinates = {
        "time": xarray.date_range("2000", periods=len(DAYS), calendar=calendar, use_cftime=True),
        "lev": levels,
        "lat": ("lat", latitude, {"units": "degrees_north"}),
        "lon": ("lon", longitude, {"units": "degrees_east"}),
    }
    variables = {}
    for n, name in enumerate(names):
        units, at_top, rise, amplitude = VARIABLES[name]
        waves = np.cos(np.radians(latitude))[:, None] * np.sin((n + 2) * np.radians(longitude - 30 * DAYS))
        values = at_top + rise * pressure[:, None, None] / 1e5 + amplitude * waves
        variables[name] = list(coordinates), values.astype("f4"), {"units": units}
    return xarray.Dataset(variables, coordinates)


Path("data").mkdir(exist_ok=True)
pressure = np.array([100000.0, 92500, 70000, 40000])
levels = "lev", pressure, {"standard_name": "air_pressure", "units": "Pa"}
model(["ta", "ua"], "noleap", 18, pressure, levels).to_netcdf("data/a.nc")

ap, b, surface = np.array([20000.0, 25000, 15000, 5000, 0]), np.array([0, 0.2, 0.5, 0.78, 0.99]), 98000.0
hybrid = {
    "standard_name": "atmosphere_hybrid_sigma_pressure_coordinate",
    "formula_terms": "ap: ap b: b ps: ps",
}
second = model(["ta", "hus"], "360_day", 24, ap + b * surface, ("lev", ap / 1e5 + b, hybrid | {"axis": "Z"}))
second["ps"] = ("time", "lat", "lon"), np.full((len(DAYS), 24, 48), surface, "f4"), {"units": "Pa"}
second.assign(ap=("lev", ap, {"units": "Pa"}), b=("lev", b)).to_netcdf("data/b.nc")
