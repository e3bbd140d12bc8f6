"""The arrays of a Zarr store on a server. zarr decodes the chunks, and gridshard fetches them.

zarr's own store for fsspec retries nothing, and takes several kinds of error for an absent chunk.
"""

import asyncio
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import zarr
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest

from gridshard.remote.path import RemotePath
from gridshard.remote.server import CONNECTIONS


def open_array(url: str, path: str, metadata: dict[str, Any]) -> Any:
    return zarr.Array.from_dict(zarr.storage.StorePath(_Chunks(RemotePath.of(url)), path), metadata)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process needs threads of its own."""
    return ThreadPoolExecutor(CONNECTIONS)


class _Chunks(Store):  # type: ignore[misc]
    supports_writes = supports_deletes = supports_listing = supports_partial_writes = False

    def __init__(self, root: RemotePath) -> None:
        super().__init__(read_only=True)
        self._root = root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Chunks) and other._root == self._root

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        ends: tuple[int, ...] = ()
        if isinstance(byte_range, RangeByteRequest):
            ends = byte_range.start, byte_range.end
        elif byte_range:
            ends = (-byte_range.suffix if isinstance(byte_range, SuffixByteRequest) else byte_range.offset,)
        fetch = _pool(os.getpid()).submit((self._root / key).read_bytes, *ends)
        try:
            return prototype.buffer.from_bytes(await asyncio.wrap_future(fetch))
        except FileNotFoundError:
            return None

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> Any:
        return await asyncio.gather(*(self.get(key, prototype, wanted) for key, wanted in key_ranges))

    def _not_needed(self, *arguments: Any) -> NoReturn:
        raise NotImplementedError("this store only fetches chunks")

    exists = set = set_partial_values = delete = list = list_dir = list_prefix = _not_needed
