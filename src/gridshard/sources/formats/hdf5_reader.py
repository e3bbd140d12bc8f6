"""Reading the values of an open HDF5 file."""

import math
import os

import h5py
import numpy as np

from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.formats.chunks import ChunkDecoder, corners_in, decoded
from gridshard.sources.formats.hdf5_storage import has_holes, open_hdf5, was_written


def find_dataset(opened: h5py.File, path: str) -> h5py.Dataset:
    """Find a variable's dataset. NetCDF stores it under another name if a dimension has the same name."""
    group, _, name = path.rpartition("/")
    renamed = f"{group}/_nc4_non_coord_{name}"
    return opened[renamed if opened.id.links.exists(renamed.encode()) else path]


class Hdf5Reader:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._datasets: dict[str, tuple[h5py.Dataset, bool, ChunkDecoder | None]] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.path not in self._datasets:
            dataset = find_dataset(self._file, stored.path)
            self._datasets[stored.path] = dataset, has_holes(dataset), ChunkDecoder.of(dataset)
        dataset, holes, direct = self._datasets[stored.path]
        shape = [span.stop - span.start for span in box]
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


class LocalHdf5Reader:
    """Reads a local file, and opens it with HDF5 only if needed.

    For a small file, opening takes longer than decoding.
    """

    def __init__(self, path: str) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._reader: Hdf5Reader | None = None

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if chunk := stored.only_chunk:
            dtype = np.dtype(chunk.codec.dtype)
            fits = out is not None and out.dtype == dtype and out.size == math.prod(stored.shape)
            values = out.reshape(stored.shape) if fits and out is not None else np.empty(stored.shape, dtype)
            if decoded(
                chunk.codec, memoryview(os.pread(self._file.fileno(), chunk.size, chunk.offset)), values
            ):
                return np.ascontiguousarray(values[box])
        self._reader = self._reader or Hdf5Reader(open_hdf5(self._file.name))
        return self._reader.read(stored, box, out)

    def close(self) -> None:
        self._file.close()
        if self._reader:
            self._reader.close()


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
