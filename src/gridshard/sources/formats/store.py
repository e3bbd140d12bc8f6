"""Blocks of the memmap store, read as input. Statistics of computed values are taken from there."""

from pathlib import Path

import numpy as np
from isal import isal_zlib

from gridshard.errors import GridshardError
from gridshard.ownership import set_aside
from gridshard.records.blocks import band_rows, map_block
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import Box


class _File:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        planes, rows = box[:3], band_rows((stored.shape[-2], stored.shape[-1]))
        try:
            # Mapped anew each time, or every page ever touched would count towards the job's memory.
            values = np.array(map_block(self._path, self._path.stat().st_size, stored.shape)[planes])
            expected = np.load(self._path.with_suffix(".bands.npy"), mmap_mode="r")[planes]
            bands = (
                plane[start : start + rows].data
                for plane in values.reshape(-1, *stored.shape[-2:])
                for start in range(0, len(plane), rows)
            )
            if np.array_equal(np.fromiter(map(isal_zlib.crc32, bands), "<u4"), expected.ravel()):
                return values[..., box[-2], box[-1]]
        except (FileNotFoundError, ValueError, EOFError):
            pass
        if self._path.exists():
            set_aside(self._path)
        raise GridshardError(f"{self._path} is damaged or missing. Run again, and it is made anew.")

    def close(self) -> None:
        """Nothing stays open between reads."""


open_file = _File
