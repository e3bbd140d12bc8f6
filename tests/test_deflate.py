"""Our own Huffman coder, against zlib and ISA-L."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imagecodecs import deflate_decode
from support import as_tensorflow_reads, build, config, noise, same, samples, windows, write
from test_native import without_kernels

from gridshard import native
from gridshard.records.deflate import deflated, huffman_coded

pytestmark = pytest.mark.skipif(not native.kernels, reason="the kernels are not built")


def inflated(content):
    """By zlib, which TensorFlow uses, and by libdeflate, which our loader does."""
    stream = bytes(content) + b"\x03\x00"
    found = zlib.decompress(stream, -15)
    assert bytes(deflate_decode(stream, raw=True, out=bytearray(len(found) + 1))) == found
    return found


def smooth(channels, side=160):
    waves = np.hypot(*np.ix_(np.fft.fftfreq(side), np.fft.rfftfreq(side))) + 0.005
    fields = np.fft.irfft2(np.fft.rfft2(noise(channels, side, side)) / waves**2)
    return fields / fields.std()


@given(st.integers(1024, 300_000), st.floats(0, 0.45), st.integers(1, 30), st.integers(0, 2**32))
def test_both_loops_write_the_same_deflate(size, share, favourites, seed):
    random = np.random.default_rng(seed)
    content = random.integers(0, 256, size, np.uint8)
    chosen = random.random(size) < share * (np.arange(size) % 4 > 0)
    content[chosen] = random.choice(random.integers(0, 256, favourites), chosen.sum())
    coded = huffman_coded(content.tobytes())
    assert coded == huffman_coded(content.tobytes(), may_use_vectors=False)
    assert coded or share > 0.05 or size < 8192, "noise must not be left to the search"
    assert not coded or inflated(coded) == content.tobytes()


def test_a_block_that_is_unlike_its_probes_fits_its_room():
    """Every byte between the probes has one of the longest codes."""
    content, share = (200 + np.arange(2**17) % 7).astype(np.uint8), (2**17 - 131) // 32
    for n in range(32):
        start = n * share + (n + 1) * 633 % 1024 * share // 1024
        content[start : start + 131] = np.random.default_rng(n).integers(0, 100, 131)
    coded = huffman_coded(content.tobytes())
    assert len(content) < len(coded) < 1.6 * len(content) and inflated(coded) == content.tobytes()


PARTS = st.lists(
    st.tuples(st.booleans(), st.sampled_from([0, 4, 16, 17, 2**15, 700_000, 2**20 + 1])), max_size=4
)


@given(PARTS, st.booleans())
def test_noise_and_repeats_in_any_order(kinds, joined):
    parts = [
        np.random.default_rng(n).bytes(size) if noisy else bytes(size)
        for n, (noisy, size) in enumerate(kinds)
    ]
    content = b"".join(parts)
    assert inflated(deflated([content] if joined else parts)) == content


FIELDS = {  # each with whether the search is skipped
    "noise": (lambda: noise(4, 160, 160), True),
    "smooth": (lambda: smooth(4).astype("f4"), True),
    "channel last": (lambda: smooth(4).T.astype("f4"), True),
    "float16": (lambda: noise(8, 160, 160).astype("f2"), True),
    "kelvin": (lambda: (280 + 5 * smooth(4)).astype("f4"), True),
    "once packed in 16 bits": (lambda: ((smooth(4) * 6000).round() / 6000).astype("f4"), False),
    "rain": (lambda: (smooth(4) - 1).clip(0).astype("f4"), False),
    "a small mask": (lambda: np.where(smooth(1) > 1.5, 0, noise(4, 160, 160)), False),
    "a stripe of land": (lambda: noise(2, 128, 256) * (np.arange(256) // 64 % 3 == 0), False),
    "one lake": (lambda: np.r_[noise(5100), np.zeros(400, "f4"), noise(27000, seed=1)], False),
    "land in one channel": (
        lambda: np.where(np.indices((128, 128, 2))[1:].prod(0) % 96 > 31, 1, noise(128, 128, 2)),
        False,
    ),
    "longitudes": (lambda: np.r_[noise(480, 160), np.tile(noise(160), (160, 1))], False),
}


@pytest.mark.parametrize("name", FIELDS)
def test_records_are_hardly_larger_than_with_the_search(name):
    make, is_coded = FIELDS[name]
    content = b"odd" + make().tobytes()
    with without_kernels():
        searched = deflated([content])
    assert bool(huffman_coded(content)) == is_coded
    assert len(deflated([content])) < 1.02 * len(searched)


@pytest.mark.parametrize("compression", ["zlib", "gzip"])
def test_tensorflow_reads_such_shards(compression, tmp_path):
    write("a.nc", {"a": (values := noise(6, 120, 130))})
    build(config(windows(compression=compression, shuffle=False, normalize={"method": "none"})))
    (shard,) = tmp_path.glob("results/datasets/d/*.tfrecords")
    records = as_tensorflow_reads([shard], compression.upper())
    assert huffman_coded(values[0].tobytes())
    for record, sample, frame in zip(records, samples(), values, strict=True):
        assert record["x"] == [frame.tobytes()]
        same(sample["x"][0, 0], frame)
    whole = zlib.decompress(shard.read_bytes(), 47)  # which checks the trailer
    assert all(frame.tobytes() in whole for frame in values)
