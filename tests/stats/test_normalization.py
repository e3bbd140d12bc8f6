import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    build,
    close,
    config,
    log1p,
    noise,
    pairs,
    refused,
    same,
    samples,
    warned,
    windows,
    write,
    zscore,
)

import gridshard

RAW = np.stack([1e5 + 30 * noise(20, 6, 12), np.maximum(noise(20, 6, 12, seed=1), -1e-9) * 1e-8], 1).astype(
    "f4"
)
TRAIN = RAW[:15].astype("f8")
LOW, HIGH, STD = (getattr(TRAIN, each)((0, 2, 3), keepdims=True) for each in ("min", "max", "std"))
EXPECTED = {
    "log1p": log1p(RAW, TRAIN),
    "zscore": zscore(RAW, TRAIN),
    "minmax": (RAW - LOW) / (HIGH - LOW),
    "log_positive": np.log1p(np.maximum(RAW, 0) / STD),
    "none": RAW,
}


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    write("a.nc", {"sp": RAW[:, 0], "tp": RAW[:, 1]}, attrs={"sp": {"units": "Pa"}})


def normalized(splits=None, variables=None, **keys):
    splits = splits or {"train": 0.75, "eval": 0.25}
    ran = build(config(windows(normalize=keys), splits=splits, variables=variables))
    return np.concatenate([each["x"] for split in splits for each in samples(split)]), ran


@pytest.mark.parametrize("method", EXPECTED)
def test_each_method_and_its_inverse(method):
    found, ran = normalized(method=method)
    close(found, EXPECTED[method])
    assert ("moments" in ran) == (method != "none")
    back = gridshard.open("results/datasets/d").denormalize("x", found[:, None])[:, 0]
    close(back[:, 0], RAW[:, 0], 1e-6)
    close(back[:, 1] * 1e8, (np.maximum(RAW, 0) if method == "log_positive" else RAW)[:, 1] * 1e8)


def test_exceptions_by_variable():
    found, _ = normalized(method="log1p", alpha=3, variables=None)
    close(found, log1p(RAW, TRAIN, 3))
    exceptions = {"method": "zscore", "variables": {"tp": {"method": "log_positive", "epsilon": 1e-9}}}
    build(config(windows(normalize=exceptions)))
    found = np.concatenate([each["x"] for each in samples()])
    close(found[:, 0], zscore(RAW, RAW)[:, 0])
    close(found[:, 1], np.log1p(np.maximum(RAW[:, 1], 0) / 1e-9))


def test_area_weights_hold_after_log1p_too():
    found, _ = normalized(method="log1p", weights="area")
    weights = np.broadcast_to(np.cos(np.radians(np.linspace(75, -75, 6)))[:, None], TRAIN.shape)

    def weighted(values):
        mean = np.average(values[:15], (0, 2, 3), weights, keepdims=True)
        return (values - mean) / np.average(
            (values[:15] - mean) ** 2, (0, 2, 3), weights, keepdims=True
        ) ** 0.5

    z = weighted(RAW.astype("f8"))
    close(found, weighted(np.sign(z) * np.log1p(0.2 * np.abs(z))))


def test_given_constants_need_no_train_and_no_pass():
    np.save("stds.npy", np.reshape([30, 2e-8], (1, 2, 1, 1)))
    found, ran = normalized({"test": 1}, method="zscore", given={"mean": [1e5, 0], "std": "stds.npy"})
    close(found, (RAW.astype("f8") - [[[1e5]], [[0]]]) / [[[30]], [[2e-8]]])
    assert "moments" not in ran and not Path("results/sources").exists()
    np.save("stds.npy", [60, 2e-8])
    close(
        normalized({"test": 1}, method="zscore", given={"mean": [1e5, 0], "std": "stds.npy"})[0][:, 0],
        found[:, 0] / 2,
    )


def test_a_datasets_given_lists_follow_the_sources_order():
    given = {"method": "zscore", "given": {"mean": [1e5, 0], "std": [1, 1e-8]}}
    build(config(windows({"x": {"channels": ["tp", "sp"]}}, normalize=given)))
    close(samples()[0]["x"][0], np.stack([RAW[0, 1] * 1e8, RAW[0, 0] - 1e5]))


@pytest.fixture
def earlier():
    build(config(pairs(), splits={"train": 0.75}))
    return shutil.copy("results/datasets/d/normalization.json", "earlier.json")


def test_a_given_file_brings_its_method_to_another_kind(earlier):
    found, ran = normalized({"test": 1}, given=earlier)
    close(found, EXPECTED["log1p"])
    assert "moments" not in ran


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_given_file_is_matched_by_name(earlier, format):
    dataset = windows(normalize={"given": earlier}, format=format)
    build(config(dataset, variables=["tp", "sp"]))
    found = np.concatenate([each["x"] for each in samples()])
    close(found, EXPECTED["log1p"])
    close(
        gridshard.open("results/datasets/d").denormalize("x", found) / RAW.std((0, 2, 3))[:, None, None],
        RAW / RAW.std((0, 2, 3))[:, None, None],
        1e-3,
    )


def test_a_given_file_must_fit(earlier):
    with refused("earlier.json", "channels sp, tp", "has tp."):
        normalized(given=earlier, variables=["tp"])
    with refused("log1p", "zscore"):
        normalized(given=earlier, method="zscore")
    write("a.nc", {"sp": RAW[:, 0] / 100, "tp": RAW[:, 1]}, attrs={"sp": {"units": "K"}})
    with refused("earlier.json", "'Pa'", "'K'"):
        normalized(given=earlier)


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"method": "log1p", "given": {"mean": [0, 0], "std": [1, 1]}}, ["mean_log1p"]),
        ({"given": {"mean": [0], "std": [1]}}, ["1 values", "2 channels"]),
        ({"given": {"mean": [0, 0], "std": [1, 0]}}, ["std 0", "'tp'"]),
        ({"given": {"mean": [0, 0], "std": [1e-37, 1]}}, ["overflow"]),
        ({"given": {"mean": "lost.npy", "std": [1, 1]}}, ["lost.npy"]),
        ({"given": "a.nc"}, ["a.nc", "normalization.json"]),
        ({"splits": {"test": 1}}, ["train", "`given`"]),
    ],
)
def test_bad_constants_are_refused(keys, words):
    with refused(*words):
        normalized(**keys)
    assert not Path("results/datasets/d/manifest.json").exists()


@pytest.mark.parametrize("method", ["log1p", "zscore", "minmax", "log_positive"])
def test_a_constant_channel_becomes_zero(method):
    flat = np.full_like(RAW[:, 0], 273.15)
    flat[15:] = 280
    write("a.nc", {"flat": flat})
    with warned("'flat'.*273.15"):
        found, _ = normalized(method=method)
    same(found, np.zeros((20, 1, 6, 12)))
    same(gridshard.open("results/datasets/d").denormalize("x", found[:1]), flat[:1, None])


def test_a_channel_without_values_is_refused():
    write("a.nc", {"a": RAW[:, 0], "void": RAW[:, 0] * np.nan})
    with refused("'void'", "no value"):
        build(config(pairs(), missing="fill"))
