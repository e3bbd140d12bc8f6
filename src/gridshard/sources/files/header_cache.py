"""A cache of scanned headers, a few hundred to a cache file, so that new input rewrites only a few files."""

import operator
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gridshard import serial
from gridshard.config.source import Source
from gridshard.digest import code_digest, digest
from gridshard.grids.grid import Grid
from gridshard.remote.urls import is_url
from gridshard.sources.files.header import Header
from gridshard.sources.stamp import FileStamp

_FILES_PER_BATCH = 256  # on average
_OPEN_BATCH = ""  # the name of a last batch that has not reached its end yet
_LEAST_SHARED_CELLS = 10_000  # a larger grid is saved once, and not in each batch


def batches(files: Sequence[FileStamp]) -> Iterator[tuple[str, Sequence[FileStamp]]]:
    """Split the files into batches, each named by its last file.

    A batch ends at each file whose path has a checksum that divides by 256. Counting the files instead would
    shift every later batch when one file is added.
    """
    files, first = sorted(files, key=operator.attrgetter("path")), 0
    for end, file in enumerate(files, 1):
        if zlib.crc32(os.fsencode(file.path)) % _FILES_PER_BATCH == 0:
            yield file.path, files[first:end]
            first = end
    yield _OPEN_BATCH, files[first:]


def settings_key(source: Source) -> str:
    """Digest all that can change a header, so that other variables or another crop need no new scan."""
    keys = {"axes", "stamps", "duplicates", "array", "start", "step", "calendar", "extent", "table"}
    keys |= {"variables", "periodic", "scale", "offset"} if source.array else set()
    if any(map(is_url, source.files)):  # of GRIB on a server, only the wanted variables are scanned
        keys.add("variables")
    return digest([code_digest(), source.model_dump(mode="json", include=keys)])


class HeaderCache:
    """The cached headers of some files. It only saves work, so what is lost or damaged is scanned again."""

    def __init__(self, folder: Path, source: Source, files: Sequence[FileStamp]) -> None:
        self._folder, self._key = folder, settings_key(source)
        self._batches = {name: own for name, own in batches(files) if own}
        self._grids: dict[str, Grid] = {}  # by the name of each one's file
        self._grid_names: dict[int, str] = {}  # by each grid's `id`
        self._saved = {name: self._load(name) for name in (_OPEN_BATCH, *self._batches)}

    def headers(self) -> dict[str, Header]:
        """Return the cached headers by path. Some may be out of date."""
        return {header.file.path: header for saved in self._saved.values() for header in saved}

    def update(self, headers: Mapping[str, Header]) -> None:
        """Save the batches whose headers are not the ones that were loaded."""
        for name, files in self._batches.items():
            own = [headers[file.path] for file in files if file.path in headers]
            if not set(map(id, own)) <= set(map(id, self._saved[name])):
                # Other sources with the same settings may have files in this batch too.
                others = [header for header in self._saved[name] if header.file.path not in headers]
                serial.save(self._path(name), own + others, self._save_if_large_grid)

    def _path(self, batch: str) -> Path:
        return self._folder / digest([self._key, batch])

    def _load(self, batch: str) -> list[Header]:
        try:
            return serial.load(self._path(batch), self._load_grid)
        except serial.Unreadable:
            return []

    def _load_grid(self, name: str) -> Grid:
        if name not in self._grids:
            self._grids[name] = serial.load(self._folder / name)
        return self._grids[name]

    def _save_if_large_grid(self, grid: object) -> str | None:
        if not isinstance(grid, Grid) or grid.shape[0] * grid.shape[1] < _LEAST_SHARED_CELLS:
            return None
        if id(grid) not in self._grid_names:
            self._grid_names[id(grid)] = digest([self._key, grid, grid.corners])
            serial.save(self._folder / self._grid_names[id(grid)], grid)
        return self._grid_names[id(grid)]
