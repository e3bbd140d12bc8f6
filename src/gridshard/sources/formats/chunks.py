"""Decoding a dataset's chunks outside HDF5's lock, with faster codecs and fewer copies."""

import itertools
import math
import struct
from collections.abc import Callable, Iterator
from typing import Self

import h5py
import imagecodecs
import numpy as np
from h5py._objects import phil

from gridshard import native
from gridshard.sources.files.header import Codec, OnlyChunk
from gridshard.sources.formats import Box

_DEFLATE, _SHUFFLE, _BLOSC, _ZSTD = 1, 2, 32001, 32015
# Smaller chunks cost more in Python than they gain, and larger ones too much memory.
_LEAST_BYTES, _MOST_BYTES = 16_000, 128_000_000
_UNSHUFFLED_AT_ONCE = 2**15  # items per pass, so that they stay in the CPU cache
_BLOSC_SIZES = struct.Struct("<4xI4xI")  # in a Blosc chunk's header: its bytes decoded, and as stored


def _decode_blosc(content: memoryview, out: np.ndarray) -> int:
    # Blosc trusts its header, and would read past the end of a chunk that is shorter than the header says.
    if _BLOSC_SIZES.unpack_from(content) != (len(out), len(content)):
        return 0
    return len(imagecodecs.blosc_decode(content, out=out, numthreads=1))


_CODECS: dict[int, Callable[[memoryview, np.ndarray], int]] = {  # each returns how many bytes it wrote
    _DEFLATE: lambda content, out: len(imagecodecs.deflate_decode(content, out=out)),
    _ZSTD: lambda content, out: len(imagecodecs.zstd_decode(content, out=out)),
    _BLOSC: _decode_blosc,
}


def codec_of(dataset: h5py.Dataset) -> Codec | None:
    """None if HDF5 should read the dataset.

    We decode a dataset only if it has one known codec, at most a shuffle before that, one of NumPy's types
    and chunks of moderate size.
    """
    dtype = dataset.dtype
    if not dataset.chunks or dtype.kind not in "iuf" or dataset.id.get_type() != h5py.h5t.py_create(dtype):
        return None
    if not _LEAST_BYTES <= math.prod(dataset.chunks) * dtype.itemsize <= _MOST_BYTES:
        return None
    plist = dataset.id.get_create_plist()
    filters = [plist.get_filter(n) for n in range(plist.get_nfilters())]
    shuffled = len(filters) == 2 and (filters[0][0], filters[0][2]) == (_SHUFFLE, (dtype.itemsize,))
    if len(filters) != 1 + shuffled or filters[-1][0] not in _CODECS:
        return None
    return Codec(filters[-1][0], shuffled, dtype.str)


def decoded(codec: Codec, content: memoryview, out: np.ndarray) -> bool:
    """Decode a chunk into the contiguous array `out`. False if it is not as expected."""
    as_bytes = out.reshape(-1).view(np.uint8)
    planes = np.empty_like(as_bytes) if codec.shuffled else as_bytes
    try:
        if _CODECS[codec.filter](content, planes) != out.nbytes:
            return False
    except (RuntimeError, ValueError, struct.error):
        return False
    if codec.shuffled:
        unshuffle(planes, as_bytes, out.itemsize)
    return True


def only_chunk(dataset: h5py.Dataset) -> OnlyChunk | None:
    """Return where a dataset's only chunk lies. None unless it has exactly one, which we can decode."""
    if (
        dataset.chunks != dataset.shape
        or not (codec := codec_of(dataset))
        or dataset.id.get_num_chunks() != 1
    ):
        return None
    chunk = dataset.id.get_chunk_info(0)
    return None if chunk.filter_mask else OnlyChunk(chunk.byte_offset, chunk.size, codec)


class ChunkDecoder:
    """Decodes the chunks of one HDF5 dataset, for one thread.

    Any chunk that is not as expected is left to HDF5, which also says what is wrong with it.
    """

    def __init__(self, dataset: h5py.Dataset, codec: Codec) -> None:
        self._dataset, self._codec = dataset, codec
        self._chunks, self._dtype = dataset.chunks, dataset.dtype

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> Self | None:
        """None if HDF5 should read the dataset."""
        return cls(dataset, codec) if (codec := codec_of(dataset)) else None

    def read(self, box: Box, values: np.ndarray) -> None:
        """Read a box into `values`, a contiguous array of its shape.

        All its chunks must have been written.
        """
        for corner in corners_in(box, self._chunks):
            ends = [
                (max(at, b.start), min(at + size, b.stop))
                for at, size, b in zip(corner, self._chunks, box, strict=True)
            ]
            in_box = tuple(
                slice(low - b.start, high - b.start) for (low, high), b in zip(ends, box, strict=True)
            )
            target = values[in_box]
            whole = target.shape == self._chunks and target.flags.c_contiguous
            chunk = target if whole else np.empty(self._chunks, self._dtype)
            if not self._try_decode(corner, chunk):
                self._dataset.read_direct(values, tuple(slice(low, high) for low, high in ends), in_box)
            elif not whole:
                target[:] = chunk[
                    tuple(slice(low - at, high - at) for (low, high), at in zip(ends, corner, strict=True))
                ]

    def _try_decode(self, corner: tuple[int, ...], out: np.ndarray) -> bool:
        room = np.empty(out.nbytes + out.nbytes // 100 + 1024, np.uint8)  # a codec may add a little
        try:
            # HDF5 is not thread-safe. h5py takes this lock for its other calls, but h5py 3.14 does not here.
            with phil:
                skipped, content = self._dataset.id.read_direct_chunk(corner, out=room)
        except (OSError, RuntimeError, ValueError):
            return False
        return not skipped and decoded(self._codec, content, out)


def corners_in(box: Box, chunks: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The first cell of each chunk that the box touches."""
    sides = zip(box, chunks, strict=True)
    return itertools.product(*(range(side.start // size * size, side.stop, size) for side, size in sides))


def unshuffle(planes: np.ndarray, out: np.ndarray, size: int) -> None:
    """Undo HDF5's shuffle, which stores the first bytes of all items, then their second bytes, and so on."""
    count = len(planes) // size
    if native.kernels:
        native.kernels.unshuffle(planes, out, count, size)
        return
    by_byte, items = planes.reshape(size, count), out.reshape(count, size)
    for start, byte in itertools.product(range(0, count, _UNSHUFFLED_AT_ONCE), range(size)):
        items[start : start + _UNSHUFFLED_AT_ONCE, byte] = by_byte[byte, start : start + _UNSHUFFLED_AT_ONCE]
