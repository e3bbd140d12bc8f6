"""The files of a store in Zarr's format 2, which more programs read than format 3.

Jobs write their chunks in folders of their own, before the store exists, so they cannot go through the zarr
package. The arrays' metadata has to state just that encoding, and is therefore written here too.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from gridshard.files import read_json, write_json

# Zarr 2's default codec. In blocks of this size, its fastest level packs a field as well as its default one.
_LEVEL, _BLOCK, _HEADER_BYTES = 1, 2**18, 16
_BLOSC = {"id": "blosc", "cname": "lz4", "clevel": _LEVEL, "shuffle": 1, "blocksize": _BLOCK}


def compressed(values: np.ndarray) -> memoryview:
    """The content of a chunk's file. Blosc takes at most 2 GB."""
    # Blosc shuffles by the buffer's item size, and dates offer no buffer.
    words = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(f"<u{values.itemsize}")
    room: Any = np.empty(words.nbytes + _HEADER_BYTES, np.uint8)  # which spares a copy of the result
    content = imagecodecs.blosc_encode(
        words.data, _LEVEL, compressor="lz4", shuffle="shuffle", blocksize=_BLOCK, numthreads=1, out=room
    )
    return memoryview(content)


def declare_array(
    folder: Path,
    sizes: Mapping[str, int],
    chunks: Sequence[int],
    attributes: Mapping[str, Any],
    dtype: np.dtype | None = None,
) -> None:
    """Write the metadata of an array, by default of float32. `sizes` has its dimensions, in order."""
    dtype = (dtype or np.dtype(np.float32)).newbyteorder("<")
    metadata = {
        "zarr_format": 2,
        "shape": list(sizes.values()),
        "chunks": list(chunks),
        "dtype": dtype.str,
        "fill_value": "NaN" if dtype.kind == "f" else None,
        "order": "C",
        "compressor": _BLOSC,
        "filters": None,
    }
    write_json(folder / ".zarray", metadata)
    write_json(folder / ".zattrs", {**attributes, "_ARRAY_DIMENSIONS": list(sizes)})


def write_vector(folder: Path, dim: str, values: np.ndarray) -> None:
    """Write an array of one dimension, as one chunk."""
    declare_array(folder, {dim: len(values)}, values.shape, {}, values.dtype)
    (folder / "0").write_bytes(compressed(values))


def finish_group(folder: Path, attributes: Mapping[str, Any]) -> None:
    """Write the store's own attributes, and a copy of all its metadata, which one request can fetch."""
    write_json(folder / ".zgroup", {"zarr_format": 2})
    write_json(folder / ".zattrs", attributes)
    paths = sorted(path for name in (".zgroup", ".zattrs", ".zarray") for path in folder.rglob(name))
    metadata = {path.relative_to(folder).as_posix(): read_json(path) for path in paths}
    write_json(folder / ".zmetadata", {"zarr_consolidated_format": 1, "metadata": metadata})
