"""Reading the fields that a scan has placed."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gridshard.errors import GridshardError, about
from gridshard.remote.file import Span
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box
from gridshard.sources.formats.grib.content import Bytes, Content
from gridshard.sources.formats.grib.grids import CellOrder, as_rows
from gridshard.sources.formats.grib.messages import END, Field, as_message
from gridshard.sources.formats.grib.values import decode

_FETCHED_AT_ONCE = 8_000_000  # bytes. A small crop of many steps would otherwise hold all their messages


class Place(NamedTuple):
    """All that a job needs to read one field. `StoredVariable.messages` has a row of numbers for each."""

    spans: tuple[Span, ...]
    header_length: int
    checksum: int  # of its header
    order: int  # a CellOrder

    @classmethod
    def of(cls, field: Field, order: int) -> Self:
        return cls(field.spans, len(field.header), zlib.crc32(field.header), order)

    @classmethod
    def of_row(cls, row: Sequence[int]) -> Self:
        spans = (span for span in zip(row[3::2], row[4::2], strict=True) if span[1])
        return cls(tuple(spans), *row[:3])

    @staticmethod
    def table(places: Sequence["Place"]) -> np.ndarray:
        rows = [[*place[1:], *itertools.chain(*place.spans)] for place in places]
        width = max(map(len, rows))
        return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)


class GribFile:
    def __init__(self, path: str) -> None:
        self._path, self._content = path, Content(path)

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        assert stored.messages is not None
        shape, grid = [axis.stop - axis.start for axis in box], stored.shape[4:]
        dtype = np.float64 if stored.is_rescaled else np.float32
        values = np.empty(shape, dtype) if out is None or stored.is_rescaled else out.reshape(shape)
        rows = stored.messages[box[:4]].reshape(-1, stored.messages.shape[-1])
        places = list(map(Place.of_row, rows.tolist()))
        frames = values.reshape(-1, *shape[4:])
        for frame, place, message in zip(frames, places, self.messages(places), strict=True):
            with about(f"{self._path}: '{stored.path}'"):
                if frame.shape == grid and not place.order:
                    decode(message, frame.reshape(-1))
                else:
                    decode(message, cells := np.empty(grid[0] * grid[1], dtype))
                    frame[:] = as_rows(cells, grid, CellOrder(place.order))[box[4:]]
        # Decimal scaling can turn a marker such as -999 into -999.0000000000001, so compare in float32.
        if stored.packing.fills and stored.is_rescaled:
            values[np.isin(values.astype(np.float32), stored.packing.fills)] = np.nan
        return values

    def messages(self, places: Sequence[Place]) -> Iterator[Bytes]:
        """Each field as a message of its own. It must still be the field that the scan found there."""
        for batch in _batches(places, _FETCHED_AT_ONCE if self._content.remote else 0):
            pieces = iter(self._content.read([span for place in batch for span in place.spans]))
            for place in batch:
                parts = [next(pieces) for _ in place.spans]
                is_whole = [len(part) for part in parts] == [end - start for start, end in place.spans]
                header = b"".join(part[: place.header_length] for part in parts)[: place.header_length]
                is_same = is_whole and zlib.crc32(header) == place.checksum
                if not is_same or (message := as_message(parts))[-len(END) :] != END:
                    raise GridshardError(
                        f"{self._path} has changed since it was catalogued: byte {place.spans[0][0]} no "
                        "longer starts the same message. Run again with --forceall."
                    )
                yield message

    def close(self) -> None:
        self._content.close()


def _batches(places: Sequence[Place], size: int) -> Iterator[list[Place]]:
    batch, total = [], 0
    for place in places:
        batch.append(place)
        if (total := total + sum(end - start for start, end in place.spans)) >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
