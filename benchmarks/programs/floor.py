"""Decoding every chunk once and deflating a dataset's worth of records, on all cores, and nothing else.

It calls the codecs' libraries on whole chunks and records, so the floor stays put as gridshard changes.
"""

import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import h5py
import imagecodecs
import numpy as np
from h5py._objects import phil
from isal import isal_zlib

import gridshard
from gridshard.sources.formats.chunks import unshuffle
from gridshard.threads import usable_cores

array, data = h5py.File(sys.argv[1], rdcc_nbytes=0)["data"], gridshard.open(f"{sys.argv[2]}/datasets/d")
records = [data[n]["patch1"].tobytes() + data[n]["patch2"].tobytes() for n in range(32)]
cores, is_deflated = usable_cores(), array.compression == "gzip"


def work(share):
    size = 4 * math.prod(array.chunks)
    room, planes, frame = np.empty(2 * size, np.uint8), *np.empty((2, size), np.uint8)
    for channel, step in list(product(*map(range, array.shape[:2])))[share::cores]:
        with phil:  # HDF5 is not thread-safe
            _, chunk = array.id.read_direct_chunk((channel, step, 0, 0), out=room)
        if is_deflated:
            imagecodecs.deflate_decode(chunk, out=planes)
            unshuffle(planes, frame, 4)
        else:
            imagecodecs.blosc_decode(chunk, out=frame, numthreads=1)
    for n in range(share, len(data), cores):
        isal_zlib.compress(records[n % len(records)], 1)


start = time.perf_counter()
with ThreadPoolExecutor(cores) as pool:
    list(pool.map(work, range(cores)))
print(json.dumps({"seconds": time.perf_counter() - start}))
