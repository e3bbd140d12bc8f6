"""Large Blosc chunks, which are read a part at a time, against HDF5."""

import os
import struct
from unittest import mock

import h5py
import hdf5plugin
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import frames, noise, refused, same

from gridshard.sources.formats import blosc
from gridshard.sources.formats.chunks import ChunkDecoder

hdf5plugin.register()  # in place of netCDF4's filters, whichever module was imported first

VALUES = noise(3, 2, 700, 801).round(2)


def in_parts(content, size):
    with open("chunk", "w+b", buffering=0) as file:
        file.write(b"before" + content)
        written = blosc.decode_in_parts(file.fileno(), 6, len(content), out := np.zeros(size, np.uint8))
    return out.tobytes() if written == size else None


@given(
    st.integers(1000, 600_000),
    st.sampled_from(["lz4", "blosclz", "zstd", "zlib"]),
    st.sampled_from([1, 2, 4, 8]),
    st.sampled_from([0, 1, 2]),
    st.sampled_from([0, 4096, 40_000]),
    st.sampled_from([1, 100_000, 2**19]),
)
def test_parts_are_the_whole(size, compressor, item, shuffle, block, part):
    content = np.random.default_rng(size).integers(0, 3, size, np.uint8).repeat(8)[:size].tobytes()
    options = {"compressor": compressor, "typesize": item, "shuffle": shuffle, "blocksize": block}
    chunk = imagecodecs.blosc_encode(content, level=1, numthreads=1, **options)
    with mock.patch.object(blosc, "PART_BYTES", part):
        assert in_parts(chunk, size) == (None if chunk[2] & 2 else content)


def write(name="a.h5", file=None, **storage):
    with h5py.File(name, "w", **file or {}) as opened:
        storage = {"chunks": (1, 1, 700, 801), **hdf5plugin.Blosc("lz4"), **storage}
        return opened.create_dataset("data", data=VALUES, **storage).id.get_chunk_info(1)


def read():
    """The values, and how many chunks were decoded in parts."""
    sizes = []

    def noting(*arguments, decode=blosc.decode_in_parts):
        sizes.append(decode(*arguments))
        return sizes[-1]

    with mock.patch.object(blosc, "decode_in_parts", noting):
        return frames("a.h5", array="data", axes=["time", "channel", "y", "x"]), np.count_nonzero(sizes)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "file, storage, decoded_in_parts",
    [
        ({}, {}, 6),
        ({}, {"maxshape": (None, 2, 700, 801)}, 6),
        ({}, {"maxshape": (9, 5, 700, 801)}, 6),
        ({}, {"chunks": (2, 1, 500, 801)}, 8),
        ({}, {"shuffle": True}, 6),
        ({}, {"maxshape": (3, None, 700, 801)}, 0),
        ({"userblock_size": 512}, {}, 0),
    ],
)
def test_each_chunk_comes_from_its_own_place(libver, file, storage, decoded_in_parts):
    write(file=file | {"libver": libver}, **storage)
    found, count = read()
    same(found, VALUES)
    assert count == decoded_in_parts


def test_a_link_to_another_file():
    write("other.h5")
    with h5py.File("a.h5", "w") as file:
        file["data"] = h5py.ExternalLink("other.h5", "data")
    with h5py.File("a.h5") as file:
        ChunkDecoder.of(file["data"]).read(tuple(map(slice, [0] * 4, VALUES.shape)), found := 0 * VALUES)
    same(found, VALUES)


def test_blocks_that_are_stored_out_of_order():
    write()
    with h5py.File("a.h5", "r+") as file:
        chunk = bytearray(file["data"].id.read_direct_chunk((0, 0, 0, 0))[1])
        first, second, third = struct.unpack_from("<3I", chunk, 16)
        chunk[first:third] = chunk[second:third] + chunk[first:second]
        struct.pack_into("<2I", chunk, 16, first + third - second, first)
        file["data"].id.write_direct_chunk((0, 0, 0, 0), bytes(chunk))
    found, count = read()
    same(found, VALUES)
    assert count == 5


@pytest.mark.parametrize("place", [8, 16, 20])  # of the size of a block, and of the starts of two
def test_a_damaged_chunk_is_refused(place):
    chunk = write()
    with open("a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"\xff\xff\xff\x7f", chunk.byte_offset + place)
    with refused("a.h5", "damaged"):
        read()
