"""A target's catalog: what the target is made from, and which jobs make it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gridshard import serial
from gridshard.errors import GridshardError
from gridshard.layouts.manifest import Snapshot
from gridshard.ownership import keyed_files
from gridshard.pipeline.cache import Cache
from gridshard.pipeline.stage import Job, JobId
from gridshard.sources.stamp import FileStamp


@dataclass(frozen=True)
class Plan:
    """What a Target's `plan` returns."""

    last_jobs: tuple[JobId, ...]  # those whose results are published
    notes: object = None  # anything else that the Target's `assemble` needs to know
    statistics: tuple[str, ...] = ()  # the sources whose statistics it uses, which are then published too
    announcement: str = ""  # such as "Planned pairs: train 8,704 samples"
    transforms: tuple[str, ...] = ()  # a line on each, for the dry run
    checks_zarr_stores: bool = False  # whether its last job makes sure that no Zarr store has changed


@dataclass(frozen=True)
class Catalog:
    snapshot: Snapshot
    plan: Plan  # without its notes, which can be large and lie in a file of their own
    zarr_stores: tuple[FileStamp, ...]  # those that publishing has to check for changes

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged."""
        return serial.load_or_none(path)

    def jobs(self, cache: Cache) -> list[Job]:
        return jobs_behind(self.plan.last_jobs, cache.job)

    def is_whole(self, cache: Cache) -> bool:
        """False if some of its jobs have been deleted from the cache, so that it has to be made again."""
        try:
            self.jobs(cache)
        except GridshardError:
            return False
        return True

    def due_jobs(self, cache: Cache) -> list[Job]:
        return jobs_behind(self.plan.last_jobs, cache.job, cache.is_done)


def jobs_behind(
    last_jobs: Iterable[JobId],
    job_of: Callable[[JobId], Job],
    is_done: Callable[[JobId], bool] = lambda _: False,
) -> list[Job]:
    """These jobs and all the jobs that they wait for. The search stops at a job that is done."""
    pending, jobs = list(last_jobs), []
    seen = set(pending)
    while pending:
        if not is_done(job_id := pending.pop()):
            jobs.append(job := job_of(job_id))
            pending += [earlier for earlier in job.upstream if earlier not in seen]
            seen.update(job.upstream)
    return jobs


def catalog_files(cache: Cache) -> list[Path]:
    """Each lies at catalog/KIND/NAME/KEY, where KEY is the digest of the target's settings."""
    return [path for path in keyed_files(cache.output.cache, "catalog/*/*/*") if not path.suffix]


def notes_file(catalog_file: Path) -> Path:
    return catalog_file.with_suffix(".notes")
