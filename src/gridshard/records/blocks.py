"""Blocks of the memmap store: `.npy` files with a checksum for every band of rows."""

import io
import itertools
import math
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.direct import write_large
from gridshard.records.entries import FileEntry, damaged, write_array

_BAND_BYTES = 2**16  # the size of a band: about how much a reader checks beyond the rows that it wants


class BlockEntry(FileEntry):
    steps: int
    bands: FileEntry  # the checksums of its bands
    first: int = 0  # its first step in the source


def band_rows(grid: tuple[int, int]) -> int:
    return min(grid[0], -(-_BAND_BYTES // (4 * grid[1])))


def write_block(folder: Path, key: str, shape: tuple[int, ...], slabs: Iterable[np.ndarray]) -> BlockEntry:
    """Write a block and the checksums of its bands, and return its manifest entry.

    `slabs` hold whole (y, x) planes, and fill `shape` in C order.
    """
    header, rows = io.BytesIO(), band_rows((shape[-2], shape[-1]))
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    checksum, bands = isal_zlib.crc32(header.getvalue()), []
    size = len(header.getvalue()) + 4 * math.prod(shape)

    def content() -> Iterator[bytes | memoryview]:
        nonlocal checksum
        yield header.getvalue()
        for slab in slabs:
            planes, own = np.ascontiguousarray(slab, "<f4").reshape(-1, *shape[-2:]), []
            # A band at a time, so that it is fetched from memory once for both checksums and the write.
            for plane, start in itertools.product(planes, range(0, shape[-2], rows)):
                band = plane[start : start + rows].data.cast("B")
                own.append(isal_zlib.crc32(band))
                checksum = isal_zlib.crc32(band, checksum)
                yield band
            bands.append(np.array(own, "<u4"))

    with replacing(folder / f"{key}.npy") as partial:
        write_large(partial, size, content())
    table = np.concatenate(bands).reshape(*shape[:-2], -1)
    bands_entry = write_array(folder, f"{key}.bands.npy", table)
    return BlockEntry(file=f"{key}.npy", bytes=size, crc32=checksum, steps=shape[0], bands=bands_entry)


def map_block(path: Path, size: int, shape: tuple[int, ...]) -> np.ndarray:
    """Map a block into memory. `shape` comes from the manifest, so that a damaged header cannot mislead."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    except OSError as error:
        raise damaged(path, error) from None
    return np.ndarray(shape, "<f4", content, size - 4 * math.prod(shape))
