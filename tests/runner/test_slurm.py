"""Both profiles, on a real one-node Slurm cluster that listens on 127.0.0.1."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from support import CACHE, ROOT, build, config, dataset_files, noise, pairs, windows, write

CLUSTER = ROOT / "tests/local-slurm.sh"
QUICK = ["--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"]
ABSENT = [
    each
    for each in ("munged", "slurmctld", "slurmd", "sbatch")
    if not shutil.which(each, path=f"{os.environ['PATH']}:/usr/sbin")
]
pytestmark = [
    pytest.mark.skipif(
        bool(ABSENT) and "GRIDSHARD_REQUIRE_SLURM" not in os.environ,
        reason="Slurm is absent. On Debian: apt install munge slurmctld slurmd slurm-client",
    ),
    pytest.mark.xdist_group("slurm"),
]

MODULE = """
import gridshard

configfile: "my.yaml"

module prepare:
    snakefile: gridshard.snakefile()
    config: config["data"]

use rule * from prepare as prepare_*
"""
# Python runs this as it starts. It makes a `sample` job misbehave.
HOOK = """
import os, sys, time
if any(each.endswith("scripts/sample.py") for each in sys.orig_argv):
    {}
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="slurm.") as folder:
        subprocess.run([CLUSTER, "start", folder], check=True)
        try:
            yield {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        finally:
            subprocess.run([CLUSTER, "stop", folder], check=True)


@pytest.fixture(autouse=True)
def on_the_cluster(cluster, in_a_folder_of_its_own, monkeypatch):
    for name, value in cluster.items():
        monkeypatch.setenv(name, value)
    write("a.nc", {"a": noise(20, 6, 12)})


def prepared(settings, name="my.yaml"):
    """Returns what a local build gives."""
    Path(name).write_text(yaml.safe_dump(settings, sort_keys=False))
    build(settings | {"output": "local"})
    return dataset_files("local")


def start(*arguments, hook=None):
    environment = dict(os.environ)
    if hook:
        Path("hook").mkdir(exist_ok=True)
        Path("hook/sitecustomize.py").write_text(HOOK.format(hook))
        environment["PYTHONPATH"] = os.pathsep.join(
            [str(Path("hook").absolute()), *filter(None, [os.getenv("PYTHONPATH")])]
        )
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", *arguments, *QUICK], env=environment, start_new_session=True, **piped
    )


def finish(process):
    try:
        said = process.communicate(timeout=600)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == 0, said
    return said


def jobs(rule=""):
    """This test's, in the order of submission."""
    keys = ["id", "state", "partition", "memory", "minutes", "comment", "folder"]
    lines = subprocess.check_output(
        ["squeue", "-h", "--states=all", "--sort=i", "-o", "%i|%T|%P|%m|%l|%k|%Z"], text=True
    )
    found = (dict(zip(keys, line.split("|"), strict=True)) for line in lines.splitlines())
    return [
        each for each in found if each["folder"] == os.getcwd() and each["comment"].startswith(f"rule_{rule}")
    ]


def test_the_literal_command_in_a_clone_and_a_retry_with_more_memory():
    for name in "workflow", "profiles", "envs":
        shutil.copytree(ROOT / name, name)
    for name in "Snakefile", "slurm":
        shutil.copy(ROOT / name, name, follow_symlinks=False)
    expected = prepared(config(pairs(shards=2)), "config.yaml")
    finish(
        start("snakemake", "--profile", "slurm", hook="held = b'x' * 1_400_000_000; time.sleep(4); del held")
    )
    assert dataset_files() == expected
    assert [re.match("rule_([a-z]+)", each["comment"])[1] for each in jobs()] == [
        "moments",
        "sample",
        "sample",
        "shard",
    ]
    first, second = jobs("sample")
    assert first["state"] != second["state"] == "COMPLETED"
    assert (int(second["memory"][:-1]), second["minutes"]) == (2 * int(first["memory"][:-1]), "22:00")


def test_scores_of_finer_steps_on_other_levels():
    write("a.nc", {"a": noise(20, 2, 6, 12)}, extra={"plev": ([1000.0, 700], {"units": "hPa"})})
    level, hourly = {"to_levels": {"levels": 850}}, {"resample": {"step": "1h", "method": "linear"}}
    sources = {"f": {"files": "a.nc", "transforms": [level, hourly]}}
    sources["o"] = {"source": "f", "transforms": [{"derive": {"a": "2 * a"}}]}
    prepared({"sources": sources, "scores": {"mine": {"forecast": "f", "truth": "o"}}, "block_size": "40KB"})
    finish(start("gridshard", "run", "my.yaml", "--profile", "slurm"))
    assert len(jobs("score")) == 2
    assert (
        Path("results/scores/mine/scores.nc").read_bytes() == Path("local/scores/mine/scores.nc").read_bytes()
    )


def test_exports_in_blocks():
    exports = {"cube": {"format": "zarr"}, "graph": {"format": "anemoi"}}
    prepared({"sources": {"s": {"files": "a.nc"}}, "exports": exports, "block_size": "3KB"})
    finish(start("gridshard", "run", "my.yaml", "--profile", "slurm"))
    assert [each["state"] for each in jobs("export")] == 4 * ["COMPLETED"]
    for name in exports:
        ours, local = (Path(output, f"exports/{name}.zarr/export.json") for output in ("results", "local"))
        assert ours.read_text() == local.read_text()  # it has each file's checksum


def test_the_probe_lands_on_the_gpu_partition():
    output = "a $(touch hit) 'b' `c`"
    expected = prepared(config(pairs(format="memmap", normalize={"method": "none"})) | {"output": output})
    said = finish(start("gridshard", "run", "my.yaml", "probe", "--profile", "slurm-gpu"))
    assert dataset_files(output) == expected and not Path("hit").exists()
    assert [each["partition"] for each in jobs()] == ["cpu", "cpu", "cpu", "gpu"] and jobs("probe")
    probed = json.loads(Path(output, "probe.json").read_text())
    assert probed["datasets"]["d"]["samples_a_second"] > 0 and "waiting for data" in said


def test_a_users_workflow_whose_config_is_edited_while_its_jobs_are_queued():
    settings = config(pairs(normalize={"method": "none"}))
    expected = prepared(settings)
    Path("my.yaml").write_text(yaml.safe_dump({"data": settings}))
    Path("Snakefile").write_text(MODULE)
    process = start("snakemake", "--profile", str(ROOT / "profiles/slurm"))
    while not any(CACHE.glob("catalog/*/*/*.notes")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    Path("my.yaml").write_text(yaml.safe_dump({"data": {"output": "elsewhere", "datasets": {"x": "typo"}}}))
    finish(process)
    assert dataset_files() == expected and len(jobs("prepare_")) == 2


def test_scancel_and_a_killed_run_that_leaves_its_job_behind():
    expected = prepared(config(pairs(normalize={"method": "none"})))
    run = "gridshard", "run", "my.yaml", "--profile", "slurm"
    process = start(*run, hook="open(f'began{os.environ[\"SLURM_JOB_ID\"]}', 'w'); time.sleep(600)")

    def await_jobs(count):
        while len(list(Path().glob("began*"))) < count:
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)

    await_jobs(1)
    subprocess.run(["scancel", jobs()[0]["id"]], check=True)
    await_jobs(2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "Cancelling 1 Slurm job" in finish(start(*run))
    assert [each["state"] for each in jobs("sample")] == ["CANCELLED", "CANCELLED", "COMPLETED"]
    assert dataset_files() == expected


def test_the_headers_of_a_large_archive_are_scanned_in_the_queue():
    for step in 85, 86, 87:  # the name of 86 ends a batch
        write(f"daj_{step:03}.nc", {"a": noise(1, 6, 12) + step}, [6.0 * step])
    settings = config(windows(normalize={"method": "none"}), "daj_*.nc")
    expected = prepared(settings)
    Path("my.yaml").write_text(yaml.safe_dump({"data": settings}))
    Path("Snakefile").write_text(
        "from gridshard.pipeline.stages import scan\nscan.LEAST_SECONDS = scan._SECONDS_PER_JOB = 0\n"
        + MODULE
    )
    finish(start("snakemake", "--profile", str(ROOT / "profiles/slurm"), "--until", "prepare_catalog"))
    assert (
        [job["state"] for job in jobs()]
        == [job["state"] for job in jobs("prepare_scan")]
        == 2 * ["COMPLETED"]
    )
    scanned = max(path.stat().st_mtime for path in CACHE.glob("scan/*/receipt"))
    assert max(path.stat().st_mtime for path in CACHE.glob("headers/??????????*")) <= scanned
    build(settings)
    assert dataset_files() == expected
