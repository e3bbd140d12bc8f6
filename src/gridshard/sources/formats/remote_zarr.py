"""The arrays of a Zarr store on a server. zarr decodes the chunks, and gridshard fetches them.

zarr's own store for fsspec retries nothing, and takes several kinds of error for an absent chunk.
"""

import asyncio
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

import zarr
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest

from gridshard.remote.path import RemotePath
from gridshard.remote.server import CONNECTIONS, ServerFailure


def open_array(url: str, path: str, metadata: dict[str, Any]) -> Any:
    root, name = RemotePath.of(url), "zarr.json" if metadata["zarr_format"] == 3 else ".zarray"
    return zarr.Array.from_dict(
        zarr.storage.StorePath(_Chunks(root, root / f"{path}/{name}"), path), metadata
    )


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process needs threads of its own."""
    return ThreadPoolExecutor(CONNECTIONS)


class _Chunks(Store):  # type: ignore[misc]
    supports_writes = supports_deletes = supports_listing = supports_partial_writes = False

    def __init__(self, root: RemotePath, metadata: RemotePath) -> None:
        super().__init__(read_only=True)
        self._root, self._metadata = root, metadata

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Chunks) and other._root == self._root

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        ends: tuple[int, ...] = ()
        if isinstance(byte_range, RangeByteRequest):
            ends = byte_range.start, byte_range.end
        elif byte_range:
            ends = (-byte_range.suffix if isinstance(byte_range, SuffixByteRequest) else byte_range.offset,)
        content = await asyncio.wrap_future(_pool(os.getpid()).submit(self._fetch, self._root / key, ends))
        return None if content is None else prototype.buffer.from_bytes(content)

    def _fetch(self, chunk: RemotePath, ends: tuple[int, ...]) -> bytes | None:
        """A server that has lost its disk says "not found" of everything. So a chunk is absent only if it is
        not found both before and after its array is."""
        for is_sure in False, True:
            with suppress(FileNotFoundError):
                if not (content := chunk.read_bytes(*ends)):  # zarr would call such a shard absent
                    raise ServerFailure(f"{chunk} is empty. Upload it again.")
                return content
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
