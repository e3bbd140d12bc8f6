"""Writing a large file with direct I/O, which bypasses the page cache.

Filling the cache and writing it back takes more CPU than all the rest of writing it, and evicts the
input that other jobs are reading. Where the file system has no direct I/O, this is an ordinary write.
"""

import errno
import fcntl
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gridshard.threads import ordered_map

_LEAST_BYTES = 128_000_000  # a smaller file may as well stay in the cache
_BUFFER_BYTES = 2**22  # a multiple of any disk's sector size
_CONCURRENT_WRITES = 4
_DIRECT = getattr(os, "O_DIRECT", 0)


def write_large(path: Path, size: int, parts: Iterable[bytes | memoryview]) -> None:
    """Write `parts` one after another. Their items must be single bytes, about `size` of them in all."""
    with path.open("wb") as file:
        if size < _LEAST_BYTES:
            file.writelines(parts)
            return
        descriptor = file.fileno()
        file.truncate(size)  # writes that lengthen a file have to take turns
        _set_direct(descriptor, True)
        ends = ordered_map(lambda each: _write_at(descriptor, *each), _buffers(parts), _CONCURRENT_WRITES)
        file.truncate(max(ends))


def _buffers(parts: Iterable[bytes | memoryview]) -> Iterator[tuple[memoryview, int]]:
    """Regroup `parts` into page-aligned buffers, and yield each with its offset in the file.

    A buffer is reused only after its write has ended.
    """
    ring = [memoryview(mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE)) for _ in range(_CONCURRENT_WRITES)]
    number = filled = 0
    for part in (memoryview(each) for each in parts):
        while len(part):
            buffer, count = ring[number % _CONCURRENT_WRITES], min(len(part), _BUFFER_BYTES - filled)
            buffer[filled : filled + count], part, filled = part[:count], part[count:], filled + count
            if filled == _BUFFER_BYTES:
                yield buffer, number * _BUFFER_BYTES
                number, filled = number + 1, 0
    yield ring[number % _CONCURRENT_WRITES][:filled], number * _BUFFER_BYTES


def _write_at(descriptor: int, data: memoryview, offset: int) -> int:
    """Returns where the data ends."""
    refused = False
    while len(data):
        try:
            written = os.pwrite(descriptor, data, offset)
        except OSError as error:
            if error.errno != errno.EINVAL or refused:
                raise
            _set_direct(descriptor, False)  # the last write is unaligned, or the file system refuses
            refused = True
        else:
            data, offset = data[written:], offset + written
    return offset


def _set_direct(descriptor: int, direct: bool) -> None:
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETFL, _DIRECT * direct)
