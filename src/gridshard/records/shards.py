"""Shards: spooled records copied out in their final order, each with an index."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.files import replacing, write_bytes
from gridshard.records.framing import HEADERS, trailer
from gridshard.records.spool import Spools

DEFAULT_SHARD_BYTES = 256_000_000
_BATCH_BYTES = 16_000_000


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}.{number:05d}-of-{count:05d}.tfrecords"


def share(items: int, number: int, count: int) -> slice:
    """Part `number` of `count` consecutive parts, whose sizes differ by one at most."""
    size, extra = divmod(items, count)
    return slice(number * size + min(number, extra), (number + 1) * size + min(number + 1, extra))


def write_shard(
    folder: Path, name: str, spools: Sequence[Path], homes: np.ndarray, entries: np.ndarray, compression: str
) -> dict[str, Any]:
    """Copy `entries`, each from the spool that `homes` numbers. Returns the manifest's entry."""
    header = HEADERS[compression]
    checksum, size = hashlib.sha256(), 0
    with replacing(folder / name) as partial, partial.open("wb") as file, closing(Spools(spools)) as reader:
        for data in _content(reader, homes, entries, compression):
            checksum.update(data)
            size += file.write(data)
    offsets = np.cumsum(np.concatenate([[len(header)], entries["size"]]), dtype="<i8")
    return {
        "file": name,
        "records": len(entries),
        "bytes": size,
        "sha256": checksum.hexdigest(),
        "index": write_array(folder, f"index/{name.removesuffix('.tfrecords')}.npy", offsets),
    }


def write_array(folder: Path, name: str, array: np.ndarray) -> dict[str, Any]:
    """Save a `.npy` file. Returns the manifest's entry."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return write_file(folder, name, buffer.getvalue())


def write_file(folder: Path, name: str, content: bytes) -> dict[str, Any]:
    write_bytes(folder / name, content)
    return {"file": name, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def _content(reader: Spools, homes: np.ndarray, entries: np.ndarray, compression: str) -> Iterator[bytes]:
    yield HEADERS[compression]
    batch = max(1, _BATCH_BYTES // int(entries["size"].max(initial=256)))
    for start in range(0, len(entries), batch):
        part = entries[start : start + batch]
        columns = homes[start : start + batch], part["offset"], part["size"], part["check"]
        wanted = list(zip(*(column.tolist() for column in columns), strict=True))
        # Reading a batch spool by spool opens each once, and reads it forwards.
        found = {entry: reader.read(*entry) for entry in sorted(wanted)}
        yield from (found[entry] for entry in wanted)
    yield trailer(compression, entries["framed"], entries["adler32"], entries["crc32"])
