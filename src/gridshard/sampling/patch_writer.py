"""Spooling patches as they are, in physical units, from frames that come in any order and in any process."""

import itertools
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.records.quantize import Extents, extents_of
from gridshard.records.spool import write_at
from gridshard.sampling.patches import cut_patch
from gridshard.sampling.plan import Block
from gridshard.sources.indexing import as_index
from gridshard.sources.series import Series
from gridshard.sources.slabs import read_slabs, slab_at

# A patch in a spool. `cut` is its position among all the block's cuts, and `check` its CRC-32.
SPOOLED_PATCH = np.dtype([("cut", "<i8"), ("offset", "<u8"), ("check", "<u4"), ("has_missing", "u1")])
# The bits of `has_missing`: a value is missing in a channel that has this `missing`.
MISSING_BITS = {"skip": 1, "error": 2}

# Some channels of a patch: its row in the writer's table, their first byte and their size, their CRC-32, and
# their MISSING_BITS.
WrittenPart = tuple[int, int, int, int, int]


class PatchWriter:
    """Each patch has its place in the file from the start, so a copy of this may write any part of it."""

    def __init__(
        self, block: Block, plan: np.ndarray, cuts: np.ndarray, chosen: np.ndarray, path: Path, start: int = 0
    ) -> None:
        """`chosen` are positions in the flat `cuts`, all of one source. `path` must exist."""
        self._path, self._fields = path, block.recipe.fields
        self._bits = [
            np.array(
                [
                    MISSING_BITS.get(field.stricter.get(n, field.missing), 0)
                    for n in range(len(field.channels))
                ]
            )
            for field in self._fields
        ]
        self._cuts = chosen = chosen[np.lexsort([cuts[key][chosen] for key in ("member", "step")])]
        own = cuts[chosen]
        self._times = list(block.series.values())[own["source"][0]].times[own["step"]]
        self._sizes = np.array([field.nbytes for field in self._fields])[own["field"]]
        self._table = np.empty((len(own), 5), np.int64)  # the member, field, row, column and offset
        self._table[:, 0], self._table[:, 1] = own["member"], own["field"]
        for n, field in enumerate(self._fields):
            lines = plan[own["line"][own["field"] == n]]
            corners = block.recipe.corners(field, lines["row"], lines["col"])
            self._table[own["field"] == n, 2:4] = np.column_stack(corners)
        self._table[:, 4] = start + np.cumsum(self._sizes) - self._sizes
        self.end = start + int(self._sizes.sum())

    def take(
        self, series: Series, steps: range, members: range, values: np.ndarray, extents: Extents | None = None
    ) -> list[WrittenPart]:
        """Write what this slab holds of the patches. `series` is any part of the source."""
        times = series.times[steps.start : steps.stop]
        first, end = np.searchsorted(self._times, [times[0], times[-1] + 1]).tolist()
        if first == end:
            return []
        stretches, written = [_stretches(field.channels, series) for field in self._fields], []
        positions = np.searchsorted(times, self._times[first:end])
        is_here = times[positions] == self._times[first:end]
        rows = zip(range(first, end), positions.tolist(), self._table[first:end].tolist(), strict=True)
        is_whole = extents is not None and (extents.counts == values.shape[-2] * values.shape[-1]).all()
        with self._path.open("r+b", buffering=0) as file:
            for n, step, (member, field, row, col, offset) in itertools.compress(rows, is_here.tolist()):
                size = self._fields[field].size
                for place, channels in stretches[field] if member in members else ():
                    frame = values[step, member - members.start]
                    part = np.require(cut_patch(frame, row, col, size)[channels], np.float32, ["C", "A"])
                    content, within = part.data.cast("B"), 4 * place * size[0] * size[1]
                    write_at(file.fileno(), content, offset + within)
                    has_missing = 0 if is_whole else _missing_bits(part, self._bits[field][place:])
                    written.append((n, within, len(content), isal_zlib.crc32(content), has_missing))
        return written

    def read_and_take(self, series: Series, threads: int) -> list[WrittenPart]:
        """Write all the patches, in a pass of their own."""
        frames = zip(
            np.searchsorted(series.times, self._times).tolist(), self._table[:, 0].tolist(), strict=True
        )
        slabs = list(dict.fromkeys(slab_at(series, *frame) for frame in dict.fromkeys(frames)))
        with closing(read_slabs(series, slabs, threads)) as read:
            return [part for slab in slabs for part in self.take(series, *slab, next(read))]

    def finished(self, parts: Iterable[WrittenPart]) -> np.ndarray:
        """Return a SPOOLED_PATCH for each patch that these parts fill."""
        filled, checks, missing = ([0] * len(self._cuts) for _ in range(3))
        for n, within, size, check, has_missing in sorted(parts):
            if within == filled[n]:
                checks[n] = isal_zlib.crc32_combine(checks[n], check, size) if within else check
                filled[n], missing[n] = within + size, missing[n] | has_missing
        patches = np.empty(len(self._cuts), SPOOLED_PATCH)
        patches["cut"], patches["offset"] = self._cuts, self._table[:, 4]
        patches["check"], patches["has_missing"] = checks, missing
        return patches[self._sizes == filled]


def _missing_bits(part: np.ndarray, bits: np.ndarray) -> int:
    counts = extents_of(part).counts
    return (
        0
        if counts.sum() == part.size
        else int(np.bitwise_or.reduce(bits[np.flatnonzero(counts < part[0].size)]))
    )


def _stretches(wanted: tuple[str, ...], series: Series) -> list[tuple[int, slice | np.ndarray]]:
    """Find the runs of consecutive `wanted` channels that the series has.

    Each run is returned as its first position in `wanted`, and its channels' positions in the series.
    """
    numbers = {channel.name: n for n, channel in enumerate(series.channels)}
    places = np.flatnonzero([name in numbers for name in wanted])
    stretches = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []
    return [
        (int(stretch[0]), as_index(np.array([numbers[wanted[n]] for n in stretch]))) for stretch in stretches
    ]
