"""A job is named by a digest of all that it depends on, so that any change makes a new job."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gridshard.ownership import key_of

# Raise a stage's number when it would write anything else for the same input. It and all after it run again.
VERSIONS = {
    "catalog": 4,
    "store": 4,
    "weights": 3,
    "climatology": 3,
    "moments": 4,
    "merge": 4,
    "normalize": 5,
    "sample": 4,
    "shard": 4,
    "describe": 4,
    "manifest": 3,
}


class JobId(NamedTuple):
    stage: str  # the name of its rule
    key: str

    @classmethod
    def of(cls, path: Path) -> JobId:
        """The job that has this spec, result or log."""
        return cls(path.parent.name, key_of(path))

    def __str__(self) -> str:
        return f"{self.stage}/{self.key}"


@dataclass(frozen=True)
class Cost:
    """Estimates, in bytes of decoded values. The small jobs on the login node have none."""

    reads: int = 0
    writes: int = 0
    samples: int = 0
    memory: int = 0
    memory_per_thread: int = 0  # 0 if the job has no use for threads

    @property
    def traffic(self) -> int:
        return self.reads + self.writes


@dataclass(frozen=True)
class Job:
    """What the scheduler knows of a job. What the job is to do is in its spec."""

    id: JobId
    label: str
    upstream: tuple[JobId, ...]  # the jobs whose results it reads
    files: tuple[str, ...]  # the user's files that it reads
    cost: Cost
    share: float = 1.0  # of the traffic that its stage had left to do when it was planned
    origins: tuple[str, ...] = ()  # other files of the user's that its values come from
    zarr_marks: tuple[tuple[str, int], ...] = ()  # a target's last job: each store's path and change mark

    def upstream_of(self, stage: str) -> list[JobId]:
        return [each for each in self.upstream if each.stage == stage]
