"""Blocks of the memmap store: `.npy` files with a checksum for every band of rows."""

import io
import itertools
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
class WrittenBlock:
    entry: BlockEntry
    missing: int  # cells


def band_rows(grid: tuple[int, int], precision: int = 32) -> int:
    return min(grid[0], -(-_BAND_BYTES // (precision // 8 * grid[1])))


def write_block(
    folder: Path, key: str, shape: tuple[int, ...], slabs: Iterable[np.ndarray], precision: int
) -> WrittenBlock:
    """Write a block and its tables. `slabs` hold whole (y, x) planes, and fill `shape` in C order."""
    header, rows, dtype = io.BytesIO(), band_rows((shape[-2], shape[-1]), precision), STORED_TYPES[precision]
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    checksum, missing = isal_zlib.crc32(header.getvalue()), 0
    size = len(header.getvalue()) + dtype.itemsize * math.prod(shape)
    bands, ranges = array("I"), array("f")

    def stored_planes(slab: np.ndarray) -> Iterator[np.ndarray]:
        nonlocal missing
        planes = np.require(slab, "<f4", ["C_CONTIGUOUS", "ALIGNED"]).reshape(-1, *shape[-2:])
        if precision == 16:
            for codes, ends, absent in map(quantize, planes):
                ranges.extend(ends)
                missing += absent
                yield codes
        else:
            missing += (absent := count_missing(planes))
            yield from np.where(np.isfinite(planes), planes, np.float32(np.nan)) if absent else planes

    def content() -> Iterator[bytes | memoryview]:
        nonlocal checksum
        yield header.getvalue()
        for plane in itertools.chain.from_iterable(map(stored_planes, slabs)):
            # A band at a time, so that it is fetched from memory once for both checksums and the write.
            for start in range(0, shape[-2], rows):
                band = plane[start : start + rows].data.cast("B")
                bands.append(isal_zlib.crc32(band))
                checksum = isal_zlib.crc32(band, checksum)
                yield band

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
