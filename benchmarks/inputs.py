"""What awkward archives cost: very many files, and chunks that run along time."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from timing import gridshard, measure

SHAPE = (2000, 256, 256)
CHUNKS = {"by frame": (1, 256, 256), "along time": (2000, 16, 16), "one chunk": SHAPE}
FULL_READ = "import h5py; h5py.File('input.h5')['data'][:]"


def many_files(folder: Path, count: int) -> None:
    (folder / "files").mkdir()
    with netCDF4.Dataset(folder / "first.nc", "w") as file:
        axes = {"time": [0.0], "lat": np.linspace(-90, 90, 37), "lon": np.arange(72) * 5.0}
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        file["time"].units = "hours since 2000-01-01"
        for name in "u", "v", "t":
            file.createVariable(name, "f4", tuple(axes))[:] = np.random.default_rng(0).random((1, 37, 72))
    for step in range(count):
        with h5py.File(shutil.copy(folder / "first.nc", folder / f"files/{step:05d}.nc"), "r+") as file:
            file["time"][0] = step
    config = {"sources": {"s": {"files": "files/*.nc"}}, "datasets": {"d": {"kind": "pairs", "max_lag": 2}}}
    print(f"Cataloguing {count:,} NetCDF 4 files")
    print(f"  the first time         {gridshard(config, folder, '--until', 'catalog')}")
    print(
        "  after a config change  "
        f"{gridshard(config | {'seed': 1}, folder, '--until', 'catalog', clean=False)}"
    )
    print(
        "  with nothing changed   "
        f"{gridshard(config | {'seed': 1}, folder, '--until', 'catalog', clean=False)}"
    )


def chunk_layouts(folder: Path) -> None:
    values = np.random.default_rng(0).standard_normal(SHAPE, np.float32).round(2)
    config = {
        "block_size": "128MB",
        "sources": {"s": {"files": "input.h5", "array": "data", "axes": ["time", "y", "x"]}},
        "datasets": {"d": {"kind": "pairs", "patch": [32, 32], "max_lag": 8}},
    }
    print(f"Pairs with fitted statistics from {values.nbytes / 1e6:.0f} MB of deflated HDF5, in five blocks")
    shards = set()
    for name, chunks in CHUNKS.items():
        with h5py.File(folder / "input.h5", "w") as file:
            file.create_dataset("data", data=values, chunks=chunks, compression="gzip", compression_opts=1)
        read, cost = measure([sys.executable, "-c", FULL_READ], folder), gridshard(config, folder)
        print(f"  {name:<22} {cost}  {cost.seconds / read.seconds:.1f}x one full read by h5py", flush=True)
        shards.add(
            b"".join(path.read_bytes() for path in sorted(folder.glob("results/datasets/d/*.tfrecords")))
        )
    assert len(shards) == 1, "the layouts gave different shards"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        many_files(Path(name), arguments.files)
        chunk_layouts(Path(name))
