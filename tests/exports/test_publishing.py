"""An export as a target: reruns, kills, damage, and the user's own files."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from exporting import STORE, settings, store_files
from support import (
    CACHE,
    build,
    build_and_count,
    command,
    flip,
    killed_before_change,
    noise,
    plan,
    refused,
    same,
    write,
)

from gridshard.cli import main

both_formats = pytest.mark.parametrize("format", ["zarr", "anemoi"])
VALUES, STEP_BYTES = noise(16, 6, 12), 4 * 6 * 12


def month(first, end, names="a"):
    write(f"in/{first:02}.nc", dict.fromkeys(names, VALUES[first:end]), 6.0 * np.arange(first, end))


def wanted(format, **keys):
    return settings(format, "in/*.nc", block_size=4 * STEP_BYTES, **keys)


def clean_build(config):
    shutil.rmtree("clean", ignore_errors=True)
    build(config | {"output": "clean"})
    return store_files("clean/exports/e.zarr")


def opens():
    try:
        zarr.open_group(STORE, mode="r")
    except FileNotFoundError:
        return (STORE / ".zmetadata").exists()  # Zarr 2 would go by that alone
    return True


@pytest.fixture(autouse=True)
def first_month(in_a_folder_of_its_own):
    month(0, 6)


@both_formats
def test_appending_writes_only_the_new_steps_and_keeps_nothing_twice(format):
    assert build(wanted(format)) == ["export", "export", "exports"] and build(wanted(format)) == []
    for first, end in (6, 9), (9, 11):
        chunks = {path: path.stat().st_mtime_ns for path in STORE.glob("*/*.0.0")}
        assert len(chunks) == first and not list(CACHE.rglob("*.0.0")) and main(["clean"]) == 0
        month(first, end)
        steps_read = end - first + (format == "anemoi")  # its first tendency takes the step before
        assert build_and_count(wanted(format)) == ({"export", "exports"}, steps_read)
        assert chunks == {path: path.stat().st_mtime_ns for path in chunks}
    assert store_files() == clean_build(wanted(format))


@both_formats
def test_input_that_shrinks_moves_and_loses_a_variable_leaves_nothing_behind(format):
    for first, end in (0, 6), (6, 9), (9, 16):
        month(first, end, "ab")
    build(wanted(format))
    for name, keys in ("06", {}), ("00", {}), (None, {"variables": ["a"]}):
        Path(f"in/{name}.nc").unlink(missing_ok=True)
        build(wanted(format, **keys))
        assert store_files() == clean_build(wanted(format, **keys))
    build(wanted(other := {"zarr": "anemoi", "anemoi": "zarr"}[format]))
    assert store_files() == clean_build(wanted(other))
    assert all(any(folder.iterdir()) for folder in STORE.glob("*/"))


def test_other_splits_rewrite_only_the_blocks_whose_statistics_change():
    month(6, 16)
    build(wanted("anemoi"))
    assert build(wanted("anemoi", splits={"train": {"to": "2000-01-03"}})) == ["export", "exports"]
    with refused("split named train", "`splits`"):
        build(wanted("anemoi", splits={"train": {"from": "2001"}}))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_kill_the_store_is_the_old_one_or_the_new_one_or_does_not_open():
    def arrays(files):
        return {name: content for name, content in files.items() if "/" in name}

    build(config := wanted("anemoi"))
    shutil.copytree("results", "earlier")
    earlier = store_files()
    write("in/00.nc", {"a": VALUES[6:11]}, [0, 6, 12, 24, 30])
    later, seen = clean_build(config), []
    for number in itertools.count(0, 5):
        shutil.rmtree("results")
        shutil.copytree("earlier", "results")
        if not killed_before_change(number, config, lambda path: path.startswith(str(STORE))):
            break
        assert not opens() or arrays(store_files()) in (arrays(earlier), arrays(later))
        seen.append(opens())
        assert "export" not in build(config) and store_files() == later
    assert seen[0] and seen.count(False) > 5


@both_formats
def test_verify_closes_a_damaged_store_and_a_run_mends_one_block(format, capsys):
    build(wanted(format))
    sound, chunk = store_files(), next(STORE.glob("*/5.*"))
    assert main(["verify"]) == 0 and "e.zarr: sound" in capsys.readouterr().out
    flip(chunk)
    assert main(["verify"]) == 1 and f"{chunk} fails its checksum" in capsys.readouterr().out
    assert not opens() and main(["verify"]) == 1
    assert build(wanted(format)) == ["export", "exports"] and store_files() == sound
    for name in ".zattrs", ".zmetadata", "export.json":
        flip(STORE / name)
        assert main(["verify"]) == 1 and build(wanted(format)) == ["exports"] and store_files() == sound


def test_a_copy_is_verified_and_opens_again_once_it_is_restored():
    build(wanted("zarr"))
    copy = shutil.copytree(STORE, Path("far/away.zarr"))
    (copy / "a/2.0.0").unlink()
    assert main(["verify", str(copy)]) == 1 and not (copy / ".zgroup").exists()
    shutil.copy(STORE / "a/2.0.0", copy / "a")
    assert main(["verify", str(copy)]) == 0
    same(xarray.open_zarr(copy).a.values, VALUES[:6])


def test_a_run_finds_a_lost_chunk_and_closes_the_store_meanwhile():
    build(wanted("zarr"))
    sound = store_files()
    (STORE / "a/2.0.0").unlink()
    assert list(plan(wanted("zarr"))) and not opens()
    assert build(wanted("zarr")) == ["export", "exports"] and store_files() == sound


def test_a_users_own_store_or_array_is_in_the_way_and_other_files_stay():
    for zarr_format in 2, 3:
        xarray.Dataset({"mine": ("x", [1.0])}).to_zarr(STORE, zarr_format=zarr_format, consolidated=False)
        before = store_files()
        with refused("e.zarr", "Move it"):
            build(wanted("zarr"))
        assert store_files() == before
        shutil.rmtree(STORE)
    build(wanted("zarr"))
    notes = [STORE / "README", STORE / "a/notes.txt", STORE.with_name("other.txt")]
    for path in notes:
        path.write_text("mine")
    build(wanted("anemoi"))
    assert main(["clean"]) == main(["verify"]) == 0 and all(path.read_text() == "mine" for path in notes)
    zarr.open_group(STORE, use_consolidated=False).create_array("sums", shape=1, dtype="f8")
    month(6, 9)
    with refused("sums/.zarray", "Move it"):
        build(wanted("anemoi"))


def test_the_config_names_its_source():
    config = wanted("zarr")
    config["sources"]["other"] = {"source": "s"}
    with refused("exports.e", "add `source`"):
        build(config)
    with refused("exports.e", "unknown source 'others'"):
        build(config | {"exports": {"e": {"source": "others"}}})


def test_through_snakemake():
    def said(*options, **keys):
        done = command("run", "my.yaml", *options, **keys)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    config = wanted("zarr") | {"exports": {"e": {}, "graph": {"format": "anemoi"}}}
    assert "e.zarr: not built yet." in said("--dry-run", settings=config) and not STORE.exists()
    assert f"{STORE}: 6 steps, 1 channel" in said()
    written = (STORE / "a/5.0.0").stat().st_mtime_ns
    month(6, 9)
    assert "not kept up to date: results/exports/graph.zarr" in said(settings=wanted("zarr"))
    same(xarray.open_zarr(STORE).a.values, VALUES[:9])
    assert (STORE / "a/5.0.0").stat().st_mtime_ns == written and main(["verify", "my.yaml"]) == 0
