"""Sharing a machine's cores between jobs."""

import pytest

from gridshard.pipeline.stage import Cost, Job, JobId
from gridshard.runner.resources import local_threads


@pytest.mark.parametrize(
    "gigabytes, cores, expected",
    [
        ([4], 2, [2]),
        ([4], 64, [8]),
        ([4] * 4, 2, [1] * 4),
        ([4] * 4, 16, [4] * 4),
        ([4, 0.5], 2, [2, 1]),
        ([0.1], 8, [3]),
    ],
)
def test_a_jobs_threads_are_its_share_of_the_cores(gigabytes, cores, expected):
    jobs = [
        Job(
            JobId("sample", ""), "", (), (), Cost(int(size * 1e9), memory_per_thread=1), size / sum(gigabytes)
        )
        for size in gigabytes
    ]
    assert [local_threads(job, cores) for job in jobs] == expected
