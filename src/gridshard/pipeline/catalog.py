"""A target's catalog: what it is made from, and the last of the jobs that make it."""

from collections.abc import Container
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gridshard.files import read_checked_json, write_checked_json
from gridshard.layouts.manifest import Snapshot
from gridshard.ownership import keyed_files
from gridshard.pipeline.intermediates import read_job
from gridshard.pipeline.jobs import Job, JobId
from gridshard.pipeline.paths import OutputPaths


class Catalog(BaseModel, frozen=True):
    snapshot: Snapshot
    last_job: JobId  # `describe` for a dataset, and `merge` for a source's statistics
    fitted_on: dict[str, str]  # per source
    fitted_sources: list[str]  # those whose statistics the target needs

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged."""
        content = read_checked_json(path)
        return cls.model_validate(content) if content else None

    def write(self, path: Path) -> None:
        write_checked_json(path, self.model_dump(mode="json"))

    def jobs(self, paths: OutputPaths, only_due: bool = False) -> dict[JobId, Job] | None:
        """All its jobs, or only those that a run would do. None if a spec is missing or damaged."""
        jobs: dict[JobId, Job] = {}
        pending = [self.last_job]
        while pending:
            job_id = pending.pop()
            if job_id not in jobs and not (only_due and paths.result(job_id).exists()):
                if (job := read_job(paths.spec(job_id))) is None:
                    return None
                jobs[job_id] = job
                pending += job.upstream
        return jobs


def catalog_files(paths: OutputPaths) -> list[Path]:
    return list(keyed_files(paths.work, "catalog/*/*/*.json"))


def remove_other_catalogs(paths: OutputPaths, current: Container[Path]) -> None:
    """Those of other configs. An interrupted one would pass for a build that is still to be finished."""
    for path in catalog_files(paths):
        if path not in current:
            path.unlink()


def latest_catalogs(paths: OutputPaths) -> dict[Path, Catalog]:
    """For each target, the catalog of the config that was run last."""
    folders = (list(keyed_files(folder, "*.json")) for folder in paths.work.glob("catalog/*/*"))
    latest = (max(files, key=lambda path: path.stat().st_mtime_ns) for files in folders if files)
    return {path: catalog for path in latest if (catalog := Catalog.read(path))}
