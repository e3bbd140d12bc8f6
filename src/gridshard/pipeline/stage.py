"""Stage: one kind of job. An instance is the spec of one job, and holds all that the job needs to know."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from gridshard.pipeline.cache import RunningJob


class JobId(NamedTuple):
    rule: str
    key: str  # a digest of the job's spec, so any change to what the job would do gives a new job

    def __str__(self) -> str:
        return f"{self.rule}/{self.key}"


@dataclass(frozen=True)
class Cost:
    """Estimates, in bytes of decoded values. The small jobs on the login node have none."""

    reads: int = 0
    writes: int = 0
    samples: int = 0
    memory: int = 0
    memory_per_thread: int = 0  # 0 if the job has no use for threads
    seconds: float = 0  # of work that is neither reading nor writing
    fetches: int = 0  # bytes of GRIB from servers, as they are packed

    @property
    def traffic(self) -> int:
        return self.reads + self.writes


@dataclass(frozen=True)
class Job:
    """What a scheduler needs to know of a job. It is much quicker to load than the spec."""

    id: JobId
    label: str
    upstream: tuple[JobId, ...]  # the jobs that must finish first
    files: tuple[str, ...]  # the user's files that it opens
    cost: Cost
    share: float = 1.0  # its part of the traffic that its rule had left to do when it was planned


@dataclass(frozen=True)
class Stage(ABC):
    """The fields are the spec. They are saved as data, so they cannot hold functions.

    The job's key is their digest. Declare a field that cannot change the result as `field(compare=False)`,
    which leaves it out of the key.
    """

    rule: ClassVar[str]  # the name of its rule, and of its script
    version: ClassVar[int]  # raise it when the same spec would give another result

    label: str = field(compare=False, kw_only=True)  # for people, such as "era5, block 3"

    def upstream(self) -> Iterable[JobId]:
        """The jobs whose results it loads."""
        return ()

    def opened_paths(self) -> set[str]:
        """The files that it opens: the user's, and the copies and weights that other jobs write."""
        return set()

    def cost(self) -> Cost:
        return Cost()

    @abstractmethod
    def run(self, job: RunningJob) -> object:
        """Do the work. Later jobs get what it returns from `job.cache.result`."""
