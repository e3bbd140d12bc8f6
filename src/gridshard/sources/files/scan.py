"""Scanning a source's files: in parallel, and each only once while it stays the same."""

import fcntl
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gridshard.config.source import Axes, Source
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.processes import process_pool
from gridshard.remote.access import grant
from gridshard.remote.urls import is_url
from gridshard.sources.conventions.coordinates import forget_shared_grids
from gridshard.sources.files.header import Header, Times
from gridshard.sources.files.header_cache import HeaderCache
from gridshard.sources.formats import detect, format_named, wanted_among
from gridshard.sources.formats.failures import failure_text
from gridshard.sources.stamp import FileStamp, change_mark, find_files, stamp

Shared = TypeVar("Shared")
_FILES_PER_WORKER = 32  # fewer are not worth starting a process for
_WORKERS_FOR_URLS = 8  # workers for URLs mostly wait for the server, so there may be more than cores
_MOST_AT_ONCE = 128  # the most files that a worker is given at a time
_SHORT_AXIS = 32  # steps. A time axis this short is not worth sharing between files
_MOST_LISTED = 50


def scan_source(source: Source, cache: Path | None = None, workers: int = 1) -> list[Header]:
    """Return the header of every file, or raise one error that lists all the bad files.

    The headers of the good files are cached either way.
    """
    with _cache_lock(cache):
        headers, problems = scan_files(source, cache, workers)
    if len(problems) == 1:
        raise GridshardError(problems[0])
    if problems:
        rest = [f"and {len(problems) - _MOST_LISTED} more"] if len(problems) > _MOST_LISTED else []
        raise GridshardError(
            "\n  ".join([f"{len(problems)} files cannot be read:", *problems[:_MOST_LISTED], *rest])
        )
    return headers


def scan_files(source: Source, cache: Path | None = None, workers: int = 1) -> tuple[list[Header], list[str]]:
    """The headers of the files that can be read, in order, and a line for each that cannot."""
    grant(source.access)
    # These files may have no dates, and then their order is the order in time.
    paths = find_files(source.files, by_number=bool(source.array or source.contiguous))
    headers, problems = headers_of([stamp(path) for path in paths], source, cache, workers)
    if source.duplicates == "error" and _forecasts_overlap(headers, source.variables):
        axes = source.axes if isinstance(source.axes, Axes) else Axes()
        by_start = source.model_copy(update={"axes": axes.model_copy(update={"time": "time"})})
        return scan_files(by_start, cache, workers)
    return headers, problems


def headers_of(
    files: Sequence[FileStamp], source: Source, cache: Path | None, workers: int
) -> tuple[list[Header], list[str]]:
    """As `scan_files`, for these of the source's files."""
    forget_shared_grids()
    cached = HeaderCache(cache, source, files) if cache else None
    earlier, shared = cached.headers() if cached else {}, _Shared()
    current = {
        file.path: earlier[file.path] for file in files if _is_current(earlier.get(file.path), file, source)
    }
    new, problems = [file for file in files if file.path not in current], []
    for file, found in zip(new, _scan_all(new, source, workers), strict=True):
        if isinstance(found, str):
            problems.append(f"{file.path}: {found}")
        else:
            current[file.path] = shared.in_header(found)
    if cached:
        cached.update(current)
    return [shared.in_header(current[file.path]) for file in files if file.path in current], problems


def _forecasts_overlap(headers: Sequence[Header], variables: Sequence[str] | None) -> bool:
    """Whether two forecasts of a reanalysis have the same valid time, so that valid time cannot date them."""
    by_field: dict[tuple[str, ...], list[np.ndarray]] = {}
    for header in headers:
        for (name, path, *rest), times in header.forecast_times.items():
            if not variables or {name, path} & set(variables):
                by_field.setdefault((path, *rest), []).append(times)
    distinct = (np.unique(np.concatenate(times), axis=0) for times in by_field.values())
    return any((np.diff(times[:, 0]) == 0).any() for times in distinct)


@contextmanager
def _cache_lock(cache: Path | None) -> Iterator[None]:
    """Lock the cache. Datasets are catalogued in parallel, and only the first has to scan a shared source."""
    with ExitStack() as stack:
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((cache / "lock").open("a"))
            with suppress(OSError):  # without locks, each process scans for itself
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_current(header: Header | None, file: FileStamp, source: Source) -> bool:
    if header is None or header.file != file or header.lacks_parts:
        return False
    if header.skipped and wanted_among(header.skipped, source):
        return False
    if {name.rpartition("/")[2] for name in source.variables or ()} & set(header.others):
        return False  # some arrays at points are read only if they are named
    return all(stamp(part.path) == part for variable in header.variables for part in variable.stored.parts)


def _scan_all(files: Sequence[FileStamp], source: Source, workers: int) -> Iterator[Header | str]:
    # The workers do not need the list of files, which would be sent along with every batch.
    scan = partial(_scan_some, source=source.model_copy(update={"files": []}))
    urls = sum(is_url(file.path) for file in files)
    workers = max(
        min(workers, len(files) // _FILES_PER_WORKER), min(_WORKERS_FOR_URLS * (workers > 1), urls // 4)
    )
    at_once = 1 if urls else min(max(len(files) // (8 * max(workers, 1)), 1), _MOST_AT_ONCE)
    parts = (files[first : first + at_once] for first in range(0, len(files), at_once))
    with process_pool(workers) if workers > 1 else nullcontext() as pool:
        yield from itertools.chain.from_iterable((pool.map if pool else map)(scan, parts))


def _scan_some(files: Sequence[FileStamp], source: Source) -> list[Header | str]:
    """Scan some files. Their headers share grids and time axes, so that a worker sends less back."""
    shared, found = _Shared(), (_scan_one(file, source) for file in files)
    return [header if isinstance(header, str) else shared.in_header(header) for header in found]


def _scan_one(file: FileStamp, source: Source) -> Header | str:
    """Return the header, or what is wrong with the file."""
    if is_url(file.path):  # each range that is fetched is checked against the object's ETag
        return _read_header(file, source)
    mark = change_mark(file.path)
    header = _read_header(file, source)
    is_unchanged = change_mark(file.path) == mark and (os.path.isdir(file.path) or stamp(file.path) == file)
    return header if is_unchanged else "it changed while it was being read. Run again."


def _read_header(file: FileStamp, source: Source) -> Header | str:
    try:
        return format_named(detect(file.path)).scan(file, source)
    except GridshardError as error:
        return str(error)
    except (FileNotFoundError, PermissionError) as error:
        return f"it cannot be opened ({error.strerror}). Check its path and permissions."
    except Exception as error:  # damaged files make the format libraries raise almost anything
        return f"it cannot be read{failure_text(error)}"


class _Shared:
    """Keeps one copy of each grid and long time axis, since many files have only a few between them."""

    def __init__(self) -> None:
        self._by_content: dict[str, Any] = {}

    def in_header(self, header: Header) -> Header:
        axes = {id(own.time): own.time for own in header.variables}
        axes = {key: self._one(axis) if _is_long(axis) else axis for key, axis in axes.items()}
        parts = [(self._one(own.grid), axes[id(own.time)]) for own in header.variables]
        pairs = list(zip(header.variables, parts, strict=True))
        if all(own.grid is grid and own.time is time for own, (grid, time) in pairs):
            return header
        variables = (replace(own, grid=grid, time=time) for own, (grid, time) in pairs)
        return replace(header, variables=tuple(variables))

    def _one(self, value: Shared) -> Shared:
        return self._by_content.setdefault(
            value.fingerprint if isinstance(value, Grid) else digest(value), value
        )


def _is_long(axis: Times | None) -> bool:
    return axis is not None and len(axis.values) > _SHORT_AXIS
