"""Each variable's mean and std with xarray and dask, from a Zarr store at a URL."""

import json
import sys

import dask
import xarray

# zarr fetches the chunks of one task at once.
data = xarray.open_zarr(sys.argv[1], chunks={"time": int(sys.argv[2])}, zarr_format=2, consolidated=True)
mean, std = dask.compute(data.mean(dtype="f8"), data.std(dtype="f8"))
print(json.dumps({name: float(value) for name, value in std.items()}))
