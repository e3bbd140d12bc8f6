"""RMSE, ACC and the fair CRPS by the package `scores`, with xarray and dask, a start to a chunk."""

import json
import sys

import dask
import numpy as np
import scores
import xarray

forecast = xarray.open_dataset(
    sys.argv[1], chunks={"time": 1, "step": 1, "number": -1}, decode_timedelta=True
).t
truth = xarray.open_dataset(sys.argv[2], chunks={"time": 1}).t
climate = truth.mean("time")
observed = truth.rename(time="valid").sel(valid=forecast.time + forecast.step)
area, mean = np.cos(np.radians(truth.lat)), forecast.mean("number")
keys = {"preserve_dims": ["step"], "weights": area}


def over_map(values):
    return values.weighted(area).mean(["lat", "lon"])


ours, theirs = mean - climate, observed - climate
found = {
    "rmse": scores.continuous.rmse(mean, observed, **keys),
    "acc": (over_map(ours * theirs) / np.sqrt(over_map(ours**2) * over_map(theirs**2))).mean("time"),
    "crps": scores.probability.crps_for_ensemble(forecast, observed, "number", method="fair", **keys),
}
print(json.dumps({name: values.values.tolist() for name, values in dask.compute(found)[0].items()}))
