"""The jobs of one target, while they are being planned."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gridshard import limits
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.cache import RECEIPT, Cache
from gridshard.pipeline.catalog import jobs_behind
from gridshard.pipeline.stage import Cost, Job, JobId, Stage
from gridshard.pipeline.stages.one_pass import Request, save_requests

# Each input file costs a job this much, however small it is. The time is that of a shared disk.
_MEMORY_PER_FILE, _SECONDS_PER_FILE = 12_000, 0.005


def check_job_count(jobs: int) -> None:
    if jobs > limits.JOBS:
        raise GridshardError(f"the build would have more than {limits.JOBS:,} jobs. Raise `block_size`.")


def id_of(stage: Stage) -> JobId:
    return JobId(stage.rule, digest([type(stage).__name__, stage.version, stage]))


def _with_files(cost: Cost, files: int) -> Cost:
    memory, seconds = cost.memory + _MEMORY_PER_FILE * files, cost.seconds + _SECONDS_PER_FILE * files
    return replace(cost, memory=memory, seconds=seconds)


class JobGraph:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.jobs: dict[JobId, Job] = {}
        self.writers: dict[str, JobId] = {}  # the job that writes each copy or fitted file, by its path
        self.requests: dict[JobId, list[Request]] = defaultdict(list)  # by `moments` job: see one_pass.py
        self.digested: list[object] = []  # the specs of its jobs, and any others that the target depends on
        self._specs: dict[JobId, Stage] = {}

    def add(self, stage: Stage, after: Iterable[JobId] = ()) -> JobId:
        """Add a job, unless it is there already. It waits for `after` as well as for its upstream jobs."""
        job = id_of(stage)
        if job not in self.jobs:
            check_job_count(len(self.jobs) + 1)
            self.digested.append(stage)
            opened = sorted(stage.opened_paths())
            writers = [self.writers[path] for path in opened if path in self.writers]
            upstream = tuple(dict.fromkeys([*writers, *stage.upstream(), *after]))
            files = tuple(path for path in opened if path not in self.writers)
            cost = _with_files(stage.cost(), len(files))
            self.jobs[job], self._specs[job] = Job(job, stage.label, upstream, files, cost), stage
        return job

    def save(self, last_jobs: Iterable[JobId], catalog_path: Path) -> None:
        """Put every job into the cache. Delete the receipts of lost files, which a scheduler would trust."""
        done = {job for job in self.jobs if (self.cache.folder(job) / RECEIPT).exists()}
        for job_id in [job for job in done if not self.cache.is_done(job)]:
            (self.cache.folder(job_id) / RECEIPT).unlink(missing_ok=True)
            done.remove(job_id)

        traffic: Counter[str] = Counter()
        for job in jobs_behind(last_jobs, self.jobs.__getitem__, done.__contains__):
            traffic[job.id.rule] += job.cost.traffic
        self.cache.add(
            (
                replace(job, share=job.cost.traffic / max(traffic[job.id.rule], job.cost.traffic, 1)),
                self._specs[job.id],
            )
            for job in self.jobs.values()
        )
        for job_id, requests in self.requests.items():
            save_requests(self.cache, job_id, catalog_path, requests)
