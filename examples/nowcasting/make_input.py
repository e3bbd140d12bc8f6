"""Write synthetic radar: showers that drift east, with no coverage in the corners and some images lost."""

from pathlib import Path

import numpy as np
import xarray

SIDE, STEPS = 48, 72
random = np.random.default_rng(0)
y, x = np.mgrid[:SIDE, :SIDE]
covered = np.hypot(y - SIDE / 2, x - SIDE / 2) < 0.55 * SIDE

Path("data").mkdir(exist_ok=True)
for day in np.datetime64("2020-06-01", "ns") + np.arange(4).astype("m8[D]"):
    steps = np.delete(np.arange(STEPS), random.integers(STEPS, size=3))
    rain = sum(
        peak * np.exp(-((y - row) ** 2 + (x - col - steps[:, None, None]) ** 2) / 12)
        for peak, row, col in random.uniform([2, 0, -STEPS], [20, SIDE, SIDE], (8, 3))
    )
    rain = np.where(covered, np.where(rain > 0.1, rain, 0), np.nan).astype("f4")
    coordinates = {
        "time": day + (5 * steps).astype("m8[m]"),
        "y": ("y", -2000.0 * np.arange(SIDE), {"units": "m", "standard_name": "projection_y_coordinate"}),
        "x": ("x", 2000.0 * np.arange(SIDE), {"units": "m", "standard_name": "projection_x_coordinate"}),
    }
    projection = {
        "grid_mapping_name": "lambert_azimuthal_equal_area",
        "latitude_of_projection_origin": 55.0,
        "longitude_of_projection_origin": 10.0,
    }
    attributes = {"units": "mm h-1", "standard_name": "rainfall_rate", "grid_mapping": "crs"}
    radar = xarray.Dataset(
        {"rain": (("time", "y", "x"), rain, attributes), "crs": ((), 0, projection)}, coordinates
    )
    radar.to_netcdf(f"data/radar_{day.astype('M8[D]')}.nc")
