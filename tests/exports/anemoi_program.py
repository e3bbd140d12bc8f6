"""Runs in anemoi-datasets' environment. It builds theirs.zarr from recipe.yaml, and reads some stores."""

import pickle
import sys
from pathlib import Path

import zarr
from anemoi.datasets import open_dataset
from anemoi.datasets.__main__ import main

KEYS = "level", "is_pressure_level", "is_surface_level", "time_processing", "period", "is_constant_in_time"


def command(*arguments):
    sys.argv = ["anemoi-datasets", *arguments]
    try:
        main()
    except SystemExit as end:
        assert not end.code


def seen(path):
    data = open_dataset(path)
    data.metadata()  # a checkpoint holds it
    command("inspect", path)
    variables = data.typed_variables
    return {
        "variables": {name: [getattr(variables[name], key) for key in KEYS] for name in data.variables},
        "values": zarr.open(path, "r")["data"][:].tolist(),
        "last": data[len(data) - 1].tolist(),
        "missing": sorted(data.missing),
        "constants": data.constant_fields,
        "statistics": {name: own.tolist() for name, own in data.statistics.items()},
        "tendencies": {name: own.tolist() for name, own in data.statistics_tendencies().items()},
        **{key: getattr(data, key) for key in ("frequency", "field_shape", "resolution")},
        **{key: getattr(data, key).tolist() for key in ("dates", "latitudes", "longitudes")},
    }


paths = sys.argv[1:]
command("create", "recipe.yaml", "theirs.zarr")
Path("seen.pickle").write_bytes(pickle.dumps(list(map(seen, paths))))
