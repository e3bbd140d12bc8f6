import gzip
import hashlib
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import refused

from gridshard.records.example import FloatList, decode_example, encode_example
from gridshard.records.framing import make_piece, open_piece
from gridshard.records.shards import share, write_shard
from gridshard.records.spool import write_spool

FLOATS = st.floats(width=32, allow_nan=False)
ARRAYS = arrays("f4", st.integers(1, 5000), elements=FLOATS)
VALUES = st.integers(-(2**63), 2**63 - 1) | FLOATS | ARRAYS | ARRAYS.map(FloatList)


@given(st.dictionaries(st.text(min_size=1, max_size=150), VALUES, min_size=1, max_size=5))
def test_examples_are_what_protobuf_reads(features):
    import tensorflow as tf

    record = encode_example(features)
    theirs, ours = tf.train.Example.FromString(record).features.feature, decode_example(record)
    assert set(theirs) == set(ours) == set(features)
    for name, value in features.items():
        if isinstance(value, int):
            assert list(theirs[name].int64_list.value) == [value] == [ours[name]]
        elif isinstance(value, np.ndarray):
            assert list(theirs[name].bytes_list.value) == [value.tobytes()] == [bytes(ours[name])]
        else:
            floats = [value] if isinstance(value, float) else value.values.tolist()
            assert list(theirs[name].float_list.value) == floats == np.frombuffer(ours[name], "<f4").tolist()


def shard_of(records, order, compression, folder):
    pieces = enumerate(make_piece(record, compression != "none") for record in records)
    table = write_spool(folder / "spool", pieces, len(records))
    return write_shard(
        folder, "x.tfrecords", [folder / "spool"], np.zeros(len(order), int), table[order], compression
    )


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
        content, offsets = (folder / entry["file"]).read_bytes(), np.load(folder / entry["index"]["file"])
        assert [
            each.numpy() for each in tf.data.TFRecordDataset(str(folder / entry["file"]), codec)
        ] == expected
        with tf.io.TFRecordWriter(str(folder / "theirs")) as writer:
            for record in expected:
                writer.write(record)
        # These check the trailer's checksum, which TensorFlow need not reach.
        unpack = {"zlib": zlib.decompress, "gzip": gzip.decompress, "none": bytes}[compression]
        assert unpack(content) == (folder / "theirs").read_bytes()
    assert (entry["bytes"], entry["sha256"]) == (len(content), hashlib.sha256(content).hexdigest())
    found = [
        open_piece(content[offsets[n] : offsets[n + 1]], compression != "none") for n in range(len(records))
    ]
    assert found == expected


@given(st.binary(min_size=1), st.booleans(), st.data())
def test_a_flipped_bit_never_gives_another_record(record, deflate, data):
    piece = bytearray(make_piece(record, deflate).data)
    piece[data.draw(st.integers(0, len(piece) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        found = open_piece(bytes(piece), deflate)
    except ValueError:
        return
    assert deflate and found == record  # deflate has bits that only pad


def test_a_damaged_spool_is_not_copied(tmp_path):
    table = write_spool(tmp_path / "spool", [(0, make_piece(b"record", False))], 1)
    (tmp_path / "spool").write_bytes((tmp_path / "spool").read_bytes().replace(b"record", b"rekord"))
    with refused("spool is damaged"):
        write_shard(tmp_path, "x.tfrecords", [tmp_path / "spool"], np.zeros(1, int), table, "none")
    assert [path.name for path in tmp_path.iterdir()] == ["spool"]


@given(st.integers(0, 500), st.integers(1, 40))
def test_shares_are_those_of_array_split(items, count):
    found = [list(range(items)[share(items, n, count)]) for n in range(count)]
    assert found == [part.tolist() for part in np.array_split(np.arange(items), count)]
