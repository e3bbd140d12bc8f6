"""The fast paths against the plain ones: the compiled kernels against NumPy, and raw chunks against HDF5."""

import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    build,
    config,
    frames,
    noise,
    pairs,
    refused,
    same,
    samples,
    shard_bytes,
    windows,
    without_kernels,
    write,
)

import gridshard
from gridshard import native
from gridshard.layouts.tfrecord.samples import TFRecordSamples
from gridshard.records.shards import INDEX
from gridshard.sources.formats import chunks
from gridshard.stats.normalization import Normalizer, Scaling
from gridshard.stats.sketch import Sketcher, SketchOptions

hdf5plugin.register()  # in place of netCDF4's filters, whichever module was imported first

CODECS = {
    "deflate": {"compression": "gzip"},
    "shuffle and deflate": {"compression": "gzip", "shuffle": True},
    "blosc": hdf5plugin.Blosc("lz4"),
    "blosc with bit shuffle": hdf5plugin.Blosc("zstd", shuffle=2),
    "shuffle and zstd": {**hdf5plugin.Zstd(), "shuffle": True},
}


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_kernels_are_built():
    assert native.kernels


def test_speeds_and_means_are_the_same_in_numpy():
    u, v = noise(24, 5, 37) * np.float32(1e25), noise(24, 5, 37, seed=1)
    u[:, 0], u[1, 1, 1], v[2, 2, 2] = 0, np.nan, np.inf
    write("a.nc", {"u": u, "v": v})
    chain = [{"derive": {"ws": "hypot(u, v)"}}, {"resample": {"step": "3d"}}]
    fast = frames("a.nc", transforms=chain)
    with without_kernels():
        same(frames("a.nc", transforms=chain), fast)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 70)),
    st.sampled_from([(0, 1), (1e5, 30), (0, 1e-30), (0, 1e30), (3, 0)]),
    st.sampled_from([0, 0.2, 0.95, 1]),
    st.integers(0, 1000),
)
def test_a_sketch_is_the_same_in_numpy(shape, spread, missing, seed):
    random = np.random.default_rng(seed)
    values = np.float32(spread[0] + spread[1] * random.normal(size=(2, *shape)))
    absent = random.random(values.shape) < missing
    values[absent] = random.choice([np.nan, np.inf, -np.inf], absent.sum())
    area = random.choice([0, 0.5, 1], (shape[1], shape[2] if seed % 2 else 1))

    def sketch():
        sketcher = Sketcher(area, SketchOptions())
        sketcher.add(values[0])
        sketcher.add(values[1], values[0])
        return sketcher.sketch()

    fast = sketch()
    with without_kernels():
        plain = sketch()
    assert (fast.low, fast.high, fast.cells) == (plain.low, plain.high, plain.cells)
    np.testing.assert_equal(
        fast.histogram and vars(fast.histogram), plain.histogram and vars(plain.histogram)
    )
    for name in "plain", "area", "changes", "area_changes":
        one, other = getattr(fast, name), getattr(plain, name)
        assert one.weight == other.weight
        assert one.mean == pytest.approx(other.mean, rel=1e-14, abs=1e-13 * spread[1])
        assert one.std == pytest.approx(other.std, rel=1e-11, abs=1e-7 * spread[1] * (other.weight < 3))


def test_shards_are_the_same_in_numpy():
    write(
        "a.nc",
        {"a": noise(12, 64, 128), "b": 1e5 + 30 * noise(12, 64, 128)},
        zlib=True,
        chunksizes=(1, 64, 128),
    )
    build(config(pairs(per_step=50)))
    with without_kernels():
        build(config(pairs(per_step=50)) | {"output": "plain"})
    assert shard_bytes() == shard_bytes(output="plain") != {}


@pytest.mark.skipif(not native.kernels, reason="the kernels are not built")
@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 40) | st.integers(0, 300_000)), max_size=8))
def test_pieces_read_together_have_the_checksum_that_zlib_gives(spans):
    Path("file").write_bytes(content := np.random.default_rng(0).bytes(301_000))
    pieces = [content[offset : offset + size] for offset, size in spans]
    index = np.array([(*span, 0, zlib.crc32(each)) for span, each in zip(spans, pieces, strict=True)], INDEX)
    found = np.zeros(index["size"].sum(), "u1")
    with open("file") as file:
        files = np.full(len(index), file.fileno(), "i4")
        checksum = native.kernels.read_pieces(files, index.view("u1"), len(index), found)
    assert (found.tobytes(), checksum) == (b"".join(pieces), zlib.crc32(b"".join(pieces)))


@pytest.mark.skipif(not native.kernels, reason="the kernels are not built")
@pytest.mark.parametrize("compression, shards", [("none", 3), ("zlib", 70)])
def test_batches_are_the_same_in_numpy(compression, shards):
    write("a.nc", {"a": noise(12, 8, 16)})
    build(config(pairs(per_step=30, shards=shards, compression=compression)))
    with mock.patch.object(TFRecordSamples, "_read_singly", side_effect=AssertionError):
        fast = list(gridshard.open("results/datasets/d").batches(100))
    with without_kernels():
        np.testing.assert_equal(fast, list(gridshard.open("results/datasets/d").batches(100)))
    assert len(fast) == 3


@st.composite
def layouts(draw):
    shape = draw(st.tuples(st.integers(1, 4), st.integers(1, 30), st.integers(1, 60)))
    ends = [
        sorted(draw(st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True))) for size in shape
    ]
    return (
        shape,
        tuple(draw(st.integers(1, size) | st.just(size)) for size in shape),
        tuple(slice(*each) for each in ends),
    )


@pytest.mark.parametrize("codec", CODECS)
@given(
    layouts(),
    st.sampled_from(["f4", ">f4", "f8", "i2", ">u2", "u1"]),
    st.sampled_from([3, 256]),
    st.booleans(),
)
def test_raw_chunks_are_what_hdf5_reads(codec, layout, dtype, distinct, compiled):
    shape, chunk, box = layout
    content = np.random.default_rng(0).integers(0, distinct, np.prod(shape) * np.dtype(dtype).itemsize, "u1")
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        file.create_dataset("data", data=content.view(dtype).reshape(shape), chunks=chunk, **CODECS[codec])
    kernels = mock.patch.object(native, "kernels", native.kernels if compiled else None)
    with h5py.File("a.h5") as file, mock.patch.object(chunks, "_LEAST_BYTES", 0), kernels:
        expected = file["data"][box]
        chunks.ChunkDecoder.of(file["data"]).read(box, found := np.empty_like(expected))
    assert found.tobytes() == expected.tobytes()


def bare(**storage):
    with h5py.File("a.h5", "w") as file:
        return file.create_dataset(
            "data", data=noise(3, 80, 90).round(), chunks=(1, 80, 90), **storage
        ).id.get_chunk_info(1)


def read():
    return frames("a.h5", array="data", axes=["time", "y", "x"])[:, 0]


@pytest.mark.parametrize("codec", CODECS)
def test_known_codecs_do_not_go_through_hdf5(codec):
    bare(**CODECS[codec])
    with mock.patch.object(h5py.Dataset, "read_direct", side_effect=AssertionError):
        same(read(), noise(3, 80, 90).round())


@pytest.mark.parametrize(
    "storage",
    [
        {"compression": "lzf"},
        {"compression": "gzip", "fletcher32": True},
        {"shuffle": True},
        {"scaleoffset": 0, "compression": "gzip"},
    ],
)
def test_other_filters_are_left_to_hdf5(storage):
    bare(**storage)
    with h5py.File("a.h5") as file:
        assert chunks.ChunkDecoder.of(file["data"]) is None
        same(read(), file["data"][:])


@pytest.mark.parametrize("deflate", [False, True])
def test_decoding_into_a_slab_with_files_that_are_turned(deflate, monkeypatch):
    monkeypatch.setattr("gridshard.sources.slabs.SLAB_BYTES", 1)
    a, b, c = noise(3, 3, 2, 64, 64)
    b[1, 0, 5, 6] = -99
    levels, lat = {"lev": ([1, 2], {})}, np.linspace(75, -75, 64)
    storage = {"zlib": deflate, "chunksizes": (1, 1, 64, 64)}
    write("a.nc", {"a": a}, extra=levels, **storage)
    write(
        "b.nc", {"b": b[:, :, ::-1]}, extra=levels, lat=lat[::-1], attrs={"b": {"_FillValue": -99}}, **storage
    )
    write("c.nc", {"c": c[:, ::-1]}, extra={"lev": ([2, 1], {})}, attrs={"c": {"scale_factor": 2}}, **storage)
    build(config(windows(format="memmap"), "?.nc", missing="fill", levels=[1, 2]))
    same(np.concatenate([each["x"] for each in samples()]), np.concatenate([a, b * (b != -99), 2 * c], 1))


def test_a_damaged_chunk_is_refused():
    chunk = bare(compression="gzip", shuffle=True)
    with open("a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"\xff\x00", chunk.byte_offset + chunk.size // 2)
    with refused("a.h5", "damaged"):
        read()


def test_many_threads_read_chunks_at_once():
    """In a process of its own: two threads inside HDF5 corrupt its memory."""
    values = np.random.default_rng(0).integers(0, 9, (200, 64, 64)).astype("f4")
    np.save("values.npy", values)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=values, chunks=(1, 64, 64), compression="gzip")
    program = """
from concurrent.futures import ThreadPoolExecutor
import h5py, numpy as np
from gridshard.sources.formats.chunks import ChunkDecoder

def read(_):
    with h5py.File("a.h5", rdcc_nbytes=0) as file:
        found = np.empty((200, 64, 64), "f4")
        ChunkDecoder.of(file["data"]).read(tuple(slice(0, size) for size in found.shape), found)
    return np.array_equal(found, np.load("values.npy"))

print(sum(ThreadPoolExecutor(8).map(read, range(40))))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "40\n"), done.stderr


SCALINGS = [
    Scaling("none"),
    Scaling("zscore", "", {"mean": 1e5 + 0.003, "std": 3.1}),
    Scaling("minmax", "", {"min": -2.5, "max": 40.0}),
    Scaling("log1p", "", {"mean": 0.1, "std": 2.0, "alpha": 0.2, "mean_log1p": 0.01, "std_log1p": 0.15}),
    Scaling("log_positive", "", {"epsilon": 1e-5}),
    Scaling("constant", "", {"value": 3.0}),
]


@given(
    st.lists(st.sampled_from(SCALINGS), min_size=1, max_size=9),
    st.tuples(st.integers(1, 3), st.integers(1, 50), st.integers(1, 70)),
    st.booleans(),
    st.booleans(),
)
def test_normalizing_gives_the_same_bits_without_the_kernels(scalings, sizes, channel_last, masked):
    shape = sizes[0], len(scalings), *sizes[1:]
    values = noise(*shape) * np.float32(10.0 ** np.random.default_rng(0).integers(-9, 9, shape))
    values.flat[::7], values.flat[1::29], values.flat[2::31] = 0, np.nan, -np.inf

    def normalized():
        rooms = [np.empty(shape, dtype) for dtype in ("f4", "u1")]
        if channel_last:
            rooms = [np.moveaxis(np.moveaxis(each, 1, -1).copy(), -1, 1) for each in rooms]
        Normalizer(scalings).forward(values, rooms[0], rooms[1] if masked else None)
        return [each.tobytes() for each in rooms[: 1 + masked]]

    compiled = normalized()
    with without_kernels():
        assert normalized() == compiled


def test_the_logarithm_is_within_three_roundings_at_every_magnitude():
    values = np.arange(0x00800000, 0x7F000000, 997, dtype="u4").view("f4")
    found = Normalizer([Scaling("log_positive", "", {"epsilon": 1.0})]).forward(values[None, None])[0, 0]
    assert np.abs(found / np.log1p(values.astype("f8")) - 1).max() < 3 * 2**-23


@given(st.integers(1, 40), st.integers(1, 90), st.sampled_from([16, 32]))
@settings(max_examples=12)
def test_patches_of_the_store_have_the_same_bits_without_the_kernels(height, width, precision):
    write("a.nc", {"a": noise(4, 40, 90), "b": noise(4, 40, 90, seed=1)})
    build(config(pairs(patch=[height, width], format="memmap", precision=precision)))
    compiled = samples()
    with without_kernels():
        np.testing.assert_equal(samples(), compiled)
