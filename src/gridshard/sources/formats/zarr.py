"""Zarr 2 and 3, with dimensions named as xarray names them."""

import base64
import json
import re
import struct
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import zarr

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath
from gridshard.remote.urls import is_url
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Variable
from gridshard.sources.formats import Box
from gridshard.sources.formats.remote_zarr import open_array
from gridshard.sources.remote_stores import Nodes, read_nodes, root_documents
from gridshard.sources.stamp import FileStamp

_BASE64_DOUBLE = re.compile(r"[\w+/]{11}=")  # xarray's way in Zarr 3; NCZarr writes words such as NaN
_FILL_IS_A_VALUE = (
    "its Zarr 3 fill value, {:g}, is read as a value, as xarray does. "
    "If it marks missing cells, list it in `fill_values`."
)


def scan(file: FileStamp, source: Source) -> Header:
    nodes = _remote_nodes(file.path)
    header = (read_bare if source.array else read_cf)(file, "zarr", _listing(file.path, nodes), source)
    if not nodes:
        return header

    def with_metadata(variable: Variable) -> Variable:
        text = json.dumps(nodes[variable.stored.path] | {"attributes": {}})
        return replace(variable, stored=replace(variable.stored, zarr_metadata=text))

    return replace(header, variables=tuple(map(with_metadata, header.variables)))


def listing(path: str) -> Listing:
    return _listing(path, _remote_nodes(path))


def list_arrays(path: str) -> list[Array]:
    return listing(path).arrays


def _remote_nodes(path: str) -> Nodes:
    return read_nodes(store := RemotePath.of(path), root_documents(store)) if is_url(path) else {}


def _listing(path: str, nodes: Nodes) -> Listing:
    if nodes:
        names = sorted(name for name, node in nodes.items() if "shape" in node)
        arrays = [_array(name, open_array(path, name, nodes[name])) for name in names]
        return Listing(arrays, nodes.get("", {}).get("attributes", {}))
    root = _open(path)
    if isinstance(root, zarr.Array):
        return Listing([_array("", root)], dict(root.attrs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stray files in the folder
        members = sorted(root.members(max_depth=None), key=lambda member: member[0])
    return Listing(
        [_array(name, each) for name, each in members if isinstance(each, zarr.Array)], dict(root.attrs)
    )


class _Folder(zarr.storage.LocalStore):  # type: ignore[misc]
    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        """zarr would take a shard whose writing was cut off for an absent one."""
        if (content := await super().get(key, *arguments, **options)) is not None and not len(content):
            raise GridshardError(f"{self.root / key} is empty. Write the store again.")
        return content


def _open(path: str) -> Any:
    # Consolidated metadata is a copy, and goes stale when a store is appended to.
    store = _Folder(path, read_only=True)
    try:
        return zarr.open_group(store, mode="r", use_consolidated=False)
    except (ValueError, FileNotFoundError):
        return zarr.open_array(store, mode="r")


def _array(path: str, array: Any) -> Array:
    attrs = dict(array.attrs)
    dims = attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    stated = attrs.get("_FillValue")
    if isinstance(stated, str) and array.dtype.kind == "f" and _BASE64_DOUBLE.fullmatch(stated):
        attrs["_FillValue"] = struct.unpack("<d", base64.b64decode(stated))[0]
    fill, notes = array.fill_value, []
    if array.dtype.kind in "iuf" and fill is not None and "_FillValue" not in attrs:
        by_xarray = "_ARRAY_DIMENSIONS" in attrs
        if array.metadata.zarr_format == 3:  # its fill value is only what absent chunks hold
            notes += [_FILL_IS_A_VALUE.format(fill)] if fill != 0 and np.isfinite(fill) else []
        # In Zarr 2, xarray stores `_FillValue` as the fill value. But the default is 0, and a dry day is not
        # a missing one.
        elif fill != 0 or (by_xarray and "scale_factor" in attrs):
            attrs["_FillValue"] = fill
        elif by_xarray:
            notes.append(
                "its fill value is 0, Zarr's default. Zeros are read as values, where xarray would mask them."
            )
    dims = tuple(map(str, dims or (f"dim_{n}" for n in range(array.ndim))))
    return Array(
        path, dims, array.shape, array.dtype, attrs, array.__getitem__, array.chunks or None, tuple(notes)
    )


class _File:
    def __init__(self, path: str) -> None:
        self._root = None if is_url(path) else _open(path)
        self._arrays: dict[str, Any] = {} if self._root is None else {"": self._root}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.path not in self._arrays:
            self._arrays[stored.path] = (
                open_array(stored.file.path, stored.path, json.loads(stored.zarr_metadata))
                if self._root is None
                else self._root[stored.path]
            )
        return self._arrays[stored.path][box]

    def close(self) -> None:
        self._arrays.clear()


open_file = _File
