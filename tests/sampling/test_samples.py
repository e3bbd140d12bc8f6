"""Differences, nested grids, `keep` and `importance`, and what can be chosen on opening a dataset."""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import (
    build,
    close,
    config,
    noise,
    pairs,
    patch_of,
    refused,
    same,
    samples,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.layouts.memmap.store import StoreReader

WALK = noise(40, 6, 12).cumsum(0) + 0.5 * np.arange(40, dtype="f4")[:, None, None]
FOLDER = "results/datasets/d"
both_layouts = pytest.mark.parametrize("form", ["tfrecord", "memmap"])


@both_layouts
@pytest.mark.parametrize("span, difference", [(1, "6h"), (3, "18h"), (2, 2)])
def test_differences_are_divided_by_their_own_std_within_trains_runs(form, span, difference):
    there = np.delete(np.arange(40), 12)
    write("a.nc", {"a": WALK[there]}, there * 6.0)
    fields = {"y": {"offsets": {"from": 0, "to": 1}, "difference": difference}}
    splits = {"train": {"to": "2000-01-07"}, "eval": {"from": "2000-01-08"}}
    build(
        config(windows(fields, format=form, normalize={"method": "log1p"}), splits=splits)
        | {"block_size": "2kB"}
    )
    std = np.concatenate([run[span:] - run[:-span] for run in (WALK[:12].astype("f8"), WALK[13:28])]).std()
    data = gridshard.open(FOLDER, "eval")
    at = whole(data)["time"][:, None] // 21600 - 10957 * 4 + [0, 1]
    assert at[:, 0].tolist() == list(range(28 + span, 39))
    close(whole(data)["y"][:, :, 0], (WALK[at] - WALK[at - span]) / std)
    close(data.denormalize("y", whole(data)["y"])[:, :, 0], WALK[at] - WALK[at - span])


def test_a_difference_is_missing_where_either_step_is():
    values = WALK[:6].copy()
    values[2, 1, 1] = np.nan
    write("a.nc", {"a": values})
    build(config(windows({"y": {"difference": "12h"}}), missing="fill"))
    found = whole(gridshard.open(FOLDER))
    same(found["y"][:, 0, 0], np.nan_to_num(values[2:] - values[:-2]))
    assert np.argwhere(found["y_mask"][:, 0, 0] == 0).tolist() == [[0, 1, 1], [2, 1, 1]]


def test_given_constants_of_values_do_not_serve_a_difference():
    write("a.nc", {"a": WALK})
    build(config(windows({"y": {}}, normalize={})))
    Path("given.json").write_text(Path(FOLDER, "normalization.json").read_text())
    with refused("change over 6h", "given.json"):
        build(config(windows({"y": {"difference": "6h"}}, normalize={"given": "given.json"})))


@pytest.mark.parametrize(
    "field, words",
    [
        ({"offsets": {"from": "12h", "to": "6h"}}, ["backwards"]),
        ({"offsets": {"from": "0h", "to": "18h", "step": "12h"}}, ["whole number of steps"]),
        ({"offsets": {"from": 0, "to": 10**8}}, ["10,000"]),
        ({"offsets": {"from": "6h"}}, ["`to` is missing"]),
        ({"difference": "4h"}, ["`difference`", "multiple"]),
        ({"difference": "-6h"}, ["longer than zero"]),
    ],
)
def test_mistakes_in_a_field(field, words):
    write("a.nc", {"a": WALK})
    with refused(*words):
        build(config(windows({"x": field})))


def nested(dataset, shift=0):
    fine, lat, lon = noise(3, 12, 24), 82.5 - 15 * np.arange(12), 15.0 * np.arange(24)
    sources, values = {}, {}
    for name, (down, across) in {"a": (1, 1), "b": (2, 3), "c": (3, 2)}.items():
        values[name] = fine[:, ::down, ::across] + 1
        centres = {
            "lat": lat.reshape(-1, down).mean(1),
            "lon": lon.reshape(-1, across).mean(1) + shift * (name == "c"),
        }
        sources[name] = {"files": write(f"{name}.nc", {"v": values[name]}, **centres)}
    build({"sources": sources, "datasets": {"d": dataset}})
    return values


@both_layouts
def test_patches_of_nested_grids_cover_the_same_ground_across_the_seam(form):
    values = nested(
        windows({name: {"source": name} for name in "bac"}, patch=[3, 4], per_step=12, format=form)
    )
    assert {each["col"] for each in samples()} == {0, 2, 4, 6} and {each["row"] for each in samples()} == {
        0,
        3,
    }
    for each in samples():
        for name, (down, across) in {"a": (1, 1), "b": (2, 3), "c": (3, 2)}.items():
            corner = {"row": each["row"] * 2 // down, "col": each["col"] * 3 // across}
            same(each[name][0, 0], patch_of(values[name][each["index"]], corner, 6 // down, 12 // across))


def test_grids_and_patches_that_do_not_nest():
    fields = {name: {"source": name} for name in "abc"}
    with refused("multiple of [6, 6]"):
        nested(windows(fields, patch=[4, 6]))
    with refused("'c'", "regrid: {to: a"):
        nested(windows(fields, patch=[6, 6]), shift=7)


@both_layouts
def test_all_of_keep_holds_in_its_splits(form):
    values = np.where(noise(8, 8, 12, seed=1) > 1.5, np.nan, noise(8, 8, 12))
    write("a.nc", {"a": values})
    keep = [{"valid": 0.85}, {"above": 0, "fraction": 0.4, "splits": "train"}]
    dataset = windows(patch=[4, 4], stride=[4, 4], keep=keep, format=form)
    build(config(dataset, splits={"train": 0.5, "eval": 0.5}, missing="fill"))
    tiles = values.reshape(2, 4, 2, 4, 3, 4)
    valid, wet = np.isfinite(tiles).mean((3, 5)) >= 0.85, (tiles > 0).mean((3, 5)) >= 0.4
    for split, kept in ("train", (valid & wet)[0]), ("eval", valid[1]):
        found = [[each["index"], each["row"] // 4, each["col"] // 4] for each in samples(split)]
        assert sorted(found) == np.argwhere(kept).tolist() and 0 < len(found) < 24


def test_importance_is_unbiased_and_the_same_whatever_the_layout_and_the_blocks():
    rain = np.where(noise(60, 1, 40) > 0.5, np.abs(noise(60, 20, 40, seed=1)) * 4, 0).astype("f4")
    rain[:, 0, 0] = np.nan
    write("a.nc", {"a": rain})
    found = []
    for form, size in ("tfrecord", "1GB"), ("memmap", "20kB"):
        dataset = windows(
            patch=[2, 2], stride=[2, 2], importance={"multiplier": 0.5, "floor": 0.1}, format=form
        )
        build(config(dataset, missing="fill") | {"block_size": size})
        found.append(whole(gridshard.open(FOLDER)))
    np.testing.assert_equal(*found)
    x, weight = found[0]["x"].reshape(-1, 4), found[0]["weight"]
    close(1 / weight, 0.1 + 0.5 * (1 - np.exp(-x)).mean(1))
    assert weight.sum() == pytest.approx(12_000, rel=0.06)
    assert weight @ x.sum(1) == pytest.approx(np.nansum(rain), rel=0.06)


@both_layouts
def test_the_first_offsets_with_their_masks(form):
    write("a.nc", {"a": np.where(noise(40, 6, 12) > 3, np.nan, WALK)})
    fields = {"x": {"offsets": [-1, 0]}, "y": {"offsets": {"from": 1, "to": 6}, "difference": 1}}
    build(config(windows(fields, format=form, normalize={}), missing="fill"))
    full, short = (
        whole(gridshard.open(FOLDER)),
        pickle.loads(pickle.dumps(gridshard.open(FOLDER, offsets={"y": 2}))),
    )
    np.testing.assert_equal(whole(short), full | {name: full[name][:, :2] for name in ("y", "y_mask")})
    assert next(iter(short.to_torch(3, num_workers=1)))["y"].shape == (3, 2, 1, 6, 12)
    for offsets, words in ({"y": 7}, "has 6"), ({"y": 0}, "1 or more"), ({"z": 1}, "unknown field"):
        with refused(words):
            gridshard.open(FOLDER, offsets=offsets)


def test_memmap_reads_only_the_offsets_that_are_asked_for():
    write("a.nc", {"a": WALK})
    build(config(windows({"y": {"offsets": {"from": 0, "to": 11}}}, format="memmap")))
    with mock.patch.object(StoreReader, "cut", autospec=True, side_effect=StoreReader.cut) as cut:
        gridshard.open(FOLDER, offsets={"y": 4})[5]
    assert cut.call_args.args[1][:, 0].tolist() == [5, 6, 7, 8]


def test_each_epoch_draws_anew_in_every_front_end():
    write("a.nc", {"a": WALK})
    build(
        config(
            pairs(format="memmap", latitude=[0, 30], patch=[2, 3], normalize={"method": "none"}, max_lag=3)
        )
    )
    stored, data = gridshard.open(FOLDER), gridshard.open(FOLDER, redraw=True)
    np.testing.assert_equal(whole(data), whole(stored))
    epochs = [whole(data, epoch=n) for n in (1, 2)]
    for key in "col", "label":
        assert (
            np.mean(epochs[0][key] != epochs[1][key]) > 0.4
            and np.mean(epochs[0][key] != whole(stored)[key]) > 0.4
        )
    assert set(epochs[0]["row"]) == set(whole(stored)["row"]) == {1}
    for each in (
        dict(zip(epochs[0], values, strict=True)) for values in zip(*epochs[0].values(), strict=True)
    ):
        same(each["patch2"][..., 0], patch_of(WALK[each["index"] + each["label"]], each, 2, 3))

    keys = {"rank": 1, "world_size": 2, "start": 12}
    expected = [each["patch2"] for each in data.batches(3, epoch=2, **keys)]
    same([each["patch2"].numpy() for each in data.to_torch(3, epoch=2, num_workers=1, **keys)], expected)
    chained = [each["patch2"].numpy() for each in data.to_tensorflow(3, epoch=1, epochs=2)]
    same(chained, [each["patch2"] for n in (1, 2) for each in data.batches(3, epoch=n)])


@pytest.mark.parametrize(
    "dataset, source, words",
    [
        ({"format": "tfrecord"}, {}, "format: memmap"),
        ({"stride": [2, 2]}, {}, "`stride`"),
        ({"keep": {"valid": 0.5}}, {}, "`keep`"),
        ({"importance": {"floor": 1}}, {}, "`importance`"),
        ({}, {"missing": "skip"}, "`missing: skip`"),
    ],
)
def test_what_cannot_be_redrawn(dataset, source, words):
    write("a.nc", {"a": WALK[:3]})
    build(config(windows(patch=[2, 2], format="memmap") | dataset, **source))
    with refused(words):
        gridshard.open(FOLDER, redraw=True)


def test_a_redrawn_patch_may_not_hold_a_missing_value():
    write("a.nc", {"a": WALK[:2]})
    build(settings := config(windows(patch=[1, 1], format="memmap")))
    values = np.full_like(WALK[:2], np.nan)
    for each in samples():
        values[each["index"], each["row"], each["col"]] = 1
    write("a.nc", {"a": values})
    build(settings)
    with refused("redrawn", "`missing: fill`"):
        whole(gridshard.open(FOLDER, redraw=True), epoch=1)
