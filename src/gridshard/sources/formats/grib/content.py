"""The bytes of a file or of an object on a server, behind one interface."""

import os
from collections.abc import Sequence

from gridshard.remote.file import Span, fetch_spans
from gridshard.remote.path import RemotePath
from gridshard.remote.urls import is_url

Bytes = bytes | memoryview
Piece = tuple[int, Bytes]  # with its offset
HEADER_BYTES = 768  # most messages' headers are shorter


class Content:
    """Several threads may read it at once."""

    def __init__(self, path: str) -> None:
        self.remote = RemotePath.of(path) if is_url(path) else None
        self._file = None if self.remote else open(path, "rb", buffering=0)  # noqa: SIM115

    def read(self, spans: Sequence[Span]) -> list[Bytes]:
        if self.remote:
            fetched = fetch_spans((self.remote, span) for span in spans)
            return [fetched[self.remote, span] for span in spans]
        assert self._file
        return [os.pread(self._file.fileno(), end - start, start) for start, end in spans]

    def close(self) -> None:
        if self._file:
            self._file.close()


class Window:
    """Serves small reads that lie close together from one larger read, or from pieces read beforehand."""

    def __init__(self, content: Content, size: int, pieces: Sequence[Piece] = ()) -> None:
        self.content, self.size = content, size
        self.ahead = HEADER_BYTES  # the least that is read at once
        self._pieces = [(0, b""), *pieces]  # the first piece is replaced by each new read

    def read(self, start: int, length: int) -> bytes:
        """Return `length` bytes from `start`, or fewer if the file ends first."""
        end = min(start + length, self.size)
        if start >= end:
            return b""
        for offset, piece in self._pieces:
            if offset <= start and end <= offset + len(piece):
                return bytes(piece[start - offset : end - offset])
        # Read a little past the end, since the next section's header is wanted next.
        stop = min(max(start + self.ahead, end + HEADER_BYTES // 2), self.size)
        (piece,) = self.content.read([(start, stop)])
        self._pieces[0] = start, piece
        return bytes(piece[: end - start])
