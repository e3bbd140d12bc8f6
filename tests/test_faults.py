"""Kills, full disks and damage. After each, the next run must give the bytes of a clean build."""

import errno
import itertools
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from support import (
    build,
    command,
    config,
    dataset_files,
    manifest,
    noise,
    pairs,
    refused,
    samples,
    shard_bytes,
    write,
)

from gridshard.cli import main
from gridshard.files import write_checked_json
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.scripts import STANDALONE_OUTPUT, job_errors, run_script

FOLDER = Path("results/datasets/d")


def settings(**keys):
    return config(pairs(shards=3) | keys, splits={"train": 0.7, "eval": 0.3}) | {"block_size": "3KB"}


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    write("a.nc", {"a": noise(24, 6, 12)})


def clean_build(wanted):
    build(wanted | {"output": "clean"})
    return dataset_files("clean")


def killed_at(number, wanted):
    """Builds in a child that dies just before its n-th change to the output. False if it got to the end."""
    if not (child := os.fork()):
        count = itertools.count()

        def die(event, _):
            if event in ("os.rename", "os.remove") and next(count) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(die)
            build(wanted)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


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
        if not killed_at(number := number + draws.randint(1, 7), settings(format=format)):
            break
        if (FOLDER / "manifest.json").exists():
            assert main(["verify"]) == 0
        rest.append(len(build(settings(format=format))))
        assert dataset_files() == expected
    assert len(rest) > 25 and rest == sorted(rest, reverse=True) and rest[-1] <= 1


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


def test_a_job_says_that_the_disk_is_full(monkeypatch):
    monkeypatch.setenv(STANDALONE_OUTPUT, "results")
    monkeypatch.setattr(sys, "argv", [])
    Path("job.py").write_text("open('/dev/full', 'wb', buffering=0).write(b'x')")
    assert run_script(["job.py"]) == 1
    assert "no room left in results" in job_errors(OutputPaths(Path("results")))[0]


def test_results_that_a_crash_left_empty():
    build(settings())
    for path in Path("results/work/sample").glob("*.pickle"):
        path.write_bytes(b"")
    build(settings(shards=2))
    assert dataset_files() == clean_build(settings(shards=2))


def started(wanted, until):
    Path("my.yaml").write_text(yaml.safe_dump(wanted, sort_keys=False))
    arguments = [sys.executable, "-m", "gridshard", "run", "my.yaml"]
    process = subprocess.Popen(arguments, start_new_session=True, stderr=subprocess.PIPE, text=True)
    while not any(Path("results/work").glob(until)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def test_the_command_after_each_way_of_ending_it():
    expected = clean_build(settings())
    process = started(settings(), "moments/*.pickle")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    finished = {path: path.stat().st_mtime_ns for path in Path("results/work/moments").glob("*.pickle")}

    process = started(settings(), "sample/*.pickle")
    process.kill()  # this alone: Snakemake and its jobs have to notice
    process.wait()

    process = started(settings(), "shard/*.pickle")
    process.terminate()
    assert "Stopped" in process.communicate(timeout=100)[1] and process.returncode == 130

    done = command("run", "my.yaml")
    assert done.returncode == 0, done.stderr
    assert dataset_files() == expected and all(path.stat().st_mtime_ns == at for path, at in finished.items())
    with suppress(ProcessLookupError):
        os.killpg(process.pid, 0)
        pytest.fail("the run left a process behind")


def flip(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as decay would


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
    assert build(settings()) == ["manifest"] and dataset_files() == expected


@pytest.mark.parametrize(
    "damaged, lost",
    [
        ("moments/*", ["normalize", "describe"]),
        ("normalize/*", ["describe"]),
        ("sample/*.pickle", ["shard", "describe"]),
        ("sample/*.spool", ["shard", "describe"]),
    ],
)
def test_a_damaged_intermediate_reaches_no_dataset(damaged, lost):
    build(settings())
    for stage in lost:
        shutil.rmtree(f"results/work/{stage}")
    (FOLDER / "manifest.json").unlink()
    flip(path := min(Path("results/work").glob(damaged)))
    with refused(path.name, "damaged"):
        build(settings())
    build(settings())
    assert dataset_files() == clean_build(settings())


@pytest.mark.parametrize("damaged", ["specs/describe/*", "grids/*", "shard/*.pickle", "catalog/datasets/*/*"])
def test_a_damaged_plan_or_receipt_is_made_anew(damaged):
    build(settings())
    shutil.rmtree("results/work/describe")
    (FOLDER / "manifest.json").unlink()
    flip(min(Path("results/work").glob(damaged)))
    build(settings())
    assert dataset_files() == clean_build(settings())


def test_a_damaged_copy_of_the_input_reaches_no_dataset():
    write("a.nc", {"a": noise(48, 6, 12)}, chunksizes=(48, 2, 2))
    build(settings())
    flip(copy := next(Path("results/work/copies").iterdir()))
    with refused(copy.name, "damaged"):
        build(settings(seed=1, per_step=20))
    assert "store" in build(settings(seed=1, per_step=20))
    clean_build(settings(seed=1, per_step=20))
    assert shard_bytes() == shard_bytes(output="clean") != {}


def test_a_damaged_cache_of_headers_only_costs_a_scan():
    write("a.nc", {"a": noise(24, 6, 12)}, attrs={"a": {"add_offset": 1234.5}})
    build(settings())
    (cache,) = Path("results/work/headers").glob("*.pickle")
    offset, wrong = struct.pack(">d", 1234.5), struct.pack(">d", 1234.75)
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
