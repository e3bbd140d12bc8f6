"""Which of a catalog's jobs are done. Only files under the output folder decide that."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from gridshard.errors import GridshardError
from gridshard.files import PARTIAL, read_json, write_json
from gridshard.pipeline.work import Work
from gridshard.records.manifest import MANIFEST, is_whole, read_manifest

_BYTES_A_THREAD = 32_000_000
_MOST_THREADS = 8


def product(work: Work, *places: Path) -> dict[str, Any]:
    """For a job's result: a file that it wrote at the first place, and where it may be moved to."""
    status = places[0].stat()
    relative = [os.path.relpath(place, work.output) for place in places]
    return {"places": relative, "size": status.st_size, "modified": status.st_mtime_ns}


def find_product(work: Work, made: dict[str, Any]) -> Path | None:
    for n, place in enumerate(made["places"]):
        try:
            status = (work.output / place).stat()
        except OSError:
            continue
        # The first place is named by the job's key. Any other may by now hold another job's file.
        if status.st_size == made["size"] and (n == 0 or status.st_mtime_ns == made["modified"]):
            return work.output / place
    return None


class State:
    def __init__(self, work: Work) -> None:
        self._work = work
        self.catalog = read_json(work.catalog)
        self.jobs: dict[str, dict[str, Any]] = self.catalog["jobs"]

    def targets(self) -> list[str]:
        """Each dataset's last job, and the statistics unless they are published and their work is gone."""
        merges = [
            each["job"]
            for name, each in self.catalog["statistics"].items()
            if self._is_done(each["job"]) or not self._statistics_hold(name, each)
        ]
        return [*merges, *(each["job"] for each in self.catalog["datasets"].values())]

    def needs(self, job: str, everything: bool = False) -> list[str]:
        """A finished job does not ask again for what has been cleaned away."""
        needs = self.jobs[job]["needs"]
        return (
            needs if everything or not self._is_done(job) else [each for each in needs if self._is_done(each)]
        )

    def threads(self, job: str, cores: int | None) -> int:
        """Many jobs fill the cores best as processes, since HDF5 decodes under a lock. A few need threads."""
        useful = max(1, min(self.jobs[job]["bytes"] // _BYTES_A_THREAD, _MOST_THREADS))
        if not self.jobs[job]["threaded"]:
            return 1
        if cores is None:
            return useful
        return 1 if self._waiting[job.partition("/")[0]] >= 2 * cores else min(useful, cores)

    @cached_property
    def _waiting(self) -> Counter[str]:
        large = (job for job, each in self.jobs.items() if each["bytes"] >= 2 * _BYTES_A_THREAD)
        return Counter(job.partition("/")[0] for job in large if not self._is_done(job))

    def _is_done(self, job: str) -> bool:
        return self._work.result(job).exists()

    def reconcile(self) -> None:
        """Remove the result of each needed job whose files are gone or replaced, so that it runs again."""
        work = self._work
        for name, each in self.catalog["statistics"].items():
            if not self._statistics_hold(name, each):
                work.result(each["job"]).unlink(missing_ok=True)
        for name, each in self.catalog["datasets"].items():
            if not self._dataset_holds(name, each["job"]):
                work.result(each["job"]).unlink(missing_ok=True)
            elif not self._is_done(each["job"]):
                write_json(work.result(each["job"]), {})
        pending, seen = self.targets(), set()
        while pending:
            job = pending.pop()
            if job not in seen:
                seen.add(job)
                if not self._is_intact(job):
                    work.result(job).unlink(missing_ok=True)
                    pending += self.jobs[job]["needs"]

    def _statistics_hold(self, source: str, wanted: dict[str, Any]) -> bool:
        folder = self._work.source(source)
        try:
            found = read_json(folder / "moments.json")
            has_map = found["time_mean"] and (folder / "time_mean.npy").exists()
            return found["fitted_on"] == wanted["fitted_on"] and (has_map or not wanted["time_mean"])
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def _dataset_holds(self, name: str, job: str) -> bool:
        folder = self._work.dataset(name)
        try:
            manifest = read_manifest(folder)
        except GridshardError:
            return False
        if not is_whole(folder, manifest):
            (folder / MANIFEST).unlink()
            return False
        return manifest.get("build") == job.partition("/")[2]

    def _is_intact(self, job: str) -> bool:
        stage = job.partition("/")[0]
        if not self._is_done(job):
            return False
        if stage == "sample":
            return self._work.spool(job).exists()
        if stage in ("store", "shard"):
            return all(
                find_product(self._work, made) for made in read_json(self._work.result(job))["products"]
            )
        return True


def remove_partial_files(work: Work) -> None:
    """Those that killed jobs left behind."""
    for folder in work.root, work.output / "sources", work.output / "datasets":
        for path in folder.rglob(f".*{PARTIAL}"):
            path.unlink(missing_ok=True)
