"""What is done again after a change. Every rerun must give the bytes of a clean build."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import (
    CACHE,
    build,
    command,
    config,
    dataset_files,
    loaded,
    manifest,
    noise,
    pairs,
    plan,
    refused,
    samples,
    shard_bytes,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.pipeline import target
from gridshard.pipeline.housekeeping import before_run
from gridshard.pipeline.stages.moments import Moments
from gridshard.pipeline.stages.normalize import Normalize
from gridshard.pipeline.stages.sample import Sample
from gridshard.pipeline.stages.shard import Shard
from gridshard.pipeline.targets import targets_of
from gridshard.pipeline.targets.dataset import Dataset
from gridshard.pipeline.targets.statistics import Statistics
from gridshard.sources.files import header_cache

PUBLISHING = {"describe", "manifest"}
PUBLISHED = dict.fromkeys(PUBLISHING, 1)
EVERYTHING_AFTER_MOMENTS = {"merge": 1, "normalize": 1, "sample": 4, "shard": 2} | PUBLISHED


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
    ours, clean = dataset_files(), dataset_files("clean")
    assert {name: ours[name] for name in ours if "notes" not in name} == clean != {}
    shutil.rmtree("clean")
    return ran


def dry_run(changed):
    done = command("run", "my.yaml", "--dry-run", settings=changed)
    assert done.returncode == 0, done.stderr
    return "\n".join(line for line in done.stdout.splitlines() if not line.startswith(("Planned", "Warning")))


def reasons(changed):
    return "; ".join(targets_of(loaded(changed))["datasets", "d"].why_stale())


def test_nothing_is_done_twice_even_without_the_work_folder():
    assert rerun(settings()) == {}
    shutil.rmtree("results/work")
    assert rerun(settings()) == {}


@pytest.mark.parametrize(
    "keys, stages",
    [
        ({"shards": 3}, {"shard", *PUBLISHING}),
        ({"compression": "gzip"}, {"shard", *PUBLISHING}),
        ({"seed": 5}, {"sample", "shard", *PUBLISHING}),
        ({"normalize": {"alpha": 2}}, {"normalize", "sample", "shard", *PUBLISHING}),
        ({"normalize": {"method": "minmax"}}, {"normalize", "sample", "shard", *PUBLISHING}),
    ],
)
def test_a_change_and_its_undoing(keys, stages):
    Path("results/datasets/d/notes.txt").touch()
    assert set(rerun(settings(**keys))) == stages
    assert set(rerun(settings())) == {"shard", *PUBLISHING}
    assert Path("results/datasets/d/notes.txt").exists()


def test_a_new_dataset_leaves_the_old_one_alone():
    before, more = manifest(), settings()
    more["datasets"]["other"] = pairs(shards=1, normalize={"weights": "area"})
    assert "d: up to date.\nother: not built yet." in dry_run(more)
    assert Counter(build(more))["manifest"] == 1 and manifest() == before
    more["datasets"]["third"] = pairs(shards=1, max_lag=3)
    assert set(build(more)) == {"sample", "shard", *PUBLISHING}


def test_a_file_appended_to_eval_leaves_train_alone():
    before = os.stat("results/datasets/d/train.00000-of-00001.tfrecords")
    write_file(4)
    assert rerun(settings()) == {"sample": 2, "shard": 1, "merge": 1} | PUBLISHED
    assert os.stat("results/datasets/d/train.00000-of-00001.tfrecords").st_mtime_ns == before.st_mtime_ns


def test_a_file_appended_to_train():
    later = settings() | {"splits": {"train": {"from": "2000-01-03"}, "eval": {"to": "2000-01-02"}}}
    build(later)
    write_file(4)
    assert "new input: 4.nc" in reasons(later)
    assert rerun(later) == EVERYTHING_AFTER_MOMENTS | {"moments": 1, "sample": 5}


@pytest.mark.parametrize(
    "owner, stages",
    [
        (Moments, {"moments", "merge", "normalize", "sample", "shard", *PUBLISHING}),
        (Statistics, {"merge"}),
        (Normalize, {"normalize", "sample", "shard", *PUBLISHING}),
        (Sample, {"sample", "shard", *PUBLISHING}),
        (Shard, {"shard", *PUBLISHING}),
        (Dataset, PUBLISHING),
    ],
)
def test_a_new_version_of_a_stage(owner, stages, monkeypatch):
    monkeypatch.setattr(owner, "version", 99)
    assert reasons(settings()) == f"gridshard's `{owner.rule}` has changed" * (owner is not Statistics)
    assert set(rerun(settings())) == stages


def test_a_new_way_of_planning(monkeypatch):
    monkeypatch.setattr(target, "CATALOG_VERSION", 99)
    assert "`catalog` has changed" in reasons(settings())
    assert set(rerun(settings())) == {"merge", *PUBLISHING}


def test_a_reinstall_and_a_comment(monkeypatch):
    monkeypatch.setattr(gridshard, "__version__", "99")
    monkeypatch.setattr(header_cache, "code_digest", lambda: "other code")
    Path("my.yaml").write_text(f"# a comment\n{yaml.safe_dump(settings(), sort_keys=False)}")
    assert build(Path("my.yaml")) == []


def test_a_dry_run_says_why_and_how_much():
    assert command("run", "my.yaml", settings=settings()).returncode == 0  # it draws the report
    assert dry_run(settings()) == "d: up to date.\nNothing to do."
    lines = dry_run(settings(normalize={"alpha": 2}, per_step=5)).splitlines()
    assert lines[0] == "d: `normalize.alpha` was unset and is 2.0; `per_step` was 3 and is 5."
    (sample,) = (line.split() for line in lines if line.startswith("sample"))
    assert sample[1:4] == ["4", f"{(10 + 10 + 8 + 8) * 288 / 1000:.3g}", "KB"]
    build(settings(normalize={"alpha": 2}, per_step=5, compression="none"))
    assert float(sample[4]) * 1000 == pytest.approx(sum(map(len, shard_bytes().values())), rel=0.3)


def test_cleaning_causes_no_rebuild_and_spares_train(capsys):
    build(settings(seed=1))
    (CACHE / "sample/notes.txt").write_text("mine")
    before, spools = dataset_files(), sum(path.stat().st_size for path in CACHE.glob("sample/*/*.spool"))
    capsys.readouterr()
    assert main(["clean", "-n"]) == main(["clean", "results/datasets/d"]) == 0
    would, did = capsys.readouterr().out.splitlines()
    assert would.split()[2] == did.split()[1] and float(did.split()[1]) * 1000 >= 0.99 * spools
    assert {path.name for path in CACHE.glob("sample/**/*") if path.is_file()} == {"notes.txt", "job", "spec"}
    assert dataset_files() == before
    assert build(settings(seed=1)) == []
    write_file(4)
    assert rerun(settings(seed=1)) == {"sample": 2, "shard": 1, "merge": 1} | PUBLISHED


def test_trying_another_config_loses_nothing():
    before = dataset_files()
    dry_run(settings(normalize={"method": "none"}) | {"splits": {"train": 0.5}})
    assert main(["clean"]) == 0 and dataset_files() == before
    assert "moments" not in build(settings(normalize={"alpha": 1}))


def test_cleaning_keeps_what_an_unfinished_build_needs(capsys):
    list(plan(settings(shards=2)))
    assert main(["clean"]) == 0 and "unfinished" in capsys.readouterr().out
    assert set(rerun(settings(shards=2))) == {"shard", *PUBLISHING}


def test_an_input_replaced_by_an_older_file():
    os.utime(write_file(2, seed=99), (1e9, 1e9))
    assert "changed input: 2.nc" in reasons(settings())
    assert rerun(settings()) == EVERYTHING_AFTER_MOMENTS | {"moments": 1}


def test_a_lost_shard_is_made_again():
    Path("results/datasets/d/eval.00000-of-00001.tfrecords").unlink()
    assert rerun(settings()) == {"shard": 1} | PUBLISHED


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


def test_constants_from_another_dataset_follow_it():
    both = settings()
    both["datasets"]["later"] = pairs(shards=1, normalize={"given": "results/datasets/d/normalization.json"})
    build(both)
    write_file(0, seed=99)
    build(both)
    first, later = (dataset_files()[f"datasets/{name}/normalization.json"] for name in ("d", "later"))
    assert first == later and build(both) == []


def test_a_time_mean_or_another_datasets_weights_rebuild_no_dataset():
    more = settings()
    more["sources"]["s"]["statistics"] = {"time_mean": True}
    assert Counter(build(more)) == {"moments": 3, "merge": 1}
    assert rerun(settings()) == {"merge": 1} and not Path("results/sources/s/time_mean.npy").exists()
    more["datasets"]["d"]["shards"] = 2
    assert set(build(more)) == {"shard", "merge", *PUBLISHING}


def test_a_dataset_that_would_be_empty_leaves_the_old_one_whole():
    before = dataset_files()
    with refused("no sample is left"):
        build(settings(keep={"above": 1e9, "fraction": 1}))
    assert dataset_files() == before


def test_a_dry_run_shows_where_two_long_lists_differ():
    listed = settings()
    listed["sources"]["s"]["files"] = [f"{'./' * 20}{n}.nc" for n in range(4)]
    build(listed)
    listed["sources"]["s"]["files"][3] = f"{'./' * 20}{write_file(4)}"
    old, new = reasons(listed).partition("`sources.s.files` was ")[2].partition(";")[0].split(" and is ")
    assert "3.nc" in old and "4.nc" in new and len(old) < 70


def test_cleaning_leaves_no_empty_folder_of_a_job():
    build(settings(seed=1))
    assert main(["clean"]) == 0
    assert all(any(folder.iterdir()) for folder in CACHE.glob("s[ah]*/*"))


def test_forcing_empties_a_cache_that_is_a_link():
    CACHE.symlink_to(CACHE.rename("scratch").absolute())
    before_run(loaded(settings()), forced=True)
    assert os.listdir("scratch") == []
