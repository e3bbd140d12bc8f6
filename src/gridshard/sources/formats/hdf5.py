"""HDF5, which includes NetCDF 4. Values are read with h5py, which has all of hdf5plugin's filters."""

from collections.abc import Iterable
from dataclasses import replace
from os.path import samefile
from typing import Any

import h5py
import hdf5plugin
import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.sources.conventions import knmi, odim
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Variable
from gridshard.sources.files.packing import with_fills
from gridshard.sources.formats import Box
from gridshard.sources.formats.chunks import ChunkDecoder, corners_in
from gridshard.sources.formats.hdf5_storage import has_holes, inspect_storage, open_hdf5, was_written
from gridshard.sources.stamp import FileStamp, stamp

hdf5plugin.register()  # replace netCDF4's filters, which belong to another copy of HDF5

_MOST_NEIGHBOURS = 200  # a file with more is a collection of frames, and not searched further for coordinates


def scan(file: FileStamp, source: Source) -> Header:
    with open_hdf5(file.path) as opened:
        radar = _read_radar(file, opened, source)
        if source.array:
            images = {each.stored.path: each for each in radar.variables} if radar else {}
            contents = _listing(opened, _around(opened, source.array))
            header = read_bare(file, "hdf5", contents, source, images.get(source.array.strip("/")))
        else:
            header = radar or _read_netcdf(file, opened, source)
        variables, unusable = [], dict(header.unusable)
        for variable in header.variables:
            try:
                dataset = _dataset(opened, variable.stored.path)
                variables.append(_with_storage(variable, dataset, file.path, use_fills=not radar))
            except GridshardError as error:
                if source.array:
                    raise
                unusable[variable.path] = str(error)
        return replace(header, variables=tuple(variables), unusable=unusable)


def list_arrays(path: str) -> list[Array]:
    """List a file's arrays, so that one without coordinates can be described."""
    with open_hdf5(path) as opened:
        return _listing(opened).arrays


def _read_radar(file: FileStamp, opened: h5py.File, source: Source) -> Header | None:
    if not any(isinstance(opened.get(name), h5py.Group) for name in ("what", "overview")):
        return None
    contents = _listing(opened)
    if odim.is_odim(contents):
        images = odim.read_odim(file, contents)
        if (reason := odim.why_no_map(contents)) and not source.array:
            return Header(file, (), {each.name: reason for each in images})
        return Header(file, tuple(images))
    return Header(file, tuple(knmi.read_knmi(file, contents))) if knmi.is_knmi(contents) else None


def _read_netcdf(file: FileStamp, opened: h5py.File, source: Source) -> Header:
    from gridshard.sources.formats.netcdf import list_netcdf

    try:
        with list_netcdf(file.path) as contents:
            return read_cf(file, "netcdf4", contents, source)
    except OSError:
        if "_NCProperties" in opened.attrs:
            raise
        return Header(file, (), others=tuple(array.path for array in _listing(opened).arrays))


def _around(opened: h5py.File, wanted: str) -> list[str] | None:
    """The paths of an array and of what else its file holds. None if there is no such array."""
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
            path, _dims(each), each.shape or (), each.dtype, _attributes(each), each.__getitem__, each.chunks
        )
        for path, each in objects.items()
        if isinstance(each, h5py.Dataset)
    ]
    groups = {path: _attributes(each) for path, each in objects.items() if isinstance(each, h5py.Group)}
    return Listing(arrays, _attributes(opened), groups)


def _dims(dataset: h5py.Dataset) -> tuple[str, ...]:
    """The names of a dataset's dimension scales, if every axis has one."""
    try:
        return tuple(dim[0].name.rpartition("/")[2] for dim in dataset.dims) if dataset.shape else ()
    except (RuntimeError, IndexError, KeyError, AttributeError):
        return ()


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for name in (each for each in owner.attrs if not each.endswith("_LIST")):
        try:
            attrs[name] = owner.attrs[name]
        except (OSError, TypeError):  # NumPy has no type for it, so it is none that a convention uses
            continue
    return attrs


def _dataset(opened: h5py.File, path: str) -> h5py.Dataset:
    """Find a variable's dataset. NetCDF stores it under another name if a dimension has the same name."""
    group, _, name = path.rpartition("/")
    return opened.get(f"{group}/_nc4_non_coord_{name}") or opened[path]


def _with_storage(variable: Variable, dataset: h5py.Dataset, path: str, use_fills: bool) -> Variable:
    storage = inspect_storage(dataset)
    if not samefile(dataset.file.filename, path):
        storage.parts.append(dataset.file.filename)
    stamps = tuple(stamp(part) for part in dict.fromkeys(storage.parts))
    packing = with_fills(variable.stored.packing, storage.fills if use_fills else [])
    stored = replace(variable.stored, parts=stamps, chunks=storage.chunks, packing=packing)
    return replace(variable, stored=stored)


class _File:
    def __init__(self, path: str) -> None:
        self._file = open_hdf5(path)
        self._datasets: dict[str, tuple[h5py.Dataset, bool, ChunkDecoder | None]] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.path not in self._datasets:
            dataset = _dataset(self._file, stored.path)
            self._datasets[stored.path] = dataset, has_holes(dataset), ChunkDecoder.of(dataset)
        dataset, holes, direct = self._datasets[stored.path]
        shape = [each.stop - each.start for each in box]
        if holes or dataset.shape != stored.shape:
            return _read_with_holes(dataset, box, shape, dataset.chunks or stored.shape, holes)
        # Indexing would first fill the array with zeros.
        values = np.empty(shape, dataset.dtype) if out is None or out.dtype != dataset.dtype else out
        values = values.reshape(shape)
        if direct:
            direct.read(box, values)
        else:
            dataset.read_direct(values, box)
        return values

    def close(self) -> None:
        self._file.close()


def _read_with_holes(
    dataset: h5py.Dataset, box: Box, shape: list[int], chunks: tuple[int, ...], holes: bool
) -> np.ndarray:
    """Read a box, masking chunks that were never written and cells past the end of a short variable."""
    values = dataset[box]  # first, so that a damaged chunk is an error and never taken for a hole
    padded = np.ma.array(np.zeros(shape, values.dtype), mask=True)
    padded[tuple(map(slice, values.shape))] = values
    for corner in corners_in(box, chunks) if holes else ():
        if not was_written(dataset, corner):
            sides = zip(corner, chunks, box, strict=True)
            hole = tuple(slice(max(at - side.start, 0), at + size - side.start) for at, size, side in sides)
            padded[hole] = np.ma.masked
    return padded


open_file = _File
