"""HDF5, which includes NetCDF 4. Values are read with h5py, which has all of hdf5plugin's filters."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import h5py
import hdf5plugin

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.remote.urls import is_url
from gridshard.sources.conventions import knmi, odim
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.files.header import Array, Header, Listing, Variable
from gridshard.sources.files.packing import with_fills
from gridshard.sources.formats import OpenFile
from gridshard.sources.formats.chunks import only_chunk
from gridshard.sources.formats.hdf5_reader import LocalHdf5Reader, find_dataset
from gridshard.sources.formats.hdf5_storage import inspect_storage, open_hdf5
from gridshard.sources.formats.remote_hdf5 import (
    RemoteHdf5Reader,
    check_self_contained,
    list_remote_netcdf,
    open_remote,
)
from gridshard.sources.stamp import FileStamp, stamp

hdf5plugin.register()  # replace netCDF4's filters, which belong to another copy of HDF5

_MOST_NEIGHBOURS = 200  # a file with more is a collection of frames, and not searched further for coordinates


def scan(file: FileStamp, source: Source) -> Header:
    with _opened(file.path) as opened:
        radar = _read_radar(file, opened, source)
        if source.array:
            images = {image.stored.path: image for image in radar.variables} if radar else {}
            contents = _listing(opened, _around(opened, source.array))
            header = read_bare(file, "hdf5", contents, source, images.get(source.array.strip("/")))
        else:
            header = radar or _read_netcdf(file, opened, source)
        variables, unusable = [], dict(header.unusable)
        for variable in header.variables:
            try:
                dataset = find_dataset(opened, variable.stored.path)
                variables.append(_with_storage(variable, dataset, opened, use_fills=not radar))
            except GridshardError as error:
                if source.array:
                    raise
                unusable[variable.path] = str(error)
        lacks_parts = len(variables) < len(header.variables)
        return replace(header, variables=tuple(variables), unusable=unusable, lacks_parts=lacks_parts)


def list_arrays(path: str) -> list[Array]:
    """List a file's arrays, so that one without coordinates can be described."""
    with _opened(path) as opened:
        return _listing(opened).arrays


def _read_radar(file: FileStamp, opened: h5py.File, source: Source) -> Header | None:
    named = (name for name in (b"what", b"overview") if opened.id.links.exists(name))
    if not any(isinstance(opened.get(name), h5py.Group) for name in named):
        return None
    contents = _listing(opened)
    if odim.is_odim(contents):
        images = odim.read_odim(file, contents)
        if (reason := odim.why_no_map(contents)) and not source.array:
            return Header(file, (), {variable.name: reason for variable in images})
        return Header(file, tuple(images))
    return Header(file, tuple(knmi.read_knmi(file, contents))) if knmi.is_knmi(contents) else None


def _read_netcdf(file: FileStamp, opened: h5py.File, source: Source) -> Header:
    from gridshard.sources.formats.netcdf import list_netcdf

    try:
        with (list_remote_netcdf if is_url(file.path) else list_netcdf)(file.path) as contents:
            return read_cf(file, "netcdf4", contents, source)
    except OSError:
        if "_NCProperties" in opened.attrs:
            raise
        return Header(file, (), others=tuple(array.path for array in _listing(opened).arrays))


def _around(opened: h5py.File, wanted: str) -> list[str] | None:
    """Return the paths of an array and of the other objects in its file. None if there is no such array."""
    path = wanted.strip("/")
    link = opened.get(path, getlink=True) if path else None
    if isinstance(link, h5py.ExternalLink) and opened.get(path) is None:
        raise GridshardError(f"'{wanted}' is a link to {link.filename}, which is lost. Restore that file.")
    if not link or not isinstance(opened.get(path), h5py.Dataset):
        return None
    paths = [path]

    def note(name: str) -> bool | None:
        paths.append(name)
        return len(paths) > _MOST_NEIGHBOURS or None  # anything but None ends the visit

    opened.visit(note)
    return list(dict.fromkeys(paths))


def _listing(opened: h5py.File, paths: Iterable[str] | None = None) -> Listing:
    if paths is None:
        paths = []
        opened.visit(paths.append)
    objects = {path: opened.get(path) for path in paths}
    arrays = [
        Array(
            path,
            _dims(dataset),
            dataset.shape or (),
            dataset.dtype,
            _attributes(dataset),
            dataset.__getitem__,
            dataset.chunks,
        )
        for path, dataset in objects.items()
        if isinstance(dataset, h5py.Dataset)
    ]
    groups = {path: _attributes(group) for path, group in objects.items() if isinstance(group, h5py.Group)}
    return Listing(arrays, _attributes(opened), groups)


def _dims(dataset: h5py.Dataset) -> tuple[str, ...]:
    """The names of a dataset's dimension scales, if every axis has one."""
    try:
        return tuple(dim[0].name.rpartition("/")[2] for dim in dataset.dims) if dataset.shape else ()
    except (RuntimeError, IndexError, KeyError, AttributeError):
        return ()


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for name in (key for key in owner.attrs if not key.endswith("_LIST")):
        try:
            attrs[name] = owner.attrs[name]
        except (OSError, TypeError):  # NumPy has no type for it, so no convention uses it
            continue
    return attrs


def _with_storage(variable: Variable, dataset: h5py.Dataset, opened: h5py.File, use_fills: bool) -> Variable:
    stored = variable.stored
    if stored.is_remote:
        check_self_contained(dataset)
    storage = inspect_storage(dataset)
    if not stored.is_remote and dataset.id.fileno != opened.id.fileno:  # a link leads to another file
        storage.parts.append(dataset.file.filename)
    # Versions of HDF5 differ in whether an address counts from the start of a user block.
    is_here = (
        not (storage.parts or stored.is_remote or opened.userblock_size) and dataset.shape == stored.shape
    )
    stored = replace(
        stored,
        parts=tuple(stamp(part) for part in dict.fromkeys(storage.parts)),
        chunks=storage.chunks,
        packing=with_fills(stored.packing, storage.fills if use_fills else []),
        only_chunk=only_chunk(dataset) if is_here else None,
    )
    return replace(variable, stored=stored)


def open_file(path: str) -> OpenFile:
    return RemoteHdf5Reader(path) if is_url(path) else LocalHdf5Reader(path)


def _opened(path: str) -> AbstractContextManager[h5py.File]:
    return open_remote(path) if is_url(path) else open_hdf5(path)
