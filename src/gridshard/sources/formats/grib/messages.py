"""Finding a file's messages and their fields by their lengths, without reading any values.

A message is a row of numbered sections, each of which starts with its length. In GRIB 2 it may hold several
fields, such as u and v. A later field then shares the sections that it does not repeat.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gridshard.errors import GridshardError
from gridshard.remote.file import Span
from gridshard.sources.formats.grib.content import HEADER_BYTES, Bytes, Window

START, END = b"GRIB", b"7777"
HAS_GRID, HAS_BITMAP = 128, 64  # flags in GRIB 1's first section
OWN_BITMAP, EARLIER_BITMAP, NO_BITMAP = 0, 254, 255  # what GRIB 2's section 6 may say
_MAY_FOLLOW = {0: (1,), 1: (2, 3), 2: (3,), 3: (4,), 4: (5,), 5: (6,), 6: (7,), 7: (2, 3, 4)}
_SHORT_MESSAGE = 2**15  # for shorter messages, fetching everything is faster than a request per header
_MOST_AHEAD = 2**20


class Damaged(GridshardError):
    def __init__(self) -> None:
        super().__init__("it is truncated, or damaged within a message. Fetch it again.")


@dataclass(frozen=True)
class Field:
    header: bytes  # the sections before its bitmap and its values
    spans: tuple[Span, ...]  # the parts of the file that hold all its sections, in their order


@dataclass(frozen=True)
class Message:
    offset: int
    fields: tuple[Field, ...]
    following: int  # the next message's offset, or the file's size


def number(content: Bytes, start: int, length: int) -> int:
    return int.from_bytes(content[start : start + length])


def walk(window: Window, known: Mapping[int, Message]) -> Iterator[Message]:
    """All of a file's messages. Those that are `known`, by their offsets, are not read again."""
    offset = 0 if 0 in known else next_start(window, 0)
    while offset < window.size:
        yield (message := known.get(offset) or message_at(window, offset))
        if window.content.remote:
            is_short = message.following - offset < _SHORT_MESSAGE
            window.ahead = min(2 * window.ahead, _MOST_AHEAD) if is_short else HEADER_BYTES
        offset = message.following


def next_start(window: Window, offset: int) -> int:
    """Skip padding and bulletins' headings. Return the file's size if no message follows."""
    length = 128
    while (found := (piece := window.read(offset, length)).find(START)) < 0:
        if len(piece) < length:
            # A lone "G" is sound: HTTP's byte ranges include their end, so downloads often take one too many.
            if piece.endswith((b"GR", b"GRI")):
                raise GridshardError("it is truncated. Fetch it again.")
            return window.size
        offset, length = offset + length - len(START) + 1, min(4 * length, _MOST_AHEAD)
    return offset + found


def message_at(window: Window, offset: int) -> Message:
    start = window.read(offset, 16)
    if len(start) < 16 or not start.startswith(START) or start[7] not in (1, 2):
        raise Damaged
    fields, end = (_edition_1 if start[7] == 1 else _edition_2)(window, offset, start)
    if window.read(end - len(END), len(END)) != END:
        raise Damaged
    return Message(offset, tuple(fields), next_start(window, end))


def _edition_1(window: Window, offset: int, start: bytes) -> tuple[list[Field], int]:
    length, flags = number(start, 4, 3), start[15]
    position = offset + 8 + number(start, 8, 3)
    position += number(window.read(position, 3), 0, 3) if flags & HAS_GRID else 0
    if number(start, 8, 3) < 28 or position > window.size:
        raise Damaged
    header = window.read(offset, position - offset)
    # ECMWF gives a long message's length in units of 120 bytes. The length field of its last section says how
    # many bytes to subtract.
    if length >= 2**23:
        position += number(window.read(position, 3), 0, 3) if flags & HAS_BITMAP else 0
        if (less := number(window.read(position, 3), 0, 3)) < 120:
            length = (length - 2**23) * 120 - less + len(END)
    if offset + length < position + 11 + len(END):
        raise Damaged
    return [Field(header, ((offset, offset + length),))], offset + length


def _edition_2(window: Window, offset: int, start: bytes) -> tuple[list[Field], int]:
    end = offset + number(start, 8, 8)
    spans, header = {0: (offset, offset + 16)}, {0: start}  # the latest of each section
    fields: list[Field] = []
    position, section, last_bitmap = offset + 16, 0, None
    while position < end - len(END):
        first = window.read(position, 6)
        length = number(first, 0, 4)
        if len(first) < 6 or first[4] not in _MAY_FOLLOW[section] or length < 5 or end > window.size:
            raise Damaged
        section = first[4]
        spans[section] = position, position + length
        if position + length > end:
            raise Damaged
        if section < 6:
            header[section] = window.read(position, length)
        elif section == 6 and first[5] == OWN_BITMAP:
            last_bitmap = spans[6]
        elif section == 6 and first[5] == EARLIER_BITMAP:
            if not last_bitmap:
                raise Damaged
            spans[6] = last_bitmap
        position += length
        if section == 7:
            ending = [(position, end)] if not fields and position + len(END) == end else []
            own = _joined([*map(spans.__getitem__, sorted(spans)), *ending])
            fields.append(Field(b"".join(map(header.__getitem__, sorted(header))), own))
    if section != 7 or position + len(END) != end:
        raise Damaged
    return fields, end


def _joined(spans: Sequence[Span]) -> tuple[Span, ...]:
    joined = [spans[0]]
    for start, end in spans[1:]:
        joined[-1:] = [(joined[-1][0], end)] if start == joined[-1][1] else [joined[-1], (start, end)]
    return tuple(joined)


def sections_of(message: Bytes) -> dict[int, memoryview]:
    """The sections of a message with one field, or of a header, by their numbers. Section 0 is left out."""
    view, sections = memoryview(message), {}
    if view[7] == 1:
        position = 8
        for section, is_there in (1, True), (2, view[15] & HAS_GRID), (3, view[15] & HAS_BITMAP), (4, True):
            if is_there:
                sections[section] = view[position : position + number(view, position, 3)]
                position += len(sections[section])
        return sections
    position = 16
    while position < len(view) - len(END):
        length = max(5, number(view, position, 4))
        sections[view[position + 4]] = view[position : position + length]
        position += length
    return sections


def as_message(parts: Sequence[Bytes]) -> Bytes:
    """Join a field's parts into a message of its own, since ecCodes decodes only a message's first field."""
    first = parts[0]
    if first[7] == 1 or number(first, 8, 8) == len(first):  # the field has its message to itself
        return first
    length = sum(map(len, parts)) + len(END)
    return b"".join([first[:8], length.to_bytes(8), first[16:], *parts[1:], END])


def without_values(header: bytes) -> bytearray:
    """Return a valid message with this header and all values 0. A constant field needs no data bytes."""
    if header[7] == 1:
        message = bytearray(header + (12).to_bytes(3) + bytes([8, *bytes(8)]) + END)  # 8 bits are unused
        message[4:7], message[34:36] = len(message).to_bytes(3), bytes(2)  # no decimal scale
        message[15] &= ~HAS_BITMAP
        return message
    sections = sections_of(header)
    packing = (21).to_bytes(4) + b"\5" + sections[3][6:10] + bytes(12)  # simple, with a value at each point
    rest = packing, (6).to_bytes(4), bytes([6, NO_BITMAP]), (5).to_bytes(4), b"\7", END
    message = bytearray().join([header[: -len(sections[5])], *rest])
    message[8:16] = len(message).to_bytes(8)
    return message
