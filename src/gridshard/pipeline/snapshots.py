"""Whether a result still reflects the files that it was made from.

Snakemake compares times, and so misses a file that is replaced by an older one, or a chunk that changes
inside a Zarr store. A Snapshot compares each file's size and time with those that were recorded.
"""

import glob
import hashlib
import os
from collections.abc import Container, Iterable
from pathlib import Path

from gridshard.digest import digest
from gridshard.layouts.manifest import Snapshot
from gridshard.remote.urls import is_url
from gridshard.sources.stamp import FileStamp, for_each, matching_files, stamp

_ABSENT = ""


class InputState:
    """The input as it is now. It looks at each path or glob once, however many targets use it."""

    def __init__(self) -> None:
        self._stamps: dict[str, list[FileStamp]] = {}
        self._digests: dict[str, str] = {}

    def stamps(self, pattern: str) -> list[FileStamp]:
        if pattern not in self._stamps:
            self._stamps[pattern] = [stamp(path) for path in matching_files(pattern)]
        return self._stamps[pattern]

    def _digest(self, pattern: str) -> str:
        if pattern not in self._digests:
            self._digests[pattern] = stamps_digest(self.stamps(pattern))
        return self._digests[pattern]

    def forget_what_differs(self, later: Snapshot) -> None:
        """A rule may have made a file again since it was looked at. A catalog's snapshot shows that."""
        for pattern, found in later.inputs.items():
            if self._digest(pattern) != found:
                del self._stamps[pattern], self._digests[pattern]

    def snapshot(self, settings: str, patterns: Iterable[str], given: Iterable[str]) -> Snapshot:
        inputs = for_each(self._digest, patterns)
        return Snapshot(
            settings=settings, inputs=inputs, given={path: _content_digest(path) for path in given}
        )

    def matches(self, recorded: Snapshot, settings: str, may_be_gone: Container[str] = ()) -> bool:
        """A file in `may_be_gone` counts as unchanged if it was deleted, as a `temp()` download is."""
        if recorded.settings != settings:
            return False
        now = self.snapshot(settings, recorded.inputs, recorded.given)
        return all(
            found[path] == expected or (path in may_be_gone and _is_deleted(path))
            for before, found in ((recorded.inputs, now.inputs), (recorded.given, now.given))
            for path, expected in before.items()
        )


def _is_deleted(path: str) -> bool:
    return not (is_url(path) or os.path.lexists(path) or is_glob(path))


def is_glob(pattern: str) -> bool:
    return glob.escape(pattern) != pattern and not os.path.lexists(pattern)


def stamps_digest(stamps: list[FileStamp]) -> str:
    return digest(repr([(each.path, each.size, each.modified) for each in stamps])) if stamps else _ABSENT


def _content_digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]
    except OSError:  # `catalog` says what is wrong with it
        return _ABSENT
