from pathlib import Path

import numpy as np
import pytest
from support import build, close, config, moments, noise, pairs, refused, warned, windows, write

from gridshard.sources import slabs
from gridshard.stats import measure
from gridshard.stats.export import export_statistics

LAT = np.linspace(-82.5, 82.5, 12)
HOURS = 6.0 * np.r_[0:50, 60:90]  # a gap after 50 steps


@pytest.fixture
def values():
    values = noise(80, 2, 12, 8) * [[[1]], [[30]]] + np.cos(np.radians(LAT))[:, None] * 9
    values[70:] += 1000  # eval
    values[3, 1, 2, 2] = np.nan
    values = values.astype("f4")
    write("a.nc", {"a": values[:, 0], "b": values[:, 1]}, HOURS, lat=LAT)
    return values.astype("f8")


MEASURED = Path("results/sources/s/moments.json"), Path("results/sources/s/time_mean.npy")


def only_statistics(**keys):
    source = {"files": "a.nc", "statistics": {"time_mean": True}}
    return {"sources": {"s": source}, "splits": {"train": 0.875, "eval": 0.125}} | keys


@pytest.mark.parametrize("block_size, slab, workers", [("1GB", 10**7, 1), ("5KB", 10**7, 1), ("1GB", 400, 2)])
def test_every_statistic_is_of_train_alone(values, monkeypatch, block_size, slab, workers):
    monkeypatch.setattr(slabs, "SLAB_BYTES", slab)
    monkeypatch.setattr(measure, "SLAB_BYTES", slab)
    build(only_statistics(block_size=block_size), workers)
    for n, found in enumerate(moments().values()):
        train = np.ma.masked_invalid(values[:70, n])
        changes = np.ma.concatenate([np.diff(train[:50], axis=0), np.diff(train[50:], axis=0)])
        assert (found["count"], found["missing"]) == (70 * 96 - n, n)
        assert (found["min"], found["max"]) == (train.min(), train.max())
        for prefix, data in ("", train), ("diff_", changes):
            close([found[f"{prefix}mean"], found[f"{prefix}std"]], [data.mean(), data.std()], 1e-6)
            weights = np.broadcast_to(np.cos(np.radians(LAT))[:, None], data.shape)
            mean = np.ma.average(data, weights=weights)
            std = np.ma.average((data - mean) ** 2, weights=weights) ** 0.5
            close([found[f"area_{prefix}mean"], found[f"area_{prefix}std"]], [mean, std], 1e-6)
        close(found["quantiles"]["0.95"], np.quantile(train.compressed(), 0.95), 1e-2)
    close(np.load("results/sources/s/time_mean.npy"), np.nanmean(values[:70], 0))


def test_the_spread_between_files_counts():
    write("1.nc", {"a": np.zeros((4, 4, 8), "f4")})
    write("2.nc", {"a": np.full((4, 4, 8), 10, "f4")}, [24, 30, 36, 42])
    build(config(pairs(), "*.nc") | {"block_size": "512B"})
    assert (moments()["a"]["mean"], moments()["a"]["std"]) == (5, 5)


def test_members_that_a_step_lacks_are_not_missing():
    few, many = noise(2, 2, 4, 8), noise(2, 5, 4, 8, seed=1)
    write("1.nc", {"a": few}, extra={"number": (np.arange(2), {})})
    write("2.nc", {"a": many}, [12, 18], extra={"number": (np.arange(5), {})})
    build(config(windows(normalize={"method": "zscore"}), "*.nc"))
    found = moments()["a"]
    changes = np.concatenate([few[1] - few[0], many[0, :2] - few[1], many[1] - many[0]])
    assert (found["count"], found["missing"]) == (14 * 32, 0)
    close([found["std"], found["diff_std"]], [np.r_[few.ravel(), many.ravel()].std(), changes.std()])


def test_exported_files_have_fourcastnets_names_and_shapes(values):
    build(only_statistics())
    written = {path.name: np.load(path) for path in export_statistics(*MEASURED, Path("out"), False)}
    assert set(written) == {
        f"{name}.npy"
        for name in [
            "global_means",
            "global_stds",
            "mins",
            "maxs",
            "time_means",
            "time_diff_means_dt1",
            "time_diff_stds_dt1",
        ]
    }
    close(written["global_stds.npy"], np.nanstd(values[:70], (0, 2, 3), keepdims=True))
    close(written["maxs.npy"], np.nanmax(values[:70], (0, 2, 3), keepdims=True))
    close(written["time_means.npy"], np.nanmean(values[:70], 0, keepdims=True))


def test_one_step_has_no_differences():
    write("a.nc", {"a": noise(1, 4, 8)})
    build(only_statistics(splits=None))
    with warned("no two steps"):
        assert len(export_statistics(*MEASURED, Path("out"), True)) == 5


def test_statistics_need_a_train_split(values):
    with refused("train"):
        build(only_statistics(splits={"all": 1}))
