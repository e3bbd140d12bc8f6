import gzip
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import refused

from gridshard import native
from gridshard.records.example import bytes_features, decode_examples, encode_examples
from gridshard.records.framing import frame_record, only_record
from gridshard.records.shards import nth_part, write_shard
from gridshard.records.spool import spooled_records, write_spool

NAMES = st.text(min_size=1, max_size=20)


@st.composite
def examples(draw):
    """A batch, and each feature's encoding."""
    count = draw(st.integers(1, 4))
    encodings = draw(st.dictionaries(NAMES, st.sampled_from(["int64", "float"]), max_size=4))
    encodings |= draw(
        st.dictionaries(
            st.text(min_size=1, max_size=150),
            st.sampled_from(["bytes", "float_list"]),
            min_size=1,
            max_size=2,
        )
    )
    floats = st.floats(width=32, allow_nan=False)
    columns = {"int64": arrays("i8", count), "float": arrays("f4", count, elements=floats)}
    lists = arrays(
        "f4", st.tuples(st.just(count), st.integers(1, 40) | st.integers(1, 5000)), elements=floats
    )
    return {name: draw(columns.get(encoding, lists)) for name, encoding in encodings.items()}, encodings


@pytest.fixture(params=["compiled", "numpy"])
def either_way(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(native, "kernels", None)


def decoded(records, encodings, like):
    ends = np.cumsum([len(record) for record in records])
    batch = {name: np.zeros_like(values) for name, values in like.items()}
    decode_examples(
        np.frombuffer(b"".join(records), "u1"),
        np.r_[0, ends[:-1]],
        ends,
        encodings,
        batch,
        np.arange(len(ends)),
    )
    return batch


@given(examples())
def test_examples_are_what_protobuf_reads(either_way, example):
    import tensorflow as tf

    batch, encodings = example
    records = encode_examples(batch, encodings)
    for n, record in enumerate(records):
        theirs = tf.train.Example.FromString(record).features.feature
        assert set(theirs) == set(batch)
        for name, values in batch.items():
            if encodings[name] == "bytes":
                assert list(theirs[name].bytes_list.value) == [values[n].tobytes()]
            else:
                found = theirs[name].int64_list if encodings[name] == "int64" else theirs[name].float_list
                assert list(found.value) == values[n].ravel().tolist()
    np.testing.assert_equal(decoded(records, encodings, batch), batch)


@pytest.mark.parametrize("size", [*range(108, 124), *range(16358, 16376)])
def test_records_about_the_lengths_that_take_another_byte(either_way, size):
    batch = {"a": np.arange(size, dtype="u1")[None]}
    records = encode_examples(batch, {"a": "bytes"})
    np.testing.assert_equal(decoded(records, {"a": "bytes"}, batch), batch)
    for wrong in size - 1, size + 1:
        with pytest.raises(ValueError, match="record"):
            decoded(records, {"a": "bytes"}, {"a": np.zeros((1, wrong), "u1")})


@given(st.dictionaries(NAMES, st.builds(bytes.__mul__, st.binary(), st.sampled_from([1, 9000])), min_size=1))
def test_bytes_features_are_what_protobuf_wrote(features):
    import tensorflow as tf

    lists = {name: tf.train.Feature(bytes_list={"value": [value]}) for name, value in features.items()}
    assert bytes_features(tf.train.Example(features={"feature": lists}).SerializeToString()) == features


def shard_of(records, order, compression, folder):
    pieces = enumerate(frame_record(record, compression != "none") for record in records)
    table = write_spool(folder / "spool", pieces, len(records))
    spooled = spooled_records([folder / "spool"], np.zeros(len(order), int), table[order])
    return write_shard(folder, "x.tfrecords", spooled, len(order), compression)


@pytest.mark.parametrize("compression, codec", [("zlib", "ZLIB"), ("gzip", "GZIP"), ("none", "")])
@given(
    records=st.lists(st.builds(bytes.__mul__, st.binary(), st.sampled_from([1, 9000])), max_size=6),
    data=st.data(),
)
def test_pieces_in_any_order_are_one_stream(compression, codec, records, data):
    import tensorflow as tf

    order = np.array(data.draw(st.permutations(range(len(records)))), int)
    expected = [records[n] for n in order]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        entry = shard_of(records, order, compression, folder)
        content, index = (folder / entry.file).read_bytes(), np.load(folder / entry.index.file)
        assert [each.numpy() for each in tf.data.TFRecordDataset(str(folder / entry.file), codec)] == expected
        with tf.io.TFRecordWriter(str(folder / "theirs")) as writer:
            for record in expected:
                writer.write(record)
        # These check the trailer's checksum, which TensorFlow need not reach.
        unpack = {"zlib": zlib.decompress, "gzip": gzip.decompress, "none": bytes}[compression]
        assert unpack(content) == (folder / "theirs").read_bytes()
    assert (entry.bytes, entry.crc32) == (len(content), zlib.crc32(content))
    for record, (offset, size, framed, checksum) in zip(expected, index.tolist(), strict=True):
        piece = content[offset : offset + size]
        alone = zlib.decompressobj(-15).decompress(piece) if codec else piece
        assert (only_record(alone), len(alone), zlib.crc32(piece)) == (record, framed, checksum)


@given(st.binary(min_size=1), st.data())
def test_a_flipped_bit_fails_the_framing(record, data):
    piece = bytearray(frame_record(record, False).data)
    piece[data.draw(st.integers(0, len(piece) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ValueError, match="checksum"):
        only_record(bytes(piece))


def test_a_damaged_spool_is_not_copied(tmp_path):
    table = write_spool(tmp_path / "spool", [(0, frame_record(b"record", False))], 1)
    (tmp_path / "spool").write_bytes((tmp_path / "spool").read_bytes().replace(b"record", b"rekord"))
    with refused("spool is damaged"):
        write_shard(
            tmp_path, "x.tfrecords", spooled_records([tmp_path / "spool"], np.zeros(1, int), table), 1, "none"
        )
    assert not list(tmp_path.iterdir())


@given(st.integers(0, 500), st.integers(1, 40))
def test_shares_are_those_of_array_split(items, count):
    found = [list(range(items)[nth_part(items, n, count)]) for n in range(count)]
    assert found == [part.tolist() for part in np.array_split(np.arange(items), count)]
