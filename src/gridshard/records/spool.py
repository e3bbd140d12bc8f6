"""Spools: files of one job's records in the order in which they were finished, with a table of offsets."""

import os
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.records.framing import FramedRecord

ENTRY = np.dtype(
    [
        ("offset", "<u8"),
        ("size", "<u4"),
        # The CRC-32 of the bytes as spooled; the fields below describe the record before deflation.
        ("check", "<u4"),
        ("framed", "<u4"),
        ("adler32", "<u4"),
        ("crc32", "<u4"),
    ]
)
_MOST_OPEN = 64  # per thread; many systems allow a process 1,024 open files


def write_spool(path: Path, records: Iterable[tuple[int, FramedRecord]], rows: int) -> np.ndarray:
    """Write (row, record) pairs. Return a table of `rows` entries; a row without a record has size 0."""
    table = np.zeros(rows, ENTRY)
    offset = 0
    with replacing(path) as partial, partial.open("wb") as file:
        for row, record in records:
            check = isal_zlib.crc32(record.data)
            table[row] = offset, len(record.data), check, record.framed_size, record.adler32, record.crc32
            offset += file.write(record.data)
    return table


class Spools:
    """Reads framed records back from spools. Each thread needs its own."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._open: OrderedDict[int, int] = OrderedDict()

    def read(self, spool: int, offset: int, size: int, check: int) -> bytes:
        if spool not in self._open:
            if len(self._open) == _MOST_OPEN:
                os.close(self._open.popitem(last=False)[1])
            self._open[spool] = os.open(self._paths[spool], os.O_RDONLY)
        data = read_at(self._open[spool], offset, size)
        if len(data) != size or isal_zlib.crc32(data) != check:
            self._paths[spool].unlink(missing_ok=True)
            raise GridshardError(f"{self._paths[spool]} is damaged, and has been deleted. Run again.")
        return data

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """Read `size` bytes, or fewer at the file's end. It loops because `pread` stops just short of 2 GiB."""
    data = os.pread(descriptor, size, offset)
    while len(data) < size and (more := os.pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data
