"""The statistics pass also cuts patches and writes blocks of the memmap store, so the input is decoded once.

All of a source's datasets share its `moments` jobs, so their specs cannot name any one dataset. Instead, a
dataset's catalog leaves requests in those jobs' folders. Requests only save work: a `sample` or `store` job
reads for itself whatever it does not find done.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridshard import serial
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.files import replacing
from gridshard.layouts.memmap.block_writer import BlockWriter
from gridshard.pipeline.cache import Cache, RunningJob
from gridshard.pipeline.stage import JobId
from gridshard.sampling.cuts import list_cuts
from gridshard.sampling.patch_writer import PatchWriter
from gridshard.sampling.plan import make_plan
from gridshard.sources.series import Series
from gridshard.stats.measure import Measured, measure_with_riders
from gridshard.stats.sketch import SketchOptions

MOST_PATCHES = 400_000  # that one `moments` job cuts, which bounds its memory
_MOST_WRITTEN = 2  # times the bytes that the job reads, which bounds its time


class Request(NamedTuple):
    job: JobId  # a `sample` or `store` job that wants steps which the `moments` job reads
    source: str


class EarlyWork(NamedTuple):
    """A file that the statistics pass has written for a later job."""

    file: Path
    table: np.ndarray  # what the file holds: its patches, or its planes
    note_file: Path  # in the later job's folder


def early_work(job: RunningJob) -> Iterator[EarlyWork]:
    """What is lost or damaged is left out, and the job then does that work itself."""
    for path in sorted(job.folder.glob("*.early")):
        if (note := serial.load_or_none(path)) and (file := job.cache.find(note[0])):
            yield EarlyWork(file, note[1], path)


def save_requests(cache: Cache, moments: JobId, catalog_path: Path, requests: Sequence[Request]) -> None:
    catalog = str(catalog_path.relative_to(cache.output.cache))
    serial.save(cache.folder(moments) / f"{digest(catalog)}.requests", (catalog, list(requests)))


def measure_in_one_pass(job: RunningJob, series: Series, first: int, options: SketchOptions) -> Measured:
    """Measure the steps from `first` on, and do the work that was requested on the way."""
    cache, times = job.cache, series.times[first:]
    patches_left, bytes_left = MOST_PATCHES, _MOST_WRITTEN * len(times) * series.decoded_step_bytes
    writers: dict[tuple[JobId, Path], BlockWriter | PatchWriter] = {}
    with ExitStack() as files:
        for request, spec in _open_requests(job):
            if request.job.rule == "store":
                path = cache.output.store(request.source) / f"{request.job.key}.npy"
                writers[request.job, path] = BlockWriter(
                    spec.series, spec.precision, files.enter_context(replacing(path))
                )
                continue
            plan = make_plan(block := spec.block)
            cuts = list_cuts(block, plan).ravel()
            chosen = np.flatnonzero(cuts["source"] == list(block.series).index(request.source))
            chosen = chosen[np.isin(block.series[request.source].times, times)[cuts["step"][chosen]]]
            patches_left -= len(chosen)
            patch_bytes = np.array([field.nbytes for field in block.recipe.fields])
            bytes_left -= patch_bytes[cuts["field"][chosen]].sum()
            if len(chosen) and min(patches_left, bytes_left) >= 0:
                path = cache.folder(request.job) / f"{digest(chosen)}.spool"
                (partial := files.enter_context(replacing(path))).touch()
                writers[request.job, path] = PatchWriter(block, plan, cuts, chosen, partial)
        measured, written = measure_with_riders(series, first, options, job.threads, list(writers.values()))
    for ((requester, path), writer), parts in zip(writers.items(), written, strict=True):
        note = cache.note(path), writer.finished(parts)
        serial.save(cache.folder(requester) / f"{path.stem}.early", note)
    return measured


def _open_requests(job: RunningJob) -> Iterator[tuple[Request, Any]]:
    """The requests of jobs that have yet to run, each with that job's spec. They end with their catalog."""
    saved = filter(None, map(serial.load_or_none, sorted(job.folder.glob("*.requests"))))
    current = (requests for catalog, requests in saved if (job.cache.output.cache / catalog).exists())
    for request in dict.fromkeys(request for requests in current for request in requests):
        with suppress(GridshardError):  # that job will say itself that its spec is damaged
            if not job.cache.is_done(request.job):
                yield request, job.cache.spec(request.job)
