"""Means and standard deviations in one pass, in chunks of whole frames near dask's advised 100 MB."""

import json
import sys

import dask
import xarray

data = xarray.open_dataset(sys.argv[1], chunks={"time": 8})
means, stds = dask.compute(data.mean(), data.std())
print(json.dumps({name: {"mean": float(means[name]), "std": float(stds[name])} for name in data}))
