"""Reading an input file, and raising an error if it changes meanwhile."""

import numpy as np

from gridshard.errors import GridshardError
from gridshard.remote.server import ServerFailure
from gridshard.sources.files.header import StoredVariable
from gridshard.sources.formats import FORMATS, Box, format_named
from gridshard.sources.stamp import FileStamp, change_mark, stamp


class WatchedFile:
    """An OpenFile that is checked after each read.

    The parts of a virtual dataset may be thousands, and a server is slow to ask, so those are checked when it
    is closed. A Zarr store is not checked at all: that would take longer than most jobs, so the workflow does
    it once per target.
    """

    def __init__(self, stored: StoredVariable) -> None:
        self._path = stored.file.path
        self._marks: dict[str, int] = {}  # each path's change mark before its first read
        self._variables: set[str] = set()
        self._checked_each_read = set() if stored.is_remote else {self._path}
        self._watch(stored)
        self._file = format_named(stored.format).open_file(self._path)

    def read(self, stored: StoredVariable, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        self._watch(stored)
        try:
            values = self._file.read(stored, box, out)
        except ServerFailure:
            self._marks.clear()  # asking again would only fail again
            raise
        except Exception:  # if the file is being overwritten, say that, and not that it is damaged
            self._check(*self._marks)
            raise
        self._check(*self._checked_each_read)
        return values

    def close(self) -> None:
        self._file.close()
        self._check(*self._marks.keys() - self._checked_each_read)

    def _watch(self, stored: StoredVariable) -> None:
        if stored.path not in self._variables:
            files = [file for file in files_to_check(stored) if file.path not in self._marks]
            marks = {file.path: change_mark(file.path) for file in files}
            check_stamps(files)
            self._marks |= marks
            self._variables.add(stored.path)

    def _check(self, *paths: str) -> None:
        for path in paths:
            if path in self._marks and change_mark(path) != self._marks[path]:
                self._marks = {self._path: self._marks[self._path]}  # `close` need not say it again
                raise GridshardError(f"{path} changed while it was being read. Run again.")


def files_to_check(stored: StoredVariable) -> list[FileStamp]:
    return [stored.file, *stored.parts] if FORMATS[stored.format].stamped else []


def check_stamps(files: list[FileStamp]) -> None:
    for file in files:
        if stamp(file.path) != file:
            raise GridshardError(f"{file.path} has changed since it was catalogued. Run again.")
