"""The samples of a TFRecord split, read from its shards in any order."""

import functools
import os
from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard import native
from gridshard.layouts.manifest import MANIFEST, Manifest
from gridshard.layouts.stored import StoredSamples
from gridshard.processes import most_open_files
from gridshard.records.entries import check_size, damaged, load_array
from gridshard.records.example import Batch, decode_examples
from gridshard.records.framing import AFTER_RECORD, BEFORE_RECORD, inflate
from gridshard.records.shards import INDEX
from gridshard.remote.path import Location

# How many files one thread may hold open outside the cache of open files. 64 threads then use half of the
# process's limit.
_HELD_OPEN = max(1, most_open_files() // 32)


class TFRecordSamples(StoredSamples):
    part_bytes = 8_400_000  # each part has to wait for the GIL several times

    def __init__(self, folder: Location, manifest: Manifest, split: str) -> None:
        super().__init__(folder, manifest, split, {})
        self._shards = shards = manifest.splits[split].shards
        self._deflated = deflated = manifest.compression != "none"
        self.threaded_bytes = 0 if native.kernels else 4_000 if deflated else 64_000
        self._encodings = {name: feature.stored_encoding for name, feature in self.features.items()}
        self._paths = [str(folder / shard.file) for shard in shards]
        self._ends = np.cumsum([shard.records for shard in shards])
        # A shard's part is filled in, and takes up memory, when that shard is first read.
        self._index = np.empty(self._ends[-1], INDEX)
        self._identities: dict[int, tuple[int, int]] = {}

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        self.fill_rows(positions, batch, np.arange(len(positions)))

    def fill_rows(self, positions: np.ndarray, batch: Batch, rows: np.ndarray) -> None:
        numbers = np.searchsorted(self._ends, positions, side="right").tolist()
        self._load_indexes(set(numbers).difference(self._identities))
        index = self._index[positions]
        content = self._stored_records(numbers, index)
        ends = np.cumsum(index["framed"], dtype=np.int64)
        if self._deflated:
            content = inflate(content, int(ends[-1]))
        try:
            starts = ends - index["framed"] + BEFORE_RECORD
            decode_examples(content, starts, ends - AFTER_RECORD, self._encodings, batch, rows)
        except ValueError as error:
            raise damaged(self._folder / MANIFEST, str(error)) from None

    def _load_indexes(self, numbers: set[int]) -> None:
        for number in numbers:
            self._load_index(number)

    def _load_index(self, number: int) -> None:
        shard, end = self._shards[number], self._ends[number]
        identity = check_size(self._folder / shard.file, shard)
        self._index[end - shard.records : end] = load_array(self._folder, shard.index)
        self._identities[number] = identity

    def _stored_records(self, numbers: list[int], index: np.ndarray) -> np.ndarray:
        """The records as stored, end to end. Their checksums also catch a shard of another build."""
        ends = np.cumsum(index["size"], dtype=np.int64)
        content = np.empty(ends[-1] + 2, np.uint8)
        step = len(numbers) if len(set(numbers)) <= _HELD_OPEN else _HELD_OPEN
        for first in range(0, len(numbers), step):
            own = slice(first, first + step)
            part = content[ends[first] - index["size"][first] : ends[own][-1]]
            if not self._read_together(numbers[own], index[own], part):
                self._read_singly(numbers[own], index[own], part)
        return content

    def _read_together(self, numbers: list[int], index: np.ndarray, content: np.ndarray) -> bool:
        """Reads in one call to C. Returns False on any fault, and `_read_singly` then says what it is."""
        if not native.kernels:
            return False
        try:
            files = {n: _opened(self._paths[n], self._identities[n]) for n in set(numbers)}
        except OSError:
            return False
        descriptors = np.array([files[n].descriptor for n in numbers], np.int32)
        expected = native.kernels.read_pieces(descriptors, index.view(np.uint8), len(index), content)
        return expected == isal_zlib.crc32(content.data)

    def _read_singly(self, numbers: list[int], index: np.ndarray, content: np.ndarray) -> None:
        view, start = content.data, 0
        for number, (offset, size, _, checksum) in zip(numbers, index.tolist(), strict=True):
            record, start = view[start : start + size], start + size
            try:
                file = _opened(self._paths[number], self._identities[number])
                filled = os.preadv(file.descriptor, (record,), offset)
                # One read stops just short of 2 GiB.
                while filled < size and (
                    more := os.preadv(file.descriptor, (record[filled:],), offset + filled)
                ):
                    filled += more
            except OSError as error:
                raise damaged(Path(self._paths[number]), error) from None
            if filled < size or isal_zlib.crc32(record) != checksum:
                raise damaged(Path(self._paths[number]), "a record fails its checksum")


class _File:
    """An open shard. It is closed when the cache and the last thread have let go of it."""

    descriptor = -1

    def __init__(self, path: str, identity: tuple[int, int]) -> None:
        self.descriptor, self._close = os.open(path, os.O_RDONLY), os.close

    def __del__(self) -> None:
        if self.descriptor >= 0:
            self._close(self.descriptor)


_opened = functools.lru_cache(maxsize=most_open_files())(_File)
