"""Finding input files, and telling whether they have changed."""

import glob
import itertools
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gridshard import limits
from gridshard.errors import GridshardError, listing
from gridshard.remote.path import together
from gridshard.remote.urls import is_url, is_web
from gridshard.sources import remote_files

Result = TypeVar("Result")


@dataclass(frozen=True)
class FileStamp:
    path: str
    size: int
    modified: int  # nanoseconds; a digest for a folder or a URL


def stamp(path: str) -> FileStamp:
    """Return a file's stamp. One that cannot be reached gets size -1, and reading it reports the cause.

    A Zarr store is not checked while it is read. So its stamp includes each chunk's ctime, which `cp -p`
    cannot restore. Values that were read while the store was being rewritten then never match its later
    stamp.
    """
    return _stamp(path, with_change_times=True)


def lasting_stamp(path: str) -> FileStamp:
    """As `stamp`, but without ctimes. `chmod` and `chown` change those too, and are no reason to rebuild."""
    return _stamp(path, with_change_times=False)


def _stamp(path: str, with_change_times: bool) -> FileStamp:
    if is_url(path):
        found = remote_files.as_last_seen(path)
        return FileStamp(path, found.size, found.version)
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return FileStamp(path, status.st_size, status.st_mtime_ns)
        size = digest = 0
        for inner, chunk in _store_contents(path):
            if not stat.S_ISDIR(chunk.st_mode):
                times = chunk.st_mtime_ns, chunk.st_ctime_ns * with_change_times
                size += chunk.st_size
                digest += zlib.crc32(os.fsencode(f"{inner[len(path) :]} {chunk.st_size} {times}"))
        return FileStamp(path, size, digest)
    except OSError:
        return FileStamp(path, -1, 0)


def change_mark(path: str) -> int:
    """Return a number that changes with any write to a file, even one that restores its stamp."""
    if is_url(path):
        return remote_files.mark_now(path)
    try:
        status = os.stat(path)
    except OSError:
        return -1
    return zlib.crc32(b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _store_contents(store: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file and folder in a Zarr store. Follow links, but none that leads back above itself."""
    pending = [(store, [os.path.realpath(store)])] if is_zarr(store) else []
    while pending:
        folder, trail = pending.pop()
        # Skip broken links and unreadable folders, which zarr cannot read either, and go on with the rest.
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                try:
                    status = entry.stat()
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    real = os.path.join(trail[-1], entry.name)
                    real = os.path.realpath(real) if entry.is_symlink() else real
                    if any(f"{above}/".startswith(os.path.join(real, "")) for above in trail):
                        continue
                    pending.append((entry.path, [*trail, real]))
                yield entry.path, status


def for_each(look: Callable[[str], Result], paths: Iterable[str]) -> dict[str, Result]:
    """Look at each path or pattern. URLs are asked for together, since each answer takes a while."""
    paths = list(paths)
    urls = list(filter(is_url, paths))
    answers = dict(zip(urls, together(look, urls), strict=True))
    return {path: answers[path] if path in answers else look(path) for path in paths}


def is_zarr(path: str) -> bool:
    if is_url(path):
        return remote_files.as_last_seen(path).kind == "store"
    markers = (os.path.join(path, name) for name in ("zarr.json", ".zgroup", ".zarray"))
    return os.path.isdir(path) and any(map(os.path.exists, markers))


def find_files(patterns: Sequence[str], by_number: bool = False) -> list[str]:
    """Return each matching file once, in the order of the patterns.

    A pattern's files are sorted as text. With `by_number`, part_2.h5 comes before part_10.h5.
    """
    found: dict[str, str] = {}
    unmatched = []
    for pattern, matches in for_each(matching_files, patterns).items():
        unmatched += [] if matches else [pattern]
        for path in sorted(matches, key=_with_padded_numbers) if by_number else matches:
            found.setdefault(os.path.abspath(path), path)
    if unmatched:
        raise GridshardError(f"no file matches {listing(unmatched)}. {_hint(unmatched[0])}")
    if len(found) > limits.FILES:
        raise _too_many()
    return list(found.values())


def _with_padded_numbers(path: str) -> str:
    return re.sub("[0-9]+", lambda number: number[0].zfill(30), path)


def matching_files(pattern: str) -> list[str]:
    if is_url(pattern):
        return remote_files.matching_urls(pattern)
    found = (list(filter(_is_file_or_store, paths)) for paths in _readings(pattern))
    return next(filter(None, found), [])


def lasting_stamps(pattern: str) -> list[FileStamp]:
    """The lasting stamp of each matching file. It asks the file system once for each."""
    if is_url(pattern):
        return list(map(lasting_stamp, matching_files(pattern)))
    found = (
        # A plain folder has size 0, so only such paths need a second look.
        [file for file in map(lasting_stamp, paths) if file.size or _is_file_or_store(file.path)]
        for paths in _readings(pattern)
    )
    return next(filter(None, found), [])


def _readings(pattern: str) -> Iterator[list[str]]:
    """The sorted paths for each way to read a local pattern, the likeliest first. They include folders."""
    if os.path.lexists(pattern):  # a real name may hold brackets or stars
        if _is_file_or_store(pattern):
            yield [pattern]
            return
        pattern = os.path.join(glob.escape(pattern), "*")
    for reading in pattern, pattern.replace("[", "[[]"):
        paths = list(itertools.islice(glob.iglob(reading, recursive=True), limits.FILES + 1))
        if len(paths) > limits.FILES:
            raise _too_many()
        yield sorted(paths)


def _is_file_or_store(path: str) -> bool:
    return not os.path.isdir(path) or is_zarr(path)


def _too_many() -> GridshardError:
    return GridshardError(f"more than {limits.FILES:,} files match. Narrow the pattern, or merge files.")


def _hint(pattern: str) -> str:
    if is_url(pattern):
        return "Check the URL." + " A glob or a folder needs a server with index pages." * is_web(pattern)
    if "$" in pattern or "{" in pattern:
        return "Variables and braces are not expanded: write the path out, with * or a list."
    return "Check the path." if os.path.isabs(pattern) else f"Paths are relative to {os.getcwd()}."
