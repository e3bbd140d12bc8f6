"""One source's frames in the memmap store. Each band of rows is checked the first time that it is read."""

import functools
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Manifest
from gridshard.layouts.samples import most_open_files
from gridshard.records.blocks import BlockEntry, map_block
from gridshard.records.entries import check_size, damaged, load_array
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
                f"{self._folder} uses no sample from that time, so the store of '{self._source}' lacks it. "
                "Widen the dataset's splits, and run the workflow again."
            )
        return numbers, within


class StoreReader(Blocks):
    def __init__(self, folder: Path, manifest: Manifest, source: str) -> None:
        super().__init__(folder, manifest, source)
        store, grid = manifest.stores[source], manifest.sources[source].grid
        self._blocks = [_BlockFile(folder, entry, grid, store.band_rows) for entry in store.blocks]

    def cut(self, places: np.ndarray, channels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """(place, channel, y, x) patches. `places` is (place, 4): step, member, row and column."""
        numbers, within = self.holding(places[:, 0])
        patches = np.empty((len(places), len(channels), *size), np.float32)
        mapped = {number: self._blocks[number].mapped() for number in set(numbers.tolist())}
        index = as_index(channels)
        for patch, number, step, (member, row, col) in zip(
            patches, numbers.tolist(), within.tolist(), places[:, 1:].tolist(), strict=True
        ):
            frame = mapped[number][step, member]
            if (block := self._blocks[number]).unchecked:
                block.check(frame, step, member, channels, row, row + size[0])
            patch[:] = cut_patch(frame, row, col, size)[index]
        return patches


class _BlockFile:
    def __init__(self, folder: Path, entry: BlockEntry, grid: tuple[int, int], band_rows: int) -> None:
        self._folder, self._entry, self._grid, self._rows = folder, entry, grid, band_rows
        self._path = folder / entry.file
        self._identity: tuple[int, int] | None = None
        self.unchecked = True

    def mapped(self) -> np.ndarray:
        """Checks the file's size each time: reading a map of a shortened file would kill the process."""
        identity = check_size(self._path, self._entry)
        if identity != self._identity:
            self._checksums = load_array(self._folder, self._entry.bands)
            self._checked = np.zeros(self._checksums.shape, bool)  # (time, member, channel, band)
            self._left, self.unchecked, self._identity = self._checked.size, True, identity
        return _mapped(self._path, identity, self._entry.bytes, (*self._checked.shape[:3], *self._grid))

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
def _mapped(path: Path, identity: tuple[int, int], size: int, shape: tuple[int, ...]) -> np.ndarray:
    return map_block(path, size, shape)
