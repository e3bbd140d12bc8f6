"""Write a synthetic ensemble on a grid, and observations at stations that it misses by their height."""

from pathlib import Path

import numpy as np
import pandas
import xarray

random = np.random.default_rng(0)
DAYS = pandas.date_range("2020-01-01", "2021-03-31")
LATITUDE, LONGITUDE = np.arange(55.0, 44, -1), np.arange(5.0, 16)
WEATHER = 9 - 8 * np.cos(2 * np.pi * np.arange(len(DAYS) + 2) / 365) + 3 * random.normal(size=len(DAYS) + 2)


def celsius(day, latitude):
    return WEATHER[day] - 0.5 * (latitude - 50)


Path("data").mkdir(exist_ok=True)
valid = np.arange(len(DAYS))[:, None, None, None, None] + np.array([1, 2])[:, None, None]
shape = len(DAYS), 10, 2, len(LATITUDE), len(LONGITUDE)
t2m = 273.15 + celsius(valid, LATITUDE[:, None]) + random.normal(size=shape)
coordinates = {
    "time": ("time", DAYS, {"standard_name": "forecast_reference_time"}),
    "number": np.arange(10),
    "step": ("step", [24, 48], {"standard_name": "forecast_period", "units": "hours"}),
    "latitude": ("latitude", LATITUDE, {"units": "degrees_north"}),
    "longitude": ("longitude", LONGITUDE, {"units": "degrees_east"}),
}
variable = list(coordinates), t2m.astype("f4"), {"units": "K"}
xarray.Dataset({"t2m": variable}, coordinates).to_netcdf("data/ensemble.nc")

stations = []
for number in range(12):
    latitude, longitude, height = random.uniform([46, 6, 0], [54, 14, 1200]).round(2)
    observed = celsius(np.arange(len(DAYS)), latitude) - 0.0065 * height + 0.3 * random.normal(size=len(DAYS))
    rows = {"Date": DAYS, "Station": f"{7 * number:03}", "Lat": latitude, "Lon": longitude}
    stations.append(pandas.DataFrame(rows | {"t2m": observed.round(1)}).sample(frac=0.9, random_state=number))
with open("data/observations.csv", "w", encoding="utf-8-sig", newline="") as file:
    file.write("Temperature at midnight UTC\n\nDate;Station;Lat;Lon;t2m\n;;;;degC\n")
    pandas.concat(stations).to_csv(
        file, sep=";", decimal=",", date_format="%d.%m.%Y", header=False, index=False
    )
