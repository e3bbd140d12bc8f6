"""Spools: a job's records, in the order in which they were finished, and a table that finds them."""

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
        ("check", "<u4"),  # the CRC-32 of the piece; the last two are of its framed record
        ("framed", "<u4"),
        ("adler32", "<u4"),
        ("crc32", "<u4"),
    ]
)
_MOST_OPEN = 64  # a thread; many systems allow a process 1,024 open files


def write_spool(path: Path, pieces: Iterable[tuple[int, FramedRecord]], rows: int) -> np.ndarray:
    """Write numbered pieces. Returns a table of `rows` entries; one never written has size 0."""
    table = np.zeros(rows, ENTRY)
    offset = 0
    with replacing(path) as partial, partial.open("wb") as file:
        for row, piece in pieces:
            check = isal_zlib.crc32(piece.data)
            table[row] = offset, len(piece.data), check, piece.framed_size, piece.adler32, piece.crc32
            offset += file.write(piece.data)
    return table


class Spools:
    """Reads pieces back, for one thread."""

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
    """`size` bytes, or fewer at the file's end. One `pread` stops just short of 2 GiB."""
    data = os.pread(descriptor, size, offset)
    while len(data) < size and (more := os.pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data
