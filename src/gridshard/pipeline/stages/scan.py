"""`scan`: reading the headers of a part of a large archive, so that the login node need not.

These jobs run before `catalog`, and only fill the cache of headers. `catalog` scans whatever it does not find
there, and says which files are bad.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridshard.config.load import validate
from gridshard.config.source import Source
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.inputs import stamps_digest
from gridshard.pipeline.stage import Cost, Stage
from gridshard.remote.urls import is_url
from gridshard.sources.files.header_cache import batches, settings_key
from gridshard.sources.files.scan import headers_of
from gridshard.sources.formats import detect
from gridshard.sources.stamp import FileStamp, for_each, is_zarr, stamp

LEAST_SECONDS = 60  # of one core. `catalog` scans a smaller archive by itself
_SECONDS_PER_JOB = 40  # at most, unless one batch takes longer
_SECONDS_PER_FILE, _SECONDS_PER_URL = 0.003, 0.3
# These formats have no single header, so a scan takes longer for a larger file. The speed for GRIB assumes
# messages of about 1 MB.
_BYTES_PER_SECOND = {"grib": 2e9, "csv": 5e7, "parquet": 5e7}
_MEMORY_PER_FILE = 20_000


@dataclass(frozen=True)
class Scan(Stage):
    rule, version = "scan", 1

    content: tuple[str, str]  # digests of the files' stamps, and of the settings that can change a header
    files: list[FileStamp] = field(compare=False)
    source: dict[str, Any] = field(compare=False)  # its keys, as in a config
    estimate: Cost = field(compare=False)

    def cost(self) -> Cost:
        return self.estimate

    def run(self, job: RunningJob) -> None:
        files = for_each(stamp, (file.path for file in self.files))
        headers_of(list(files.values()), validate(Source, self.source), job.cache.headers, job.threads)


class _Batch(NamedTuple):
    checksum: str  # of its name
    files: Sequence[FileStamp]
    seconds: float


def plan_scan(name: str, source: Source, files: Sequence[FileStamp]) -> list[Scan]:
    """The jobs that scan a source's files. A small archive gets none."""
    if not files:
        return []
    format = _format_of(files[0])

    def seconds(some: Sequence[FileStamp]) -> float:
        per_file = _SECONDS_PER_URL if is_url(files[0].path) else _SECONDS_PER_FILE
        return per_file * len(some) + sum(file.size for file in some) / _BYTES_PER_SECOND.get(
            format, math.inf
        )

    def cost(some: Sequence[FileStamp]) -> Cost:
        table = max(file.size for file in some) if format in ("csv", "parquet") else 0  # it is parsed whole
        return Cost(memory=_MEMORY_PER_FILE * len(some) + 4 * table, seconds=seconds(some))

    # The header of a store on a server is not cached.
    if seconds(files) < LEAST_SECONDS or (is_url(files[0].path) and is_zarr(files[0].path)):
        return []
    keys = source.model_dump(mode="json", by_alias=True, exclude_unset=True) | {"files": [files[0].path]}
    settings = settings_key(source)
    parts = [_Batch(digest(last), own, seconds(own)) for last, own in batches(files) if own]
    return [
        Scan(
            (stamps_digest(own), settings),
            own,
            keys,
            cost(own),
            label=f"{name}, {len(own):,} files from {own[0].path}",
        )
        for own in _in_jobs(parts)
    ]


def _format_of(file: FileStamp) -> str:
    with suppress(GridshardError, OSError):
        return "" if is_url(file.path) else detect(file.path)
    return ""


def _in_jobs(parts: Sequence[_Batch]) -> Iterator[list[FileStamp]]:
    """Split a run of batches in two, again and again, until no part takes too long.

    Each split is after the batch whose name has the lowest checksum. A split in the middle would move with
    every new file, and so change every job.
    """
    if len(parts) == 1 or sum(batch.seconds for batch in parts) <= _SECONDS_PER_JOB:
        yield [file for batch in parts for file in batch.files]
        return
    end = 1 + min(range(len(parts) - 1), key=lambda n: parts[n].checksum)
    yield from _in_jobs(parts[:end])
    yield from _in_jobs(parts[end:])
