"""Patches that are cut during the statistics pass, and normalized later."""

import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from released import archive
from support import (
    CACHE,
    build,
    build_and_count,
    close,
    command,
    config,
    log1p,
    manifest,
    noise,
    pairs,
    patch_of,
    plan,
    refused,
    samples,
    shard_bytes,
    write,
)

from gridshard.cli import main
from gridshard.pipeline.plan import samples as planning
from gridshard.pipeline.stages import one_pass
from gridshard.sources import slabs
from gridshard.stats import measure

VALUES = noise(40, 3, 12, 24)
SPLITS = {"train": 0.75, "eval": 0.25}


def settings(**keys):
    if not Path("a.nc").exists():
        write("a.nc", {"a": VALUES}, extra={"lev": ([1, 2, 3], {})})
    return config(pairs(shards=2) | keys, splits=SPLITS) | {"block_size": "30KB"}


def early_spools():
    """Those that the statistics pass has written."""
    return [path for path in CACHE.glob("sample/*/*.spool") if path.name != "samples.spool"]


def check_values(values=VALUES, alpha=0.2, name="d"):
    expected = log1p(values, values[:30], alpha)
    for split, first in ("train", 0), ("eval", 30):
        for each in samples(split, name):
            step = first + each["index"] + each["label"]
            close(each["patch2"].transpose(2, 0, 1), patch_of(expected[step], each, 4, 6), 1e-4)


def test_train_is_read_once_for_all_datasets_and_a_new_normalization_reads_nothing():
    both = settings()
    both["datasets"]["other"] = pairs(seed=1)
    list(plan(both))  # Snakemake makes all catalogs first
    # Each block of train but the first also reads the step before it, and those of eval overlap by the lag.
    assert 40 <= build_and_count(both)[1] <= 30 + 3 + 2 * 10
    check_values(), check_values(name="other")
    ran, steps = build_and_count(settings(normalize={"method": "log1p", "alpha": 1.5}))
    assert (ran, steps) == ({"normalize", "shard", "describe", "manifest"}, 0)
    check_values(alpha=1.5)
    assert build_and_count(settings(precision=16, compression="none"))[1] == 0
    assert "moments" not in build(settings(seed=5))
    check_values()


def on_route(patches):
    return mock.patch.object(planning, "spools_patches", return_value=patches)


@pytest.mark.parametrize("kind", [*archive.KINDS, "mixed"])
@pytest.mark.parametrize("threads", [1, 2])
def test_both_routes_give_the_same_bytes(kind, threads, monkeypatch):
    """Each channel is measured by itself, so a patch is written in parts."""
    monkeypatch.setattr(measure, "_READ_ALONE_BYTES", 1)
    monkeypatch.setattr(slabs, "SLAB_BYTES", 200)
    sources = archive.write_sources()
    sources["gappy"] = {"files": "holed.nc", "missing": "skip"}
    sources["fixed"] = {"files": write("fixed.nc", {"z": archive.AIR[0, 0]}, np.zeros(1)), "missing": "error"}
    fields = {
        "x": {"source": "air", "channels": ["t_850", "t_500"], "offsets": [0, 1], "difference": 1},
        "y": {"source": "gappy"},
        "z": {"source": "fixed"},
    }
    dataset = archive.KINDS.get(kind, {"kind": "windows", "fields": fields, "patch": [3, 4], "per_step": 2})
    wanted = {
        "sources": sources,
        "datasets": {"d": dataset | {"normalize": {"method": "zscore"}}},
        "block_size": "500B",
    }
    found = []
    for patches in False, True:
        shutil.rmtree("results", ignore_errors=True)
        with (
            on_route(patches),
            mock.patch.object(planning, "cut_while_measuring", lambda _, __, name: name != "fixed"),
        ):
            build(wanted, threads)
        found.append((shard_bytes(), manifest()["splits"]))
    assert found[0] == found[1] and early_spools()


@pytest.mark.parametrize(
    "keys, compression, expected",
    [
        ({}, None, True),
        ({"per_step": 30}, None, False),  # more than the input
        ({"per_step": 5}, "zlib", False),  # more than its files
        ({"keep": {"above": -1, "fraction": 0.1}}, None, False),
    ],
)
def test_two_passes_stay_where_they_are_cheaper(keys, compression, expected):
    values = np.float32(noise(40, 1, 1) + np.zeros((40, 24, 48)))
    write("a.nc", {"a": values}, compression=compression, chunksizes=(1, 24, 48))
    build(config(pairs(patch=[8, 12], **keys)))
    assert (
        "sample" not in build(config(pairs(patch=[8, 12], normalize={"method": "zscore"}, **keys)))
    ) == expected


def test_what_the_statistics_pass_leaves_is_cut_later(monkeypatch):
    monkeypatch.setattr(one_pass, "MOST_PATCHES", 20)
    build(settings())
    check_values()
    assert sum(path.stat().st_size for path in CACHE.glob("sample/*/samples.spool")) > 8 * 3 * 2 * 288


def test_a_missing_value_is_refused_with_its_file_and_time():
    values = VALUES.copy()
    values[9, 1] = np.nan
    write("a.nc", {"a": values}, extra={"lev": ([1, 2, 3], {})})
    with refused("a.nc: 'a_2' has a missing", "2000-01-03 06:00"):
        build(settings())


@pytest.mark.parametrize("fault", ["flipped", "cut short", "lost"])
def test_a_damaged_spool_of_patches_is_cut_again(fault):
    build(settings())
    spools = early_spools()
    for path in spools[:1] if fault == "flipped" else spools:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]) * (fault == "flipped"))
        if fault == "lost":
            path.unlink()
    changed = settings(normalize={"method": "log1p", "alpha": 1.5})
    if fault == "flipped":  # the others show before any job runs
        with refused("damaged", "Run again"):
            build(changed)
    build(changed)
    check_values(alpha=1.5)


def test_damaged_tables_of_patches_stop_no_run():
    build(settings())
    for path in (*CACHE.glob("sample/*/*.early"), *CACHE.glob("sample/*/result")):
        path.write_bytes(b"")
    build(settings(shards=3))
    check_values()


def test_clean_frees_them_and_a_dataset_that_left_the_config_gets_none():
    assert command("run", "my.yaml", "-n", settings=settings()).returncode == 0
    assert (
        command(
            "run",
            "my.yaml",
            settings={
                "sources": {"s": {"files": "a.nc", "statistics": {}}},
                "splits": SPLITS,
                "block_size": "30KB",
            },
        ).returncode
        == 0
    )
    assert not early_spools()
    shutil.rmtree("results")
    build(settings())
    assert early_spools() and main(["clean"]) == 0 and not list(CACHE.glob("sample/*/*.spool"))
    build(settings(shards=3))
    check_values()


def test_forcing_forgets_the_patches_of_an_input_that_kept_its_size_and_time():
    assert command("run", "my.yaml", settings=settings()).returncode == 0
    assert early_spools()
    before = os.stat("a.nc")
    write("a.nc", {"a": VALUES[::-1]}, extra={"lev": ([1, 2, 3], {})})
    os.utime("a.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert command("run", "my.yaml", "--forceall", settings=settings(seed=1)).returncode == 0
    build(settings())
    check_values(VALUES[::-1])
