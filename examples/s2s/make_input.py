"""Write synthetic noise in the S2S challenge's layout, for two start dates."""

from pathlib import Path

import numpy as np
import xarray

GRID = {"latitude": np.linspace(90, -90, 7), "longitude": np.arange(12) * 30.0}  # really 121 x 240
SETS = {"training": ("hindcast", 11, range(2017, 2020)), "test": ("forecast", 51, [2020])}
random = np.random.default_rng(0)
sea = xarray.DataArray(random.random((7, 12)) < 0.6, GRID)


def temperature(**axes):
    coordinates = axes | GRID
    values = random.normal(280, 15, [len(axis) for axis in coordinates.values()]).astype("f4")
    array = xarray.DataArray(values, coordinates, attrs={"units": "K"})
    return array.assign_coords(valid_time=array.forecast_time + array.lead_time)


def write(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    array.to_dataset(name="t2m").to_netcdf(path)


leads = (np.arange(47) * 86400).astype("timedelta64[s]")
for day in "02", "09":
    for folder, (name, members, years) in SETS.items():
        starts = np.array([f"{year}-01-{day}" for year in years], "datetime64[s]")
        forecasts = temperature(realization=np.arange(members), forecast_time=starts, lead_time=leads[1:])
        write(f"data/{folder}-input/0.3.0/netcdf/ecmwf-{name}-t2m-202001{day}.nc", forecasts)
        observed = temperature(lead_time=leads, forecast_time=starts).where(~sea)
        write(f"data/{folder}-output-reference/0.3.1/t2m-202001{day}.nc", observed)
