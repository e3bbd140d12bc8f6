"""Decoding a message's values.

ecCodes decodes every packing, to float64. Its float32 is no faster, and rounds differently. So the two
packings that ECMWF uses, simple and CCSDS, go straight to float32 here, by ecCodes' own arithmetic: the bits
are the same. Whatever is unusual about such a message is left to ecCodes too.
"""

import math
import struct
from dataclasses import dataclass, replace

import eccodes
import imagecodecs
import numpy as np

from gridshard import native
from gridshard.sources.formats.grib.content import Bytes
from gridshard.sources.formats.grib.library import opened
from gridshard.sources.formats.grib.messages import NO_BITMAP, OWN_BITMAP, Damaged, number, sections_of

_SIMPLE, _CCSDS = 0, 42  # GRIB 2's templates
_SIGNED, _THREE_BYTES, _HIGH_BYTE_FIRST = 1, 2, 4  # flags of CCSDS
_MOST_BITS = 32
_ABSENT = float(np.finfo(np.float32).max)  # ecCodes' default marker, 9999, could be a real height


@dataclass(frozen=True)
class _Codes:
    """Whole numbers of `bits` each. A value is (code * 2**binary_scale + reference) / 10**decimal_scale."""

    stream: Bytes
    count: int
    bits: int
    reference: float
    binary_scale: int
    decimal_scale: int
    bitmap: Bytes | None  # a bit for each cell, which is 1 if it has a code


def decode(message: Bytes, out: np.ndarray) -> None:
    """Fill a flat float32 or float64 array with the values in their stored order. NaN is a missing one."""
    if native.kernels and native.is_plain_float32(out):
        sections = sections_of(message)
        codes = _codes_of_edition_1(sections) if message[7] == 1 else _codes_of_edition_2(sections, len(out))
        if codes and _unpack(codes, out):
            return
    with opened(message) as keys:
        keys["missingValue"] = _ABSENT
        values = eccodes.codes_get_values(keys.codes_id)
    with np.errstate(over="ignore"):
        out[:] = values.reshape(out.shape)
    if not out.max() < _ABSENT:
        out[out == _ABSENT] = np.nan


def _signed(section: Bytes, start: int) -> int:
    """GRIB stores a sign and a magnitude."""
    magnitude = number(section, start, 2) & 0x7FFF
    return -magnitude if section[start] & 128 else magnitude


def _codes_of_edition_1(sections: dict[int, memoryview]) -> _Codes | None:
    packed, bitmap = sections[4], sections.get(3)
    # The flags mark the other packings. A very long message has no true length here.
    if len(packed) < 120 or packed[3] & 0xF0 or not (bits := packed[10]) or (bitmap and number(bitmap, 4, 2)):
        return None
    reference = math.ldexp(number(packed, 7, 3), 4 * (packed[6] % 128 - 64) - 24)  # IBM's floating point
    return _Codes(
        packed[11:],
        (8 * len(packed[11:]) - packed[3]) // bits,
        bits,
        -reference if packed[6] & 128 else reference,
        _signed(packed, 4),
        _signed(sections[1], 26),
        bitmap and bitmap[6:],
    )


def _codes_of_edition_2(sections: dict[int, memoryview], cells: int) -> _Codes | None:
    packing, bitmap = sections[5], sections[6]
    template, count = number(packing, 9, 2), number(packing, 5, 4)
    if (template, len(packing)) not in ((_SIMPLE, 21), (_CCSDS, 25)) or not 0 < count <= cells:
        return None
    if not 0 < (bits := packing[19]) <= _MOST_BITS or bitmap[5] not in (OWN_BITMAP, NO_BITMAP):
        return None
    (reference,) = struct.unpack(">f", packing[11:15])
    scales = _signed(packing, 15), _signed(packing, 17)
    codes = _Codes(
        sections[7][5:], count, bits, reference, *scales, bitmap[6:] if bitmap[5] == OWN_BITMAP else None
    )
    return codes if template == _SIMPLE else _decompressed(codes, packing)


def _decompressed(codes: _Codes, packing: memoryview) -> _Codes | None:
    flags, block, interval = packing[21], packing[22], number(packing, 23, 2)
    if flags & _SIGNED or block not in (8, 16, 32, 64) or not 0 < interval <= 4096:
        return None
    width = 1 if codes.bits <= 8 else 2 if codes.bits <= 16 else 4
    try:
        stream = imagecodecs.aec_decode(
            codes.stream,
            bitspersample=codes.bits,
            flags=flags & ~_THREE_BYTES | _HIGH_BYTE_FIRST,
            blocksize=block,
            rsi=interval,
            out=width * (codes.count + block * interval),  # the last block is filled up
        )
    except (imagecodecs.AecError, ValueError):
        return None
    if len(stream) < width * codes.count:  # ecCodes would not notice, and make up the rest
        raise Damaged
    return replace(codes, stream=stream, bits=8 * width)


def _unpack(codes: _Codes, out: np.ndarray) -> bool:
    """Unpack the codes into `out`. Return False if they do not fit the cells."""
    assert native.kernels
    present = None
    if codes.bitmap is not None:
        if 8 * len(codes.bitmap) < len(out):
            return False
        present = np.unpackbits(np.frombuffer(codes.bitmap, np.uint8), count=len(out)).view(bool)
    count = len(out) if present is None else np.count_nonzero(present)
    is_whole = codes.count == count and count * codes.bits <= 8 * len(codes.stream)
    if (
        not is_whole
        or codes.bits > _MOST_BITS
        or max(abs(codes.binary_scale), abs(codes.decimal_scale)) > 200
    ):
        return False
    decimal = 1.0
    # As in ecCodes, whose result differs from 10**n in the last bit.
    for _ in range(abs(codes.decimal_scale)):
        decimal = decimal / 10 if codes.decimal_scale > 0 else decimal * 10
    values = out if present is None else np.empty(count, np.float32)
    stream, binary = np.frombuffer(codes.stream, np.uint8), 2.0**codes.binary_scale
    native.kernels.unpack_codes(stream, count, codes.bits, binary, codes.reference, decimal, values)
    if present is not None:
        out.fill(np.nan)
        out[present] = values
    return True
