"""Blocks of the memmap store: `.npy` files with a checksum for every band of rows."""

import io
import math
import mmap
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.direct import write_large
from gridshard.records.entries import FileEntry, damaged, write_array
from gridshard.records.quantize import count_missing, quantize

STORED_TYPES: dict[int, np.dtype[Any]] = {32: np.dtype("<f4"), 16: np.dtype("<u2")}  # by precision
_BAND_BYTES = 2**16  # the size of a band: about how much a reader checks beyond the rows that it wants


class BlockEntry(FileEntry):
    steps: int
    bands: FileEntry  # the checksums of its bands
    ranges: FileEntry | None = None  # at 16 bits: the least and the greatest value of each plane
    first: int = 0  # its first step in the source


@dataclass(frozen=True)
class StoredSlab:
    """Whole planes as a block holds them, with their parts of its tables."""

    content: memoryview
    checksum: int
    bands: "array[int]"
    ranges: "array[float]"
    missing: int  # cells


@dataclass(frozen=True)
class WrittenBlock:
    entry: BlockEntry
    missing: int  # cells


def band_rows(grid: tuple[int, ...], precision: int = 32) -> int:
    return min(grid[0], -(-_BAND_BYTES // (precision // 8 * grid[1])))


def stored_slab(values: np.ndarray, precision: int) -> StoredSlab:
    """From float32 (..., y, x). Any thread may call this."""
    planes = np.require(values, "<f4", ["C_CONTIGUOUS", "ALIGNED"]).reshape(-1, *values.shape[-2:])
    rows, ranges, bands, missing = band_rows(planes.shape[1:], precision), array("f"), array("I"), 0
    if precision == 16:
        stored = np.empty(planes.shape, STORED_TYPES[16])
    elif missing := count_missing(stored := planes):
        stored = np.where(np.isfinite(planes), planes, np.float32(np.nan))
    checksum = 0
    for plane, own in zip(planes, stored, strict=True):
        if precision == 16:
            ends, absent = quantize(plane, own)
            ranges.extend(ends)
            missing += absent
        # A band at a time, so that it is fetched from memory once for both checksums.
        for start in range(0, len(own), rows):
            bands.append(isal_zlib.crc32(band := own[start : start + rows].data))
            checksum = isal_zlib.crc32(band, checksum)
    return StoredSlab(stored.data.cast("B"), checksum, bands, ranges, missing)


def write_block(
    folder: Path, key: str, shape: tuple[int, ...], slabs: Iterable[StoredSlab], precision: int
) -> WrittenBlock:
    """Write a block and its tables. `slabs` fill `shape` in C order."""
    header, dtype = io.BytesIO(), STORED_TYPES[precision]
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    checksum, missing = isal_zlib.crc32(header.getvalue()), 0
    size = len(header.getvalue()) + dtype.itemsize * math.prod(shape)
    bands, ranges = array("I"), array("f")

    def content() -> Iterator[bytes | memoryview]:
        nonlocal checksum, missing
        yield header.getvalue()
        for slab in slabs:
            checksum = isal_zlib.crc32_combine(checksum, slab.checksum, len(slab.content))
            missing += slab.missing
            bands.extend(slab.bands)
            ranges.extend(slab.ranges)
            yield slab.content

    def table(name: str, values: "array[Any]", dtype: str) -> FileEntry:
        return write_array(folder, f"{key}.{name}.npy", np.asarray(values, dtype).reshape(*shape[:-2], -1))

    with replacing(folder / f"{key}.npy") as partial:
        write_large(partial, size, content())
    tables: dict[str, Any] = {"bands": table("bands", bands, "<u4")}
    if precision == 16:
        tables["ranges"] = table("ranges", ranges, "<f4")
    entry = BlockEntry(file=f"{key}.npy", bytes=size, crc32=checksum, steps=shape[0], **tables)
    return WrittenBlock(entry, missing)


def map_block(path: Path, size: int, shape: tuple[int, ...], precision: int = 32) -> np.ndarray:
    """Map a block into memory. `shape` comes from the manifest, so that a damaged header cannot mislead."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    except OSError as error:
        raise damaged(path, error) from None
    return np.ndarray(shape, STORED_TYPES[precision], content, size - precision // 8 * math.prod(shape))
