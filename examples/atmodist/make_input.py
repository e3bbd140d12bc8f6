"""Write synthetic noise in AtmoDist's layout: a virtual dataset a split, over Blosc files."""

from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

STEPS, GRID = 24, (64, 128)  # really 2,920 a year, and 1280 x 2560

random = np.random.default_rng(0)
Path("data").mkdir(exist_ok=True)
for name, years in {"ds_train_1979_1998": (1979, 1980, 1981), "ds_eval_2000_2005": (2000, 2001)}.items():
    layout = h5py.VirtualLayout((2, STEPS * len(years), *GRID), "f4")
    for n, year in enumerate(years):
        values = 3e-5 * np.sinh(random.standard_normal((2, STEPS, *GRID), np.float32))
        with h5py.File(f"data/{year}.hdf5", "w") as file:
            file.create_dataset("data", data=values, chunks=(1, 1, *GRID), **hdf5plugin.Blosc())
        layout[:, n * STEPS : (n + 1) * STEPS] = h5py.VirtualSource(f"{year}.hdf5", "data", values.shape)
    with h5py.File(f"data/{name}.hdf5", "w") as file:
        file.create_virtual_dataset("data", layout)
