"""Finding input files, and telling whether they have changed."""

import glob
import os
import stat
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from gridshard import limits
from gridshard.errors import GridshardError, listing


@dataclass(frozen=True)
class FileStamp:
    path: str
    size: int
    modified: int  # nanoseconds; for a folder, a digest of its files' names and times


def stamp(path: str) -> FileStamp:
    """Return a file's stamp. One that cannot be reached gets size -1, and reading it reports the cause."""
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return FileStamp(path, status.st_size, status.st_mtime_ns)
        size = digest = 0
        for folder, _, names in os.walk(path) if is_zarr(path) else ():
            for name in names:
                each = os.stat(inner := os.path.join(folder, name))
                size += each.st_size
                digest += zlib.crc32(os.fsencode(f"{inner[len(path) :]} {each.st_size} {each.st_mtime_ns}"))
        return FileStamp(path, size, digest)
    except OSError:
        return FileStamp(path, -1, 0)


def is_zarr(path: str) -> bool:
    return any(os.path.exists(os.path.join(path, name)) for name in ("zarr.json", ".zgroup", ".zarray"))


def find_files(patterns: Sequence[str]) -> list[str]:
    """Return each matching file once, in the order of the patterns."""
    found: dict[str, str] = {}
    unmatched = []
    for pattern in patterns:
        matches = matching_files(pattern)
        unmatched += [] if matches else [pattern]
        for path in matches:
            found.setdefault(os.path.abspath(path), path)
    if unmatched:
        raise GridshardError(f"no file matches {listing(unmatched)}. {_hint(unmatched[0])}")
    if len(found) > limits.FILES:
        raise _too_many()
    return list(found.values())


def matching_files(pattern: str) -> list[str]:
    if os.path.lexists(pattern):  # a real name may hold brackets or stars
        if not os.path.isdir(pattern) or is_zarr(pattern):
            return [pattern]
        pattern = os.path.join(glob.escape(pattern), "*")
    for attempt in pattern, pattern.replace("[", "[[]"):
        paths = []
        for path in glob.iglob(attempt, recursive=True):
            if not os.path.isdir(path) or is_zarr(path):
                paths.append(path)
            if len(paths) > limits.FILES:
                raise _too_many()
        if paths:
            return sorted(paths)
    return []


def _too_many() -> GridshardError:
    return GridshardError(f"more than {limits.FILES:,} files match. Narrow the pattern, or merge files.")


def _hint(pattern: str) -> str:
    if "://" in pattern:
        return "Only local files are read: download them first."
    if "$" in pattern or "{" in pattern:
        return "Variables and braces are not expanded: write the path out, with * or a list."
    return "Check the path." if os.path.isabs(pattern) else f"Paths are relative to {os.getcwd()}."
