"""How many threads each job gets, so that no core idles while a stage's last jobs run."""

from collections.abc import Mapping
from typing import Any

Jobs = Mapping[str, Mapping[str, Any]]  # the catalog's entries, by name

_BYTES_A_THREAD = 32_000_000
_MOST_THREADS = 8
_CLUSTER_THREADS = 4  # small jobs leave a queue sooner
_BUSY = 0.75  # the share of their cores that threads are taken to use; the GIL wastes the rest


def cluster_threads(job: Mapping[str, Any]) -> int:
    return min(_useful(job), _CLUSTER_THREADS)


def local_threads(due: Jobs, cores: int) -> dict[str, int]:
    """For the jobs that can use several. The others get one."""
    stages: dict[str, dict[str, int]] = {}
    for name, job in due.items():
        if _useful(job) > 1:
            stages.setdefault(name.partition("/")[0], {})[name] = _size(job)
    # `store` waits for the disk much of the time, so it shares the cores with `moments`.
    sharing = {"store", "moments"} if {"store", "moments"} <= set(stages) else set()
    return {
        name: min(threads, _useful(due[name]))
        for stage, sizes in stages.items()
        for name, threads in _divide(sizes, max(1, cores // 2) if stage in sharing else cores).items()
    }


def _divide(sizes: Mapping[str, int], cores: int) -> dict[str, int]:
    """Whole rounds of one job a core lose nothing to threads. The jobs left over share the cores."""
    total = sum(sizes.values())
    modest = sorted((name for name in sizes if sizes[name] * cores <= total), key=sizes.__getitem__)
    rounds = (len(modest) - 1) // cores
    alone = set(modest[::-1][: max(rounds, 0) * cores])
    left = [size for name, size in sizes.items() if name not in alone]
    shared = sum(left)
    if len(left) == cores and shared >= _BUSY * cores * max(left):  # they make one more round
        return dict.fromkeys(sizes, 1)
    return {
        name: 1 if name in alone else min(cores, max(2, cores * size // shared))
        for name, size in sizes.items()
    }


def _useful(job: Mapping[str, Any]) -> int:
    return max(1, min(_size(job) // _BYTES_A_THREAD, _MOST_THREADS)) if job["threaded"] else 1


def _size(job: Mapping[str, Any]) -> int:
    return job["reads"] + job["writes"]
