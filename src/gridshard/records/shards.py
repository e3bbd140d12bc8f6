"""Shards: spooled records copied out in their final order, each with an index."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.entries import FileEntry, write_array
from gridshard.records.framing import HEADERS, trailer
from gridshard.records.spool import Spools

INDEX = np.dtype([("offset", "<u8"), ("size", "<u4"), ("framed", "<u4"), ("crc32", "<u4")])
DEFAULT_SHARD_BYTES = 256_000_000
_BATCH_BYTES = 16_000_000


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
    ends = np.cumsum([len(each) for each in keys])
    # Spools and their rows are in time order, which also settles equal keys.
    return np.argsort(np.concatenate(keys), kind="stable") if shuffle else np.arange(ends[-1]), ends


def write_shard(
    folder: Path,
    name: str,
    spools: Sequence[Path],
    spool_numbers: np.ndarray,
    entries: np.ndarray,
    compression: str,
) -> ShardEntry:
    """Write a shard and its index, and return its manifest entry.

    `entries` are rows of the spools' tables, and `spool_numbers` says which spool each belongs to.
    """
    size, checksum = copy_records(folder / name, spools, spool_numbers, entries, compression)
    index = np.empty(len(entries), INDEX)
    index["offset"] = (
        len(HEADERS[compression]) + np.cumsum(entries["size"], dtype=np.uint64) - entries["size"]
    )
    index["size"], index["framed"], index["crc32"] = entries["size"], entries["framed"], entries["check"]
    index_entry = write_array(folder, f"index/{name.removesuffix('.tfrecords')}.npy", index)
    return ShardEntry(file=name, bytes=size, crc32=checksum, records=len(entries), index=index_entry)


def copy_records(
    path: Path, spools: Sequence[Path], spool_numbers: np.ndarray, entries: np.ndarray, compression: str
) -> tuple[int, int]:
    """Write a shard without its index, and return its size and CRC-32."""
    size = checksum = 0
    with replacing(path) as partial, partial.open("wb") as file, closing(Spools(spools)) as reader:
        for data in _content(reader, spool_numbers, entries, compression):
            checksum = isal_zlib.crc32(data, checksum)
            size += file.write(data)
    return size, checksum


def _content(
    reader: Spools, spool_numbers: np.ndarray, entries: np.ndarray, compression: str
) -> Iterator[bytes]:
    yield HEADERS[compression]
    batch = max(1, _BATCH_BYTES // int(entries["size"].max(initial=256)))
    for start in range(0, len(entries), batch):
        part = entries[start : start + batch]
        columns = spool_numbers[start : start + batch], part["offset"], part["size"], part["check"]
        wanted = list(zip(*(column.tolist() for column in columns), strict=True))
        # Reading a batch spool by spool opens each once, and reads it forwards.
        found = {entry: reader.read(*entry) for entry in sorted(wanted)}
        yield from (found[entry] for entry in wanted)
    yield trailer(compression, entries["framed"], entries["adler32"], entries["crc32"])
