"""Blosc chunks, which gridshard decodes itself, outside HDF5's lock."""

import os

import h5py
import hdf5plugin
import pytest
from support import frames, noise, refused, same

from gridshard.sources.formats.chunks import ChunkDecoder

hdf5plugin.register()  # in place of netCDF4's filters, whichever module was imported first

VALUES = noise(3, 2, 700, 801).round(2)


def write(name="a.h5", file=None, **storage):
    with h5py.File(name, "w", **file or {}) as opened:
        storage = {"chunks": (1, 1, 700, 801), **hdf5plugin.Blosc("lz4"), **storage}
        return opened.create_dataset("data", data=VALUES, **storage).id.get_chunk_info(1)


def read():
    return frames("a.h5", array="data", axes=["time", "channel", "y", "x"])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "file, storage",
    [
        ({}, {"maxshape": (None, 2, 700, 801)}),
        ({}, {"chunks": (2, 1, 500, 801)}),
        ({}, {"shuffle": True}),
        ({}, {"maxshape": (3, None, 700, 801)}),
        ({"userblock_size": 512}, {}),
    ],
)
def test_each_chunk_comes_from_its_own_place(libver, file, storage):
    write(file=file | {"libver": libver}, **storage)
    same(read(), VALUES)


def test_a_link_to_another_file():
    write("other.h5")
    with h5py.File("a.h5", "w") as file:
        file["data"] = h5py.ExternalLink("other.h5", "data")
    with h5py.File("a.h5") as file:
        ChunkDecoder.of(file["data"]).read(tuple(map(slice, [0] * 4, VALUES.shape)), found := 0 * VALUES)
    same(found, VALUES)


@pytest.mark.parametrize("place", [8, 16, 20])  # of the size of a block, and of the starts of two
def test_a_damaged_chunk_is_refused(place):
    chunk = write()
    with open("a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"\xff\xff\xff\x7f", chunk.byte_offset + place)
    with refused("a.h5", "damaged"):
        read()
