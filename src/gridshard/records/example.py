"""`tf.train.Example` in protobuf's wire format.

Written by hand because TensorFlow takes seconds to import, and protobuf's Python API takes float
lists an element at a time. A packed float list is just the array's little-endian bytes.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from gridshard import native

Batch = dict[str, np.ndarray]  # by feature; the first axis is the sample

# Per encoding, in a Feature. "float16" is bytes, which are decoded to float32.
_LIST_FIELD_NUMBERS = {"bytes": 1, "float16": 1, "float": 2, "float_list": 2, "int64": 3}
# The longest record whose length takes 1, 2, ... 5 bytes as a varint.
_LONGEST_RECORDS = np.array([2**bits + bits // 7 for bits in range(7, 36, 7)])
_LOOP_COPY_BYTES = 8192  # from this size of array on, a Python loop over the records costs nothing


def encode_examples(batch: Mapping[str, np.ndarray], encodings: Mapping[str, str]) -> list[bytes]:
    """Encode one record per sample, with its features sorted by name."""
    count = len(next(iter(batch.values())))
    columns: list[Iterable[bytes | memoryview]] = []
    for name in sorted(batch):
        values = batch[name]
        if encodings[name] == "int64":
            columns.append([_integer_entry(name, value) for value in values.tolist()])
        else:
            data = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data.cast("B")
            size = len(data) // count
            columns.append([_entry_head(name, encodings[name], size)] * count)
            columns.append([data[start : start + size] for start in range(0, len(data), size)])
    return [b"".join((_head(1, sum(map(len, parts))), *parts)) for parts in zip(*columns, strict=True)]


def decode_examples(
    content: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    encodings: Mapping[str, str],
    batch: Batch,
    rows: np.ndarray,
) -> None:
    """Fill these rows of a contiguous batch from records that `encode_examples` wrote.

    Raises ValueError if they hold other features or shapes than the batch.
    """
    at = starts + 2 + np.searchsorted(_LONGEST_RECORDS, ends - starts)
    (_unpack_compiled if native.kernels else _unpack)(content, at, ends, encodings, batch, rows)


def _unpack_compiled(
    content: np.ndarray,
    at: np.ndarray,
    ends: np.ndarray,
    encodings: Mapping[str, str],
    batch: Batch,
    rows: np.ndarray,
) -> None:
    assert native.kernels and at.min() >= 0 and ends.max() <= len(content)
    columns = []
    for name, values in sorted(batch.items()):
        assert values.flags.c_contiguous and len(rows) == len(at) and 0 <= rows[0] <= rows[-1] < len(values)
        if encodings[name] == "int64":
            assert values.nbytes == 8 * len(values)
            head, size = _entry_head(name, "int64", 1), 0  # C reads an integer's size from the record
        else:
            size = values.nbytes // len(values) // (2 if encodings[name] == "float16" else 1)
            assert size
            head = _entry_head(name, encodings[name], size)
        columns.append((len(head), size, values.ctypes.data, encodings[name] == "float16"))
    table = np.array(columns, np.int64)
    if native.kernels.unpack_records(content, at, ends, rows, len(at), table, len(table)) < len(at):
        raise ValueError("a record has other features than are listed")


def _unpack(
    content: np.ndarray,
    at: np.ndarray,
    ends: np.ndarray,
    encodings: Mapping[str, str],
    batch: Batch,
    rows: np.ndarray,
) -> None:
    """The NumPy twin of `_unpack_compiled`. It copies one feature of all the records at a time."""
    integers = []
    for name in sorted(batch):
        if encodings[name] == "int64":
            at = at + len(_entry_head(name, "int64", 1))
            lengths = content.take(at - 1, mode="clip")
            integers.append((batch[name], at, lengths))
            at = at + lengths
            continue
        is_half = encodings[name] == "float16"
        stored = np.empty(batch[name].shape, "<f2") if is_half else batch[name]
        target = stored.view(np.uint8).reshape(len(stored), -1)
        size = target.shape[1]
        at = at + (len(_entry_head(name, encodings[name], size)) + size)
        if at[-1] > len(content):
            raise ValueError("a record is shorter than its features")
        if size >= _LOOP_COPY_BYTES:
            for row, end in zip(rows.tolist(), at.tolist(), strict=True):
                target[row] = content[end - size : end]
        else:
            target[rows] = np.ndarray((len(content) - size + 1, size), np.uint8, content, 0, (1, 1))[
                at - size
            ]
        if is_half:
            batch[name][rows] = stored[rows]
    if not np.array_equal(at, ends):
        raise ValueError("a record has other features than are listed")
    if integers:
        targets, places, sizes = zip(*integers, strict=True)
        for target, values in zip(targets, _varints(content, np.array(places), np.array(sizes)), strict=True):
            target[rows] = values


def _varints(content: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    total = (content[starts] & 127).astype(np.uint64)
    for n in range(1, int(lengths.max())):
        digits = content.take(starts + n, mode="clip") & ((lengths > n) * np.uint8(127))
        total |= digits.astype(np.uint64) << np.uint64(7 * n)
    return total.view(np.int64)


def bytes_features(record: bytes | memoryview) -> dict[str, memoryview]:
    """Parse a record from any writer, in which each feature is a single bytes value."""
    features = {}
    ((_, entries),) = _fields(memoryview(record))
    for _, entry in _fields(entries):
        (_, key), (_, feature) = _fields(entry)
        ((_, values),) = _fields(feature)
        ((_, features[str(key, "utf-8")]),) = _fields(values)
    return features


@functools.lru_cache(maxsize=4096)
def _integer_entry(name: str, value: int) -> bytes:
    payload = _varint(value & (2**64 - 1))
    return _entry_head(name, "int64", len(payload)) + payload


@functools.lru_cache(maxsize=4096)
def _entry_head(name: str, encoding: str, length: int) -> bytes:
    """The bytes that precede a feature's payload of `length` bytes."""
    head = _head(1, length)  # the list's values
    head = _head(_LIST_FIELD_NUMBERS[encoding], len(head) + length) + head  # the list, in a Feature
    head = _head(2, len(head) + length) + head  # the Feature, in a map entry
    key = name.encode()
    head = _head(1, len(key)) + key + head
    return _head(1, len(head) + length) + head  # the entry, in Features


def _head(number: int, length: int) -> bytes:
    """The tag and length that start a length-delimited field."""
    tag = number << 3 | 2
    return bytes((tag, length)) if length < 128 else bytes((tag,)) + _varint(length)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        byte = data[position]
        position += 1
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return number, position


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(message):
        number = message[position] >> 3
        length, position = _read_varint(message, position + 1)
        yield number, message[position : position + length]
        position += length
