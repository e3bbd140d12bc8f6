"""Writing a block of the memmap store from slabs that come in any order and in any process."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gridshard.records.blocks import StoredSlab, block_bytes, block_header, plane_type, stored_slab
from gridshard.records.quantize import Extents
from gridshard.records.spool import write_at
from gridshard.sources.series import Series

Corner = tuple[int, int, int]  # the first step, member and channel of some planes, within the block
WrittenPlanes = tuple[Corner, np.ndarray]  # with their (time, member, channel) of `plane_type`

_UNWRITTEN = -1  # as a plane's count of missing cells


def block_shape(series: Series) -> tuple[int, ...]:
    return (*series.present.shape, len(series.channels), *series.grid.shape)


def is_written(planes: np.ndarray) -> bool:
    return bool((planes["missing"] != _UNWRITTEN).all())


class BlockWriter:
    """Writes one block. Each plane has a fixed offset in the file, so several processes may write at once."""

    def __init__(self, series: Series, precision: int, path: Path) -> None:
        self._times, self._shape = series.times, block_shape(series)
        self._channels = {channel.name: n for n, channel in enumerate(series.channels)}
        self._precision, self._path = precision, path
        self._header = block_header(self._shape, precision)
        with path.open("wb") as file:
            file.write(self._header)
            file.truncate(block_bytes(self._shape, precision))

    def take(
        self, series: Series, steps: range, members: range, values: np.ndarray, extents: Extents | None
    ) -> list[WrittenPlanes]:
        """Write what this slab holds of the block. `series` has neighbouring channels of the same source."""
        here = np.flatnonzero(np.isin(series.times[steps.start : steps.stop], self._times))
        if not len(here) or members.start >= self._shape[1]:
            return []
        part = slice(here[0], here[-1] + 1), slice(self._shape[1] - members.start)
        known = Extents(*(extent[part] for extent in extents)) if extents else None
        step = int(np.searchsorted(self._times, series.times[steps.start + here[0]]))
        corner = step, members.start, self._channels[series.channels[0].name]
        return [self._write(corner, stored_slab(values[part], self._precision, known))]

    def _write(self, corner: Corner, slab: StoredSlab) -> WrittenPlanes:
        # The slab is written in contiguous pieces, one for each position along its first `apart` axes.
        apart = max((n for n in (1, 2) if slab.planes.shape[n] < self._shape[n]), default=0)
        plane_bytes = math.prod(self._shape[3:]) * self._precision // 8
        with self._path.open("r+b", buffering=0) as file:
            for position in np.ndindex(slab.planes.shape[:apart]):
                first = np.add(corner, position + (0,) * (3 - apart))
                offset = len(self._header) + int(np.ravel_multi_index(first, self._shape[:3])) * plane_bytes
                write_at(file.fileno(), slab.values[position].data.cast("B"), offset)
        return corner, slab.planes

    def finished(self, parts: Iterable[WrittenPlanes]) -> np.ndarray:
        """Return the table of all the block's planes. `is_written` tells if `parts` covered them."""
        table = np.zeros(self._shape[:3], plane_type(self._shape[3:], self._precision))
        table["missing"] = _UNWRITTEN
        for corner, planes in parts:
            table[tuple(map(slice, corner, np.add(corner, planes.shape)))] = planes
        return table
