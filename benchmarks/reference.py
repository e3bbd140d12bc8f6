"""The reference workload, beside the script that gridshard replaces.

A Blosc-LZ4 array of 2 x 128 x 1280 x 2560 float32, chunked by frame, becomes 1,940 pairs of 160 x 160
patches in ZLIB shards, with fitted statistics. The two programs alternate, and both outputs are checked
against the input. The original needs TensorFlow and about 18 GB of memory; both need 6 GB of disk.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from timing import gridshard, measure, median

SHAPE = (2, 128, 1280, 2560)
PAIRS = (128 - 31) * 20
CONFIG = {
    "sources": {"s": {"files": "input.hdf5", "array": "data", "axes": ["channel", "time", "y", "x"]}},
    "datasets": {
        "d": {
            "kind": "pairs",
            "patch": [160, 160],
            "per_step": 20,
            "max_lag": 31,
            "latitude": [-60, 60],
            "shards": 2,
        }
    },
}
ORIGINAL = """
import sys
sys.path.insert(0, sys.argv[1])
from atmodist_data_tool import DataSampler
files = "input.hdf5", "original.{}.tfrecords"
sampler = DataSampler("rplearn", *files, (160, 160), 20, 31, (30, 150), n_files=2)
sampler.mean = sampler.std = sampler.mean_log1p = sampler.std_log1p = None
sampler.run()
"""


def write_input(path: Path) -> None:
    """Heavy-tailed noise at the magnitude of vorticity."""
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", SHAPE, "f4", chunks=(1, 1, *SHAPE[2:]), **hdf5plugin.Blosc("lz4"))
        for channel, step in np.ndindex(SHAPE[:2]):
            data[channel, step] = (
                np.sinh(random.standard_normal(SHAPE[2:], np.float32)) * 2e-5 * (channel + 1)
            )


def warm(path: Path) -> None:
    """Both programs find the input in the page cache, though the original's memory pushes it out."""
    with path.open("rb") as file:
        while file.read(2**24):
            pass


def check(shards: list[Path], folder: Path, tolerance: float) -> None:
    """Every record is there, and some of them hold the input's values under gridshard's constants."""
    import tensorflow as tf

    fitted = json.loads((folder / "results/datasets/d/normalization.json").read_text())["features"]["patch1"]
    mean, std, mean_log1p, std_log1p = (
        np.array([each[key] for each in fitted.values()])
        for key in ("mean", "std", "mean_log1p", "std_log1p")
    )
    count = 0
    with h5py.File(folder / "input.hdf5") as file:
        for count, raw in enumerate(tf.data.TFRecordDataset(list(map(str, shards)), "ZLIB"), 1):
            if count % 97:
                continue
            record = tf.train.Example.FromString(raw.numpy()).features.feature
            step = record["index"].int64_list.value[0] + record["label"].int64_list.value[0]
            row = round(record["lat_start"].float_list.value[0] / 180 * SHAPE[2])
            col = round(record["long_start"].float_list.value[0] / 360 * SHAPE[3])
            patch = file["data"][:, step, row : row + 160].take(range(col, col + 160), 2, mode="wrap")
            z = (patch.transpose(1, 2, 0) - mean) / std
            expected = (np.sign(z) * np.log1p(0.2 * np.abs(z)) - mean_log1p) / std_log1p
            found = np.frombuffer(record["patch2"].bytes_list.value[0], "<f4").reshape(160, 160, 2)
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    assert count == PAIRS, f"{count} records, not {PAIRS}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--originals", type=Path, help="the folder that holds atmodist_data_tool.py")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_input(folder / "input.hdf5")
        for _ in range(arguments.repeats):
            warm(folder / "input.hdf5")
            ours.append(gridshard(CONFIG, folder))
            if arguments.originals:
                command = [sys.executable, "-c", ORIGINAL, str(arguments.originals.resolve())]
                warm(folder / "input.hdf5")
                theirs.append(measure(command, folder))
        print(f"gridshard run         {median(ours)}", flush=True)
        check(sorted(folder.glob("results/datasets/d/*.tfrecords")), folder, 1e-5)
        if theirs:
            print(f"atmodist_data_tool.py {median(theirs)}")
            print(f"gridshard is {median(theirs).seconds / median(ours).seconds:.1f}x as fast", flush=True)
            # The original fits its constants in float32, so they agree with ours less closely.
            check(sorted(folder.glob("original.*.tfrecords")), folder, 2e-2)


if __name__ == "__main__":
    main()
