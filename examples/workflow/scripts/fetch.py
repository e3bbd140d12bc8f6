"""Write a year of made-up daily temperatures. A real workflow would download them here."""

import numpy as np
import xarray

year = int(snakemake.wildcards.year)
days = np.arange(f"{year}-01-01", f"{year + 1}-01-01", dtype="datetime64[D]")
latitude, longitude = np.linspace(75, -75, 16), np.arange(32) * 11.25

# A wave that travels eastward, and some noise.
phase = np.radians(3 * longitude) - 0.7 * days.astype(int)[:, None, None]
noise = np.random.default_rng(year).normal(0, 0.5, (len(days), 16, 32))
values = 280 + 8 * np.cos(np.radians(latitude))[:, None] * np.sin(phase) + noise

xarray.Dataset(
    {"t2m": (("time", "latitude", "longitude"), values.astype("f4"), {"units": "K"})},
    {"time": days.astype("datetime64[s]"), "latitude": latitude, "longitude": longitude},
).to_netcdf(snakemake.output.year)
