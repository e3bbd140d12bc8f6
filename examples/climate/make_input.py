"""Write synthetic monthly temperatures of three climate models, each with its own calendar and grid."""

from pathlib import Path

import numpy as np
import xarray

MODELS = {"a": ("360_day", 18, 30), "b": ("noleap", 24, 20), "c": ("standard", 16, 10)}  # rows, and years
random = np.random.default_rng(0)

Path("data").mkdir(exist_ok=True)
for name, (calendar, rows, years) in MODELS.items():
    latitude, longitude = (np.arange(rows) + 0.5) * 180 / rows - 90, np.arange(2 * rows) * 180 / rows
    months = np.arange(12 * years)[:, None, None]
    north, east = np.radians(latitude)[:, None], np.radians(longitude)
    climate = random.uniform(245, 250) + 50 * np.cos(north) - 12 * np.sin(north) * np.cos(np.pi * months / 6)
    waves = sum(np.sin(k * east - 0.37 * k * months + random.uniform(0, 6)) for k in (1, 2))
    tas = climate + waves * np.cos(north) + 0.2 * random.normal(size=waves.shape)
    coordinates = {
        "time": xarray.date_range(f"{2015 - years}", periods=12 * years, freq="MS", calendar=calendar),
        "lat": ("lat", latitude, {"units": "degrees_north"}),
        "lon": ("lon", longitude, {"units": "degrees_east"}),
    }
    variable = ("time", "lat", "lon"), tas.astype("f4"), {"units": "K", "standard_name": "air_temperature"}
    xarray.Dataset({"tas": variable}, coordinates).to_netcdf(f"data/tas_{name}.nc")
