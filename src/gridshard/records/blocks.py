"""Blocks of the memmap store: `.npy` files with a checksum for every band of rows."""

import io
import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from gridshard.files import replacing
from gridshard.records.entries import damaged, write_array

_BAND_BYTES = 2**16  # about what a reader checks beyond the rows that it wants


def band_rows(grid: tuple[int, int]) -> int:
    return min(grid[0], -(-_BAND_BYTES // (4 * grid[1])))


def write_block(
    folder: Path, key: str, shape: tuple[int, ...], slabs: Iterable[np.ndarray]
) -> dict[str, Any]:
    """`slabs` are whole (y, x) planes, and fill `shape` in C order. Returns the manifest's entry."""
    header, rows = io.BytesIO(), band_rows((shape[-2], shape[-1]))
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    checksum, bands = isal_zlib.crc32(header.getvalue()), []
    with replacing(folder / f"{key}.npy") as partial, partial.open("wb") as file:
        size = file.write(header.getvalue())
        for slab in slabs:
            planes = np.ascontiguousarray(slab, "<f4").reshape(-1, *shape[-2:])
            bands.append(np.array([_band_checksums(plane, rows) for plane in planes], "<u4"))
            checksum = isal_zlib.crc32(planes.data, checksum)
            size += file.write(planes.data)
    table = np.concatenate(bands).reshape(*shape[:-2], -1)
    return {
        "file": f"{key}.npy",
        "steps": shape[0],
        "bytes": size,
        "crc32": checksum,
        "bands": write_array(folder, f"{key}.bands.npy", table),
    }


def map_block(path: Path, size: int, shape: tuple[int, ...]) -> np.ndarray:
    """The shape is the manifest's, so that a damaged header cannot mislead."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    except OSError as error:
        raise damaged(path, error) from None
    return np.ndarray(shape, "<f4", content, size - 4 * int(np.prod(shape)))


def _band_checksums(plane: np.ndarray, rows: int) -> list[int]:
    return [isal_zlib.crc32(plane[start : start + rows].data) for start in range(0, len(plane), rows)]
