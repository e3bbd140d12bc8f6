"""Archives of many files: their headers are scanned by jobs, and few of them are named to Snakemake."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from forked import run_module
from hypothesis import given
from hypothesis import strategies as st
from support import CACHE, build, config, loaded, manifest, noise, run_job, same, whole, windows, write

import gridshard
from gridshard.cli import main
from gridshard.config.source import Source
from gridshard.layouts import input_list
from gridshard.pipeline.build import make_catalog
from gridshard.pipeline.plan.scans import Scans
from gridshard.pipeline.stages import scan as scan_stage
from gridshard.pipeline.targets import targets_of
from gridshard.runner.dry_run import DryRun
from gridshard.sources.files import header_cache, scan
from gridshard.sources.stamp import FileStamp

# Every archive counts as large, and each batch of files is a job.
SNAKEFILE = """
import gridshard
from gridshard.pipeline.stages import scan

scan.LEAST_SECONDS, scan._SECONDS_PER_JOB = 0, 1e-9

configfile: "my.yaml"

rule all:
    input: "results/datasets/d/manifest.json"

module prepare:
    snakefile: gridshard.snakefile()
    config: config["data"]

use rule * from prepare as prepare_*
"""
COUNTED_RUN = """
import os
from gridshard.cli import main

looked, stat = [], os.stat
os.stat = lambda path, **options: looked.append(path) or stat(path, **options)
assert main(["run", "my.yaml"]) == 0
print("looks:", looked.count("daj_007.nc"))
"""
VALUES = noise(120, 3, 4)


def write_archive(steps):
    """A file for each step. Of these names, that of step 86 ends a batch."""
    write("first", {"a": VALUES[:1]}, [0.0])
    for step in steps:
        with h5py.File(shutil.copy("first", name_of(step)), "r+") as file:
            file["time"][0], file["a"][0] = 6 * step, VALUES[step]


def name_of(step):
    return f"daj_{step:03}.nc"


def test_jobs_scan_the_headers_and_new_files_cost_one_more(warm_jobs):
    def run():
        done = run_module("snakemake", "--cores", "2")
        assert done.returncode == 0, done.stderr[-3000:]
        return re.findall(r"\(Rule: prepare_(\w+)\)", done.stderr)

    write_archive(range(110))
    Path("Snakefile").write_text(SNAKEFILE)
    Path("my.yaml").write_text(yaml.safe_dump({"data": config(windows(format="memmap"), "*.nc")}))
    assert run()[:3] == ["scan", "scan", "catalog"]
    planned = next(CACHE.glob("catalog/datasets/d/*.notes")).stat().st_mtime
    scanned = max(path.stat().st_mtime for path in CACHE.glob("scan/*/receipt"))
    assert max(path.stat().st_mtime for path in CACHE.glob("headers/??????????*")) <= scanned <= planned
    assert run() == []
    write_archive(range(110, 120))
    assert run().count("scan") == 1
    same(whole(gridshard.open("results/datasets/d"))["x"][:, 0, 0], VALUES)
    os.utime(name_of(5), (1e9, 1e9))  # Snakemake was not told of it
    assert run().count("scan") == 1


@given(absent=st.sets(st.integers(0, 5000), min_size=1), new=st.integers(0, 3000))
def test_jobs_are_short_and_a_new_file_changes_only_those_near_it(monkeypatch, absent, new):
    monkeypatch.setattr(scan_stage, "_SECONDS_PER_FILE", 0.05)

    def jobs(numbers):
        files = [FileStamp(f"{number:04}.nc", 1, 1) for number in sorted(numbers)]
        stages = scan_stage.plan_scan("s", Source(files=["*.nc"]), files)
        assert [file for stage in stages for file in stage.files] == files
        for stage in stages:
            batches = [own for _, own in header_cache.batches(stage.files) if own]
            assert stage.cost().seconds <= 40 or len(batches) == 1
        return {stage.content for stage in stages}

    numbers = set(range(3000)) - absent - {new}
    before, after = jobs(numbers), jobs(numbers | {new})
    assert len(before) > 3 and 1 <= len(after - before) <= 3 and len(before - after) <= 2


def test_headers_from_several_batches_share_their_grid(monkeypatch):
    monkeypatch.setattr(header_cache, "_LEAST_SHARED_CELLS", 1)
    write_archive(range(70, 120))
    source = Source(files=["*.nc"])
    scan.scan_source(source, Path("cache"))
    monkeypatch.setattr(scan, "detect", pytest.fail)
    variables = [header.variables[0] for header in scan.scan_source(source, Path("cache"))]
    assert len({id(variable.grid) for variable in variables}) == 1
    assert set(np.diff([variable.time.values[0] for variable in variables])) == {21600}
    assert len(list(Path("cache").iterdir())) == 4  # two batches, the grid and the lock


def test_a_long_list_of_inputs_lies_beside_the_manifest(monkeypatch, capsys):
    monkeypatch.setattr(input_list, "MOST_IN_THE_MANIFEST", 2)
    write_archive(range(5))
    build(config(windows(), "*.nc"))
    assert len(manifest()["provenance"]["inputs"]["s"]) == 2
    path = Path("results/datasets/d/index/inputs.json.gz")
    assert [file["path"] for file in json.loads(gzip.decompress(path.read_bytes()))["s"]] == [
        name_of(step) for step in range(5)
    ]
    assert main(["info"]) == main(["verify"]) == 0 and "from 5 files" in capsys.readouterr().out
    os.remove(name_of(4)), os.remove(name_of(3)), os.remove(name_of(2))
    build(config(windows(), "*.nc"))
    assert not path.exists()


def test_a_dry_run_leaves_a_long_scan_to_jobs(monkeypatch):
    def dry_run():
        planned = DryRun(loaded(config(windows(), "*.nc")), [], False)
        planned.plan(print)
        return "\n".join(planned.lines([]))

    write_archive(range(3))
    monkeypatch.setattr(scan_stage, "_SECONDS_PER_FILE", 300)
    assert (
        re.search(r"--until catalog.*\nscan +1 ", dry_run(), re.DOTALL) and not (CACHE / "headers").exists()
    )
    target = targets_of(loaded(config(windows(), "*.nc")))["datasets", "d"]
    run_job(target, *Scans().save(target))
    monkeypatch.setattr(scan, "detect", pytest.fail)
    assert "not built yet" in dry_run()


def test_a_job_asks_for_memory_and_time_for_each_of_its_files():
    def cost(pattern):
        target = targets_of(loaded(config(windows(format="memmap"), pattern)))["datasets", "d"]
        return next(job.cost for job in make_catalog(target).jobs(target.cache) if job.id.rule == "store")

    write_archive(range(50))
    write("one.nc", {"a": VALUES[:50]})
    one, many = cost("one.nc"), cost("daj_*.nc")
    assert many.reads == one.reads and many.memory > one.memory + 49 * 10_000 and many.seconds > one.seconds


def test_a_rerun_with_nothing_to_do_looks_at_each_file_once():
    write_archive(range(70))
    Path("my.yaml").write_text(yaml.safe_dump(config(windows(format="memmap"), "*.nc")))
    assert run_module("gridshard", "run", "my.yaml").returncode == 0
    done = subprocess.run([sys.executable, "-c", COUNTED_RUN], capture_output=True, text=True)
    assert done.returncode == 0 and "70 samples" in done.stdout, done.stderr
    assert done.stdout.endswith("looks: 1\n")
