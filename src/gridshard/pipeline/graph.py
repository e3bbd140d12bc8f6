"""The jobs of one target, while they are being planned."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gridshard import limits
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.grids.grid import Grid
from gridshard.pipeline.intermediates import pickle_spec, save_result, save_spec
from gridshard.pipeline.jobs import VERSIONS, Cost, Job, JobId
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.products import STAGES_WITH_PRODUCTS, products_are_there
from gridshard.sources.stamp import FileStamp


def check_job_count(jobs: int) -> None:
    if jobs > limits.JOBS:
        raise GridshardError(f"the build would have more than {limits.JOBS:,} jobs. Raise `block_size`.")


class JobGraph:
    def __init__(self, paths: OutputPaths) -> None:
        self.paths = paths
        self.jobs: dict[JobId, Job] = {}
        self._specs: dict[JobId, bytes] = {}
        self._grids: dict[str, Grid] = {}

    def add(
        self,
        stage: str,
        spec: object,
        upstream: Iterable[JobId],
        label: str,
        cost: Cost | None = None,
        identity: object = None,
        files: Iterable[str] = (),
        origins: Iterable[FileStamp] = (),
    ) -> JobId:
        """The key is a digest of the spec and the upstream jobs' keys, or else of `identity`.

        Give that where those keys can change although the results, as far as this job reads them, do not.
        """
        upstream = tuple(dict.fromkeys(upstream))
        job = JobId(stage, digest([VERSIONS[stage], [spec, upstream] if identity is None else identity]))
        if job not in self.jobs:
            check_job_count(len(self.jobs) + 1)
            opened = set(files)
            others = tuple(sorted({each.path for each in origins} - opened))
            self.jobs[job] = Job(job, label, upstream, tuple(sorted(opened)), cost or Cost(), origins=others)
            self._specs[job] = pickle_spec(spec, self._grids)
        return job

    def is_due(self, job: JobId) -> bool:
        return not self._is_done(job)

    def watch_zarr_stores(self, last: JobId, marks: Mapping[str, int]) -> None:
        """Has the last job check that these are as they were."""
        self.jobs[last] = replace(self.jobs[last], files=tuple(marks), zarr_marks=tuple(marks.items()))

    def discard_lost_results(self, last: JobId) -> list[Job]:
        """Deletes each result that `last` needs, but whose files are gone. Returns the jobs left to do."""
        seen, pending, due = {last}, [last], []
        while pending:
            job = self.jobs[pending.pop()]
            was_there = (result := self.paths.result(job.id)).exists()
            if not self._is_done(job.id):
                if was_there:  # another target may be running this job, and have finished it just now
                    result.unlink(missing_ok=True)
                due.append(job)
                pending += [each for each in job.upstream if each not in seen]
                seen.update(job.upstream)
        return due

    def save(self, due: Iterable[Job]) -> None:
        traffic: Counter[str] = Counter()
        for job in due:
            traffic[job.id.stage] += job.cost.traffic
        for fingerprint, grid in self._grids.items():
            save_result(self.paths.grid(fingerprint), grid)
        for job in self.jobs.values():
            share = job.cost.traffic / max(traffic[job.id.stage], job.cost.traffic, 1)
            save_spec(self.paths, replace(job, share=share), self._specs[job.id])

    def _is_done(self, job: JobId) -> bool:
        result = self.paths.result(job)
        if job.stage in STAGES_WITH_PRODUCTS:
            return products_are_there(self.paths, result)
        # A node that crashes leaves its result empty.
        return all(each.exists() for each in self.paths.outputs(job)) and result.stat().st_size > 0
