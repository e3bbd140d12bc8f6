"""Cache: a folder for each job, named by the job's key and finished by a receipt.

    work/gridshard-cache/RULE/KEY/job       what the scheduler needs to know
                                  spec      the Stage
                                  result    what its `run` returned
                                  receipt   written last: the files that the job made

A key covers all that a job depends on. So a job whose receipt and files are there never runs again, and
targets that have a job in common share it. Any part of the cache may be deleted between runs.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from gridshard import serial
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.ownership import has_key
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.stage import Job, JobId, Stage

JOB, SPEC, RESULT, RECEIPT = "job", "spec", "result", "receipt"


@dataclass(frozen=True)
class MadeFile:
    """A line of a receipt. Both paths are relative to the output folder."""

    written: str
    published: str  # where the file is moved when its target is published; otherwise the same path
    size: int
    modified: int


@dataclass(frozen=True)
class Cache:
    output: OutputFolder

    def folder(self, job: JobId) -> Path:
        return self.output.cache / job.rule / job.key

    @property
    def copies(self) -> Path:
        """Time-ordered copies of input, weights and climatologies. Each is named by its content's digest."""
        return self.output.cache / "copies"

    @property
    def headers(self) -> Path:
        return self.output.cache / "headers"

    @property
    def staging(self) -> Path:
        """Where small files wait between being written and being published."""
        return self.output.cache / "staging"

    def all_jobs(self) -> Iterator[JobId]:
        folders = (path for path in self.output.cache.glob("*/*") if has_key(path.name) and path.is_dir())
        return (JobId(folder.parent.name, folder.name) for folder in folders)

    def add(self, jobs: Iterable[tuple[Job, Stage]]) -> None:
        # A grid can be tens of megabytes and is in every spec, so each is saved once, beside the jobs.
        grids: dict[str, Grid] = {}

        def link(value: object) -> str | None:
            return grids.setdefault(value.fingerprint, value).fingerprint if isinstance(value, Grid) else None

        for job, stage in jobs:
            serial.save(self.folder(job.id) / SPEC, stage, link)
            serial.save(self.folder(job.id) / JOB, job)
        for fingerprint, grid in grids.items():
            serial.save(self.output.cache / "grids" / fingerprint, replace(grid, corners=None))

    def job(self, job: JobId) -> Job:
        return self.load(self.folder(job) / JOB)

    def spec(self, job: JobId) -> Any:
        return self.load(self.folder(job) / SPEC)

    def result(self, job: JobId) -> Any:
        return self.load(self.folder(job) / RESULT)

    def load(self, path: Path) -> Any:
        """A damaged file is deleted, so that the next run makes it again."""
        try:
            return serial.load(path, lambda fingerprint: self.load(self.output.cache / "grids" / fingerprint))
        except serial.Unreadable:
            path.unlink(missing_ok=True)
            raise GridshardError(f"{path} is damaged or missing. Run again, and it is made anew.") from None

    def is_done(self, job: JobId) -> bool:
        receipt = serial.load_or_none(self.folder(job) / RECEIPT)
        return receipt is not None and all(map(self.find, receipt))

    def receipt(self, job: JobId) -> list[MadeFile]:
        return self.load(self.folder(job) / RECEIPT)

    def note(self, written: Path, published: Path | None = None) -> MadeFile:
        """Return the line of a receipt for a file that has just been written."""
        status = written.stat()
        paths = (os.path.relpath(path, self.output.path) for path in (written, published or written))
        return MadeFile(next(paths), next(paths), status.st_size, status.st_mtime_ns)

    def find(self, file: MadeFile) -> Path | None:
        """Where the file is now, or None if it is lost."""
        for name in file.written, file.published:
            try:
                status = (self.output.path / name).stat()
            except OSError:
                continue
            # The published name has no key in it, so by now it may be another job's file.
            if status.st_size == file.size and (name == file.written or status.st_mtime_ns == file.modified):
                return self.output.path / name
        return None

    def locate(self, file: MadeFile) -> Path:
        if path := self.find(file):
            return path
        raise GridshardError(
            f"{self.output.path / file.published} was removed or changed during the run. Run again."
        )

    def run(self, job: JobId, stage: Stage, threads: int = 1) -> None:
        running = RunningJob(job, self, threads)
        serial.save(running.folder / RESULT, stage.run(running))
        running.keep(running.folder / RESULT)
        serial.save(running.folder / RECEIPT, running.made)

    def empty(self) -> None:
        for folder in filter(Path.is_dir, self.output.cache.glob("*")):  # the cache itself may be a link
            shutil.rmtree(folder)

    @classmethod
    def holding(cls, spec_file: Path) -> tuple[Self, JobId]:
        """The cache that a spec lies in, and the spec's job."""
        return cls(OutputFolder(spec_file.parents[4])), JobId(*spec_file.parts[-3:-1])


@dataclass(frozen=True)
class RunningJob:
    """What a Stage's `run` works with."""

    id: JobId
    cache: Cache
    threads: int
    made: list[MadeFile] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.cache.folder(self.id)

    def keep(self, written: Path, published: Path | None = None) -> None:
        """Put a file on the receipt. If it is lost, the job runs again when it is next needed."""
        self.made.append(self.cache.note(written, published))
