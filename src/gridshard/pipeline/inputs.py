"""Snapshots of a target's input: digests by which a later run tells whether that input has changed.

Snakemake compares times, and so misses a file that is replaced by an older one, or a chunk that changes
inside a Zarr store. A snapshot covers each file's name, size and time.
"""

import glob
import hashlib
import os
from collections.abc import Container, Iterable
from pathlib import Path

from gridshard.digest import flat_digest
from gridshard.errors import GridshardError, listing
from gridshard.layouts.manifest import Snapshot
from gridshard.remote.urls import is_url
from gridshard.sources.stamp import FileStamp, for_each, lasting_stamps, matching_files, stamp

_ABSENT = ""  # in place of a digest


class Inputs:
    """The input as it is now. Each path or glob is looked at once, however many targets use it."""

    def __init__(self) -> None:
        self._stamps: dict[str, list[FileStamp]] = {}
        self._digests: dict[str, str] = {}  # of those

    def stamps(self, pattern: str) -> list[FileStamp]:
        if pattern not in self._stamps:
            self._stamps[pattern] = lasting_stamps(pattern)
            self._digests[pattern] = stamps_digest(self._stamps[pattern])
        return self._stamps[pattern]

    def snapshot(self, settings: str, patterns: Iterable[str], given: Iterable[str]) -> Snapshot:
        inputs = {pattern: self._digests[pattern] for pattern in for_each(self.stamps, patterns)}
        return Snapshot(
            settings=settings, inputs=inputs, given={path: _content_digest(path) for path in given}
        )

    def retake(self, earlier: Snapshot, settings: str, may_be_deleted: Container[str]) -> Snapshot:
        """Take a snapshot of the same paths as an earlier one.

        A file in `may_be_deleted` counts as unchanged if it is gone, as a `temp()` download is after use.
        """
        now = self.snapshot(settings, earlier.inputs, earlier.given)
        for before, after in (earlier.inputs, now.inputs), (earlier.given, now.given):
            after.update(
                {path: before[path] for path in before if path in may_be_deleted and _is_deleted(path)}
            )
        return now

    def forget_what_differs(self, later: Snapshot) -> None:
        """Forget the stamps that a later snapshot contradicts, as when a user's rule has remade a file."""
        for pattern in self._stamps.keys() & later.inputs.keys():
            if self._digests[pattern] != later.inputs[pattern]:
                del self._stamps[pattern]


def stamps_digest(stamps: list[FileStamp]) -> str:
    lines = "\0".join([f"{file.path} {file.size} {file.modified}" for file in stamps])
    return flat_digest(lines, ()) if stamps else _ABSENT


def add_to_snapshot(snapshot: Snapshot, parts: Iterable[FileStamp]) -> None:
    """No pattern names the files that an HDF5 virtual dataset points to, or the parts of a store."""
    for path, part in sorted({part.path: part for part in parts}.items()):
        snapshot.inputs.setdefault(path, stamps_digest([part]))


def is_glob(pattern: str) -> bool:
    return glob.escape(pattern) != pattern and not os.path.lexists(pattern)


def check_stores_unchanged(stores: Iterable[FileStamp]) -> None:
    """Raise an error if a Zarr store, or a file without an ETag or a date, has changed since the planning.

    That takes a look at every chunk or byte, so it is done once, after all reading. What has changed gives
    its jobs new keys, so the next run uses nothing that was read from it.
    """
    planned = {store.path: store for store in stores}
    for_each(matching_files, filter(is_url, planned))  # so that `stamp` has the server's latest answer
    if changed := [path for path, now in for_each(stamp, planned).items() if now != planned[path]]:
        raise changed_while_read(changed)


def changed_while_read(files: list[str]) -> GridshardError:
    return GridshardError(f"{listing(files, 3)} changed while it was being read. Run again.")


def _is_deleted(path: str) -> bool:
    return not (is_url(path) or os.path.lexists(path) or is_glob(path))


def _content_digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]
    except OSError:  # planning says what is wrong with it
        return _ABSENT
