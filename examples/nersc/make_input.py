"""Write synthetic noise in FourCastNet's layout: an HDF5 file a year, without coordinates."""

from pathlib import Path

import h5py
import numpy as np

STEPS = {"train/1979": 20, "train/1980": 24, "valid/2016": 24, "test/2018": 20}  # really 1,460 or 1,464
MEAN, STD = np.array([[0, 0, 278, 96_000], [5, 4, 21, 9_000]])[:, :, None, None]

random = np.random.default_rng(0)
for name, steps in STEPS.items():
    path = Path(f"data/{name}.h5")
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["fields"] = random.normal(MEAN, STD, (steps, 4, 19, 36)).astype("f4")  # really 21 x 721 x 1440
