"""What is done again after a change. Every rerun must give the bytes of a clean build."""

import os
import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import build, config, manifest, noise, pairs, refused, samples, shard_bytes, write

from gridshard.records.manifest import file_entries

EVERYTHING_AFTER_MOMENTS = {"merge": 1, "normalize": 1, "sample": 4, "shard": 2, "manifest": 1}


def write_file(n, seed=None):
    return write(
        f"{n}.nc", {"a": noise(8, 6, 12, seed=n if seed is None else seed)}, 6 * np.arange(8 * n, 8 * n + 8)
    )


def settings(**keys):
    """A block is a file: three of train, and one of eval."""
    splits = {"train": {"to": "2000-01-06"}, "eval": {"from": "2000-01-07"}}
    return config(pairs(shards=1) | keys, "*.nc", splits) | {"block_size": f"{8 * 288}B"}


@pytest.fixture(autouse=True)
def built(in_a_folder_of_its_own):
    for n in range(4):
        write_file(n)
    assert Counter(build(settings())) == EVERYTHING_AFTER_MOMENTS | {"moments": 3}


def rerun(changed):
    ran = Counter(build(changed))
    build(changed | {"output": "clean"})
    assert shard_bytes() == shard_bytes(output="clean") != {}
    shutil.rmtree("clean")
    for entry in file_entries(manifest()):
        assert zlib.crc32(Path("results/datasets/d", entry["file"]).read_bytes()) == entry["crc32"]
    return ran


def test_nothing_is_done_twice_even_without_the_work_folder():
    assert rerun(settings()) == {}
    shutil.rmtree("results/work")
    assert rerun(settings()) == {}


@pytest.mark.parametrize(
    "keys, stages",
    [
        ({"shards": 3}, {"shard", "manifest"}),
        ({"compression": "gzip"}, {"shard", "manifest"}),
        ({"seed": 5}, {"sample", "shard", "manifest"}),
        ({"normalize": {"alpha": 2}}, {"normalize", "sample", "shard", "manifest"}),
        ({"normalize": {"method": "minmax"}}, {"normalize", "sample", "shard", "manifest"}),
    ],
)
def test_a_change_and_its_undoing(keys, stages):
    Path("results/datasets/d/notes.txt").touch()
    assert set(rerun(settings(**keys))) == stages
    assert set(rerun(settings())) == {"shard", "manifest"}
    assert Path("results/datasets/d/notes.txt").exists()


def test_a_new_dataset_leaves_the_old_one_alone():
    before, more = manifest(), settings()
    more["datasets"]["other"] = pairs(shards=1, normalize={"weights": "area"})
    assert rerun(more)["manifest"] == 1 and manifest() == before


def test_a_file_appended_to_eval_leaves_train_alone():
    before = os.stat("results/datasets/d/train.00000-of-00001.tfrecords")
    write_file(4)
    assert rerun(settings()) == {"sample": 2, "shard": 1, "manifest": 1}
    assert os.stat("results/datasets/d/train.00000-of-00001.tfrecords").st_mtime_ns == before.st_mtime_ns


def test_an_input_replaced_by_an_older_file():
    os.utime(write_file(2, seed=99), (1e9, 1e9))
    assert rerun(settings()) == EVERYTHING_AFTER_MOMENTS | {"moments": 1}


def test_a_lost_shard_is_made_again():
    Path("results/datasets/d/eval.00000-of-00001.tfrecords").unlink()
    assert rerun(settings()) == {"shard": 1, "manifest": 1}


def test_a_failed_rebuild_leaves_the_old_dataset_whole():
    before = shard_bytes()
    write("3.nc", {"a": noise(8, 6, 12) * np.nan}, 6 * np.arange(24, 32))
    with refused("3.nc"):
        build(settings(shards=2))
    assert shard_bytes() == before and len(samples("eval")) == 18


def test_statistics_of_replaced_input_do_not_linger():
    build(settings(normalize={"method": "none"}))
    assert Path("results/sources/s/moments.json").exists()
    write_file(0, seed=99)
    build(settings(normalize={"method": "none"}))
    assert not Path("results/sources/s/moments.json").exists()


def test_the_store_keeps_only_blocks_that_a_dataset_reads():
    build(settings(format="memmap"))
    write_file(3, seed=99)
    assert Counter(build(settings(format="memmap")))["store"] == 1
    assert len(list(Path("results/sources/s/store").glob("*.bands.npy"))) == 4
    assert len(list(Path("results/sources/s/store").iterdir())) == 8
