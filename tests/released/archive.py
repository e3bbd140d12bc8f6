"""The input of the committed datasets. Run in this folder, it builds them in the current format.

A folder that a release has written is never made again: a new format gets a new one beside it.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

STEPS, ROWS, COLS = 6, 4, 6
PATCH = {"patch": [2, 4], "shards": 2}
KINDS = {
    "pairs": {"kind": "pairs", "source": "air", "max_lag": 2, **PATCH},
    "superres": {"kind": "superres", "source": "air", "factor": 2, "compression": "gzip", **PATCH},
    "windows": {
        "kind": "windows",
        "fields": {
            "x": {"source": "air", "offsets": [-1, 0]},
            "y": {"source": "holed", "offsets": [0, 1], "reduce": "sum"},
        },
    },
    "columns": {
        "kind": "columns",
        "source": "air",
        "inputs": ["t", "lat"],
        "targets": ["t"],
        "compression": "none",
    },
    "ensemble": {"kind": "ensemble", "source": "forecast", "truth": "holed", "members": "all"},
}
COMPUTED = {
    "coarse": {"source": "air", "transforms": [{"coarsen": 2}]},
    "anomaly": {"source": "air", "transforms": ["anomaly", {"derive": {"sum": "t_500 + t_850"}}]},
    "regridded": {"source": "air", "transforms": [{"regrid": {"to": "coarse", "method": "conservative"}}]},
}
NEW_SAMPLES = {
    "nested": {
        "kind": "windows",
        "fields": {"x": {"source": "coarse"}, "y": {"source": "air", "offsets": [1], "difference": 1}},
        "patch": [1, 2],
        "per_step": 3,
        "importance": {"field": "x", "channel": "t_500", "scale": 50, "multiplier": 1, "floor": 0.1},
    },
    "computed": {"kind": "windows", "fields": {"x": {"source": "anomaly"}, "y": {"source": "regridded"}}},
}


def field(*shape):
    """Small whole numbers, which every machine computes alike."""
    return (np.arange(np.prod(shape)).reshape(shape) ** 2 % 97).astype("f4")


AIR, HOLED, FORECAST = field(STEPS, 2, ROWS, COLS), field(STEPS, ROWS, COLS), field(3, 2, 2, ROWS, COLS)
HOLED[2, 1, 1] = np.nan


def write_sources():
    from support import write

    members, leads = {"standard_name": "realization"}, {"standard_name": "forecast_period", "units": "hours"}
    write("air.nc", {"t": AIR}, extra={"level": ([500, 850], {"units": "hPa"})})
    write("holed.nc", {"r": HOLED})
    write("forecast.nc", {"r": FORECAST}, extra={"number": ([0, 1], members), "step": ([6, 12], leads)})
    sources = {name: {"files": f"{name}.nc"} for name in ("air", "holed", "forecast")}
    sources["holed"]["missing"] = "fill"
    return sources


def in_both_formats(datasets):
    return datasets | {
        f"{name}-memmap": {key: each[key] for key in each if key not in ("shards", "compression")}
        | {"format": "memmap"}
        for name, each in datasets.items()
    }


def make() -> None:
    """Format 1 has `in_both_formats(KINDS)`. This makes the forms that are new in format 2."""
    sys.path.append(str(Path(__file__).parent.parent))
    from support import build

    import gridshard

    target = Path(__file__).parent.resolve() / "format-2"
    target.mkdir()
    halved = {name: each | {"precision": 16} for name, each in KINDS.items() if name != "ensemble"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        build({"sources": write_sources() | COMPUTED, "datasets": in_both_formats(halved | NEW_SAMPLES)})
        for name in "datasets", "sources":
            shutil.copytree(f"results/{name}", target / name)
        gridshard.open("results/datasets/computed").save_preprocessor(target / "computed.gridshard")


if __name__ == "__main__":
    make()
