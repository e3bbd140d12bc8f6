"""Scanning a source's files: in parallel, and each only once while it stays the same."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gridshard import serial
from gridshard.config.source import Axes, Source
from gridshard.digest import code_digest, digest
from gridshard.errors import GridshardError
from gridshard.processes import process_pool
from gridshard.remote.access import grant
from gridshard.remote.urls import is_url
from gridshard.sources.conventions.coordinates import forget_shared_grids
from gridshard.sources.files.columns import is_table
from gridshard.sources.files.header import Header
from gridshard.sources.formats import detect, format_named
from gridshard.sources.formats.failures import failure_text
from gridshard.sources.stamp import FileStamp, change_mark, find_files, stamp

Shared = TypeVar("Shared")
_FILES_PER_WORKER = 32  # fewer are not worth starting a process for
_WORKERS_FOR_URLS = 8  # they mostly wait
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
    forget_shared_grids()
    files = [stamp(path) for path in find_files(source.files)]
    path = cache / _cache_key(source) if cache else None
    known: dict[str, Header] = (path and serial.load_or_none(path)) or {}
    new = [file for file in files if not _is_current(known.get(file.path), file, source)]
    shared: dict[str, Any] = {}
    problems = []
    for file, found in zip(new, _scan_all(new, source, workers), strict=True):
        if isinstance(found, str):
            known.pop(file.path, None)
            problems.append(f"{file.path}: {found}")
        else:
            known[file.path] = _deduplicated(found, shared)
    if path and new:
        serial.save(path, known)
    headers = [known[file.path] for file in files if file.path in known]
    if source.duplicates == "error" and _forecasts_overlap(headers, source.variables):
        axes = source.axes if isinstance(source.axes, Axes) else Axes()
        by_start = source.model_copy(update={"axes": axes.model_copy(update={"time": "time"})})
        return scan_files(by_start, cache, workers)
    return headers, problems


def _forecasts_overlap(headers: Sequence[Header], variables: Sequence[str] | None) -> bool:
    """Whether two of a reanalysis's forecasts reach one valid time. They then make no single series."""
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


def _cache_key(source: Source) -> str:
    """Digest all that can change a header, so that other variables or another crop need no new scan."""
    keys = {"axes", "stamps", "duplicates", "array", "start", "step", "calendar", "extent", "table"}
    keys |= {"variables", "periodic", "scale", "offset"} if source.array else set()
    return digest([code_digest(), source.model_dump(mode="json", include=keys)])


def _is_current(header: Header | None, file: FileStamp, source: Source) -> bool:
    if header is None or header.file != file:
        return False
    if header.unusable and not is_table(header):  # a lost file may have been restored
        return False
    if {name.rpartition("/")[2] for name in source.variables or ()} & set(header.others):
        return False  # some arrays at points are read only if they are named
    return all(stamp(part.path) == part for variable in header.variables for part in variable.stored.parts)


def _scan_all(files: Sequence[FileStamp], source: Source, workers: int) -> Iterator[Header | str]:
    # The workers do not need the list of files, which would be sent along with every batch.
    scan = partial(_scan_one, source=source.model_copy(update={"files": []}))
    urls = sum(is_url(each.path) for each in files)
    workers = max(
        min(workers, len(files) // _FILES_PER_WORKER), min(_WORKERS_FOR_URLS * (workers > 1), urls // 4)
    )
    if workers <= 1:
        yield from map(scan, files)
        return
    with process_pool(workers) as pool:
        yield from pool.map(scan, files, chunksize=1 if urls else 16)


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


def _deduplicated(header: Header, shared: dict[str, Any]) -> Header:
    """Keep one copy of each grid and time axis, since thousands of files have only a few between them."""
    here: dict[int, Any] = {}

    def one(value: Shared) -> Shared:
        if id(value) not in here:
            here[id(value)] = shared.setdefault(digest(value), value)
        return here[id(value)]

    variables = (replace(each, grid=one(each.grid), time=one(each.time)) for each in header.variables)
    return replace(header, variables=tuple(variables))
