"""Blocks of the memmap store: `.npy` files with a checksum for every band of rows."""

import io
import itertools
import math
import mmap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.entries import FileEntry, damaged, write_array
from gridshard.records.quantize import Extents, extents_of, quantize

STORED_TYPES: dict[int, np.dtype[Any]] = {32: np.dtype("<f4"), 16: np.dtype("<u2")}  # by precision
_BAND_BYTES = 2**16  # the size of a band: about how much a reader checks beyond the rows that it wants


class BlockEntry(FileEntry):
    steps: int
    bands: FileEntry  # the checksums of its bands
    ranges: FileEntry | None = None  # at 16 bits: the least and the greatest value of each plane
    first: int = 0  # its first step in the source


@dataclass(frozen=True)
class StoredSlab:
    """Whole planes as a block holds them."""

    values: np.ndarray  # (..., y, x)
    planes: np.ndarray  # (...) of `plane_type`


@dataclass(frozen=True)
class WrittenBlock:
    entry: BlockEntry
    missing: int  # cells


def band_rows(grid: tuple[int, ...], precision: int = 32) -> int:
    return min(grid[0], -(-_BAND_BYTES // (precision // 8 * grid[1])))


def plane_type(grid: tuple[int, ...], precision: int) -> np.dtype[Any]:
    """What a block's tables hold of a plane, and how many of its cells are missing."""
    bands = -(-grid[0] // band_rows(grid, precision))
    return np.dtype([("bands", "<u4", (bands,)), ("range", "<f4", (2,)), ("missing", "<i8")])


def stored_slab(values: np.ndarray, precision: int, extents: Extents | None = None) -> StoredSlab:
    """From float32 (..., y, x). Give the planes' `extents` if they are known. Any thread may call this."""
    values, grid = np.require(values, "<f4", ["C_CONTIGUOUS", "ALIGNED"]), values.shape[-2:]
    planes, rows = np.zeros(values.shape[:-2], plane_type(grid, precision)), band_rows(grid, precision)
    counts, low, high = extents or extents_of(values)
    planes["missing"] = math.prod(grid) - counts
    if precision == 16:
        stored = np.empty(values.shape, STORED_TYPES[16])
        # Adding 0 turns -0 into 0.
        planes["range"] = np.where(counts[..., None] > 0, np.stack([low, high], -1), 0) + np.float32(0)
    else:
        stored = (
            np.where(np.isfinite(values), values, np.float32(np.nan)) if planes["missing"].any() else values
        )
    bands, ranges = [], planes["range"].reshape(-1, 2).tolist()
    for plane, own, (least, most) in zip(
        values.reshape(-1, *grid), stored.reshape(-1, *grid), ranges, strict=True
    ):
        if precision == 16:
            quantize(plane, least, most, own)
        bands += [isal_zlib.crc32(own[start : start + rows].data) for start in range(0, grid[0], rows)]
    planes["bands"] = np.reshape(bands, planes["bands"].shape)
    return StoredSlab(stored, planes)


def block_header(shape: tuple[int, ...], precision: int) -> bytes:
    header, dtype = io.BytesIO(), STORED_TYPES[precision]
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def block_bytes(shape: tuple[int, ...], precision: int) -> int:
    return len(block_header(shape, precision)) + precision // 8 * math.prod(shape)


def write_block(
    folder: Path, key: str, shape: tuple[int, ...], slabs: Iterable[StoredSlab], precision: int
) -> WrittenBlock:
    """Write a block and its tables. `slabs` fill `shape` in C order."""
    planes = []
    with replacing(folder / f"{key}.npy") as partial, partial.open("wb") as file:
        file.write(block_header(shape, precision))
        for slab in slabs:
            planes.append(slab.planes.ravel())
            file.write(slab.values.data.cast("B"))
    return write_tables(folder, key, shape, np.concatenate(planes).reshape(shape[:-2]), precision)


def write_tables(
    folder: Path, key: str, shape: tuple[int, ...], planes: np.ndarray, precision: int
) -> WrittenBlock:
    """Write the tables of a block whose values have been written."""
    tables: dict[str, Any] = {"bands": write_array(folder, f"{key}.bands.npy", planes["bands"].copy())}
    if precision == 16:
        tables["ranges"] = write_array(folder, f"{key}.ranges.npy", planes["range"].copy())
    (height, width), rows = shape[-2:], band_rows(shape[-2:], precision)
    sizes = [min(rows, height - start) * width * precision // 8 for start in range(0, height, rows)]
    checksum = isal_zlib.crc32(block_header(shape, precision))
    for band, size in zip(map(int, planes["bands"].flat), itertools.cycle(sizes)):
        checksum = isal_zlib.crc32_combine(checksum, band, size)
    size = block_bytes(shape, precision)
    entry = BlockEntry(file=f"{key}.npy", bytes=size, crc32=checksum, steps=shape[0], **tables)
    return WrittenBlock(entry, int(planes["missing"].sum()))


def map_block(path: Path, size: int, shape: tuple[int, ...], precision: int = 32) -> np.ndarray:
    """Map a block into memory. `shape` comes from the manifest, so that a damaged header cannot mislead."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    except OSError as error:
        raise damaged(path, error) from None
    return np.ndarray(shape, STORED_TYPES[precision], content, size - precision // 8 * math.prod(shape))
