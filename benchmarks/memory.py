"""A job's memory follows a window's span, and not the archive's length.

Each case is built at two lengths, as one block and with fitted statistics. Needs 16 GB of disk.
"""

import tempfile
from pathlib import Path

import h5py
import numpy as np
from timing import gridshard

CASES = {  # (steps, channel, y, x), and the dataset
    "(t, t + 1) of 20 x 720 x 1440": (
        (5, 20, 720, 1440),
        {"fields": {"x": {}, "y": {"offsets": [1]}}, "format": "memmap"},
    ),
    "the same, as TFRecords": ((4, 20, 720, 1440), {"fields": {"x": {}, "y": {"offsets": [1]}}}),
    "five-day lead, hourly 4 x 128 x 256": (
        (300, 4, 128, 256),
        {
            "fields": {
                "x": {"offsets": ["-12h", "-6h", "0h"]},
                "y": {
                    "channels": ["c0"],
                    "offsets": [f"{hour}h" for hour in range(115, 121)],
                    "reduce": "sum",
                },
            },
            "every": "3h",
        },
    ),
}
SOURCE = {
    "files": "input.h5",
    "array": "data",
    "axes": ["time", "channel", "y", "x"],
    "start": 2000,
    "step": "1h",
}


def main() -> None:
    for name, ((steps, *frame), dataset) in CASES.items():
        config = {
            "block_size": "100GB",
            "sources": {"s": SOURCE},
            "datasets": {"d": {"kind": "windows"} | dataset},
        }
        values, costs = np.random.default_rng(0).standard_normal(frame, np.float32), []
        for length in steps, 10 * steps:
            with tempfile.TemporaryDirectory() as folder:
                with h5py.File(Path(folder, "input.h5"), "w") as file:
                    data = file.create_dataset("data", (length, *frame), "f4")
                    for step in range(length):
                        data[step] = values + step % 7
                costs.append(gridshard(config, Path(folder)))
        print(name)
        print(f"  {steps:>5} steps {costs[0]}\n  {10 * steps:>5} steps {costs[1]}")
        print(f"  {costs[1].megabytes / costs[0].megabytes:.2f}x the memory", flush=True)


if __name__ == "__main__":
    main()
