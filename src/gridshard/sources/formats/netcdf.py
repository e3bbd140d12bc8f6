"""Listing a NetCDF file of either version, through netCDF4."""

import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import netCDF4
import numpy as np

from gridshard.sources.files.header import Array, Listing, stated_dimensions

# The netCDF C library is not thread-safe, even across files.
LOCK = threading.RLock()


@contextmanager
def list_netcdf(path: str) -> Iterator[Listing]:
    with LOCK, _open(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        yield Listing(list(_arrays(file)), _attributes(file))


def _open(path: str) -> netCDF4.Dataset:
    try:
        return netCDF4.Dataset(path)
    except OSError:
        # If the program loaded netCDF4 before gridshard, HDF5's file locking is still on. Opening the file
        # from memory takes no lock.
        with open(path, "rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return netCDF4.Dataset("mapped", memory=content)


def _arrays(group: Any) -> Iterator[Array]:
    for name, variable in group.variables.items():
        attrs, chunks = _attributes(variable), variable.chunking()
        dims = stated_dimensions(variable.dimensions, attrs)
        plain = isinstance(variable.datatype, np.dtype | netCDF4.EnumType)
        dtype = variable.dtype if plain else np.dtype(object)
        path = f"{group.path}/{name}".lstrip("/")
        chunks = tuple(chunks) if isinstance(chunks, list) else None
        yield Array(path, dims, variable.shape, dtype, attrs, variable.__getitem__, chunks)
    for child in group.groups.values():
        yield from _arrays(child)


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for name in owner.ncattrs():
        try:
            attrs[name] = owner.getncattr(name)
        except (KeyError, AttributeError):  # its type is unknown to netCDF, so it is no CF attribute
            continue
    return attrs
