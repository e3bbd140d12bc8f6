"""Shards: records in their final order, each with an index."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.entries import FileEntry, write_array
from gridshard.records.framing import HEADERS, trailer
from gridshard.records.spool import ENTRY, Records

INDEX = np.dtype([("offset", "<u8"), ("size", "<u4"), ("framed", "<u4"), ("crc32", "<u4")])
DEFAULT_SHARD_BYTES = 256_000_000
_BUFFER_BYTES = 2**18  # small records share a call to the system, and large ones are not copied


class ShardEntry(FileEntry):
    records: int
    index: FileEntry  # an array of INDEX, with one row per record


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}.{number:05d}-of-{count:05d}.tfrecords"


def nth_part(items: int, number: int, count: int) -> slice:
    """Return part `number` when `items` are divided into `count` parts whose sizes differ by one at most."""
    size, extra = divmod(items, count)
    return slice(number * size + min(number, extra), (number + 1) * size + min(number + 1, extra))


def stored_order(keys: Sequence[np.ndarray], shuffle: bool) -> tuple[np.ndarray, np.ndarray]:
    """From each spool's shuffle keys, return all rows in their final order, and where each spool ends.

    Rows are numbered through all the spools.
    """
    ends = np.cumsum([len(block_keys) for block_keys in keys])
    # Spools and their rows are in time order, which also settles equal keys.
    return np.argsort(np.concatenate(keys), kind="stable") if shuffle else np.arange(ends[-1]), ends


def write_shard(
    folder: Path, name: str, records: Iterable[Records], count: int, compression: str
) -> ShardEntry:
    """Write a shard of `count` records and its index, and return its manifest entry."""
    size, checksum, entries = write_records(folder / name, records, count, compression)
    index = np.empty(count, INDEX)
    index["offset"] = (
        len(HEADERS[compression]) + np.cumsum(entries["size"], dtype=np.uint64) - entries["size"]
    )
    index["size"], index["framed"], index["crc32"] = entries["size"], entries["framed"], entries["check"]
    index_entry = write_array(folder, f"index/{name.removesuffix('.tfrecords')}.npy", index)
    return ShardEntry(file=name, bytes=size, crc32=checksum, records=count, index=index_entry)


def write_records(
    path: Path, records: Iterable[Records], count: int, compression: str
) -> tuple[int, int, np.ndarray]:
    """Write a shard without its index. Return its size, its CRC-32 and its records' entries."""
    entries, done, checksum = np.empty(count, ENTRY), 0, isal_zlib.crc32(HEADERS[compression])
    with replacing(path) as partial, partial.open("wb", _BUFFER_BYTES) as file:
        file.write(HEADERS[compression])
        for stored, own in records:
            file.writelines(stored)
            entries[done : done + len(own)] = own
            done += len(own)
            for check, size in own[["check", "size"]].tolist():
                checksum = isal_zlib.crc32_combine(checksum, check, size)
        assert done == count
        file.write(end := trailer(compression, entries["framed"], entries["adler32"], entries["crc32"]))
        return file.tell(), isal_zlib.crc32(end, checksum), entries
