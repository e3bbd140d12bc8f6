"""Decoding Blosc chunks of an HDF5 file. Each function returns how many bytes it wrote.

A chunk is a header, the start of each of its blocks, and the blocks, which are compressed one by one.
"""

import itertools
import os
import struct

import imagecodecs
import numpy as np

PART_BYTES = 2**20  # decoded at once, so that what was read is still in the CPU cache

_HEADER = struct.Struct("<BBBBIII")  # two versions, flags, item size; bytes decoded, per block and as stored
_FORMAT_VERSION, _NOT_IN_BLOCKS = 2, 0x02


def decode(content: memoryview, out: np.ndarray) -> int:
    # Blosc trusts its header, and would read past the end of a chunk that is shorter than that says.
    *_, decoded, _, stored = _HEADER.unpack_from(content)
    if (decoded, stored) != (len(out), len(content)):
        return 0
    return len(imagecodecs.blosc_decode(content, out=out, numthreads=1))


def decode_in_parts(descriptor: int, offset: int, size: int, out: np.ndarray) -> int:
    """Read a few blocks at a time from the file, and decode them as a chunk of their own.

    Blosc is about as fast as memory, so it gains from not fetching a large chunk from there twice.
    """
    *kind, decoded, block, stored = _HEADER.unpack(os.pread(descriptor, _HEADER.size, offset))
    version, _, flags, _ = kind
    if (version, decoded, stored) != (_FORMAT_VERSION, len(out), size) or flags & _NOT_IN_BLOCKS:
        return 0
    if not 0 < block <= decoded or 4 * (blocks := -(-decoded // block)) > size:
        return 0
    starts = [*struct.unpack(f"<{blocks}I", os.pread(descriptor, 4 * blocks, offset + _HEADER.size)), size]
    if starts != sorted(starts):  # a writer with several threads stores blocks as they are finished
        return 0
    # A last block that is short stays with a whole one, since Blosc decodes it in another way.
    firsts, written = range(0, decoded // block, max(1, PART_BYTES // block)), 0
    for first, end in itertools.pairwise([*firsts, blocks]):
        own, head = out[first * block : end * block], _HEADER.size + 4 * (end - first)
        part = np.empty(head + starts[end] - starts[first], np.uint8).data
        moved = (each - starts[first] + head for each in starts[first:end])
        struct.pack_into(
            f"{_HEADER.format}{end - first}I", part, 0, *kind, len(own), block, len(part), *moved
        )
        if os.preadv(descriptor, [part[head:]], offset + starts[first]) == len(part) - head:
            written += decode(part, own)
    return written
