"""The arrays of a Zarr store on a server. zarr decodes the chunks, and gridshard fetches them.

zarr's own store for fsspec retries nothing, and takes several kinds of error for an absent chunk.
"""

import asyncio
import functools
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

import zarr
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest

from gridshard.remote.path import RemotePath
from gridshard.remote.server import CONNECTIONS, ServerFailure
from gridshard.sources.formats.zarr_chunks import ChunkCheck
from gridshard.sources.remote_chunks import ABSENT


def open_array(url: str, path: str, metadata: dict[str, Any], sizes: Mapping[str, int] | None = None) -> Any:
    """`sizes` has those of the chunks that were looked up when the job was planned, by their names."""
    root, name = RemotePath.of(url), "zarr.json" if metadata["zarr_format"] == 3 else ".zarray"
    return zarr.Array.from_dict(
        zarr.storage.StorePath(_Chunks(root, root / f"{path}/{name}", sizes or {}), path), metadata
    )


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process needs threads of its own."""
    return ThreadPoolExecutor(CONNECTIONS)


class _Chunks(Store):  # type: ignore[misc]
    supports_writes = supports_deletes = supports_listing = supports_partial_writes = False

    def __init__(self, root: RemotePath, metadata: RemotePath, sizes: Mapping[str, int]) -> None:
        super().__init__(read_only=True)
        self._root, self._metadata, self._sizes = root, metadata, sizes
        self.check = ChunkCheck()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Chunks) and other._root == self._root

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        ends: tuple[int, ...] = ()
        if isinstance(byte_range, RangeByteRequest):
            ends = byte_range.start, byte_range.end
        elif byte_range:
            ends = (-byte_range.suffix if isinstance(byte_range, SuffixByteRequest) else byte_range.offset,)
        content = await asyncio.wrap_future(_pool(os.getpid()).submit(self._checked, key, ends))
        return None if content is None else prototype.buffer.from_bytes(content)

    def _checked(self, key: str, ends: tuple[int, ...]) -> bytes | None:
        """A job's key stands for the chunks as they were planned, so it must not read anything else."""
        chunk, planned = self._root / key, self._sizes.get(key)
        if planned == ABSENT:
            with suppress(FileNotFoundError):
                chunk.info()
                raise ServerFailure(f"{chunk} has turned up since the run was planned. Run again.")
            return None
        content = self._fetch(chunk, ends)
        if content is None and (planned is not None or len(ends) == 2):  # a shard's index gave that range
            raise ServerFailure(f"the server no longer has {chunk} (404). Run again.")
        expected = ends[1] - ends[0] if len(ends) == 2 else None if ends else planned
        if content is not None:
            self.check(key, content, chunk)
        if content and expected not in (None, len(content)):
            raise ServerFailure(f"{chunk} is truncated, or changed while it was being read. Run again.")
        return content

    def _fetch(self, chunk: RemotePath, ends: tuple[int, ...]) -> bytes | None:
        """A server that has lost its disk says "not found" of everything. So a chunk is absent only if it is
        not found both before and after its array is."""
        for is_sure in False, True:
            with suppress(FileNotFoundError):
                return chunk.read_bytes(*ends)
            try:
                if not is_sure:
                    self._metadata.info()
            except FileNotFoundError:
                raise ServerFailure(
                    f"the server no longer has {self._metadata} (404). Check the store."
                ) from None
        return None

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> Any:
        return await asyncio.gather(*(self.get(key, prototype, wanted) for key, wanted in key_ranges))

    def _not_needed(self, *arguments: Any) -> NoReturn:
        raise NotImplementedError("this store only fetches chunks")

    exists = set = set_partial_values = delete = list = list_dir = list_prefix = _not_needed
