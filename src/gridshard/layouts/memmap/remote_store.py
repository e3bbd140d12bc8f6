"""A memmap store on a server. A patch takes the bands of rows that it lies in, and each is checked."""

import functools

import numpy as np
from isal import isal_zlib

from gridshard.layouts.manifest import Manifest
from gridshard.layouts.memmap.store import Blocks
from gridshard.records.blocks import STORED_TYPES
from gridshard.records.entries import damaged, load_array
from gridshard.records.quantize import dequantize
from gridshard.remote.file import Span, fetch_spans
from gridshard.remote.path import RemotePath, together
from gridshard.sampling.patches import cut_patch


class RemoteStoreReader(Blocks):
    def __init__(self, folder: RemotePath, manifest: Manifest, source: str) -> None:
        super().__init__(folder, manifest, source)
        self._store, self._grid = manifest.stores[source], manifest.sources[source].grid
        self._paths = [folder / entry.file for entry in self._store.blocks]
        self._checksums = functools.cache(lambda n: load_array(folder, self._store.blocks[n].bands))
        ranges = [block.ranges for block in self._store.blocks if block.ranges]
        self._ranges = functools.cache(lambda n: load_array(folder, ranges[n]))
        self._dtype = STORED_TYPES[self._store.precision]

    def cut(self, places: np.ndarray, channels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """As `StoreReader.cut`."""
        (numbers, steps), rows = self.holding(places[:, 0]), self._store.band_rows
        together(self._checksums, set(numbers.tolist()))
        wanted = []
        for number, step, (member, row, _) in zip(
            numbers.tolist(), steps.tolist(), places[:, 1:].tolist(), strict=True
        ):
            bands = range(row // rows, -(-(row + size[0]) // rows))
            for plane in ((step, member, channel) for channel in channels.tolist()):
                checksums = self._checksums(number)[plane][bands]
                wanted.append((self._paths[number], self._span(number, plane, bands), checksums))
        fetched = fetch_spans((path, span) for path, span, _ in wanted)
        patches = np.empty((len(wanted), *size), self._dtype)
        corners = places[:, 2:].repeat(len(channels), 0).tolist()
        for patch, (path, span, checksums), (row, col) in zip(patches, wanted, corners, strict=True):
            strip = np.frombuffer(fetched[path, span], self._dtype).reshape(-1, self._grid[1])
            found = [isal_zlib.crc32(strip[top : top + rows].data) for top in range(0, len(strip), rows)]
            if found != checksums.tolist():
                raise damaged(path, "some of its values fail their checksum")
            patch[:] = cut_patch(strip, row % rows, col, size)
        patches = patches.reshape(len(places), len(channels), *size)
        if self._store.precision == 32:
            return patches
        together(self._ranges, set(numbers.tolist()))
        frames = zip(numbers.tolist(), steps.tolist(), places[:, 1].tolist(), strict=True)
        return dequantize(
            patches, np.array([self._ranges(n)[step, member, channels] for n, step, member in frames])
        )

    def _span(self, number: int, plane: tuple[int, int, int], bands: range) -> Span:
        (ny, nx), rows, shape = self._grid, self._store.band_rows, self._checksums(number).shape[:3]
        planes_after = int(np.prod(shape) - np.ravel_multi_index(plane, shape))
        row_bytes = self._dtype.itemsize * nx
        start = self._store.blocks[number].bytes - planes_after * ny * row_bytes
        return start + row_bytes * bands.start * rows, start + row_bytes * min(bands.stop * rows, ny)
