"""Tiles of NetCDF files, in random order, z-scored and stacked into batches of 32."""

import json
import sys
from pathlib import Path

import numpy as np
import xarray
import xbatcher
from epochs import report

path, side, count = sys.argv[1:]
moments = json.loads(Path("results/sources/s/moments.json").read_text())["channels"].values()
mean, std = (np.float32([moment[key] for moment in moments])[:, None, None] for key in ("mean", "std"))
# Lazily and without dask, the fastest way that serves an archive larger than memory.
tiles = xbatcher.BatchGenerator(
    xarray.open_dataset(path), {"time": 1, "latitude": int(side), "longitude": int(side)}
)


def sample(n):
    return np.concatenate([variable.values for variable in tiles[n].values()])


def epoch(seed):
    order = np.random.default_rng(seed).permutation(len(tiles)).tolist()
    for start in range(0, len(order), 32):
        yield (np.stack([sample(n) for n in order[start : start + 32]]) - mean) / std


report(epoch, int(count), lambda batch: batch)
