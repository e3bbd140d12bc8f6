"""Input that changes during a run, or behind the back of its stamp."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
import zarr
from support import (
    build,
    command,
    config,
    dataset_files,
    due_jobs,
    moments,
    noise,
    plan,
    refused,
    run_job,
    same,
    samples,
    windows,
    write,
)

from gridshard.pipeline.build import publish_target
from gridshard.sources.files import scan
from gridshard.sources.formats import format_named
from gridshard.sources.stamp import lasting_stamp

VALUES = noise(8, 6, 12)
FITTED = {"normalize": {"method": "zscore"}}


def served(name="d"):
    return np.stack([each["x"][0, 0] for each in samples(name=name)])


def after_first(monkeypatch, owner, name, action):
    """Does `action` once, when the first call of that function has returned."""
    original = getattr(owner, name)

    def call(*arguments, **keywords):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments, **keywords)
        action()
        return result

    monkeypatch.setattr(owner, name, call)


def after_opening(monkeypatch, format, action):
    after_first(monkeypatch, format_named(format), "open_file", action)


def assert_as_a_clean_build(settings):
    build(settings)
    Path("results").rename("mended")
    build(settings)
    assert dataset_files("mended") == dataset_files()


@pytest.mark.parametrize(
    "dataset, options",
    [
        (windows(**FITTED), {}),
        (windows(), {"format": "NETCDF3_64BIT_OFFSET"}),
        (windows(format="memmap"), {}),
        (windows(), {"chunksizes": (8, 2, 2)}),
    ],
    ids=["moments", "sample", "store", "copy"],
)
@pytest.mark.parametrize("keeps_stamp", [False, True])
def test_a_file_overwritten_while_a_job_has_it_open(dataset, options, keeps_stamp, monkeypatch):
    shutil.copy2(write("a.nc", {"a": VALUES}, **options), "good")
    write("other", {"a": VALUES + 100}, **options)
    if keeps_stamp:
        shutil.copystat("good", "other")
    settings = config(dataset) | {"block_size": "600B"}
    format = "netcdf3" if "format" in options else "hdf5"
    after_opening(monkeypatch, format, lambda: shutil.copy2("other", "a.nc"))
    with refused("a.nc changed while"):
        build(settings)
    shutil.copy2("good", "a.nc")
    assert_as_a_clean_build(settings)


def test_a_part_of_a_virtual_dataset_overwritten(monkeypatch):
    for name, values in ("part.h5", VALUES), ("other", VALUES + 100):
        with h5py.File(name, "w") as file:
            file["a"] = values
    layout = h5py.VirtualLayout(VALUES.shape, "f4")
    layout[:] = h5py.VirtualSource("part.h5", "a", VALUES.shape)
    with h5py.File("a.h5", "w") as file:
        file.create_virtual_dataset("a", layout)
    after_opening(monkeypatch, "hdf5", lambda: shutil.copy2("other", "part.h5"))
    with refused("part.h5 changed while"):
        build(config(windows(), "a.h5", array="a", axes=["time", "y", "x"]))


def test_a_header_read_from_a_changing_file_is_not_kept(monkeypatch):
    shutil.copy2(write("a.nc", {"a": VALUES}, attrs={"a": {"add_offset": 1.0}}), "good")
    write("other", {"a": VALUES}, attrs={"a": {"add_offset": 9.0}})
    after_first(monkeypatch, scan, "detect", lambda: shutil.copy2("other", "a.nc"))
    with refused("a.nc", "changed while"):
        build(config(windows()))
    shutil.copy2("good", "a.nc")
    assert_as_a_clean_build(config(windows()))


def test_given_constants_that_change_during_the_catalog(monkeypatch):
    write("a.nc", {"a": VALUES})
    np.save("mean.npy", [1.0])
    after_first(monkeypatch, scan, "detect", lambda: np.save("mean.npy", [2.0]))
    with refused("mean.npy changed while"):
        build(config(windows(normalize={"method": "zscore", "given": {"mean": "mean.npy", "std": [1]}})))


def write_store():
    with xarray.open_dataset(write("a.nc", {"a": VALUES})) as file:
        file.drop_encoding().to_zarr("a.zarr", consolidated=False)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_store_rewritten_between_jobs_and_then_restored(is_killed):
    write_store()
    shutil.copytree("a.zarr", "good")
    settings, before = config(windows(**FITTED), "a.zarr"), lasting_stamp("a.zarr")
    target, catalog = next(plan(settings))
    zarr.open_array("a.zarr/a", mode="r+")[:] = VALUES + 100
    *reading, describe = due_jobs(target, catalog)
    for job in reading:
        run_job(target, job)
    if not is_killed:
        with refused("a.zarr changed while"):
            run_job(target, describe)
    shutil.copytree("good", "a.zarr", dirs_exist_ok=True)
    assert lasting_stamp("a.zarr") == before
    assert_as_a_clean_build(settings)
    assert "moments" not in build(settings | {"seed": 1})


def test_a_store_that_changes_after_its_last_check_does_not_cost_the_dataset_its_manifest():
    write_store()
    target, catalog = next(plan(config(windows(), "a.zarr")))
    for job in due_jobs(target, catalog):
        run_job(target, job)
    zarr.open_array("a.zarr/a", mode="r+")[:] = VALUES + 100
    publish_target(target)
    same(served(), VALUES)
    build(config(windows(), "a.zarr"))
    same(served(), VALUES + 100)


def test_links_in_a_store_are_followed_but_not_in_circles():
    write_store()
    Path("a.zarr/a").rename("elsewhere")
    Path("a.zarr/a").symlink_to("../elsewhere")
    build(config(windows(), "a.zarr"))
    zarr.open_array("elsewhere", mode="r+")[:] = 7
    build(config(windows(), "a.zarr"))
    same(served(), np.full_like(VALUES, 7))

    before = lasting_stamp("a.zarr")
    for name, place in ("up", ".."), ("back", "../a.zarr"), ("nowhere", "absent"), ("itself", "itself"):
        Path("elsewhere", name).symlink_to(place)
    assert lasting_stamp("a.zarr") == before


def test_forceall_forgets_the_header_and_what_other_configs_made():
    def write_with(offset, value):
        write("a.nc", {"a": np.full((4, 6, 12), value, "f4")}, attrs={"a": {"add_offset": offset}})
        os.utime("a.nc", (1e9, 1e9))

    write_with(280.0, 0)
    write("b.nc", {"a": VALUES})
    seeded = config(windows(seed=1))
    named = config(windows(), "./a.nc", statistics={}) | {"datasets": {"e": windows()}}
    unrelated = {"sources": {"t": {"files": "b.nc"}}, "datasets": {"f": windows(**FITTED)}}
    for settings in named, unrelated, seeded:
        build(settings)
    write_with(300.0, 1)
    done = command("run", "my.yaml", "--forceall", settings=config(windows()))
    assert done.returncode == 0 and set(served().ravel()) == {301}, done.stderr
    assert "Left over from another config, and not kept up to date: results/datasets/e" in done.stdout
    build(seeded)
    assert set(served().ravel()) == {301}
    assert build(unrelated) == []
    shutil.rmtree("results/work")
    build(named)
    assert set(served("e").ravel()) == {301} and moments()["a"]["mean"] == 301 and build(named) == []
