"""Kills, full disks and damage. After each, the next run must give the bytes of a clean build."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from support import (
    CACHE,
    build,
    command,
    config,
    dataset_files,
    due_jobs,
    flip,
    killed_before_change,
    manifest,
    noise,
    pairs,
    plan,
    refused,
    run_job,
    samples,
    shard_bytes,
    write,
)

from gridshard import limits
from gridshard.cli import main
from gridshard.files import write_checked_json
from gridshard.pipeline.stages.moments import Moments
from gridshard.runner.scripts import run_script
from gridshard.stats.export import export_statistics

FOLDER = Path("results/datasets/d")


def settings(**keys):
    return config(pairs(shards=3) | keys, splits={"train": 0.7, "eval": 0.3}) | {"block_size": "3KB"}


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    write("a.nc", {"a": noise(24, 6, 12)})


def clean_build(wanted):
    build(wanted | {"output": "clean"})
    return dataset_files("clean")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_rebuild_killed_at_seeded_points(format):
    build(settings(format=format, seed=1))
    shutil.copytree("results", "earlier")
    write("a.nc", {"a": noise(24, 6, 12, seed=1)})
    expected, draws, number, rest = clean_build(settings(format=format)), random.Random(0), 0, []
    while True:
        shutil.rmtree("results")
        shutil.copytree("earlier", "results")
        if not killed_before_change(number := number + draws.randint(1, 13), settings(format=format)):
            break
        if (FOLDER / "manifest.json").exists():
            assert main(["verify"]) == 0
        rest.append(len(build(settings(format=format))))
        assert dataset_files() == expected
    assert len(rest) > 12 and rest == sorted(rest, reverse=True) and rest[-1] <= 1


def test_a_killed_shard_job_keeps_its_finished_shards(monkeypatch):
    from gridshard.layouts import tfrecord

    written, write_shard = [], tfrecord.write_shard

    def full_at_the_third(folder, name, *rest):
        written.append(name)
        if len(written) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_shard(folder, name, *rest)

    monkeypatch.setattr(tfrecord, "write_shard", full_at_the_third)
    with pytest.raises(OSError, match="No space"):
        build(settings(splits=["train"]) | {"block_size": "1GB"})
    build(settings(splits=["train"]) | {"block_size": "1GB"})
    assert [name[6:11] for name in written] == ["00000", "00001", "00002", "00002"]


def test_a_job_says_that_the_disk_is_full(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [])
    Path("job.py").write_text("open('/dev/full', 'wb', buffering=0).write(b'x')")
    assert run_script(["job.py"]) == 1
    assert "Error: there is no room left" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["result", "receipt"])
def test_results_that_a_crash_left_empty(name):
    build(settings())
    for path in CACHE.glob(f"sample/*/{name}"):
        path.write_bytes(b"")
    assert "sample" in build(settings(shards=2))
    assert dataset_files() == clean_build(settings(shards=2))


def started(wanted, until):
    Path("my.yaml").write_text(yaml.safe_dump(wanted, sort_keys=False))
    arguments = [sys.executable, "-m", "gridshard", "run", "my.yaml"]
    process = subprocess.Popen(arguments, start_new_session=True, stderr=subprocess.PIPE, text=True)
    while not any(CACHE.glob(until)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def running_in(group):
    """The group's processes that still run. One that has ended may stay listed for seconds, as a zombie."""
    running = []
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            if os.getpgid(process.pid) == group and process.info["status"] != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def test_the_command_after_each_way_of_ending_it():
    expected = clean_build(settings())
    process = started(settings(), "moments/*/receipt")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    finished = {path: path.stat().st_mtime_ns for path in CACHE.glob("moments/*/receipt")}

    process = started(settings(), "sample/*/receipt")
    process.kill()  # this alone: Snakemake and its jobs have to notice
    process.wait()

    process = started(settings(), "shard/*/receipt")
    assert running_in(process.pid)
    process.terminate()
    assert "Stopped" in process.communicate(timeout=100)[1] and process.returncode == 130

    done = command("run", "my.yaml")
    assert done.returncode == 0, done.stderr
    assert dataset_files() == expected and all(path.stat().st_mtime_ns == at for path, at in finished.items())
    assert not running_in(process.pid)


@pytest.mark.parametrize(
    "keys, pattern, stages",
    [
        ({}, "datasets/d/train.00001*", {"shard": 1, "describe": 1, "manifest": 1}),
        ({}, "datasets/d/normalization.json", {"describe": 1, "manifest": 1}),
        ({}, "datasets/d/grids/*latitude*", {"describe": 1, "manifest": 1}),
        ({"format": "memmap"}, f"sources/s/store/{'?' * 20}.npy", {"store": 1, "describe": 1, "manifest": 1}),
        ({"format": "memmap"}, "datasets/d/index/eval.plan.npy", {"shard": 1, "describe": 1, "manifest": 1}),
    ],
)
def test_verify_has_just_the_damage_rebuilt(keys, pattern, stages, capsys):
    wanted = settings(**keys) | ({} if keys else {"block_size": "1GB"})
    build(wanted)
    expected = dataset_files()
    others = {path: path.stat().st_ino for path in FOLDER.glob("*.0000[02]-*")}
    assert main(["verify"]) == 0
    flip(path := min(Path("results").glob(pattern)))
    assert main(["verify", str(FOLDER)]) == 1
    assert f"{path} fails its checksum" in capsys.readouterr().out
    with refused("damaged", "verify"):
        samples()
    assert Counter(build(wanted)) == stages and dataset_files() == expected
    assert all(path.stat().st_ino == inode for path, inode in others.items())


def test_verify_loses_nothing_of_a_dataset_without_its_input(capsys):
    build(settings())
    shutil.copytree(FOLDER, "copy")
    os.truncate(path := Path("copy/eval.00000-of-00003.tfrecords"), 100)
    assert main(["verify", "copy"]) == 1 and "has 100 bytes" in capsys.readouterr().out
    assert Path(f"{path}.damaged").stat().st_size == 100
    shutil.copy(FOLDER / path.name, path)
    assert main(["verify", "copy"]) == 0 and Path("copy/manifest.json").exists()


def test_verify_counts_and_finds_strays(capsys):
    build(settings())
    expected, miscounted = dataset_files(), manifest()
    miscounted["splits"]["eval"]["shards"][0]["records"] += 1
    write_checked_json(FOLDER / "manifest.json", miscounted)
    shutil.copy(FOLDER / "eval.00000-of-00003.tfrecords", FOLDER / "train.00000-of-00001.tfrecords")
    assert main(["verify"]) == 1
    said = capsys.readouterr().out
    assert "miscounts eval.00000" in said and "train.00000-of-00001.tfrecords is not in the manifest" in said
    (FOLDER / "train.00000-of-00001.tfrecords").unlink()  # it is the user's, so `verify` has left it
    assert build(settings()) == ["manifest"] and dataset_files() == expected


@pytest.mark.parametrize(
    "damaged, lost",
    [
        ("moments/*/result", ["normalize", "describe"]),
        ("normalize/*/result", ["describe"]),
        ("sample/*/result", ["shard", "describe"]),
        ("sample/*/*.spool", ["shard", "describe"]),
    ],
)
def test_a_damaged_intermediate_reaches_no_dataset(damaged, lost):
    build(settings())
    for stage in lost:
        shutil.rmtree(CACHE / stage)
    (FOLDER / "manifest.json").unlink()
    flip(path := min(CACHE.glob(damaged)))
    with refused(str(path), "damaged"):
        build(settings())
    build(settings())
    assert dataset_files() == clean_build(settings())


@pytest.mark.parametrize(
    "damaged", ["shard/*/spec", "shard/*/job", "grids/*", "shard/*/receipt", "catalog/datasets/*/*"]
)
def test_a_damaged_plan_or_receipt_is_made_anew(damaged):
    build(settings())
    shutil.rmtree(CACHE / "describe")
    (FOLDER / "manifest.json").unlink()
    flip(min(CACHE.glob(damaged)))
    build(settings())
    assert dataset_files() == clean_build(settings())


@pytest.mark.parametrize(
    "damaged", ["moments/*/result", "shard/*/receipt", "shard/*/spec", "catalog/datasets/*/*"]
)
def test_verify_and_clean_with_a_damaged_intermediate(damaged, capsys):
    build(settings())
    flip(path := min(CACHE.glob(damaged)))
    assert main(["clean", "-n"]) == main(["verify"]) == 0
    assert f"{path} fails its checksum" in capsys.readouterr().out
    assert main(["clean"]) == 0 and not path.exists()
    build(settings(normalize={"alpha": 1}))


def test_a_damaged_copy_of_the_input_reaches_no_dataset():
    write("a.nc", {"a": noise(48, 6, 12)}, chunksizes=(48, 2, 2))
    build(settings())
    flip(copy := next(CACHE.glob("copies/*")))
    with refused(copy.name, "damaged"):
        build(settings(seed=1, per_step=20))
    assert "store" in build(settings(seed=1, per_step=20))
    clean_build(settings(seed=1, per_step=20))
    assert shard_bytes() == shard_bytes(output="clean") != {}


def test_a_damaged_cache_of_headers_only_costs_a_scan():
    write("a.nc", {"a": noise(24, 6, 12)}, attrs={"a": {"add_offset": 1234.5}})
    build(settings())
    (cache,) = CACHE.glob(f"headers/{'?' * 20}")
    offset, wrong = b"1234.5", b"1234.7"
    assert offset in cache.read_bytes()
    cache.write_bytes(cache.read_bytes().replace(offset, wrong))
    build(settings(seed=1))
    assert dataset_files() == clean_build(settings(seed=1))


def test_a_manifest_that_is_damaged_and_still_parses():
    build(settings(format="memmap"))
    expected, path = dataset_files(), FOLDER / "manifest.json"
    path.write_text(path.read_text().replace('"lagged": true', '"lagged": false'))
    with refused("manifest.json is damaged"):
        samples()
    assert build(settings(format="memmap")) == ["manifest"] and dataset_files() == expected


def test_a_dataset_that_is_set_aside_keeps_its_store(capsys):
    build(settings(format="memmap"))
    intact = (FOLDER / "normalization.json").read_bytes()
    flip(FOLDER / "normalization.json")
    assert main(["verify"]) == 1
    build(settings() | {"datasets": {"e": pairs()}})
    assert main(["info"]) == 1 and "datasets/e: pairs" in capsys.readouterr().out
    (FOLDER / "normalization.json").write_bytes(intact)
    assert main(["verify"]) == 0


def test_forcing_after_a_change_that_left_size_and_time_alone():
    build(settings())
    before = os.stat("a.nc")
    write("a.nc", {"a": noise(24, 6, 12, seed=1)})
    os.utime("a.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build(settings()) == []
    assert "d: asked for" in command("run", "my.yaml", "-n", "-F", settings=settings()).stdout
    assert command("run", "my.yaml", "-F").returncode == 0
    assert dataset_files() == clean_build(settings())


@pytest.mark.parametrize("name", ["moments.json", "time_mean.npy"])
@pytest.mark.parametrize("is_verified", [True, False])
def test_damaged_statistics_are_found_never_exported_and_mended(name, is_verified, capsys):
    wanted, folder = settings(), Path("results/sources/s")
    wanted["sources"]["s"]["statistics"] = {"time_mean": True}
    build(wanted)
    expected = dataset_files()
    if name == "moments.json":  # so that it still parses
        (folder / name).write_text((folder / name).read_text().replace('"missing": 0', '"missing": 1'))
    else:
        flip(folder / name)
    with refused(name, "damaged"):
        export_statistics(folder / "moments.json", folder / "time_mean.npy", Path("out"), False)
    if is_verified:
        assert main(["verify"]) == main(["verify"]) == 1 and name in capsys.readouterr().out
    assert build(wanted) == ["merge"] and dataset_files() == expected and main(["verify"]) == 0


def test_damaged_statistics_that_no_dataset_needs_are_mended_too():
    build(settings())
    flip(Path("results/sources/s/moments.json"))
    assert main(["verify"]) == 1
    assert command("run", "my.yaml", settings=settings(normalize={"method": "none"})).returncode == 0
    assert main(["verify"]) == 0 and Path("results/sources/s/moments.json").exists()


def test_damaged_constants_are_not_passed_on():
    build(settings())
    expected, path = dataset_files(), FOLDER / "normalization.json"
    status = path.stat()
    path.write_text(path.read_text().replace('"alpha": 0.2', '"alpha": 0.3'))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with refused("the given", "damaged"):
        build(settings(normalize={"given": str(path)}) | {"output": "later"})
    assert build(settings()) == ["describe", "manifest"] and dataset_files() == expected


def test_a_damaged_store_receipt_lets_no_missing_value_through():
    values = noise(24, 6, 12)
    values[3] = float("nan")
    write("a.nc", {"a": values})
    wanted = settings(format="memmap")
    wanted["sources"]["s"]["missing"] = "skip"
    build(wanted)
    (path,) = (path for path in CACHE.glob("store/*/result") if b'"missing":72' in path.read_bytes())
    path.write_bytes(path.read_bytes().replace(b'"missing":72', b'"missing": 0'))
    wanted["seed"] = 1
    with refused(str(path), "damaged"):
        build(wanted)
    assert "store" in build(wanted) and dataset_files() == clean_build(wanted)


def test_verify_knows_what_its_config_lacks_and_what_is_left_over(capsys):
    both = settings() | {"datasets": {"d": pairs(), "e": pairs(seed=1)}}
    build(both)
    Path("both.yaml").write_text(yaml.safe_dump(both, sort_keys=False))
    Path("one.yaml").write_text(yaml.safe_dump(both | {"datasets": {"d": pairs(seed=2)}}, sort_keys=False))
    assert main(["verify", "one.yaml"]) == 0
    said = capsys.readouterr().out
    assert "d: sound, but a run would rebuild it" in said and "datasets/e: left over" in said
    assert main(["info", "one.yaml"]) == 0 and "It is left over" in capsys.readouterr().out
    assert command("run", "one.yaml").returncode == 0
    assert main(["verify"]) == 0 and "datasets/e: left over" in capsys.readouterr().out
    Path("results/datasets/e/manifest.json").unlink()
    assert main(["verify", "one.yaml"]) == 0
    assert main(["verify"]) == 1 and "datasets/e: NOT FINISHED" in capsys.readouterr().out
    shutil.rmtree("results/datasets/e")
    assert main(["verify", "both.yaml"]) == 1 and "datasets/e: NOT FINISHED" in capsys.readouterr().out


@pytest.mark.parametrize("runs_again", [False, True])
def test_cleaning_after_a_rebuild_that_was_given_up(runs_again):
    build(wanted := settings(format="memmap"))
    Path("my.yaml").write_text(yaml.safe_dump(wanted, sort_keys=False))
    expected, specs = dataset_files(), set(CACHE.glob("sample/*/spec"))
    target, catalog = next(plan(wanted | {"block_size": "2KB"}))
    for job in due_jobs(target, catalog):
        if job.rule == "store":
            run_job(target, job)
    interrupted = dataset_files()
    assert main(["clean"]) == 0 and dataset_files() == interrupted != expected
    if runs_again:
        assert command("run", "my.yaml").returncode == 0
    assert main(["clean", *["my.yaml"] * (not runs_again)]) == 0
    assert dataset_files() == expected and set(CACHE.glob("sample/*/spec")) <= specs


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_too_many_jobs_are_refused(format, monkeypatch):
    wanted = settings(format=format) | {"block_size": "288B"}  # a step per block
    target, catalog = next(plan(wanted | {"output": "roomy"}))
    monkeypatch.setattr(limits, "JOBS", len(catalog.jobs(target.cache)))
    next(plan(wanted | {"output": "just enough"}))
    monkeypatch.setattr(limits, "JOBS", limits.JOBS - 1)
    with refused("jobs", "block_size"):
        build(wanted)
    monkeypatch.setattr(limits, "JOBS", 10)  # far too many are refused without planning them
    monkeypatch.setattr(Moments, "cost", lambda _: pytest.fail("a job was planned"))
    monkeypatch.setattr(
        "gridshard.pipeline.plan.samples.make_blocks", lambda *_: pytest.fail("it was planned")
    )
    for normalize in "zscore", "none":
        with refused("jobs", "block_size"):
            build(settings(format=format, normalize={"method": normalize}) | {"block_size": "288B"})
    assert main(["clean"]) == 0
    assert sum(path.stat().st_size for path in CACHE.rglob("*") if path.is_file()) == 0


FULL_DISK = """
import errno, pathlib

def full(path, content):
    raise OSError(errno.ENOSPC, "No space left on device")

pathlib.Path.write_bytes = full
"""


def test_a_disk_that_is_too_full_for_the_catalog_and_for_its_error(monkeypatch):
    Path("sitecustomize.py").write_text(FULL_DISK)
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    Path("my.yaml").write_text(yaml.safe_dump(settings(), sort_keys=False))
    # A fresh Python, since only that reads sitecustomize.py.
    done = subprocess.run(
        [sys.executable, "-m", "gridshard", "run", "my.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "no room left" in done.stderr


def test_planning_keeps_no_receipt_of_a_lost_file():
    """Not even behind a finished job, since --forcerun reaches the jobs there."""
    build(settings())
    (spool := min(CACHE.glob("sample/*/samples.spool"))).unlink()
    done = command("run", "my.yaml", "--forcerun", "shard", "--omit-from", "report", settings=settings())
    assert done.returncode == 0 and spool.exists(), done.stderr
