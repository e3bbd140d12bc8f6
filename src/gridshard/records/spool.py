"""Spools: files of one job's records in the order in which they were finished, with a table of offsets."""

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.processes import most_open_files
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
_MOST_OPEN = max(2, min(64, most_open_files() // 4))  # per thread, of which a job has up to eight
_BATCH_BYTES = 16_000_000

Records = tuple[list[bytes], np.ndarray]  # some records as a shard holds them, and an ENTRY for each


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


def entries_of(records: Sequence[FramedRecord]) -> np.ndarray:
    """Their rows of a spool's table, without offsets."""
    rows = [
        (0, len(record.data), isal_zlib.crc32(record.data), record.framed_size, record.adler32, record.crc32)
        for record in records
    ]
    return np.array(rows, ENTRY)


def spooled_records(spools: Sequence[Path], numbers: np.ndarray, entries: np.ndarray) -> Iterator[Records]:
    """`entries` are rows of the spools' tables, and `numbers` says which spool each belongs to."""
    batch = max(1, _BATCH_BYTES // int(entries["size"].max(initial=256)))
    with closing(Spools(spools)) as reader:
        for start in range(0, len(entries), batch):
            part = entries[start : start + batch]
            columns = numbers[start : start + batch], part["offset"], part["size"], part["check"]
            wanted = list(zip(*(column.tolist() for column in columns), strict=True))
            # Reading a batch spool by spool opens each once, and reads it forwards.
            found = {entry: reader.read(*entry) for entry in sorted(wanted)}
            yield [found[entry] for entry in wanted], part


class DamagedSpool(GridshardError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged, and has been deleted. Run again.")
        self.path = path


class Spools:
    """Reads back what was spooled. Each thread needs its own."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._open: OrderedDict[int, int] = OrderedDict()

    def read(self, spool: int, offset: int, size: int, check: int) -> bytes:
        data = read_at(self._descriptor(spool), offset, size)
        self._check(spool, len(data) == size and isal_zlib.crc32(data) == check)
        return data

    def read_into(self, spool: int, offset: int, check: int, out: memoryview) -> None:
        filled = 0
        while filled < len(out) and (
            more := os.preadv(self._descriptor(spool), [out[filled:]], offset + filled)
        ):
            filled += more
        self._check(spool, filled == len(out) and isal_zlib.crc32(out) == check)

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def _descriptor(self, spool: int) -> int:
        if spool not in self._open:
            if len(self._open) == _MOST_OPEN:
                os.close(self._open.popitem(last=False)[1])
            try:
                self._open[spool] = os.open(self._paths[spool], os.O_RDONLY)
            except FileNotFoundError:  # another job has found it damaged
                raise DamagedSpool(self._paths[spool]) from None
        return self._open[spool]

    def _check(self, spool: int, is_sound: bool) -> None:
        if not is_sound:
            self._paths[spool].unlink(missing_ok=True)
            raise DamagedSpool(self._paths[spool])


def write_at(descriptor: int, content: memoryview, offset: int) -> None:
    while len(content):
        written = os.pwrite(descriptor, content, offset)
        content, offset = content[written:], offset + written


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """Read `size` bytes, or fewer at the file's end. It loops because `pread` stops just short of 2 GiB."""
    data = os.pread(descriptor, size, offset)
    while len(data) < size and (more := os.pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data
