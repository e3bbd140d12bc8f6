"""`open_mfdataset` to a 16-bit array with its mean and std, with the options that xarray's manual advises."""

import json
import sys

import dask
import numpy as np
import xarray

quick = {
    "combine": "nested",
    "concat_dim": "time",
    "coords": "minimal",
    "compat": "override",
    "join": "override",
}
rain = xarray.open_mfdataset(sys.argv[1], data_vars="minimal", **quick).c0
store = np.lib.format.open_memmap("xarray.npy", "w+", "f2", rain.shape)
_, mean, std = dask.compute(
    rain.data.astype("f2").store(store, lock=False, compute=False), rain.mean(), rain.std()
)
print(json.dumps({"mean": float(mean), "std": float(std)}))
