"""NetCDF 3: classic, 64-bit offset and 64-bit data."""

import math
from typing import BinaryIO

import netCDF4
import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.sources.conventions.bare import read_bare
from gridshard.sources.conventions.cf import read_cf
from gridshard.sources.files.header import Header, StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.formats.netcdf import LOCK, list_netcdf
from gridshard.sources.stamp import FileStamp

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def scan(file: FileStamp, source: Source) -> Header:
    check_length(file)
    with list_netcdf(file.path) as contents:
        return (read_bare if source.array else read_cf)(file, "netcdf3", contents, source)


def check_length(file: FileStamp) -> None:
    """Refuse a truncated file. The netCDF library would silently read zeros past its end."""
    with open(file.path, "rb") as stream:
        try:
            expected = implied_size(stream, file.size)
        except (EOFError, LookupError):
            raise GridshardError("it is truncated or damaged within its header. Fetch it again.") from None
    if file.size < expected:
        raise GridshardError(
            f"it is truncated: it has {file.size:,} bytes of the {expected:,} that its header lists. "
            "Fetch it again."
        )


def implied_size(stream: BinaryIO, size: int) -> int:
    """Return the offset at which the last value ends. This parses the header, as netCDF4 hides offsets."""
    version = stream.read(4)[3]
    width = 8 if version == 5 else 4

    def number(length: int = width) -> int:
        data = stream.read(length)
        if len(data) < length:
            raise EOFError
        return int.from_bytes(data, "big")

    def count() -> int:
        if (found := number()) > size:
            raise EOFError
        return found

    def skip(length: int) -> None:
        stream.seek(length + -length % 4, 1)

    def entries() -> range:
        number(4)  # the list's tag
        return range(count())

    def skip_attributes() -> None:
        for _ in entries():
            skip(count())
            item = _TYPE_BYTES[number(4)]
            skip(item * count())

    records = number()
    records = 0 if records == 2 ** (8 * width) - 1 else records  # a streamed file states no count
    lengths = []
    for _ in entries():
        skip(count())
        lengths.append(number())
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    growing: list[tuple[int, int]] = []
    for _ in entries():
        skip(count())
        shape = [lengths[number()] for _ in range(count())]
        skip_attributes()
        length = _TYPE_BYTES[number(4)] * math.prod(dim_length for dim_length in shape if dim_length)
        number()  # the padded length, which overflows for large variables
        begin = number(4 if version == 1 else 8)
        (growing if shape[:1] == [0] else fixed).append((begin, length))
    stride = growing[0][1] if len(growing) == 1 else sum(length + -length % 4 for _, length in growing)
    ends = [begin + length for begin, length in fixed]
    ends += [begin + (records - 1) * stride + length for begin, length in growing if records]
    return max(ends, default=0)


class _File:
    def __init__(self, path: str) -> None:
        with LOCK:
            self._file = netCDF4.Dataset(path)
            self._file.set_auto_maskandscale(False)

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        with LOCK:
            return self._file.variables[stored.path][box]

    def close(self) -> None:
        with LOCK:
            self._file.close()


open_file = _File
