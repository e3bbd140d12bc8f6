"""The jobs of a build, as they are planned."""

from collections.abc import Iterable
from typing import Any

from gridshard import limits
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.costs import Cost
from gridshard.pipeline.pickles import save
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
        cost: Cost | None = None,
        identity: object = None,
    ) -> str:
        """Save a job's spec and name the job.

        `identity` stands in for a spec that names other jobs whose keys can change while their results, as
        far as this job reads them, do not.
        """
        job = f"{stage}/{digest([VERSIONS[stage], spec if identity is None else identity])}"
        if job not in self.jobs:
            save(self.work, self.work.spec(job), spec, self._saved_grids)
            self.jobs[job] = {"label": label, "needs": list(dict.fromkeys(needs)), **vars(cost or Cost())}
        return job

    def expect(self, jobs: int) -> None:
        if len(self.jobs) + jobs > limits.JOBS:
            raise GridshardError(f"the build would have more than {limits.JOBS:,} jobs. Raise `block_size`.")
