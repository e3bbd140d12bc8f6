"""An object on a server as a file that can seek, for libraries that read many small pieces."""

import copy
import functools
import io
from collections.abc import Iterable
from typing import Any

from gridshard.errors import GridshardError
from gridshard.remote.path import RemotePath, together

_BLOCK_BYTES = 2**15  # small reads fetch this much, since a file's headers lie together
_MOST_BLOCKS = 1024
_MOST_JOINED_BYTES = 2**23  # pieces that lie end to end are fetched as one, up to this size

Span = tuple[int, int]  # the first byte, and the one after the last


class RemoteFile(io.RawIOBase):
    """HDF5 and its bindings pass over some errors, so the first one is also kept, for `check`."""

    def __init__(self, path: RemotePath, size: int, version: int) -> None:
        self._path, self._size, self._version, self._position = path, size, version, 0
        # A copy has no traceback. That would keep HDF5's objects past Python's end, and closing them crashes.
        self._failure: GridshardError | None = None
        self.fetched: dict[Span, bytes | memoryview] = {}  # reads of just these are served from here

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self.check()
        start, end = self._position, max(self._position, min(self._position + len(buffer), self._size))
        try:
            buffer[: end - start] = self.fetched.get((start, end)) or self._read(start, end)
        except GridshardError as error:
            self._failure = copy.copy(error)
            raise
        self._position = end
        return end - start

    def check(self) -> None:
        if self._failure:
            raise copy.copy(self._failure) from None

    def _read(self, start: int, end: int) -> bytes:
        if end - start >= _BLOCK_BYTES:
            return fetch_span(self._path, (start, end))
        starts = range(start - start % _BLOCK_BYTES, end, _BLOCK_BYTES)
        blocks = (_block(self._path, (n, min(n + _BLOCK_BYTES, self._size)), self._version) for n in starts)
        return b"".join(blocks)[start % _BLOCK_BYTES :][: end - start]


@functools.lru_cache(maxsize=_MOST_BLOCKS)  # a job opens each file many times
def _block(path: RemotePath, span: Span, version: int) -> bytes:
    return fetch_span(path, span)


def fetch_span(path: RemotePath, span: Span) -> bytes:
    try:
        content = path.read_bytes(*span)
    except FileNotFoundError:
        raise GridshardError(f"{path} is missing. Restore it, or run again.") from None
    if len(content) != span[1] - span[0]:
        raise GridshardError(f"{path} is truncated, or changed while it was being read. Run again.")
    return content


def fetch_spans(wanted: Iterable[tuple[RemotePath, Span]]) -> dict[tuple[RemotePath, Span], memoryview]:
    """Fetch pieces of objects, several at a time. Pieces that touch or overlap share a request.

    fsspec's `merge_offset_ranges` would do, but in 2025.9 it cuts a range short if another lies within it.
    """
    joined: list[tuple[RemotePath, Span]] = []  # one for each request
    request_of = {}
    for path, (start, end) in sorted(set(wanted), key=lambda piece: (piece[0].url, piece[1])):
        last_path, (first, last) = joined[-1] if joined else (None, (0, 0))
        if path == last_path and start <= last and end <= first + _MOST_JOINED_BYTES:
            joined[-1] = path, (first, max(last, end))
        else:
            joined.append((path, (start, end)))
        request_of[path, (start, end)] = len(joined) - 1
    contents = together(lambda request: memoryview(fetch_span(*request)), joined)
    firsts = [first for _, (first, _) in joined]
    return {
        (path, (start, end)): contents[n][start - firsts[n] : end - firsts[n]]
        for (path, (start, end)), n in request_of.items()
    }
