"""Decoding every chunk once and deflating a dataset's worth of records, on all cores, and nothing else."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import h5py
import numpy as np
from isal import isal_zlib

import gridshard
from gridshard.sources.formats.chunks import ChunkDecoder
from gridshard.threads import usable_cores

array, data = h5py.File(sys.argv[1], rdcc_nbytes=0)["data"], gridshard.open(f"{sys.argv[2]}/datasets/d")
records = [data[n]["patch1"].tobytes() + data[n]["patch2"].tobytes() for n in range(32)]
cores = usable_cores()


def work(share):
    chunks, frame = ChunkDecoder.of(array), np.empty(array.chunks, np.float32)
    for channel, step in list(product(*map(range, array.shape[:2])))[share::cores]:
        chunks.read(
            (slice(channel, channel + 1), slice(step, step + 1), *map(slice, (0, 0), array.shape[2:])), frame
        )
    for n in range(share, len(data), cores):
        isal_zlib.compress(records[n % len(records)], 1)


start = time.perf_counter()
with ThreadPoolExecutor(cores) as pool:
    list(pool.map(work, range(cores)))
print(json.dumps({"seconds": time.perf_counter() - start}))
