"""`scan`: reading the headers of a part of a large archive, so that the login node need not.

These jobs run before `catalog`, and only fill the cache of headers. `catalog` scans whatever it does not find
there, and says which files are bad.
"""

import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gridshard.config.load import validate
from gridshard.config.source import Source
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
_SECONDS_PER_JOB = 30  # on average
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
    return [
        Scan(
            (stamps_digest(own), settings),
            own,
            keys,
            cost(own),
            label=f"{name}, {len(own):,} files from {own[0].path}",
        )
        for own in _in_jobs(files, seconds)
    ]


def _format_of(file: FileStamp) -> str:
    with suppress(GridshardError, OSError):
        return "" if is_url(file.path) else detect(file.path)
    return ""


def _in_jobs(
    files: Sequence[FileStamp], seconds: Callable[[Sequence[FileStamp]], float]
) -> Iterator[list[FileStamp]]:
    """Group the batches into jobs, by a checksum of each batch's name, as `batches` groups the files.

    A batch that takes 3 s ends its job with a chance of 3 in 30, so a job takes 30 s on average.
    """
    own: list[FileStamp] = []
    for name, batch in batches(files):
        own += batch
        if name and zlib.crc32(os.fsencode(name)) / 2**32 < seconds(batch) / _SECONDS_PER_JOB:
            yield own
            own = []
    if own:
        yield own
