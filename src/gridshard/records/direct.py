"""Writing a large file past the page cache.

Filling the cache and writing it back takes more of a core than all else that the store does, and pushes
out the input that other jobs are reading. Where the file system has no direct I/O, it is an ordinary write.
"""

import errno
import fcntl
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gridshard.threads import ordered_map

_LEAST_BYTES = 256_000_000  # a smaller file may as well stay in the cache
_BUFFER_BYTES = 2**23  # a multiple of any disk's block
_IN_FLIGHT = 4
_DIRECT = getattr(os, "O_DIRECT", 0)


def write_large(path: Path, size: int, parts: Iterable[bytes | memoryview]) -> None:
    """`parts` are of bytes, and add up to `size`."""
    with path.open("wb") as file:
        if size < _LEAST_BYTES:
            file.writelines(parts)
            return
        descriptor = file.fileno()
        file.truncate(size)  # writes that lengthen a file have to take turns
        _set_direct(descriptor, True)
        for _ in ordered_map(lambda each: _write_at(descriptor, *each), _buffers(parts), _IN_FLIGHT):
            pass


def _buffers(parts: Iterable[bytes | memoryview]) -> Iterator[tuple[memoryview, int]]:
    """Aligned in memory, each with its offset. One is used again only after its write has ended."""
    ring = [memoryview(mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE)) for _ in range(_IN_FLIGHT)]
    number = filled = 0
    for part in (memoryview(each) for each in parts):
        while len(part):
            buffer, count = ring[number % _IN_FLIGHT], min(len(part), _BUFFER_BYTES - filled)
            buffer[filled : filled + count], part, filled = part[:count], part[count:], filled + count
            if filled == _BUFFER_BYTES:
                yield buffer, number * _BUFFER_BYTES
                number, filled = number + 1, 0
    yield ring[number % _IN_FLIGHT][:filled], number * _BUFFER_BYTES


def _write_at(descriptor: int, data: memoryview, offset: int) -> None:
    refused = False
    while len(data):
        try:
            written = os.pwrite(descriptor, data, offset)
        except OSError as error:
            if error.errno != errno.EINVAL or refused:
                raise
            _set_direct(descriptor, False)  # the file's end is no whole block, or the file system objects
            refused = True
        else:
            data, offset = data[written:], offset + written


def _set_direct(descriptor: int, direct: bool) -> None:
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETFL, _DIRECT * direct)
