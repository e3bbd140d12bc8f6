"""One source's frames in the memmap store. Each band of rows is checked the first time that it is read."""

import functools
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard import native
from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Manifest, StoreOutline
from gridshard.native.patches import PLANE, UncutPatches
from gridshard.processes import most_open_files
from gridshard.records.blocks import BlockEntry, map_block
from gridshard.records.entries import check_size, damaged, load_array
from gridshard.records.quantize import dequantize, low_and_step
from gridshard.remote.path import Location
from gridshard.sampling.patches import cut_patch
from gridshard.sources.indexing import as_index


class Blocks:
    """Which of a source's blocks holds each step."""

    def __init__(self, folder: Location, manifest: Manifest, source: str) -> None:
        self._folder, self._source = folder, source
        self._firsts = np.array([entry.first for entry in manifest.stores[source].blocks])
        self._lengths = np.array([entry.steps for entry in manifest.stores[source].blocks])

    def holding(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step's block, and its position in that."""
        numbers = np.searchsorted(self._firsts, steps, side="right") - 1
        within = steps - self._firsts[numbers]
        if ((numbers < 0) | (within >= self._lengths[numbers])).any():
            raise GridshardError(
                f"{self._folder} has no sample at that time, so it did not store that step of "
                f"'{self._source}'. Widen the dataset's splits, and run the workflow again."
            )
        return numbers, within


class StoreReader(Blocks):
    def __init__(self, folder: Path, manifest: Manifest, source: str) -> None:
        super().__init__(folder, manifest, source)
        store, self._grid = manifest.stores[source], manifest.sources[source].grid
        self._blocks = [_BlockFile(folder, entry, self._grid, store) for entry in store.blocks]
        self._item_bytes = store.precision // 8

    def cut(
        self, places: np.ndarray, channels: np.ndarray, size: tuple[int, int]
    ) -> np.ndarray | UncutPatches:
        """(place, channel, y, x) patches. `places` is (place, 4): step, member, row and column.

        With the compiled kernels they are only checked and located, and are cut as they are normalized.
        """
        numbers, within = self.holding(places[:, 0])
        mapped = {number: self._blocks[number].mapped() for number in set(numbers.tolist())}
        frames, ranges = [], []
        for number, step, (member, row, _) in zip(
            numbers.tolist(), within.tolist(), places[:, 1:].tolist(), strict=True
        ):
            frames.append(frame := mapped[number][step, member])
            if (block := self._blocks[number]).unchecked:
                block.check(frame, step, member, channels, row, row + size[0])
            if block.ranges is not None:
                ranges.append(block.ranges[step, member])
        own_ranges = np.array(ranges)[:, channels] if ranges else None
        if native.kernels:
            return self._located(frames, places[:, 2], places[:, 3], channels, size, own_ranges)
        index, corners = as_index(channels), places[:, 2:].tolist()
        patches = np.array(
            [
                cut_patch(frame, row, col, size)[index]
                for frame, (row, col) in zip(frames, corners, strict=True)
            ]
        )
        return patches if own_ranges is None else dequantize(patches, own_ranges)

    def _located(
        self,
        frames: list[np.ndarray],
        rows: np.ndarray,
        cols: np.ndarray,
        channels: np.ndarray,
        size: tuple[int, int],
        ranges: np.ndarray | None,
    ) -> UncutPatches:
        ny, nx = self._grid
        # The C kernels do not check bounds.
        assert min(rows.min(), cols.min(), channels.min()) >= 0 and channels.max() < len(frames[0])
        assert rows.max() + size[0] <= ny and cols.max() < nx and size[1] <= nx
        starts = np.array([frame.ctypes.data for frame in frames])[:, None]
        planes = np.zeros((len(frames), len(channels)), PLANE)
        planes["address"] = starts + (channels * ny + rows[:, None]) * (nx * self._item_bytes)
        planes["col"] = cols[:, None]
        if ranges is not None:
            planes["low"], planes["step"] = low_and_step(ranges)
        return UncutPatches(planes, size, nx, self._item_bytes, frames)


class _BlockFile:
    def __init__(self, folder: Path, entry: BlockEntry, grid: tuple[int, int], store: StoreOutline) -> None:
        self._folder, self._entry, self._grid = folder, entry, grid
        self._path, self._rows, self._precision = folder / entry.file, store.band_rows, store.precision
        self._identity: tuple[int, int] | None = None
        self.unchecked = True
        self.ranges: np.ndarray | None = None  # at 16 bits: (time, member, channel, 2)

    def mapped(self) -> np.ndarray:
        """Return the memory-mapped block.

        The file's size is checked each time, since a truncated map raises SIGBUS.
        """
        identity = check_size(self._path, self._entry)
        if identity != self._identity:
            self._checksums = load_array(self._folder, self._entry.bands)
            self.ranges = load_array(self._folder, self._entry.ranges) if self._entry.ranges else None
            self._checked = np.zeros(self._checksums.shape, bool)  # (time, member, channel, band)
            self._left, self.unchecked, self._identity = self._checked.size, True, identity
        shape = (*self._checked.shape[:3], *self._grid)
        return _mapped(self._path, identity, self._entry.bytes, shape, self._precision)

    def check(
        self, frame: np.ndarray, step: int, member: int, channels: np.ndarray, top: int, end: int
    ) -> None:
        rows, checked = self._rows, self._checked[step, member]
        bands = slice(top // rows, -(-end // rows))
        for channel, known in zip(channels.tolist(), checked[channels, bands].tolist(), strict=True):
            for band in () if all(known) else range(bands.start, bands.stop):
                if not checked[channel, band]:
                    found = isal_zlib.crc32(frame[channel, band * rows : (band + 1) * rows].data)
                    if found != self._checksums[step, member, channel, band]:
                        raise damaged(self._path, "some of its values fail their checksum")
                    checked[channel, band] = True
                    self._left -= 1
        if self._left <= 0:  # only a hint, since threads may have counted a band twice
            self._left = int(self._checked.size - np.count_nonzero(self._checked))
            self.unchecked = self._left > 0


@functools.lru_cache(maxsize=most_open_files())  # each map holds a file open
def _mapped(
    path: Path, identity: tuple[int, int], size: int, shape: tuple[int, ...], precision: int
) -> np.ndarray:
    return map_block(path, size, shape, precision)
