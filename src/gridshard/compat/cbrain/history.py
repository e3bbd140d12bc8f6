"""SPCAM history files, as (variable, level, lat, lon) arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gridshard.errors import GridshardError, about, unknown
from gridshard.sources.files.header import Array
from gridshard.sources.files.packing import read_packing, unpack
from gridshard.sources.formats import detect
from gridshard.sources.formats.netcdf import list_netcdf
from gridshard.sources.formats.netcdf3 import check_length
from gridshard.sources.stamp import stamp

_AXES = ("lev", "lat", "lon")


class History:
    def __init__(self, arrays: Sequence[Array], names: Sequence[str]) -> None:
        known = {array.path: array for array in arrays}
        for name in names:
            if name not in known:
                raise unknown("variable", name, known)
            if not set(known[name].dims) <= {"time", *_AXES}:
                raise GridshardError(
                    f"'{name}' has the dimensions {known[name].dims}, and only time, lev, lat and lon can be "
                    "read. Remove it from `input_names` or `output_names`."
                )
        self._arrays = [known[name] for name in names]
        self._packings = [read_packing(array.attrs, array.dtype, netcdf=True)[0] for array in self._arrays]
        sizes = {dim: size for array in arrays for dim, size in zip(array.dims, array.shape, strict=True)}
        if absent := {"time", "lat", "lon"} - set(sizes):
            raise GridshardError(
                f"the file has no dimension {absent.pop()}. Set `folderPath` to a folder of SPCAM history "
                "files."
            )
        layered = any("lev" in array.dims for array in self._arrays)
        self.steps, self.levels = sizes["time"], sizes.get("lev", 1)
        self.shape = self.levels if layered else 1, sizes["lat"], sizes["lon"]

    def fields(self, step: int, convert: Callable[[str, np.ndarray], np.ndarray]) -> np.ndarray:
        """Read one step as float32, NaN where missing.

        A variable is repeated along the axes that it lacks.
        """
        fields = np.empty((len(self._arrays), *self.shape), np.float32)
        for field, array, packing in zip(fields, self._arrays, self._packings, strict=True):
            raw = np.asarray(
                array.load(tuple(step if dim == "time" else slice(None) for dim in array.dims) or ...)
            )
            dims = [dim for dim in array.dims if dim != "time"]
            raw = raw.transpose([dims.index(dim) for dim in _AXES if dim in dims])
            values = unpack(raw[tuple(slice(None) if dim in dims else None for dim in _AXES)], packing)
            field[:] = convert(array.name, values)
        return fields


@contextmanager
def open_history(path: str, names: Sequence[str]) -> Iterator[History]:
    with about(path):
        if detect(path) == "netcdf3":
            check_length(stamp(path))
        with list_netcdf(path) as contents:
            yield History(contents.arrays, names)
