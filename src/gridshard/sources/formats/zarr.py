"""Zarr 2 and 3, with dimensions named as xarray names them."""

import base64
import json
import re
import struct
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from gridshard.config.source import Source
from gridshard.remote.urls import is_url
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.conventions.valid_period import within_valid_period
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Variable
from gridshard.sources.formats import Box
from gridshard.sources.formats.remote_zarr import open_array
from gridshard.sources.formats.zarr_chunks import ChunkCheck
from gridshard.sources.remote_stores import Nodes, StoreMetadata
from gridshard.sources.stamp import FileStamp

_BASE64_DOUBLE = re.compile(r"[\w+/]{11}=")  # xarray's way in Zarr 3; NCZarr writes words such as NaN
_FILL_IS_A_VALUE = (
    "its Zarr 3 fill value, {:g}, is read as a value, as xarray does. "
    "If it marks missing cells, list it in `fill_values`."
)


def scan(file: FileStamp, source: Source) -> Header:
    read = read_bare if source.array else read_cf
    if not is_url(file.path):
        return within_valid_period(read(file, "zarr", contents := listing(file.path), source), contents.attrs)
    store, loaded = StoreMetadata(file.path), set[str]()
    asked_for = _arrays_asked_for(store.nodes, source)
    store.compare(asked_for | {path for path, node in store.nodes.items() if len(node.get("shape", ())) < 2})
    while True:
        header = read(file, "zarr", contents := _remote_listing(store, loaded), source)
        if not store.compare(loaded):
            break
    store.check_not_gone(loaded | asked_for)

    def with_metadata(variable: Variable) -> Variable:
        # The shape is kept apart, so that appending to the array leaves this text as it is.
        node: dict[str, Any] = store.nodes[variable.stored.path] | {"attributes": {}, "shape": None}
        return replace(
            variable, stored=replace(variable.stored, zarr_metadata=json.dumps(node, sort_keys=True))
        )

    parts = tuple(FileStamp(name, 0, version) for name, version in sorted(store.parts.items()))
    header = replace(header, variables=tuple(map(with_metadata, header.variables)), scanned_parts=parts)
    return within_valid_period(header, contents.attrs)


def _arrays_asked_for(nodes: Nodes, source: Source) -> set[str]:
    """Return the paths of the arrays that the source may read.

    With `to_levels` that is all gridded arrays, since it may need one that is not named, such as the surface
    pressure.
    """
    arrays = {path: node for path, node in nodes.items() if "shape" in node}
    names = {name.lstrip("/") for name in ([source.array] if source.array else source.variables or ())}
    if not names or any(transform.to_levels for transform in source.transforms):
        names |= {path for path, node in arrays.items() if len(node["shape"]) > 1}
    return {path for path in arrays if names & {path, path.rpartition("/")[2]}}


def _remote_listing(store: StoreMetadata, loaded: set[str]) -> Listing:
    """The path of each array whose values are read is added to `loaded`."""

    def noting(array: Array) -> Array:
        def load(index: Any) -> np.ndarray:
            loaded.add(array.path)
            store.check_not_gone([array.path])
            store.note_values_of(array.path)
            return array.load(index)

        return replace(array, load=load)

    paths = sorted(path for path, node in store.nodes.items() if "shape" in node)
    arrays = [noting(_array(path, open_array(store.url, path, store.nodes[path]))) for path in paths]
    return Listing(arrays, store.nodes.get("", {}).get("attributes", {}))


def list_arrays(path: str) -> list[Array]:
    return listing(path).arrays


def listing(path: str) -> Listing:
    if is_url(path):
        (store := StoreMetadata(path)).compare(store.nodes)
        return _remote_listing(store, set())
    root = _open(path)
    if isinstance(root, zarr.Array):
        return Listing([_array("", root)], dict(root.attrs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stray files in the folder
        members = sorted(root.members(max_depth=None), key=lambda member: member[0])
    return Listing(
        [_array(name, member) for name, member in members if isinstance(member, zarr.Array)], dict(root.attrs)
    )


class _Folder(zarr.storage.LocalStore):  # type: ignore[misc]
    @cached_property
    def check(self) -> ChunkCheck:
        return ChunkCheck()

    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        if (content := await super().get(key, *arguments, **options)) is not None:
            self.check(key, content.as_numpy_array(), self.root / key)
        return content


def _open(path: str) -> Any:
    # Consolidated metadata is a copy, and goes stale when a store is appended to.
    store = _Folder(path, read_only=True)
    try:
        return zarr.open_group(store, mode="r", use_consolidated=False)
    except (ValueError, FileNotFoundError):
        return zarr.open_array(store, mode="r")


def _array(path: str, array: Any) -> Array:
    attrs = dict(array.store.check.expect(array).attrs)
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
        self._arrays: dict[str, Any] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.fingerprint not in self._arrays:
            array = self._open_array(stored)
            self._arrays[stored.fingerprint] = array.store.check.expect(array)
        return self._arrays[stored.fingerprint][box]

    def _open_array(self, stored: StoredVariable) -> Any:
        if self._root is not None:
            return self._root[stored.path] if stored.path else self._root
        sizes = stored.chunk_versions.sizes_by_name() if stored.chunk_versions else {}
        return open_array(stored.file.path, stored.path, stored.zarr_node, sizes)

    def close(self) -> None:
        self._arrays.clear()


open_file = _File
