"""An `xarray.Dataset` in the place of a file. It is read as lazily as it was opened."""

import weakref
from dataclasses import replace
from typing import Any

import cftime
import numpy as np
import xarray

from gridshard.config.source import Source
from gridshard.sources.calendars import EPOCH
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.conventions.times import unit_seconds
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.stamp import FileStamp

_BY_PATH: weakref.WeakValueDictionary[str, xarray.Dataset] = weakref.WeakValueDictionary()
_MOVED_TO_ENCODING = ("grid_mapping", "bounds", "cell_measures")


def path_of(dataset: xarray.Dataset) -> str:
    """Return a made-up path for a dataset. It is valid for as long as the caller keeps the dataset."""
    _BY_PATH[path := f"xarray.Dataset at {id(dataset):#x}"] = dataset
    return path


def scan(file: FileStamp, source: Source) -> Header:
    dataset = _BY_PATH[file.path]
    arrays = [_array(dataset, str(name)) for name in dataset.variables]
    header = read_cf(file, "xarray", Listing(arrays, dataset.attrs), source)
    encodings = dataset.encoding, *(variable.encoding for variable in dataset.variables.values())
    paths = {encoding["source"] for encoding in encodings if "source" in encoding}
    parts = tuple(FileStamp(str(path), 0, 0) for path in paths)  # so that no output replaces them
    variables = (
        replace(variable, stored=replace(variable.stored, parts=parts)) for variable in header.variables
    )
    return replace(header, variables=tuple(variables))


def _array(dataset: xarray.Dataset, name: str) -> Array:
    """Return a variable as an Array, with the attributes that it would have in a file."""
    variable = _as_numbers(dataset.variables[name])
    attrs = {key: variable.encoding[key] for key in _MOVED_TO_ENCODING if key in variable.encoding}
    attrs |= variable.attrs | _packing(variable)
    if name in dataset.data_vars:
        attrs["coordinates"] = " ".join(
            str(coordinate) for coordinate in dataset[name].coords if coordinate not in variable.dims
        )
    sizes = {dim: own[0] for dim, own in variable.chunksizes.items()} or variable.encoding.get(
        "preferred_chunks"
    )
    chunks = tuple(sizes.get(dim, 1) for dim in variable.dims) if sizes else None

    def load(index: Any) -> np.ndarray:
        return _values(variable[index])

    dtype = np.dtype("f8") if _packing(variable) else variable.dtype
    return Array(name, tuple(map(str, variable.dims)), variable.shape, dtype, attrs, load, chunks)


def _packing(variable: xarray.Variable) -> dict[str, float]:
    """Return the scale and offset with which to pack a variable again, or {} if there is no need.

    xarray unpacks the values, but not `flag_values` or the valid range. Those apply to the packed values.
    """
    has_packed_attributes = any(key.startswith(("valid_", "flag_values")) for key in variable.attrs)
    keys = ("scale_factor", "add_offset") if has_packed_attributes else ()
    return {key: variable.encoding[key] for key in keys if key in variable.encoding}


def _values(variable: xarray.Variable) -> np.ndarray:
    """Return a copy of the values, since missing cells are later marked in place."""
    values = np.array(_as_numbers(variable).to_numpy())
    if not (packing := _packing(variable)):
        return values
    packed = (values.astype("f8") - packing.get("add_offset", 0)) / packing.get("scale_factor", 1)
    return np.where(np.abs(packed - np.rint(packed)) < 0.01, np.rint(packed), packed)


def _as_numbers(variable: xarray.Variable) -> xarray.Variable:
    """Dates and durations as numbers, which is how a file has them."""
    if variable.dtype.kind == "m":
        units = variable.encoding.get("units", "seconds")  # its bounds stay numbers in these units
        numbers, attrs = variable.data / np.timedelta64(1, "s") / (unit_seconds(units) or 1), {"units": units}
    elif variable.dtype.kind == "M":
        numbers = (variable.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        attrs = {"units": EPOCH, "calendar": "proleptic_gregorian"}
    elif variable.dtype == object and isinstance(first := variable.to_numpy().flat[0], cftime.datetime):
        numbers = cftime.date2num(variable.to_numpy(), EPOCH, first.calendar)
        attrs = {"units": EPOCH, "calendar": first.calendar}
    else:
        return variable
    kept = {key: variable.encoding[key] for key in _MOVED_TO_ENCODING if key in variable.encoding}
    return xarray.Variable(variable.dims, numbers, variable.attrs | attrs, kept)


class _File:
    def __init__(self, path: str) -> None:
        self._dataset = _BY_PATH[path]

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        return _values(self._dataset.variables[stored.path][box])

    def close(self) -> None:
        """Do nothing: the caller closes the dataset."""


open_file = _File
