"""The jobs of a build, as they are planned."""

from collections.abc import Iterable
from typing import Any

from gridshard import limits
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.specs import VERSIONS
from gridshard.pipeline.work import Work


class Graph:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.jobs: dict[str, dict[str, Any]] = {}
        self._saved_grids: set[str] = set()

    def add(
        self,
        stage: str,
        spec: object,
        needs: Iterable[str],
        label: str,
        size: int = 0,
        identity: object = None,
        threaded: bool = True,
    ) -> str:
        """Save a job's spec and name the job.

        `size` is the bytes that it works through. `identity` stands in for a spec that names other jobs
        whose keys can change while their results, as far as this job reads them, do not.
        """
        job = f"{stage}/{digest([VERSIONS[stage], spec if identity is None else identity])}"
        if job not in self.jobs:
            self.work.save(self.work.spec(job), spec, self._saved_grids)
            self.jobs[job] = {
                "label": label,
                "bytes": size,
                "threaded": threaded,
                "needs": list(dict.fromkeys(needs)),
            }
        return job

    def expect(self, jobs: int) -> None:
        if len(self.jobs) + jobs > limits.JOBS:
            raise GridshardError(f"the build would have more than {limits.JOBS:,} jobs. Raise `block_size`.")
