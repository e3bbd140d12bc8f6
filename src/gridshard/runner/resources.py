"""The threads, memory and time that a job asks for."""

import math

from gridshard.pipeline.stage import Cost, Job

_BYTES_PER_THREAD = 32_000_000  # less work than this does not pay for a thread
_MOST_THREADS = 8
_CLUSTER_THREADS = 4  # small jobs leave a queue sooner
_BASE_MB = 800  # the job's libraries, and the two scheduler processes that start it on a node
_BYTES_PER_SECOND = 100_000_000  # of one core, on a shared disk
_SECONDS_PER_SAMPLE = 2e-4
_BASE_MINUTES = 10
_SLOWER = 4  # times the estimate, before a job is taken to be stuck


def cluster_threads(cost: Cost) -> int:
    return min(_useful_threads(cost), _CLUSTER_THREADS)


def local_threads(job: Job, cores: int) -> int:
    """The job's share of the cores. Jobs side by side use cores better than threads, which share the GIL."""
    return max(1, min(_useful_threads(job.cost), math.floor(cores * job.share + 0.4)))


def megabytes(cost: Cost, threads: int, attempt: int = 1) -> int:
    own = math.ceil((cost.memory + threads * cost.memory_per_thread) / 1e6)
    return (_BASE_MB + own) * 2 ** (attempt - 1)


def minutes(cost: Cost, attempt: int = 1) -> int:
    seconds = 1 + cost.seconds + cost.traffic / _BYTES_PER_SECOND + cost.samples * _SECONDS_PER_SAMPLE
    return (_BASE_MINUTES + math.ceil(_SLOWER * seconds / 60)) * 2 ** (attempt - 1)


def _useful_threads(cost: Cost) -> int:
    return max(1, min(cost.traffic // _BYTES_PER_THREAD, _MOST_THREADS)) if cost.memory_per_thread else 1
