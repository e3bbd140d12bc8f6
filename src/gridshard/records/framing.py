"""TFRecord framing, and compression that leaves each record readable alone.

Each framed record is deflated by itself and ends in a full flush. Such records can be joined in any
order, and a header and a trailer make them one ordinary zlib or gzip stream.
"""

import struct
from dataclasses import dataclass

import google_crc32c
import numpy as np
from isal import isal_zlib

HEADERS = {"none": b"", "zlib": b"\x78\x01", "gzip": b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"}
# Bytes of framing: the length and its checksum before a record, and the record's checksum after it.
BEFORE_RECORD, AFTER_RECORD = 12, 4
_LAST_BLOCK = b"\x03\x00"  # an empty deflate block, marked as final
_ADLER_MODULUS = 65521


@dataclass(frozen=True)
class FramedRecord:
    """A record as it lies in a shard, with its size and checksums before deflation, for the trailer."""

    data: bytes
    framed_size: int
    adler32: int = 0
    crc32: int = 0


def frame_record(record: bytes, deflate: bool) -> FramedRecord:
    length = struct.pack("<Q", len(record))
    parts = length + _masked_crc(length), record, _masked_crc(record)
    size = BEFORE_RECORD + len(record) + AFTER_RECORD
    if not deflate:
        return FramedRecord(b"".join(parts), size)
    compressor = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15, memLevel=9)  # fewer blocks, fewer trees
    deflated, adler32, crc32 = [], 1, 0
    for part in parts:  # joining them first would copy the record, which may be a gigabyte
        deflated.append(compressor.compress(part))
        adler32, crc32 = isal_zlib.adler32(part, adler32), isal_zlib.crc32(part, crc32)
    return FramedRecord(b"".join([*deflated, compressor.flush(isal_zlib.Z_FULL_FLUSH)]), size, adler32, crc32)


def inflate(records: np.ndarray, framed_size: int) -> np.ndarray:
    """Inflate in one call deflated records that lie end to end, followed by two spare bytes."""
    records.data[-2:] = _LAST_BLOCK
    from imagecodecs import deflate_decode  # jobs that only write do without it

    # On floats, libdeflate inflates up to three times as fast as ISA-L.
    return np.frombuffer(
        deflate_decode(records.data, raw=True, out=np.empty(framed_size, np.uint8).data), np.uint8
    )


def only_record(content: bytes) -> bytes:
    """Return the record of an uncompressed file that holds just one. Raises ValueError on a bad checksum."""
    length, record = content[:8], content[BEFORE_RECORD:-AFTER_RECORD]
    expected = struct.pack("<Q", len(record)) + _masked_crc(length), _masked_crc(record)
    if (content[:BEFORE_RECORD], content[-AFTER_RECORD:]) != expected:
        raise ValueError("its record fails its checksum")
    return record


def trailer(compression: str, sizes: np.ndarray, adler32: np.ndarray, crc32: np.ndarray) -> bytes:
    """Return the bytes that end a shard, from its framed records' sizes and checksums before deflation."""
    if compression == "none":
        return b""
    if compression == "gzip":
        crc = 0
        for size, checksum in zip(map(int, sizes), map(int, crc32), strict=True):
            crc = isal_zlib.crc32_combine(crc, checksum, size)
        return _LAST_BLOCK + struct.pack("<II", crc, int(sizes.sum()) % 2**32)
    low, high = 1, 0
    for size, checksum in zip(map(int, sizes), map(int, adler32), strict=True):
        # Each byte of a record adds the running sum before that record to the high half once more.
        high = (high + (checksum >> 16) + size * (low - 1)) % _ADLER_MODULUS
        low = (low + (checksum & 0xFFFF) - 1) % _ADLER_MODULUS
    return _LAST_BLOCK + struct.pack(">HH", high, low)


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
