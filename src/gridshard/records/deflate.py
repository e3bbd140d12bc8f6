"""Deflating a record by itself, so that records can be joined in any order.

The last bytes of full-precision floats are noise, in which deflate's search for repeats finds nothing. All
that it saves there comes from its Huffman code, and a compiled kernel that skips the search is several times
as fast. ISA-L takes whatever has repeats, and everything where the kernels were not built.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator

import numpy as np
from isal import isal_zlib

from gridshard import native

_PIECE_BYTES = 2**20  # each piece of a large record is judged by itself
LEAST_CODED_BYTES = 2**15  # below this, making a code costs more than it gains
_MOST_STORED_BYTES = 16  # so few are left as they are


def deflated(parts: Iterable[bytes]) -> bytes:
    """Raw deflate that refers to nothing before it, and ends at a whole byte without a final block."""
    return b"".join([block for part in parts for block in _blocks(part)])


def _blocks(content: bytes) -> Iterator[bytes | memoryview]:
    if len(content) <= _MOST_STORED_BYTES:
        yield struct.pack("<BHH", 0, len(content), len(content) ^ 0xFFFF) + content
        return
    whole, done = memoryview(content), 0
    if native.kernels and len(content) >= LEAST_CODED_BYTES:
        count = -(-len(content) // _PIECE_BYTES)
        for start, end in itertools.pairwise(n * len(content) // count for n in range(count + 1)):
            if coded := huffman_coded(whole[start:end]):
                if done < start:
                    yield _searched(whole[done:start])
                yield coded
                done = end
    if done < len(content):
        yield _searched(whole[done:])


def huffman_coded(piece: bytes | memoryview, may_use_vectors: bool = True) -> memoryview:
    """It is empty if the piece has repeats."""
    assert native.kernels and len(piece) >= 1024  # as huffman.c demands
    room, content = np.empty(2 * len(piece), np.uint8), np.frombuffer(piece, np.uint8)
    return room.data[: native.kernels.huffman_blocks(content, len(piece), may_use_vectors, room)]


def _searched(content: bytes | memoryview) -> bytes:
    compressor = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15, memLevel=9)  # fewer blocks, fewer trees
    return compressor.compress(content) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
