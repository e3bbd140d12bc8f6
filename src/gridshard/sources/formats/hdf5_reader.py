"""Reading the values of an open HDF5 file."""

import h5py
import numpy as np

from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.formats.chunks import ChunkDecoder, corners_in
from gridshard.sources.formats.hdf5_storage import has_holes, was_written


def find_dataset(opened: h5py.File, path: str) -> h5py.Dataset:
    """Find a variable's dataset. NetCDF stores it under another name if a dimension has the same name."""
    group, _, name = path.rpartition("/")
    return opened.get(f"{group}/_nc4_non_coord_{name}") or opened[path]


class Hdf5Reader:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._datasets: dict[str, tuple[h5py.Dataset, bool, ChunkDecoder | None]] = {}

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if stored.path not in self._datasets:
            dataset = find_dataset(self._file, stored.path)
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
