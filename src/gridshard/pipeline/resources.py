"""What a job asks a cluster for, from its cost in the catalog."""

import math
from collections.abc import Mapping
from typing import Any

_BASE_MB = 800  # the job's libraries, and the two scheduler processes that start it on a node
_BYTES_A_SECOND = 100_000_000  # of a core, on a shared disk
_SECONDS_A_SAMPLE = 2e-4
_BASE_MINUTES = 10
_SLOWER = 4  # times the estimate, before a job is taken to be stuck


def seconds(job: Mapping[str, Any]) -> float:
    """On one core, roughly."""
    return 0.5 + (job["reads"] + job["writes"]) / _BYTES_A_SECOND + job["samples"] * _SECONDS_A_SAMPLE


def megabytes(job: Mapping[str, Any], threads: int, attempt: int = 1) -> int:
    own = math.ceil((job["memory"] + threads * job["memory_a_thread"]) / 1e6)
    return (_BASE_MB + own) * 2 ** (attempt - 1)


def minutes(job: Mapping[str, Any], attempt: int = 1) -> int:
    return (_BASE_MINUTES + math.ceil(_SLOWER * seconds(job) / 60)) * 2 ** (attempt - 1)
