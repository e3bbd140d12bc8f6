"""h5py reading every array of each file, on all cores."""

import glob
import sys
from multiprocessing import Pool

import h5py

from gridshard.threads import usable_cores


def cells(path):
    with h5py.File(path) as file:
        return sum(array[()].size for array in file.values())


with Pool(usable_cores()) as pool:
    print(sum(pool.map(cells, glob.glob(sys.argv[1]))))
