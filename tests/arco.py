"""A look-alike of ARCO-ERA5: 270 variables, an hourly axis from 1900 to 2050, and few steps written."""

import json
from pathlib import Path

import numcodecs
import numpy as np

LEVELS = [
    1,
    2,
    3,
    5,
    7,
    10,
    20,
    30,
    50,
    70,
    *range(100, 250, 25),
    *range(250, 750, 50),
    *range(750, 1001, 25),
]
STEPS = 1_323_648
_BLOSC = numcodecs.Blosc("lz4", 5, 1)


def hours(date):
    return int((np.datetime64(date, "h") - np.datetime64("1900", "h")).astype(int))


class Arco:
    """`2m_temperature` and `geopotential` can be written. The other variables have only their metadata."""

    def __init__(self, folder, shape=(7, 12), variables=270):
        self.folder, self.shape, self.documents = Path(folder), shape, {}
        self.document(".zgroup", {"zarr_format": 2})
        axes = {
            "time": (
                np.arange(STEPS),
                67_706,
                {"units": "hours since 1900-01-01 00:00:00", "calendar": "proleptic_gregorian"},
            ),
            "level": (np.array(LEVELS), 37, {"units": "Hectopascal(hPa)"}),
            "latitude": (np.linspace(90, -90, shape[0], dtype="f4"), shape[0], {"units": "degrees_north"}),
            "longitude": (
                np.arange(shape[1], dtype="f4") * 360 / shape[1],
                shape[1],
                {"units": "degrees_east"},
            ),
        }
        for name, (values, side, attributes) in axes.items():
            self.array(name, [name], values.shape, [side], values.dtype.str, attributes)
            for n, start in enumerate(range(0, len(values), side)):
                self.chunk(f"{name}/{n}", np.resize(values[start : start + side], side))
        units = {"2m_temperature": "K", "geopotential": "m**2 s**-2"}
        for n, name in enumerate([*units, *(f"other_{n}" for n in range(variables - 2))]):
            dims = [dim for dim in axes if dim != "level" or n % 25 == 1]
            size = [len(axes[dim][0]) for dim in dims]
            self.array(name, dims, size, [1, *size[1:]], "<f4", {"units": units.get(name, "1")})
        self.update(
            valid_time_start="1940-01-01",
            valid_time_stop="2025-04-30",
            valid_time_stop_era5t="2025-07-23",
            last_updated="2025-07-29 01:45:36+00:00",
        )

    def array(self, name, dims, shape, chunks, dtype, attributes):
        stored = {"shape": shape, "chunks": chunks, "dtype": dtype, "compressor": _BLOSC.get_config()}
        stored |= {
            "fill_value": "NaN" if "f" in dtype else None,
            "filters": None,
            "order": "C",
            "zarr_format": 2,
        }
        self.document(f"{name}/.zarray", stored)
        self.document(f"{name}/.zattrs", {"_ARRAY_DIMENSIONS": dims, **attributes})

    def document(self, key, content):
        self.documents[key] = content
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_text(json.dumps(content))

    def chunk(self, key, values):
        (self.folder / key).write_bytes(_BLOSC.encode(np.ascontiguousarray(values)))

    def update(self, **attributes):
        """Set some of the store's attributes, and consolidate."""
        self.document(".zattrs", self.documents.get(".zattrs", {}) | attributes)
        consolidated = {"metadata": self.documents, "zarr_consolidated_format": 1}
        (self.folder / ".zmetadata").write_text(json.dumps(consolidated))

    def values(self, name, hour, version=0):
        shape = (37, *self.shape) if name == "geopotential" else self.shape
        noise = np.random.default_rng([hour, version, len(shape)]).random(shape, "f4")
        return 280 + noise if len(shape) == 2 else 100 * noise + np.float32(LEVELS)[::-1, None, None] * 50

    def write(self, steps, version=0, names=("2m_temperature", "geopotential")):
        for hour in steps:
            for name in names:
                self.chunk(self.key(name, hour), self.values(name, hour, version))

    def key(self, name, hour):
        return f"{name}/{hour}" + ".0" * (3 if name == "geopotential" else 2)
