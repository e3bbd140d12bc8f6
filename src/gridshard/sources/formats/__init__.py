"""One module per file format. Each is imported only when a file in that format is found."""

import importlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Protocol

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath
from gridshard.remote.urls import is_url
from gridshard.sources.files.header import Header, Listing, StoredVariable
from gridshard.sources.formats.failures import failure_text
from gridshard.sources.stamp import FileStamp, is_zarr, stamp

# Lustre and NFS often refuse HDF5's locks, and reading needs none. HDF5 looks at this as it loads.
os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"

Box = tuple[slice, ...]

_MODULES = {
    "netcdf3": "netcdf3",
    "netcdf4": "hdf5",
    "hdf5": "hdf5",
    "grib": "grib",
    "zarr": "zarr",
    "npy": "npy",
    "xarray": "xarray_data",
}
_HDF5 = b"\x89HDF\r\n\x1a\n"
_NOT_DATA = {
    b"PK\x03\x04": "it is a zip archive. Unzip it, and name the files that were inside.",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it with gunzip.",
    b"BZh": "it is compressed with bzip2. Unpack it with bunzip2.",
    b"\xfd7zXZ": "it is compressed with xz. Unpack it with unxz.",
    b"\x0e\x03\x13\x01": "it is HDF4. Convert it, as with h4tonccf.",
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the data with `git lfs pull`.",
    b"<": "it is a web page, perhaps a server's error or login page. Download it again.",
}
_NOT_FROM_URLS = {
    "netcdf3": "it is NetCDF 3, whose library reads only local files. Download it first.",
    "grib": "it is GRIB, which has no index to find its fields by. Download it first.",
}


class OpenFile(Protocol):
    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        """Read values as stored, in the file's axis order. Cells that the file never stored are masked.

        `out` is contiguous memory for as many float32 values as the box has cells, which the result may use.
        """

    def close(self) -> None: ...


class Format(Protocol):
    def scan(self, file: FileStamp, source: Source) -> Header: ...

    def open_file(self, path: str) -> OpenFile: ...


def format_named(name: str) -> Format:
    try:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    except (ImportError, RuntimeError) as error:  # eccodes raises the latter without its C library
        if name not in ("grib", "zarr"):
            raise
        packages = "cfgrib eccodes" if name == "grib" else "zarr"
        raise GridshardError(
            f"it is {name.upper() if name == 'grib' else 'Zarr'}, which needs gridshard's `{name}` extra "
            f"({error}). Install it with `pip install {packages}`."
        ) from None


@contextmanager
def open_listing(path: str) -> Iterator[Listing]:
    """For a NetCDF file or a Zarr store that a config names beside its input, such as a mesh."""
    from gridshard.sources.formats import netcdf, netcdf3  # imported late: they load netCDF's library

    try:
        if (name := detect(path)) == "grib":
            raise GridshardError("it is GRIB. Name a NetCDF file.")
        if name == "zarr":
            yield format_named(name).listing(path)  # type: ignore[attr-defined]
            return
        if name == "netcdf3":
            netcdf3.check_length(stamp(path))
        with netcdf.list_netcdf(path) as contents:
            yield contents
    except OSError as error:
        raise GridshardError(f"it cannot be read{failure_text(error)}") from None


def detect(path: str) -> str:
    """The format of a file, by its content."""
    if is_zarr(path):
        return "zarr"
    if is_url(path):
        name = _format_of(io.BytesIO(RemotePath.of(path).read_bytes(0, 4096) if stamp(path).size else b""))
        if name != "hdf5":
            raise GridshardError(_NOT_FROM_URLS[name])
        return name
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise GridshardError("it is not a regular file. Narrow `files`.")
    with open(path, "rb") as file:
        return _format_of(file)


def _format_of(file: BinaryIO) -> str:
    head = file.read(4096)
    if not head:
        raise GridshardError("it is empty. Fetch it again.")
    if head[:4] in (b"CDF\x01", b"CDF\x02", b"CDF\x05"):
        return "netcdf3"
    for offset in 0, *(512 << n for n in range(12)):  # a user block may come first
        file.seek(offset)
        if file.read(8) == _HDF5:
            return "hdf5"
    if head[257:262] == b"ustar":
        raise GridshardError("it is a tar archive. Unpack it, and name the files that were inside.")
    for magic, message in _NOT_DATA.items():
        if head.lstrip().startswith(magic):
            raise GridshardError(message)
    start = head.find(b"GRIB")  # a bulletin's heading may come first
    if start >= 0 and head[start + 7 : start + 8] in (b"\x01", b"\x02"):
        return "grib"
    raise GridshardError("it is not NetCDF, HDF5, GRIB or Zarr. Narrow `files`, or fetch it again.")
