"""A variable that is one compressed chunk is read without HDF5, and must give what HDF5 gives."""

import os

import h5py
import hdf5plugin
import numpy as np
import pytest
from support import frames, noise, refused, same

from gridshard.sources.formats import hdf5_reader

BARE = {"array": "data", "axes": ["time", "y", "x"]}
VALUES = (noise(3, 60, 70) * 100).round()


def write_chunk(dtype="f4", user_block=None, **storage):
    with h5py.File("a.h5", "w", userblock_size=user_block) as file:
        data = file.create_dataset("data", data=VALUES.astype(dtype), chunks=VALUES.shape, **storage)
        return data.id.get_chunk_info(0)


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", ">i2"])
@pytest.mark.parametrize(
    "storage", [{"compression": "gzip", "shuffle": True}, hdf5plugin.Blosc("lz4"), hdf5plugin.Zstd()]
)
def test_the_values_come_without_hdf5(dtype, storage, monkeypatch):
    write_chunk(dtype, **storage)
    monkeypatch.setattr(hdf5_reader, "open_hdf5", pytest.fail)
    same(frames("a.h5", **BARE)[:, 0], VALUES)
    same(frames("a.h5", **BARE, crop={"rows": [3, 9], "cols": [5, 8]})[:, 0], VALUES[:, 3:9, 5:8])


def test_a_user_block_and_a_link_to_another_file():
    write_chunk(user_block=1024, compression="gzip")
    same(frames("a.h5", **BARE)[:, 0], VALUES)
    write_chunk(compression="gzip")
    with h5py.File("b.h5", "w") as file:
        file["data"] = h5py.ExternalLink("a.h5", "data")
        file.create_dataset("other", data=np.ones_like(VALUES), chunks=VALUES.shape, compression="gzip")
    same(frames("b.h5", **BARE)[:, 0], VALUES)


def test_a_damaged_chunk_is_refused():
    chunk = write_chunk(compression="gzip")
    with open("a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"damage", chunk.byte_offset + chunk.size // 2)
    with refused("a.h5", "cannot be read"):
        frames("a.h5", **BARE)
