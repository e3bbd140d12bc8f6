"""The whole workflow, through Snakemake, as users run it."""

import itertools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from forked import run_module
from manual import blocks
from snakemake.io import is_flagged
from support import (
    CACHE,
    ROOT,
    build,
    close,
    command,
    config,
    log1p,
    noise,
    pairs,
    patch_of,
    samples,
    shard_bytes,
    write,
)

import gridshard
from gridshard.files import write_bytes
from gridshard.pipeline.lease import lease
from gridshard.pipeline.output import OutputFolder
from gridshard.pipeline.stage import JobId
from gridshard.runner.job_inputs import JobInputs


def snakemake(*options):
    return run_module("snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2", *options)


def edges_of(dot):
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    return {(rules[a], rules[b]) for a, b in re.findall(r"(\d+) -> (\d+)", dot)}


def test_the_default_config_builds_and_its_summary_runs():
    shutil.copy(ROOT / "config.yaml", ".")
    done = command("run", "config.yaml")
    assert done.returncode == 0, done.stderr
    assert "Planned pairs: train 8,704, eval 2,912 samples" in done.stdout and "Warning" not in done.stdout
    raw = gridshard.open_source("results/synthetic/*.nc").values[:, 0]
    train = raw[: 1460 + 181 * 4]
    found = gridshard.open("results/datasets/pairs")[0]
    close(
        found["patch2"].transpose(2, 0, 1),
        patch_of(log1p(raw[[found["index"] + found["label"]]], train)[0], found, 24, 24),
    )

    names = {}
    exec(textwrap.dedent(done.stdout.partition("To read one:\n")[2]), names)
    assert names["batch"]["patch1"].shape == (32, 24, 24, 3)
    assert "Nothing to be done" in snakemake().stderr

    assert snakemake("--report", "dag.html").returncode == 0
    page = Path("dag.html").read_text()
    for expected in "max_lag: 8", "coverage.svg", "patches cover each cell", '"rule": "moments"', "runtime":
        assert expected in page
    drawn = edges_of(command("run", "config.yaml", "--rulegraph").stdout)
    shown = set(re.findall(r"(\w+) --> (?=(\w+))", (ROOT / "README.md").read_text()))
    assert shown <= drawn and set().union(*shown) == set().union(*drawn) - {"all"}


def test_the_readmes_commands():
    write("data/a.nc", {"a": noise(48, 18, 36)})
    lines = re.findall(
        r"^gridshard (.*)", (ROOT / "README.md").read_text().partition("## Your own files")[2], re.MULTILINE
    )
    for line in lines:
        done = command(*shlex.split(line, comments=True))
        assert done.returncode == 0, done.stderr
    assert len(lines) >= 4 and "sound" in done.stdout
    (code,), names = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL), {}
    exec(code, names)
    assert names["next_step"].shape == (32, 1, 1, 18, 36)


def test_odd_paths_a_given_config_and_any_cores():
    folder = "dätä [1] {x} $HOME; 'q'"
    write(f"{folder}/a.nc", {"a": noise(30, 6, 12)}, units="hours since 0000-01-01", calendar="noleap")
    settings = config(pairs(shards=2), f"{folder}/*.nc", {"train": {"to": "0000-01-06"}}) | {
        "block_size": "4KB"
    }
    build(settings)
    shutil.copy(ROOT / "config.yaml", ".")
    done = command("run", "--cores", "1", "my.yaml", settings=settings | {"output": f"{folder}/out"})
    assert done.returncode == 0, done.stderr
    done = snakemake("--configfile", "my.yaml", "--config", "output=plain")
    assert done.returncode == 0, done.stderr
    assert shard_bytes(output=f"{folder}/out") == shard_bytes(output="plain") == shard_bytes() != {}
    assert os.listdir("plain/datasets") == ["d"]


def test_a_dry_run_shows_the_whole_chain_and_builds_nothing():
    write("a.nc", {"a": noise(8, 6, 12)})
    done = command("run", "my.yaml", "--rulegraph", settings=config(pairs()))
    assert done.stdout.startswith("digraph") and not Path("results/datasets").exists()
    chain = ["moments", "normalize", "sample", "shard", "describe", "manifest", "report", "all"]
    assert edges_of(done.stdout) >= {
        *itertools.pairwise(chain),
        ("catalog", "manifest"),
        ("moments", "merge"),
    }


def test_a_dry_run_does_not_build_the_dataset_that_gives_constants():
    write("a.nc", {"a": noise(8, 6, 12)})
    settings = config(pairs())
    settings["datasets"]["e"] = pairs(normalize={"given": "results/datasets/d/normalization.json"})
    build(settings)
    settings["datasets"]["d"]["per_step"] = 1
    said = command("run", "my.yaml", "--dry-run", settings=settings).stdout
    assert "d: `per_step` was 3 and is 1." in said and "e: it waits for results/datasets/d/" in said
    assert len(gridshard.open("results/datasets/d")) == 18


def test_a_path_through_a_link_without_the_report_and_then_without_the_file():
    write("real/a.nc", {"a": noise(8, 6, 12)})
    Path("real/inner").mkdir()
    Path("link").symlink_to("real/inner")
    done = command("run", "my.yaml", "--omit-from", "report", settings=config(pairs(), "link/../a.nc"))
    assert "train: 18 samples" in done.stdout and not Path("results/report.html").exists()
    os.remove("real/a.nc")
    assert command("run", "my.yaml").returncode == 0 and Path("results/report.html").exists()


@pytest.mark.parametrize(
    "dataset, words",
    [
        (pairs(max_lags=3), ["my.yaml", "max_lag'"]),
        (pairs(patch=[9, 9]), ["9 x 9", "6 x 12"]),
        (pairs(patch=[6, 12]), ["a.nc", "skip"]),
    ],
    ids=["in the config", "in the catalog", "in a job"],
)
def test_a_refusal_reaches_the_terminal_alone(dataset, words):
    values = noise(8, 6, 12)
    values[4, 0, 0] = np.nan
    write("a.nc", {"a": values})
    done = command("run", "my.yaml", settings=config(dataset))
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert all(word in done.stderr for word in words) and not list(Path().rglob("manifest.json"))
    plain = snakemake("--configfile", "my.yaml")
    assert plain.returncode == 1 and "Traceback" not in plain.stderr
    assert all(word in plain.stderr.splitlines()[-1] for word in words)


def test_only_what_a_target_needs_is_built():
    write("a.nc", {"a": noise(8, 6, 12)})
    os.utime("a.nc", (4e9, 4e9))  # as a wrong clock dates a file
    settings = config(pairs(source="s")) | {"output": "."}
    settings["sources"]["absent"] = {"files": "absent.nc"}
    settings["datasets"]["other"] = pairs(source="absent")
    assert command("run", "my.yaml", "sources/s/moments.json", settings=settings).returncode == 0
    assert Path("sources/s/moments.json").exists() and not Path("datasets").exists()
    done = command("run", "my.yaml", "datasets/d/manifest.json")
    assert "train: 18 samples" in done.stdout and os.listdir("datasets") == ["d"]
    assert "no file matches absent.nc" in command("run", "my.yaml", "report.html").stderr
    assert (
        "datasets/e/manifest.json is not a target"
        in command("run", "my.yaml", "datasets/e/manifest.json").stderr
    )


def test_forcing_a_rule_reruns_it_and_all_after_it():
    write("a.nc", {"a": noise(8, 6, 12)})
    build(config(pairs()))
    done = command("run", "my.yaml", "--verbose", "--forcerun", "sample", settings=config(pairs()))
    ran = set(re.findall(r"\(Rule: (\w+)\)", done.stderr))
    assert {"sample", "shard", "describe", "manifest"} <= ran and not {"moments", "normalize"} & ran


def test_the_workflow_uses_no_private_part_of_snakemake():
    for path in [
        ROOT / "Snakefile",
        *ROOT.glob("workflow/**/*[.S][sn][ma]k*"),
        *ROOT.glob("src/gridshard/runner/*.py"),
    ]:
        assert not re.search(
            r"(?<!self)(?<!os)\._[a-z]|workflow\.[\w.]+ *= |workflow\.(persistence|scheduler|dag)\b",
            path.read_text(),
        )


def test_a_second_run_in_one_folder_is_refused():
    with lease(OutputFolder(Path("results"))):
        assert "another run" in command("run", "my.yaml", settings=config(pairs())).stderr


def test_a_wheel_runs_anywhere_without_the_clone_or_tensorflow():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path("dist").absolute()],
        cwd=ROOT,
        check=True,
    )
    shutil.unpack_archive(*Path("dist").glob("*.whl"), "site", "zip")
    for name in "tensorflow", "torch":
        Path(f"site/{name}.py").write_text("raise SystemExit('preparing data must not import this')")
    write("a.nc", {"a": noise(8, 6, 12)})
    Path("my.yaml").write_text(yaml.safe_dump(config(pairs())))
    arguments = [sys.executable, "-m", "gridshard", "run", "my.yaml", "--verbose"]
    subprocess.run(arguments, env=os.environ | {"PYTHONPATH": str(Path("site").absolute())}, check=True)
    assert len(samples()) == 18
    assert Path("site/gridshard/project/profiles/slurm/config.yaml").exists()
    assert Path("results/report.html").exists()
    assert bool(list(Path("site/gridshard/native").glob("*.so"))) == bool(shutil.which("cc"))


def test_a_large_archive_makes_hundreds_of_jobs():
    runpy.run_path(str(ROOT / "examples/large/make_input.py"))
    done = command("run", str(ROOT / "examples/large/config.yaml"), "--dry-run", "--profile", "slurm")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1:] == dict(blocks("guides/cluster.md"))["text"].splitlines()
    assert 100 < int(re.search(r"total +(\d+) ", done.stdout)[1]) < 1000


def test_export_stats_measures_what_it_needs():
    values = noise(8, 6, 12)
    write("a.nc", {"a": values})
    done = command(
        "export-stats", "my.yaml", "out", "--time-mean", settings=config(pairs(), splits={"train": 0.5})
    )
    assert done.returncode == 0, done.stderr
    close(np.load("out/global_stds.npy"), values[:4].std().reshape(1, 1, 1, 1))
    close(np.load("out/time_means.npy"), values[None, :4].mean(1, keepdims=True))
    assert not Path("results/datasets").exists()


def test_a_change_its_undoing_and_forcing():
    write("a.nc", {"a": noise(20, 6, 12)})
    built = []
    for fraction, options in (0.8, []), (0.6, []), (0.8, []), (0.8, ["--forceall"]):
        if options:
            shutil.rmtree("results/work")
        done = command("run", "my.yaml", *options, settings=config(pairs(), splits={"train": fraction}))
        assert done.returncode == 0, done.stderr
        built.append(shard_bytes())
    assert built[0] == built[2] == built[3] != built[1]
    assert list(CACHE.glob("moments/*/receipt"))


def test_a_quiet_dry_run_and_one_during_a_run():
    write("a.nc", {"a": noise(8, 6, 12)})
    first = command("run", "my.yaml", "--dry-run", "--quiet", settings=config(pairs()))
    assert re.search(r"shard +1 ", first.stdout)
    with lease(OutputFolder(Path("results"))):
        assert first.stdout.partition("stage ")[2] in command("run", "my.yaml", "--dry-run").stdout
        assert "another run" in command("run", "my.yaml", "--dry-run", "--config", "seed=1").stderr


def test_a_dry_run_keeps_its_first_view_of_a_job_that_another_run_finishes():
    """Snakemake remembers that the receipt was missing, and no rule makes a `before_update` input."""
    inputs = JobInputs(
        SimpleNamespace(is_main_process=True, executor_plugin=object(), dryrun=True), "results"
    )
    (receipt,) = inputs.receipts(jobs := [JobId("moments", "0" * 20)])
    write_bytes(Path(receipt), b"")
    assert not is_flagged(inputs.receipts(jobs)[0], "before_update")


def test_any_part_of_the_cache_may_be_deleted():
    write("a.nc", {"a": noise(8, 6, 12)})
    build(config(pairs()))
    published = Path("results/datasets/d/manifest.json").stat().st_mtime_ns
    for rule, options in ("describe", ["--omit-from", "report"]), ("sample", ["--dag"]):
        shutil.rmtree(CACHE / rule)
        done = command("run", "my.yaml", *options, settings=config(pairs()))
        assert done.returncode == 0, done.stderr
    assert Path("results/datasets/d/manifest.json").stat().st_mtime_ns == published


@pytest.mark.parametrize("option", ["--force", "--forcerun"])
def test_forcing_a_manifest_in_a_copied_folder(option):
    write("a.nc", {"a": noise(8, 6, 12)})
    build(config(pairs()) | {"output": "original"})
    shutil.copytree("original", "results", copy_function=shutil.copy)
    done = command("run", "my.yaml", option, "results/datasets/d/manifest.json", settings=config(pairs()))
    assert done.returncode == 0 and len(samples()) == 18, done.stderr


def test_options_and_constants_that_cannot_work():
    write("a.nc", {"a": noise(8, 6, 12)})
    for rule in "moments", "manifest":
        assert "--omit-from" in command("run", "my.yaml", "--until", rule, settings=config(pairs())).stderr
    assert "shards is not a target or a rule" in command("run", "my.yaml", "--forcerun", "shards").stderr
    circle = {
        name: pairs(normalize={"given": f"results/datasets/{other}/normalization.json"})
        for name, other in ("de", "ed")
    }
    said = command("run", "my.yaml", settings=config(pairs()) | {"datasets": circle}).stderr
    assert "from each other" in said and "Traceback" not in said
