"""HDF5 and NetCDF 4 on a server. netCDF's library cannot read through fsspec, so h5netcdf lists them."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from gridshard.errors import GridshardError
from gridshard.remote.file import RemoteFile, Span, fetch_spans
from gridshard.remote.path import RemotePath, needs_extra
from gridshard.sources.files.header import Array, Listing, StoredVariable, stated_dimensions
from gridshard.sources.formats import Box
from gridshard.sources.formats.chunks import corners_in
from gridshard.sources.formats.hdf5_reader import Hdf5Reader, find_dataset
from gridshard.sources.formats.hdf5_storage import open_hdf5
from gridshard.sources.stamp import stamp

_IN_HDF5 = threading.RLock()


@contextmanager
def _calling_hdf5(file: RemoteFile) -> Iterator[None]:
    """Call HDF5 with the garbage collector off.

    h5py holds its lock while fsspec's thread fetches. If that thread collected an h5py object, it would wait
    for the lock and deadlock.
    """
    with _IN_HDF5:
        was_on = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_on:
                gc.enable()
            file.check()


def _remote_file(url: str) -> RemoteFile:
    own = stamp(url)
    return RemoteFile(RemotePath.of(url), own.size, own.modified)


@contextmanager
def open_remote(url: str) -> Iterator[h5py.File]:
    with _calling_hdf5(file := _remote_file(url)), open_hdf5(file) as opened:
        yield opened


@contextmanager
def list_remote_netcdf(url: str) -> Iterator[Listing]:
    try:
        import h5netcdf
    except ImportError as error:
        raise needs_extra(url.partition(":")[0], error) from None
    with _calling_hdf5(file := _remote_file(url)), h5netcdf.File(file, "r", phony_dims="sort") as opened:
        yield Listing(list(_arrays(opened)), dict(opened.attrs))


def _arrays(group: Any) -> Iterator[Array]:
    for name, variable in group.variables.items():
        attrs, path = dict(variable.attrs), f"{group.name}/{name}".lstrip("/")
        dims, dtype = stated_dimensions(variable.dimensions, attrs), np.dtype(variable.dtype)
        yield Array(path, dims, variable.shape, dtype, attrs, variable.__getitem__, variable.chunks)
    for child in group.groups.values():
        yield from _arrays(child)


def check_self_contained(dataset: h5py.Dataset) -> None:
    if dataset.is_virtual or dataset.external:
        raise GridshardError(
            "its values lie in other files, and links to those cannot be followed on a server. List the URLs "
            "of those files in `files` instead."
        )


class RemoteHdf5Reader:
    """Fetches all of a box's chunks in parallel before HDF5 reads them. HDF5 would request one at a time."""

    def __init__(self, url: str) -> None:
        self._path, self._file = RemotePath.of(url), _remote_file(url)
        with _calling_hdf5(self._file):
            self._opened = open_hdf5(self._file)
        self._reader = Hdf5Reader(self._opened)
        self._chunks: dict[str, dict[tuple[int, ...], Span]] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        with _calling_hdf5(self._file):
            dataset = find_dataset(self._opened, stored.path)
            start, dtype = dataset.id.get_offset(), dataset.dtype
            is_plain = dataset.id.get_storage_size() if start else 0
            is_plain = is_plain and dataset.id.get_type() == h5py.h5t.py_create(dtype)
            spans = self._spans(stored.path, dataset, box) if dataset.chunks else []
        if is_plain:
            return self._read_unchunked(start, stored.shape, dtype, box)
        fetched = fetch_spans((self._path, span) for span in spans)
        with _calling_hdf5(self._file):
            self._file.fetched = {span: content for (_, span), content in fetched.items()}
            try:
                return self._reader.read(stored, box, out)
            finally:
                self._file.fetched = {}

    def _spans(self, name: str, dataset: h5py.Dataset, box: Box) -> list[Span]:
        if name not in self._chunks:
            found: list[Any] = []
            dataset.id.chunk_iter(found.append)
            self._chunks[name] = {
                chunk.chunk_offset: (chunk.byte_offset, chunk.byte_offset + chunk.size) for chunk in found
            }
        return list(filter(None, map(self._chunks[name].get, corners_in(box, dataset.chunks))))

    def _read_unchunked(self, start: int, shape: tuple[int, ...], dtype: np.dtype, box: Box) -> np.ndarray:
        """Each plane of the last two axes is one request, from the box's first cell in it to its last."""
        values = np.empty([span.stop - span.start for span in box], dtype)
        strides = tuple(dtype.itemsize * int(np.prod(shape[n + 1 :])) for n in range(len(shape)))
        first = start + int(np.dot([span.start for span in box], strides))
        length = int(np.dot(np.subtract(values.shape[-2:], 1), strides[-2:])) + dtype.itemsize
        starts = {at: first + int(np.dot(at, strides[:-2])) for at in np.ndindex(values.shape[:-2])}
        fetched = fetch_spans(
            (self._path, (plane_start, plane_start + length)) for plane_start in starts.values()
        )
        for at, plane_start in starts.items():
            content = fetched[self._path, (plane_start, plane_start + length)]
            values[at] = np.ndarray(values.shape[-2:], dtype, content, strides=strides[-2:])
        return values

    def close(self) -> None:
        with _calling_hdf5(self._file):
            self._reader.close()
