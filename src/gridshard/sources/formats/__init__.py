"""One module per file format, listed in `FORMATS`. Each is imported only when such a file is found."""

import importlib
import io
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Protocol

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath
from gridshard.remote.urls import is_url
from gridshard.sources.conventions.vectors import partner_names
from gridshard.sources.files.header import Header, Listing, StoredVariable
from gridshard.sources.formats.failures import failure_text
from gridshard.sources.stamp import FileStamp, is_zarr, stamp

# Lustre and NFS often refuse HDF5's locks, and reading needs none. HDF5 reads this variable when it is
# loaded.
os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"

Box = tuple[slice, ...]

_HDF5 = b"\x89HDF\r\n\x1a\n"
_GRIB = rb"GRIB...[\x01\x02]"
_GRIB_INDEX = rb'1(\.1)?:\d+:d=\d|\{.*"_offset":'  # NOAA's and ECMWF's
_CONTROL_CODE = rb"[\x01-\x08\x0e-\x19]"


@dataclass(frozen=True)
class Format:
    """What must be known of a file format before its module, and that module's library, is imported."""

    module: str
    title: str  # its name in messages
    signature: bytes = b""  # a regular expression for the first bytes of such a file
    thread_safe: bool = False  # several threads may each have a file open
    from_urls: bool = False
    # Whether each reader checks the file's size and time; other formats have their own check.
    stamped: bool = True
    extra: tuple[str, str] | None = None  # gridshard's extra that it needs, and the packages in that


FORMATS = {  # by the name that a module gives to `read_cf` or `read_bare`
    "netcdf3": Format("netcdf3", "NetCDF 3", rb"CDF[\x01\x02\x05]"),
    "hdf5": Format("hdf5", "HDF5", _HDF5, thread_safe=True, from_urls=True),
    "netcdf4": Format("hdf5", "NetCDF 4", thread_safe=True, from_urls=True),  # hdf5.py tells it from HDF5
    "grib": Format("grib", "GRIB", _GRIB, thread_safe=True, from_urls=True, extra=("grib", "cfgrib eccodes")),
    "zarr": Format("zarr", "Zarr", thread_safe=True, from_urls=True, stamped=False, extra=("zarr", "zarr")),
    "parquet": Format("table", "Parquet", rb"PAR1", extra=("tables", "pyarrow")),
    "csv": Format("table", "CSV", extra=("tables", "pyarrow")),  # any text that has columns
    # No user's file has these formats.
    "npy": Format("npy", "a copy of the input", thread_safe=True, stamped=False),
    "xarray": Format("xarray_data", "an xarray.Dataset", stamped=False),
}
_NOT_DATA = {
    b"PK\x03\x04": "it is a zip archive. Unzip it, and name the files that were inside.",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it with gunzip.",
    b"BZh": "it is compressed with bzip2. Unpack it with bunzip2.",
    b"\xfd7zXZ": "it is compressed with xz. Unpack it with unxz.",
    b"\x0e\x03\x13\x01": "it is HDF4. Convert it, as with h4tonccf.",
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the data with `git lfs pull`.",
    b"<": "it is a web page, perhaps a server's error or login page. Download it again.",
}


class OpenFile(Protocol):
    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        """Read values as stored, in the file's axis order. Cells that the file never stored are masked.

        `out` is contiguous memory for as many float32 values as the box has cells, which the result may use.
        """

    def close(self) -> None: ...


class FormatModule(Protocol):
    """What a format's module provides.

    It may also have `list_arrays(path)`, from which `inspect` and `init` guess a bare array's axes.
    """

    def scan(self, file: FileStamp, source: Source) -> Header: ...

    def open_file(self, path: str) -> OpenFile: ...


def format_named(name: str) -> FormatModule:
    format = FORMATS[name]
    try:
        return importlib.import_module(f"{__name__}.{format.module}")
    except (ImportError, RuntimeError) as error:  # eccodes raises the latter without its C library
        if not format.extra:
            raise
        extra, packages = format.extra
        raise GridshardError(
            f"it is {format.title}, which needs gridshard's `{extra}` extra ({error}). "
            f"Install it with `pip install {packages}`."
        ) from None


def wanted_among(names: Iterable[str], source: Source) -> set[str]:
    """Return the GRIB variables among `names` that the source may need.

    On a server, only these are scanned.
    """
    # `to_levels` may need a variable that the source does not name, such as the surface pressure.
    if not source.variables or any(step.to_levels for step in source.transforms):
        return set(names)
    # `tp` may be asked for as `surface/accum/tp`, or as `tp_over1h`.
    words = (name.rpartition("/")[2].split("_") for name in source.variables)
    asked = {"_".join(own[: n + 1]) for own in words for n in range(len(own))}
    partners = {other for name in asked for axis in "xy" for other in partner_names(name, axis)}
    return (asked | partners).intersection(names)


@contextmanager
def open_listing(path: str) -> Iterator[Listing]:
    """List the arrays of a NetCDF file or Zarr store that is not a source's input, such as its mesh file."""
    from gridshard.sources.formats import netcdf, netcdf3  # imported late: they load netCDF's library

    try:
        if (name := detect(path)) not in ("netcdf3", "hdf5", "zarr"):
            raise GridshardError(f"it is {FORMATS[name].title}. Name a NetCDF file.")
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
        if not FORMATS[name].from_urls:
            raise GridshardError(
                f"it is {FORMATS[name].title}, which is read only from local files. Download it first."
            )
        return name
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise GridshardError("it is not a regular file. Narrow `files`.")
    with open(path, "rb") as file:
        return _format_of(file)


def _format_of(file: BinaryIO) -> str:
    head = file.read(4096)
    if not head:
        raise GridshardError("it is empty. Fetch it again.")
    for name, format in FORMATS.items():
        if format.signature and re.match(format.signature, head, re.DOTALL):
            return name
    for offset in (512 << n for n in range(12)):  # HDF5 allows a user block before its signature
        file.seek(offset)
        if file.read(8) == _HDF5:
            return "hdf5"
    if head[257:262] == b"ustar":
        raise GridshardError("it is a tar archive. Unpack it, and name the files that were inside.")
    if head.startswith(b"PK") and re.search(rb"\[Content_Types]|xl/|docProps/|opendocument", head):
        raise GridshardError("it is a spreadsheet's workbook. Save its table as CSV.")
    for magic, message in _NOT_DATA.items():
        if head.lstrip().startswith(magic):
            raise GridshardError(message)
    if re.match(_GRIB_INDEX, head):
        raise GridshardError("it is the index of a GRIB file. Narrow `files` to the GRIB files themselves.")
    if re.search(_GRIB, head, re.DOTALL):  # a bulletin's heading may come first
        return "grib"
    text = head.decode(json.detect_encoding(head), "ignore").encode(errors="ignore")
    if re.search(rb"[,;\t|].*[\r\n]", text) and not re.search(_CONTROL_CODE, text):
        return "csv"
    raise GridshardError(
        "it is not NetCDF, HDF5, GRIB, Zarr, a table or another known format. "
        "Narrow `files`, or fetch it again."
    )
