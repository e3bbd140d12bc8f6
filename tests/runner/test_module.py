"""gridshard as a module of a user's own workflow, under plain Snakemake with its default options."""

import os
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray
import yaml
from forked import run_module
from servers import serving
from support import ROOT, build, config, noise, pairs, write

import gridshard
from gridshard.pipeline.lease import lease
from gridshard.pipeline.output import OutputFolder
from gridshard.runner.launcher import WARM_SOCKET

MODULE = """
import gridshard

configfile: "my.yaml"

rule all:
    input: "model.txt", *config.get("also", [])

module prepare:
    snakefile: gridshard.snakefile()
    config: config["data"]

use rule * from prepare as prepare_*

rule train:
    input: "results/datasets/d/manifest.json"
    output: "model.txt"
    params: rate=config.get("rate", 1)
    shell: "(echo {params.rate}; grep -m 1 '\\"samples\\"' {input}) > {output}"
"""
DOWNLOAD = """
rule download:
    input: "server/{name}.nc"
    output: %s("data/{name}.nc")
    params: version=config.get("version", 1)
    shell: "cp {input} {output}"
"""


def snakemake(*options, succeeds=True):
    """Returns all that it said."""
    done = run_module("snakemake", "--cores", "2", *options)
    said = done.stderr + done.stdout
    assert (done.returncode == 0) == succeeds and "Traceback" not in said, said[-4000:]
    return said


def rules_run(data, *options, **others):
    configure(data, **others)
    return {name.removeprefix("prepare_") for name in re.findall(r"\(Rule: (\w+)\)", snakemake(*options))} - {
        "all"
    }


def configure(data, **others):
    Path("my.yaml").write_text(yaml.safe_dump({"data": data, **others}, sort_keys=False))


def trained_on():
    """The number of samples that the last training saw."""
    return int(re.search(r"(\d+),", Path("model.txt").read_text())[1])


def settings(files="a.nc", **keys):
    """It fits no statistics, so that a build is few jobs."""
    return config(pairs(normalize={"method": "none"}) | keys, files)


def times_of(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


@pytest.fixture(autouse=True)
def workflow(in_a_folder_of_its_own, warm_jobs):
    Path("Snakefile").write_text(MODULE)
    write("a.nc", {"a": noise(12, 6, 12)})


def test_training_follows_its_dataset_and_nothing_else():
    assert {"manifest", "train"} <= rules_run(settings()) and trained_on() == 30
    assert not Path("results/report.html").exists()

    more = settings()
    more["datasets"]["other"] = settings(compression="gzip")["datasets"]["d"]  # it shares d's samples
    assert run_module("gridshard", "clean").returncode == 0
    assert "train" not in rules_run(more, also=["results/report.html"])
    assert len(gridshard.open("results/datasets/other")) == 30

    configure(settings(patch=[99, 99]))
    assert "Error: dataset 'd': the patch, 99 x 99" in snakemake(succeeds=False)
    assert rules_run(settings(), rate=2) == {"train"}  # the mistake is undone, and the user's trigger is on

    shutil.rmtree("results/work")
    assert rules_run(settings(), rate=2) == set()


def test_a_change_is_seen_without_snakemakes_records_and_with_an_older_file():
    rules_run(settings())
    shutil.rmtree(".snakemake")
    shutil.rmtree("results/work")
    assert "train" in rules_run(settings(per_step=5)) and trained_on() == 50
    os.utime(write("a.nc", {"a": noise(14, 6, 12)}), (1e9, 1e9))
    assert "train" in rules_run(settings(per_step=5)) and trained_on() == 60


def test_a_rule_upstream_and_one_that_cannot_run():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "str")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    unneeded = settings(["./data/x.nc"], source="s")
    unneeded["sources"]["other"] = {"files": "data/never.nc", "statistics": {}}
    assert "download" in rules_run(unneeded) and trained_on() == 18

    os.utime(write("server/x.nc", {"a": noise(9, 6, 12)}), (1e9, 1e9))
    assert {"download", "train"} <= rules_run(unneeded, version=2) and trained_on() == 21

    configure(settings(["data/x.nc", "data/y.nc"]), version=2)
    assert "no file matches data/y.nc" in snakemake(succeeds=False)


def test_a_temporary_download_lasts_until_the_dataset_is_made_and_is_not_fetched_again():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "temp")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    rules_run(settings("data/x.nc"))
    assert trained_on() == 18 and not Path("data/x.nc").exists()
    assert rules_run(settings("data/x.nc"), rate=2) == {"train"}
    assert "download" in rules_run(settings("data/x.nc", per_step=5)) and trained_on() == 30


def test_training_waits_when_statistics_fetch_its_temporary_file_again():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "temp")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    data = config(pairs(source="s"), "data/x.nc")
    data["sources"]["t"] = {"files": "a.nc"}
    data["datasets"] = {"e": settings(source="t")["datasets"]["d"], **data["datasets"]}
    rules_run(data)
    os.utime(write("server/x.nc", {"a": noise(9, 6, 12)}), (1e9, 1e9))
    Path("model.txt").unlink()
    said = snakemake("model.txt", "prepare_all", "--cores", "32")  # so many that no job waits for one
    assert trained_on() == 21 and said.index("(Rule: download)") < said.index("(Rule: train)")


def test_statistics_follow_a_file_that_is_fetched_again_with_the_same_bytes():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "str")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    data = settings("data/x.nc")
    rules_run(data, "results/sources/s/moments.json")
    build(data)
    data["datasets"]["fitted"] = pairs()  # the statistics are wanted only once this one is catalogued
    assert "merge" in rules_run(data, "prepare_all", version=2)
    assert Path("results/sources/s/moments.json").exists()


def test_a_folder_stands_for_the_files_in_it():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "str")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    rules_run(settings("data"), "data/x.nc")
    build(settings("data"))
    Path("data/.DS_Store").touch()
    os.utime("data", (time.time() + 30,) * 2)
    assert rules_run(settings("data")) == {"train"}
    write("server/x.nc", {"a": noise(9, 6, 12)})
    assert {"download", "train"} <= rules_run(settings("data")) and trained_on() == 21


def test_a_temporary_folder_lasts_until_the_dataset_is_made():
    unpack = 'rule unpack:\n    output: temp(directory("data"))\n    shell: "mkdir data; cp a.nc data"\n'
    Path("Snakefile").write_text(MODULE + unpack)
    rules_run(settings("data"))
    assert trained_on() == 30 and not Path("data").exists()


def test_a_temporary_store_lasts_until_it_has_been_checked():
    with xarray.open_dataset("a.nc") as file:
        file.drop_encoding().to_zarr("server.zarr", consolidated=False)
    fetch = 'rule fetch:\n    output: temp(directory("a.zarr"))\n    shell: "cp -r server.zarr a.zarr"\n'
    Path("Snakefile").write_text(MODULE + fetch)
    assert "merge" in rules_run(settings("a.zarr"), also=["results/sources/s/moments.json"])
    assert trained_on() == 30 and not Path("a.zarr").exists()
    assert rules_run(settings("a.zarr"), also=["results/sources/s/moments.json"]) == set()


def test_a_file_that_is_gone_leaves_the_dataset_in_use_unless_a_rule_could_change_it():
    write("data/x.nc", {"b": noise(12, 6, 12)})
    data = settings(["a.nc", "data/x.nc"])
    build(data)
    os.remove("a.nc")
    assert rules_run(data, also=["results/report.html"]) == {"train"}
    write("server/x.nc", {"b": noise(12, 6, 12, seed=1)})
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "str")
    assert "no file matches a.nc" in snakemake(succeeds=False)


def test_a_manifest_from_the_future_hides_no_change():
    build(settings())
    shutil.rmtree("results/work")
    os.utime("results/datasets/d/manifest.json", (time.time() + 3600,) * 2)
    assert "train" in rules_run(settings(per_step=5)) and trained_on() == 50


def test_looking_changes_nothing():
    rules_run(settings())
    before = times_of("results")
    configure(settings(per_step=5))
    said = [snakemake(option) for option in ("--list-rules", "--rulegraph", "--dry-run")]
    assert all("prepare_catalog" in each and "train" in each for each in said)
    assert times_of("results") == before


def test_two_imports_and_a_rule_that_runs_in_a_process_of_its_own():
    Path("Snakefile").write_text(
        MODULE
        + """
module half:
    snakefile: gridshard.snakefile()
    config: config["data"] | {"output": "my half", "splits": {"train": 0.5}}

use rule * from half as half_*

rule count:
    input:
        expand("{output}/datasets/d/manifest.json", output=["results", "my half"]),
        "my half/sources/s/moments.json",
    output: "counts.txt"
    run: Path(output[0]).write_text(str([len(gridshard.open(Path(each).parent)) for each in input[:2]]))
"""
    )
    assert "half_merge" in rules_run(settings(), "counts.txt")
    assert Path("counts.txt").read_text() == "[30, 12]" and not Path("results/sources").exists()


def test_constants_from_another_import_are_made_first():
    second = """
module tuning:
    snakefile: gridshard.snakefile()
    config: config["tuning"]

use rule * from tuning as tuning_*
"""
    Path("Snakefile").write_text(MODULE + second)
    write("b.nc", {"a": noise(12, 6, 12, seed=1)})
    constants = "results/datasets/d/normalization.json"
    tuning = config(pairs(normalize={"given": constants}), "b.nc") | {"output": "tuning"}
    build(config(pairs()))
    build(tuning)
    values = noise(12, 6, 12) + 7
    write("a.nc", {"a": values})
    rules_run(config(pairs()), "tuning/datasets/d/manifest.json", tuning=tuning)
    assert Path("tuning/datasets/d/normalization.json").read_text() == Path(constants).read_text()
    assert f"{values.mean(dtype='f8'):.8f}"[:6] in Path(constants).read_text()


def test_a_dataset_behind_the_users_own_checkpoint():
    Path("Snakefile").write_text(
        MODULE
        + """
checkpoint choose:
    output: "chosen.txt"
    shell: "echo d > {output}"

def chosen(wildcards):
    name = Path(checkpoints.choose.get().output[0]).read_text().strip()
    return f"results/datasets/{name}/manifest.json"

rule use:
    input: chosen
    output: "used.txt"
    shell: "cp {input} {output}"
"""
    )
    rules_run(settings(), "used.txt")
    rules_run(settings(per_step=5), "used.txt")
    assert '"samples": 50' in Path("used.txt").read_text()


@pytest.mark.parametrize(
    "snakefile, data, words",
    [
        (MODULE, settings(max_lags=3), "Did you mean 'max_lag'"),
        (MODULE.replace('    config: config["data"]\n', ""), settings(), "config: config['data']"),
        (
            MODULE.replace("    config: c", '    prefix: "p"\n    config: c').replace(
                '"results/', '"p/results/'
            ),
            settings(),
            "cannot have a `prefix`",
        ),
    ],
    ids=["a typo", "no config", "a prefix"],
)
def test_a_mistake_is_named(snakefile, data, words):
    Path("Snakefile").write_text(snakefile)
    configure(data)
    assert words in snakemake(succeeds=False)


def test_the_workflow_locks_out_the_commands_and_they_do_not_lock_out_a_reader():
    asks = " ".join(
        f"{sys.executable} -m gridshard {line} 2>> {{output}};" for line in ("clean", "verify", "run g.yaml")
    )
    others = (
        f'rule others:\n    input: "model.txt"\n    output: "said.txt"\n    shell: "set +e; {asks} true"\n'
    )
    Path("Snakefile").write_text(MODULE + others)
    Path("g.yaml").write_text(yaml.safe_dump(settings()))
    rules_run(settings(), "said.txt")
    assert Path("said.txt").read_text().count("another run") == 3
    assert run_module("gridshard", "verify").returncode == 0
    with lease(OutputFolder(Path("results"))):
        assert rules_run(settings(), rate=2) == {"train"}
        configure(settings(per_step=5))
        assert "another run" in snakemake(succeeds=False) and trained_on() == 30


def test_a_reader_with_a_rule_upstream_is_locked_out_only_if_that_rule_runs():
    Path("Snakefile").write_text(MODULE + DOWNLOAD % "str")
    write("server/x.nc", {"a": noise(8, 6, 12)})
    rules_run(settings("data/x.nc"))
    before = times_of("results/work/gridshard-cache")
    with lease(OutputFolder(Path("results"))):
        assert rules_run(settings("data/x.nc"), rate=2) == {"train"}
        configure(settings("data/x.nc"), rate=2, version=2)
        assert "another run" in snakemake(succeeds=False)
    assert times_of("results/work/gridshard-cache") == before


def test_snakemakes_report_holds_no_secret():
    Path("Snakefile").write_text(MODULE + 'report: "about.rst"\n')
    Path("about.rst").write_text("Our workflow.")
    with serving(".") as server:
        url = server.url.replace("://", "://me:MADEUP1@") + "/a.nc?signature=MADEUP2"
        data = settings(url) | {"splits": {"train": {"files": [url, "*"]}}}
        data["sources"]["s"]["storage_options"] = {"headers": {"X-Key": "MADEUP3"}}
        rules_run(data, also=["results/report.html"])
        snakemake("--report", "dag.html")
    assert "a.nc" in Path("dag.html").read_text()
    assert [str(path) for path in Path().rglob("*") if path.is_file() and b"MADEUP" in path.read_bytes()] == [
        "my.yaml"
    ]


def test_a_jobs_warning_is_shown_once():
    configure(settings(per_step=300))
    assert snakemake().count("Warning: dataset 'd': its TFRecords will be") == 1


def test_the_example(monkeypatch):
    monkeypatch.delenv(WARM_SOCKET)  # each job starts by itself, as a user's do
    shutil.copytree(ROOT / "examples/workflow", ".", dirs_exist_ok=True)
    snakemake()
    model = np.load("results/model.npz")
    # A wave that advances by 0.7 radians a day obeys x(t + 1) = 2 cos(0.7) x(t) - x(t - 1).
    np.testing.assert_allclose(model["weights"], [-1, 2 * np.cos(0.7)], atol=0.12)
    assert model["relative_error"] < 0.3 and Path("results/report.html").exists()
