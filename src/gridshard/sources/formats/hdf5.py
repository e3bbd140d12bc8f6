"""HDF5, which includes NetCDF 4. Values are read with h5py, which has all of hdf5plugin's filters."""

import math
import os
from dataclasses import replace
from typing import Any

import h5py
import hdf5plugin
import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.files.header import Array, Header, Listing, StoredVariable, Variable
from gridshard.sources.formats import Box
from gridshard.sources.formats.chunks import ChunkDecoder, corners_in
from gridshard.sources.stamp import FileStamp, stamp

hdf5plugin.register()  # replace netCDF4's filters, which belong to another copy of HDF5


def scan(file: FileStamp, source: Source) -> Header:
    with _open(file.path) as opened:
        if source.array:
            header = read_bare(file, "hdf5", _listing(opened, source.array), source)
        else:
            header = _read_netcdf(file, opened, source)
        variables, unusable = [], dict(header.unusable)
        for variable in header.variables:
            try:
                variables.append(_with_storage(variable, _dataset(opened, variable.stored.path), file.path))
            except GridshardError as error:
                if source.array:
                    raise
                unusable[variable.stored.path] = str(error)
        return replace(header, variables=tuple(variables), unusable=unusable)


def list_arrays(path: str) -> list[Array]:
    """List a file's arrays, so that one without coordinates can be described."""
    with _open(path) as opened:
        return _listing(opened).arrays


def _open(path: str) -> h5py.File:
    try:
        return _open_unlocked(path)
    except OSError as error:
        if "truncated" in str(error):
            raise GridshardError("it is truncated: shorter than its header says. Fetch it again.") from None
        raise


def _open_unlocked(path: str) -> h5py.File:
    # No chunk cache: the reader asks for each chunk once, and keeps what it will need again.
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r", rdcc_nbytes=0)  # this program has it open already, with locks


def _read_netcdf(file: FileStamp, opened: h5py.File, source: Source) -> Header:
    from gridshard.sources.formats.netcdf import list_netcdf

    try:
        with list_netcdf(file.path) as contents:
            return read_cf(file, "netcdf4", contents, source)
    except OSError:
        if "_NCProperties" in opened.attrs:
            raise
        return Header(file, (), others=tuple(array.path for array in _listing(opened).arrays))


def _listing(opened: h5py.File, wanted: str | None = None) -> Listing:
    link = opened.get(wanted, getlink=True) if wanted and wanted.strip("/") else None
    if isinstance(link, h5py.ExternalLink) and opened.get(wanted) is None:
        raise GridshardError(f"'{wanted}' is a link to {link.filename}, which is lost. Restore that file.")
    paths = [str(wanted).strip("/")] if link and isinstance(opened.get(wanted), h5py.Dataset) else []
    if not paths:
        opened.visit(paths.append)
    datasets = {path: opened[path] for path in paths if isinstance(opened[path], h5py.Dataset)}
    arrays = [
        Array(path, (), each.shape or (), each.dtype, _attributes(each), each.__getitem__, each.chunks)
        for path, each in datasets.items()
    ]
    return Listing(arrays, {})


def _attributes(dataset: h5py.Dataset) -> dict[str, Any]:
    attrs = {name: dataset.attrs[name] for name in dataset.attrs if not name.endswith("_LIST")}
    if dataset.dtype.kind in "iuf" and dataset.fillvalue != 0:
        attrs.setdefault("_FillValue", dataset.fillvalue)
    return attrs


def _dataset(opened: h5py.File, path: str) -> h5py.Dataset:
    """Find a variable's dataset. NetCDF stores it under another name if a dimension has the same name."""
    group, _, name = path.rpartition("/")
    return opened.get(f"{group}/_nc4_non_coord_{name}") or opened[path]


def _with_storage(variable: Variable, dataset: h5py.Dataset, path: str) -> Variable:
    parts, chunks = _inspect_storage(dataset, depth=0)
    if not os.path.samefile(dataset.file.filename, path):
        parts.append(dataset.file.filename)
    stamps = tuple(stamp(part) for part in dict.fromkeys(parts))
    return replace(variable, stored=replace(variable.stored, parts=stamps, chunks=chunks))


def _inspect_storage(dataset: h5py.Dataset, depth: int) -> tuple[list[str], tuple[int, ...] | None]:
    """Return the other files that hold a dataset's values, and its chunk shape.

    A dataset that cannot be read in full is refused.
    """
    if dataset.is_virtual:
        return _inspect_virtual(dataset, depth)
    plist = dataset.id.get_create_plist()
    for code, _, _, name in map(plist.get_filter, range(plist.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise GridshardError(
                f"it needs HDF5 filter {code} ({name.decode(errors='replace')}), which is not installed. "
                "Put the filter on HDF5_PLUGIN_PATH, or rewrite the file with h5repack."
            )
    for name, offset, size in dataset.external or ():
        if stamp(name).size < offset + min(size, dataset.nbytes):
            raise GridshardError(
                f"its values are stored in {name}, which is lost or truncated. Restore that file."
            )
    return [name for name, _, _ in dataset.external or ()], dataset.chunks


def _inspect_virtual(dataset: h5py.Dataset, depth: int) -> tuple[list[str], tuple[int, ...] | None]:
    """Check every part of a virtual dataset, since HDF5 silently reads a lost part as fill values."""
    if depth > 4:
        raise GridshardError("its virtual datasets refer to each other too deeply. Name the real files.")
    plist, home = dataset.id.get_create_plist(), dataset.file.filename
    parts, lost, chunks, covered = [], [], None, 0
    for n in range(plist.get_virtual_count()):
        name, inner = plist.get_virtual_filename(n), plist.get_virtual_dsetname(n)
        beside = [os.path.join(os.path.dirname(home), each) for each in (name, os.path.basename(name))]
        found = home if name == "." else next(filter(os.path.exists, [beside[0], name, beside[1]]), name)
        try:
            with _open(found) as opened:
                part = opened[inner]
                wanted = plist.get_virtual_vspace(n).get_select_npoints()
                if part.size < wanted or (_has_holes(part) and not _has_nonzero_fill(part)):
                    raise GridshardError("it was not written to its end")
                deeper, part_chunks = _inspect_storage(part, depth + 1)
        except (OSError, KeyError, GridshardError) as error:
            lost.append(name if not os.path.exists(found) else f"{name} ({str(error).partition('.')[0]})")
            continue
        parts += [*deeper, found]
        covered += wanted
        if part_chunks and len(part_chunks) <= dataset.ndim:
            chunks = (1,) * (dataset.ndim - len(part_chunks)) + part_chunks
    if lost:
        raise GridshardError(
            f"it is a virtual dataset that has lost {', '.join(lost[:12])}. Restore what is lost."
        )
    if covered < dataset.size and not _has_nonzero_fill(dataset):
        raise GridshardError(
            "it is a virtual dataset that its parts do not fill, so the rest would read as 0. "
            "Name the real files."
        )
    return parts, chunks


def _has_holes(dataset: h5py.Dataset) -> bool:
    """Whether some of the dataset was never written."""
    if dataset.is_virtual or dataset.external:
        return False
    if dataset.chunks is None:
        return dataset.id.get_storage_size() == 0
    expected = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() < expected


def _has_nonzero_fill(dataset: h5py.Dataset) -> bool:
    return bool(dataset.fillvalue != 0)


class _File:
    def __init__(self, path: str) -> None:
        self._file = _open(path)
        self._datasets: dict[str, tuple[h5py.Dataset, set[tuple[int, ...]] | None, ChunkDecoder | None]] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.path not in self._datasets:
            dataset = _dataset(self._file, stored.path)
            written = _written_chunks(dataset) if _has_holes(dataset) else None
            self._datasets[stored.path] = dataset, written, ChunkDecoder.of(dataset)
        dataset, written, direct = self._datasets[stored.path]
        shape = [each.stop - each.start for each in box]
        if written is not None or dataset.shape != stored.shape:
            return _read_with_holes(dataset, box, shape, dataset.chunks or stored.shape, written)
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
    dataset: h5py.Dataset,
    box: Box,
    shape: list[int],
    chunks: tuple[int, ...],
    written: set[tuple[int, ...]] | None,
) -> np.ndarray:
    """Read a box, masking chunks that were never written and cells past the end of a short variable."""
    values = dataset[box]
    padded = np.ma.array(np.zeros(shape, values.dtype), mask=True)
    padded[tuple(map(slice, values.shape))] = values
    for corner in () if written is None else set(corners_in(box, chunks)) - written:
        sides = zip(corner, chunks, box, strict=True)
        hole = tuple(slice(max(at - side.start, 0), at + size - side.start) for at, size, side in sides)
        padded[hole] = np.ma.masked
    return padded


def _written_chunks(dataset: h5py.Dataset) -> set[tuple[int, ...]]:
    corners: set[tuple[int, ...]] = set()
    if dataset.chunks:
        dataset.id.chunk_iter(lambda chunk: corners.add(chunk.chunk_offset))
    return corners


open_file = _File
