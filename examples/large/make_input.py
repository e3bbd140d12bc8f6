"""Write the headers of a 1.5 TB archive: twenty years of two 1280 x 2560 fields, three-hourly.

They hold no values.
"""

import calendar
from pathlib import Path

import h5py

Path("data").mkdir(exist_ok=True)
for year in range(1979, 1999):
    with h5py.File(f"data/era5_{year}.h5", "w") as file:
        steps = 8 * (365 + calendar.isleap(year))
        file.create_dataset("data", (2, steps, 1280, 2560), "f4", chunks=(1, 1, 1280, 2560))
