"""`tf.train.Example` in protobuf's wire format.

Written by hand because TensorFlow takes seconds to import, and protobuf's Python API takes float
lists an element at a time. A packed float list is just the array's little-endian bytes.
"""

import functools
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

_BYTES, _FLOATS, _INTS = 1, 2, 3  # the field numbers in a Feature


@dataclass(frozen=True)
class FloatList:
    """Marks an array that is stored as a float list rather than as bytes."""

    values: np.ndarray


Value = int | float | np.ndarray | FloatList


def encode_example(features: Mapping[str, Value]) -> bytes:
    parts: list[bytes | memoryview] = []
    size = 0
    for name in sorted(features):
        kind, payload = _payload(features[name])
        head = _entry_head(name, kind, len(payload))
        parts += head, payload
        size += len(head) + len(payload)
    return b"".join([_head(1, size), *parts])


@functools.lru_cache(maxsize=4096)
def _entry_head(name: str, kind: int, length: int) -> bytes:
    """All that comes before a feature's payload."""
    head = _head(1, length)  # the list's values
    head = _head(kind, len(head) + length) + head  # the list, in a Feature
    head = _head(2, len(head) + length) + head  # the Feature, in a map entry
    key = name.encode()
    head = _head(1, len(key)) + key + head
    return _head(1, len(head) + length) + head  # the entry, in Features


def decode_example(record: bytes | memoryview) -> dict[str, memoryview | int]:
    """What `encode_example` wrote: an int, or the bytes of an array or of a float list."""
    features: dict[str, memoryview | int] = {}
    ((_, entries),) = _fields(memoryview(record))
    for _, entry in _fields(entries):
        (_, key), (_, feature) = _fields(entry)
        ((kind, values),) = _fields(feature)
        ((_, payload),) = _fields(values)
        if kind == _INTS:
            number = _read_varint(payload, 0)[0]
            features[str(key, "utf-8")] = number - (number >> 63 << 64)
        else:
            features[str(key, "utf-8")] = payload
    return features


def _payload(value: Value) -> tuple[int, bytes | memoryview]:
    if isinstance(value, int):
        return _INTS, _varint(value & (2**64 - 1))
    if isinstance(value, float):
        return _FLOATS, struct.pack("<f", value)
    if isinstance(value, FloatList):
        return _FLOATS, np.ascontiguousarray(value.values, "<f4").data.cast("B")
    return _BYTES, np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data.cast("B")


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
