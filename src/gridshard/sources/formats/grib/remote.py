"""The fields of a GRIB file on a server, with few requests.

What a field is comes only from its own header, as in a local file. An index does two things. It says where
headers lie, so that they are fetched many at once and not one after another. And it spares the headers of
unwanted variables, once a file that was read in full has shown which variable each of its labels stands for.
An index that is stale or wrong therefore costs requests, and changes no result.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gridshard.digest import digest
from gridshard.remote.path import together
from gridshard.sources.formats.grib.content import HEADER_BYTES, Window
from gridshard.sources.formats.grib.descriptions import name_of
from gridshard.sources.formats.grib.indexes import Line, fetch_index
from gridshard.sources.formats.grib.messages import Damaged, Field, Message, message_at, sections_of, walk

_BEFORE = 128  # bytes that are fetched before a header: the end of the last message, and its padding
_MOST_LAYOUTS = 256
# For each layout of a file: the variable that each label (a line's field and period) was found to stand for.
_Names = dict[tuple[str, str], set[str]]
_layouts: dict[str, _Names] = {}
_Choice = Callable[[set[str]], set[str]]


def wanted_fields(window: Window, wanted_among: _Choice) -> tuple[list[Field], set[str]]:
    """The fields of the wanted variables, in the file's order, and the names of the other variables."""
    assert window.content.remote
    index = _Index(window, fetch_index(window.content.remote))
    others = index.read_wanted(wanted_among)
    if others is None:
        index.read(index.offsets)
        found = list(walk(window, index.messages))
        index.learn_from(found)
    else:
        found = [index.messages[offset] for offset in sorted(index.messages)]
    named = [(name_of(field.header), field) for message in found for field in message.fields]
    names = {name for name, _ in named} | (others or set())
    wanted = wanted_among(names)
    return [field for name, field in named if name in wanted], names - wanted


class _Index:
    """A file's index, and the messages that have been read at its offsets."""

    def __init__(self, window: Window, lines: Sequence[Line]) -> None:
        self._window, self._lines = window, lines
        self._at = {offset: list(own) for offset, own in itertools.groupby(lines, lambda line: line.offset)}
        self.offsets = list(self._at)
        self._following = dict(itertools.pairwise([*self.offsets, window.size]))
        self._pieces: dict[int, bytes | memoryview] = {}
        self._tried: set[int] = set()
        self.messages: dict[int, Message] = {}

    def read(self, offsets: Iterable[int]) -> None:
        """Read the headers at these offsets. Where no message starts, none is noted."""
        window = self._window
        offsets = [offset for offset in offsets if offset not in self._tried and offset < window.size]
        self._tried.update(offsets)
        edges = {edge for offset in offsets for edge in (offset, self._following[offset])}
        new = [edge for edge in edges if edge not in self._pieces and edge <= window.size]
        spans = [(max(0, edge - _BEFORE), min(edge + HEADER_BYTES, window.size)) for edge in new]
        self._pieces |= zip(new, window.content.read(spans), strict=True)

        def message(offset: int) -> Message | None:
            own = (edge for edge in (offset, self._following[offset]) if edge in self._pieces)
            pieces = [(max(0, edge - _BEFORE), self._pieces[edge]) for edge in own]
            try:
                return message_at(Window(window.content, window.size, pieces), offset)
            except Damaged:
                return None

        # On threads, since a bitmap or a long header takes another request.
        self.messages |= {found.offset: found for found in together(message, offsets) if found}

    def read_wanted(self, wanted_among: _Choice) -> set[str] | None:
        """Return the names of the variables left unread, or None if the index cannot be relied on."""
        self.read(self.offsets[:1])
        if not (names := _layouts.get(self._layout())):
            return None
        expected = {line: names.get((line.field, line.period), set()) for line in self._lines}
        asked = wanted_among(set().union(*names.values()))
        wanted = {line.offset for line, own in expected.items() if not own or own & asked}
        self.read(checked := sorted({self.offsets[0], *wanted, self.offsets[-1]}))
        if not all(offset in self.messages and self._fits(self.messages[offset]) for offset in checked):
            return None
        found = self._names(self.messages.values())
        at_any_period: dict[str, set[str]] = defaultdict(set)
        for (field, _), own in names.items():
            at_any_period[field] |= own
        if any(name not in (expected[line] or at_any_period[line.field]) for line, name in found):
            return None
        self._learn(found)
        return {name for line, own in expected.items() if line.offset not in checked for name in own}

    def learn_from(self, every: Sequence[Message]) -> None:
        if every and [message.offset for message in every] == self.offsets and all(map(self._fits, every)):
            self._learn(self._names(every))

    def _learn(self, found: Iterable[tuple[Line, str]]) -> None:
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        names = dict(_layouts.get(layout := self._layout(), {}))
        for line, name in found:
            names[line.field, line.period] = names.get((line.field, line.period), set()) | {name}
        if layout:
            _layouts[layout] = names

    def _layout(self) -> str:
        """Files share a layout if their indexes list the same fields, and they name them by the same tables.

        So an index that lacks a line, or has another label on one, is never taken at its word.
        """
        if not (first := self.messages.get(0)):
            return ""
        header = first.fields[0].header
        tables = sections_of(header)[1][4:5] if header[7] == 1 else sections_of(header)[1][5:11]
        return digest([tables.hex(), "\n".join(sorted(line.field for line in self._lines))])

    def _fits(self, message: Message) -> bool:
        offset = message.offset
        return (message.following, len(message.fields)) == (self._following[offset], len(self._at[offset]))

    def _names(self, messages: Iterable[Message]) -> list[tuple[Line, str]]:
        return [
            (line, name_of(field.header))
            for message in messages
            for line, field in zip(self._at[message.offset], message.fields, strict=True)
        ]
