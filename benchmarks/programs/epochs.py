"""Timing a loader's epochs. Its imports and its set-up are left out, which flatters the larger library."""

import json
import time

import numpy as np


def report(epoch, count, summarized):
    """`epoch(n)` yields batches. A first, untimed one is summed up, for comparing two loaders."""
    samples = total = 0
    for batch in epoch(0):
        values = np.asarray(summarized(batch))
        samples, total = samples + len(values), total + float(np.abs(values).sum(dtype=np.float64))
    start = time.perf_counter()
    for n in range(1, count + 1):
        for _ in epoch(n):
            pass
    print(json.dumps({"seconds": time.perf_counter() - start, "samples": samples, "total": total}))
