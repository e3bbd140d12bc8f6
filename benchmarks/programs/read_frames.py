"""One epoch of whole frames at three steps, normalized. `copy` only copies them, into one array."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

reader, cores = sys.argv[1], int(sys.argv[2])
if reader == "gridshard":
    import gridshard

    batches = gridshard.open("results/datasets/d").batches(1)
    samples = (batch["x"][0] for batch in batches)
elif reader == "anemoi":
    from anemoi.datasets import open_dataset

    data = open_dataset("results/exports/cube.zarr")
    mean, std = (data.statistics[key].astype("f4")[:, None, None] for key in ("mean", "stdev"))

    def normalized(first):
        values = data[first : first + 3]
        values -= mean
        values /= std
        return values

    def in_turns(pool):
        for first in range(0, len(data) - 2, cores):
            yield from pool.map(normalized, range(first, min(first + cores, len(data) - 2)))

    samples = in_turns(ThreadPoolExecutor(cores))
else:
    import glob

    steps = [
        step for path in glob.glob("results/sources/s/store/*[0-9a-f].npy") for step in np.load(path, "r")
    ]
    out, pool = np.ones((3, *steps[0].shape), "f4"), ThreadPoolExecutor(cores)
    [step.max() for step in steps]  # maps every page

    def copied(first):
        places = np.ndindex(3, steps[0].shape[1])
        list(pool.map(lambda at: np.copyto(out[at[0], 0, at[1]], steps[first + at[0]][0, at[1]]), places))
        return out

    samples = map(copied, range(len(steps) - 2))

times, total = [time.perf_counter()], 0.0
for sample in samples:
    total += float(np.abs(sample.reshape(-1)[:1000]).sum())
    times.append(time.perf_counter())
# By the fourth sample, a loader has all the memory that it needs from the system.
seconds = {"seconds": times[-1] - times[0], "later_seconds": times[-1] - times[4]}
print(json.dumps(seconds | {"samples": len(times) - 1, "total": total}))
