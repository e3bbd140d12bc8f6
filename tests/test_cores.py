"""Sharing a machine's cores between jobs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridshard.pipeline.cores import local_threads


def jobs(stage, gigabytes):
    return {
        f"{stage}/{n}": {"reads": int(size * 1e9), "writes": 0, "threaded": True}
        for n, size in enumerate(gigabytes)
    }


@pytest.mark.parametrize(
    "gigabytes, cores, expected",
    [
        ([4], 2, [2]),
        ([4], 64, [8]),
        ([4], 1, [1]),
        ([4, 4, 3.9, 1.5], 2, [1, 1, 2, 2]),
        ([4, 4, 4, 3], 2, [1, 1, 1, 1]),
        ([4, 4, 4, 4, 1], 2, [1, 1, 1, 1, 2]),
        ([4, 4, 4, 4], 16, [4, 4, 4, 4]),
        ([4, 0.5, 0.5, 0.4], 2, [2, 1, 1, 2]),
        ([0.1], 8, [3]),
    ],
)
def test_the_last_jobs_of_a_stage_share_the_cores(gigabytes, cores, expected):
    assert list(local_threads(jobs("sample", gigabytes), cores).values()) == expected


def test_store_and_moments_run_side_by_side():
    due = jobs("store", [3]) | jobs("moments", [3]) | jobs("sample", [3]) | jobs("shard", [0.01])
    assert local_threads(due, 4) == {"store/0": 2, "moments/0": 2, "sample/0": 4}


@given(st.lists(st.floats(0.1, 5), min_size=1, max_size=40), st.integers(2, 16))
def test_jobs_of_one_thread_make_whole_rounds(gigabytes, cores):
    threads = list(local_threads(jobs("sample", gigabytes), cores).values())
    assert threads.count(1) % cores == 0 and max(threads) <= cores
