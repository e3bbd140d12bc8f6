"""Refusing truncated chunks, which zarr would read without an error."""

from typing import Any

from gridshard.errors import GridshardError

_DOCUMENTS = (".zarray", ".zattrs", ".zgroup", "zarr.json")
_BLOSC_LENGTH = slice(12, 16)  # in its header


class ChunkCheck:
    """Raises an error for an empty or truncated chunk.

    zarr takes an empty shard for an absent one. Blosc reads past the end of a short chunk, and for
    uncompressed data it returns whatever is in memory there.
    """

    def __init__(self) -> None:
        self._blosc_folders: tuple[str, ...] = ()

    def expect(self, array: Any) -> Any:
        """Call it with an array before reading its values. Returns the array."""
        if not array.shards and any("Blosc" in type(codec).__name__ for codec in array.compressors[-1:]):
            self._blosc_folders += (f"{array.path}/".lstrip("/"),)
        return array

    def __call__(self, key: str, content: Any, where: object) -> None:
        if not len(content):
            raise GridshardError(f"{where} is empty. Write or upload it again.")
        is_blosc = key.startswith(self._blosc_folders) and not key.endswith(_DOCUMENTS)
        if is_blosc and len(content) < max(int.from_bytes(content[_BLOSC_LENGTH], "little"), 16):
            raise GridshardError(f"{where} is truncated. Write or upload it again.")
