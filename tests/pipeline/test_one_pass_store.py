"""The memmap store, where it is written during the statistics pass."""

import os
import shutil
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import (
    CACHE,
    build,
    build_and_count,
    close,
    command,
    config,
    due_jobs,
    manifest,
    noise,
    plan,
    refused,
    run_job,
    samples,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.pipeline.plan.statistics import StatisticsPass
from gridshard.pipeline.stages import store
from gridshard.sources import slabs
from gridshard.stats import measure

VALUES = 280 + 10 * noise(40, 3, 12, 24)
SPLITS = {
    "train is all": None,
    "train is first": {"train": 0.7, "eval": 0.3},
    "train is last": {"eval": 0.3, "train": 0.7},
    "train has holes": {
        "train": ["2000-01-01..2000-01-03", "2000-01-05..2000-01-08"],
        "eval": "2000-01-04..2000-01-04",
    },
}


def settings(splits=None, precision=32, **source):
    if not Path("a.nc").exists():
        write("a.nc", {"a": VALUES}, extra={"lev": ([1, 2, 3], {})})
    dataset = windows(format="memmap", precision=precision, normalize={"method": "zscore"})
    return config(dataset, splits=splits, **source) | {"block_size": "60KB"}


def stored():
    return {path.name: path.read_bytes() for path in Path("results/sources/s/store").iterdir()}


def check_values(values=VALUES):
    mean, std = (each(values, (0, 2, 3), "f8", keepdims=True) for each in (np.mean, np.std))
    close(np.concatenate([each["x"] for each in samples()]), (values - mean) / std, 1e-3)


def early_blocks():
    """Those that the statistics pass has written, and whose `store` jobs have not run yet."""
    return [
        Path(f"results/sources/s/store/{note.stem}.npy") for note in sorted(CACHE.glob("store/*/*.early"))
    ]


def measure_only(wanted):
    """Leaves the run as one that was stopped after its statistics pass."""
    target, catalog = next(plan(wanted))
    for job in due_jobs(target, catalog):
        if job.rule == "moments":
            run_job(target, job, 1)
    assert early_blocks()


@pytest.mark.parametrize("splits", ["train is first", "train is last"])
@pytest.mark.parametrize("precision", [16, 32])
def test_each_step_is_read_once_wherever_train_lies(splits, precision):
    assert 40 <= build_and_count(settings(SPLITS[splits], precision))[1] <= 40 + 1 + 3 * (precision == 16)


@pytest.mark.parametrize("precision, transforms", [(32, []), (16, []), (16, [{"derive": {"b": "2 * a_1"}}])])
def test_each_step_is_read_once(precision, transforms):
    # A block of the statistics also reads the step before it, and the check of rounding reads three.
    assert 40 <= build_and_count(settings(precision=precision, transforms=transforms))[1] <= 40 + 3 + 3
    assert not early_blocks()
    if not transforms:
        check_values()


@pytest.mark.parametrize("splits", SPLITS)
@pytest.mark.parametrize("precision, slab_bytes, threads", [(16, 1, 2), (32, 8000, 1), (16, 10**7, 1)])
@pytest.mark.filterwarnings("ignore:.*blank at")
def test_the_store_is_the_one_that_a_second_pass_writes(splits, precision, slab_bytes, threads, monkeypatch):
    """With missing cells, with a member that ends early, and with a field that all members share."""
    monkeypatch.setattr(slabs, "SLAB_BYTES", slab_bytes)
    monkeypatch.setattr(measure, "_READ_ALONE_BYTES", slab_bytes)
    values = VALUES.copy()
    values[3, 1], values[7, 0, 2], values[20, 0, 0, :2], values[21] = np.nan, np.inf, -0.0, 5
    for name, steps, count in ("a1.nc", np.r_[:10], 3), ("a2.nc", np.r_[10:40], 2):
        fields = {"a": values[steps, :count], "b": -values[steps, :count], "land": noise(12, 24)}
        write(name, fields, 6.0 * steps, extra={"member": (np.arange(count), {})})
    wanted = settings(SPLITS[splits], precision, files="a?.nc", missing="fill", variables=["a", "b", "land"])
    wanted["block_size"] = "200KB"
    with mock.patch.object(store, "write_tables", side_effect=store.write_tables) as finished_early:
        build(wanted, threads)
    assert finished_early.called or splits == "train has holes"
    once, listed = stored(), manifest()["stores"]
    for block in listed["s"]["blocks"]:
        assert block["crc32"] == zlib.crc32(once[Path(block["file"]).name])
    shutil.rmtree("results")
    with mock.patch.object(StatisticsPass, "due_jobs_reading", return_value={}):
        build(wanted)
    assert (stored(), manifest()["stores"]) == (once, listed)


def test_a_missing_value_is_refused_with_its_file_and_time():
    values = VALUES.copy()
    values[9, 1, 4, 4] = np.nan
    write("a.nc", {"a": values}, extra={"lev": ([1, 2, 3], {})})
    with refused("a.nc: 'a_2' has a missing", "2000-01-03 06:00"):
        build(settings())


@pytest.mark.parametrize(
    "harm",
    [
        os.remove,
        lambda path: os.truncate(path, 200),
        lambda path: (CACHE / f"store/{path.stem}/{path.stem}.early").write_bytes(b""),
    ],
)
def test_an_early_block_that_is_lost_is_written_anew(harm):
    measure_only(settings())
    harm(early_blocks()[0])
    assert "moments" not in build(settings())
    check_values()


def test_a_block_that_another_dataset_has_stored_is_not_written_again():
    build(settings() | {"datasets": {"raw": windows(format="memmap")}})
    before = {path: path.stat().st_ino for path in Path("results/sources/s/store").iterdir()}
    assert "store" not in build(settings())
    assert {path: path.stat().st_ino for path in before} == before
    check_values()


def test_clean_keeps_early_blocks_only_while_a_build_wants_them():
    measure_only(settings())
    blocks = early_blocks()
    assert main(["clean"]) == 0 and all(map(Path.exists, blocks))
    build(settings(precision=16))
    assert main(["clean"]) == 0 and not early_blocks() and not any(map(Path.exists, blocks))


def test_forcing_forgets_the_early_blocks_of_an_input_that_kept_its_size_and_time():
    measure_only(settings())
    before = os.stat("a.nc")
    write("a.nc", {"a": VALUES[::-1]}, extra={"lev": ([1, 2, 3], {})})
    os.utime("a.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert command("run", "my.yaml", "--forceall", settings=settings(precision=16)).returncode == 0
    build(settings())
    check_values(VALUES[::-1])


def test_steps_far_from_any_split_are_neither_read_nor_stored():
    splits = {"train": "2000-01-02..2000-01-03", "eval": "2000-01-06..2000-01-06"}
    assert build_and_count(settings(splits) | {"block_size": "1GB"})[1] <= 8 + 4 + 1
    blocks = manifest()["stores"]["s"]["blocks"]
    assert [(block["first"], block["steps"]) for block in blocks] == [(4, 8), (20, 4)]
    data = gridshard.open("results/datasets/d", "eval")
    close(data.denormalize("x", whole(data)["x"])[:, 0], VALUES[20:24])
