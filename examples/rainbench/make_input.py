"""Write synthetic noise in RainBench's raw layout: a week on each side of New Year 2018."""

from pathlib import Path

import numpy as np
import xarray

GRID = {"lat": np.linspace(-78.75, 78.75, 8), "lon": np.arange(16) * 22.5}  # really 32 x 64
random = np.random.default_rng(0)


def field(mean, std, **axes):
    coordinates = axes | GRID
    values = random.normal(mean, std, [len(axis) for axis in coordinates.values()])
    return xarray.DataArray(values.astype("f4"), coordinates)


def write(path, **variables):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    xarray.Dataset(variables).to_netcdf(path)


for year, first in (2017, "2017-12-25"), (2018, "2018-01-01"):
    hours = np.datetime64(first, "s") + np.arange(7 * 24) * 3600
    write(f"data/era5/2m_temperature_{year}_5.625deg.nc", t2m=field(279, 21, time=hours))
    write(
        f"data/era5/temperature_{year}_5.625deg.nc", t=field(250, 15, time=hours, level=[300, 500, 700, 850])
    )
    write(f"data/simsat/sat{year}.nc", clbt=field(260, 20, time=hours[::3], channel=[0, 1, 2]))
    for day in hours.reshape(7, 24):
        rain = field(-0.5, 1, time=day).clip(0) ** 2
        write(f"data/imerg/imerg{day[0].item():%Y%m%d}.nc", precipitationcal=rain)
write("data/constants_5.625deg.nc", lsm=(field(0, 1) > 0.5).astype("f4"), orography=field(0, 900).clip(0))
