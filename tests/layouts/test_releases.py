"""Datasets and preprocessors that a release stored keep opening, with the same values."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released import plain_numbers, quantities
from released.archive import AIR, FORECAST, HOLED, KINDS
from support import (
    ROOT,
    build,
    close,
    command,
    config,
    log1p,
    pairs,
    patch_of,
    refused,
    same,
    whole,
    write,
    zscore,
)

import gridshard
from gridshard.cli import main
from gridshard.layouts.manifest import manifest_from

FIRST, SECOND, THIRD = (ROOT / f"tests/released/format-{n}" for n in (1, 2, 3))
STORED = [
    *sorted(FIRST.glob("datasets/*")),
    *sorted(each for kind in KINDS for each in SECOND.glob(f"datasets/{kind}*")),
]
SHARED = {"index", "time", "member", "row", "col"}


def expected_features(kind, sample):
    step, lat = sample["index"], np.linspace(75, -75, 4)[:, None]
    if kind == "pairs":
        patches = [
            patch_of(log1p(AIR, AIR)[step + lag], sample, 2, 4).transpose(1, 2, 0)
            for lag in (0, sample["label"])
        ]
        row, col = sample["row"], sample["col"]
        return {
            "patch1": patches[0],
            "patch2": patches[1],
            "label": sample["label"],
            "T_max": 2,
            "H": 2,
            "W": 4,
            "C": 2,
        } | {
            "lat_start": 45 * row,
            "lat_end": 45 * row + 90,
            "long_start": 60 * col,
            "long_end": 60 * col + 240,
        }
    if kind == "superres":
        fine = patch_of(log1p(AIR, AIR)[step], sample, 2, 4).transpose(1, 2, 0)
        return {
            "data_HR": fine,
            "data_LR": fine.reshape(1, 2, 2, 2, 2).mean((1, 3)),
            "h_HR": 2,
            "w_HR": 4,
            "h_LR": 1,
            "w_LR": 2,
            "c": 2,
        }
    if kind == "windows":
        mean = zscore(HOLED[:, None], HOLED[:, None])[step : step + 2].mean(0, keepdims=True)
        return {
            "x": zscore(AIR, AIR)[step - 1 : step + 1],
            "y": np.nan_to_num(mean),
            "y_mask": np.isfinite(mean),
        }
    if kind == "columns":
        return {"X": np.stack(np.broadcast_arrays(AIR[step], lat)), "Y": AIR[step][None]}
    truth = HOLED[step + 1 : step + 3]
    return {"r": FORECAST[step], "obs": np.nan_to_num(truth), "obs_mask": np.isfinite(truth)}


@pytest.mark.parametrize("folder", STORED, ids=lambda path: f"{path.parent.parent.name}/{path.name}")
def test_a_stored_dataset_opens_whole(folder):
    data, kind = gridshard.open(folder, records=True), folder.name.partition("-")[0]
    steps = {
        "pairs": range(4),
        "superres": range(6),
        "windows": range(1, 5),
        "columns": range(6),
        "ensemble": range(3),
    }
    assert (data.split, data.manifest["kind"]) == ("train", kind)
    assert sorted(each["index"] for each in data) == list(steps[kind])
    tolerance = 1e-4 if folder.is_relative_to(FIRST) else 1e-3  # the later ones have 16 bits
    for sample in data:
        expected = expected_features(kind, sample)
        assert set(sample) == set(expected) | SHARED and sample["time"] == 946684800 + 21600 * sample["index"]
        for name, values in expected.items():
            close(sample[name], values, tolerance)
    name = next(iter(expected))
    same(np.float32(data.coords(name)["longitude"]), np.arange(6) * 60)
    physical = data.denormalize(name, next(data.batches(2))[name])
    close(physical, physical.round(), 1e-4 if folder.is_relative_to(FIRST) else 0.04)


def test_each_kind_and_format_is_stored_and_verifies():
    assert {path.name for path in STORED} == {*KINDS, *(f"{name}-memmap" for name in KINDS)}
    assert len(STORED) == 10 + 8
    for folder in FIRST, SECOND, THIRD:
        assert main(["verify", str(shutil.copytree(folder, folder.name))]) == 0


COARSE = AIR.reshape(6, 2, 2, 2, 3, 2)


def by_area(weights):
    weights = np.reshape(weights, (2, 2, 1, 1))
    return (COARSE * weights).sum((3, 5)) / (2 * weights.sum(1))[..., 0]


@pytest.mark.parametrize("format", ["", "-memmap"])
def test_stored_differences_nested_grids_and_weights(format):
    data, changes = gridshard.open(SECOND / f"datasets/nested{format}"), np.diff(AIR, axis=0)
    coarse = by_area(np.cos(np.radians([75, 25, 25, 75])))
    assert len(data) > 1
    for each in data:
        step, fine = each["index"], {"row": 2 * each["row"], "col": 2 * each["col"]}
        close(each["x"][0], patch_of(zscore(coarse, coarse)[step], each, 1, 2))
        close(each["y"][0], patch_of(changes[step] / changes.std((0, 2, 3))[:, None, None], fine, 2, 4))
        close(1 / each["weight"], 0.1 + np.mean(1 - np.exp(-patch_of(coarse[step, 0], each, 1, 2) / 50)))


def test_a_stored_preprocessor_and_the_datasets_that_it_came_from():
    anomaly = AIR - AIR.mean(0)
    x = np.concatenate([anomaly, anomaly.sum(1, keepdims=True)], 1)
    y = by_area(np.abs(np.diff(np.sin(np.radians([90, 50, 0, -50, -90])))))
    write(
        "new.nc", {"t": AIR[3:5]}, np.array([240.0, 246.0]), extra={"level": ([500, 850], {"units": "hPa"})}
    )
    pre = gridshard.load_preprocessor(SECOND / "computed.gridshard")
    batches = [(pre.inputs({"air": "new.nc"}), [3, 4])]
    for name in "computed", "computed-memmap":
        batch = whole(gridshard.open(SECOND / f"datasets/{name}"))
        batches.append((batch, batch["index"]))
    for batch, steps in batches:
        close(batch["x"][:, 0], zscore(x, x)[steps])
        close(batch["y"][:, 0], zscore(y, y)[steps])
        close(pre.denormalize("y", batch["y"])[:, 0], y[steps])


@pytest.mark.filterwarnings("error::gridshard.GridshardWarning")
def test_a_preprocessor_of_release_1_1_gives_the_numbers_that_its_model_was_trained_on():
    plain_numbers.write_files()
    folder = ROOT / "tests/released/plain-numbers"
    files = {name: source["files"] for name, source in plain_numbers.SOURCES.items()}
    files["square"] = {"files": "square.h5", "start": "2000-01-01"}
    found, served = (
        gridshard.load_preprocessor(folder / "model.gridshard").inputs(files),
        np.load(folder / "served.npz"),
    )
    assert found["time"].tolist() == served["time"].tolist() and len(served["time"]) == 3
    for name in (*files, "turned_mask"):
        close(found[name], served[name], 1e-6)


def test_a_dataset_of_release_1_1_still_saves_a_preprocessor_of_its_own_numbers():
    data = gridshard.open(SECOND / "datasets/nested")
    data.save_preprocessor("again.gridshard")
    write("new.nc", {"t": AIR}, extra={"level": ([500, 850], {"units": "hPa"})})
    coarse = by_area(np.cos(np.radians([75, 25, 25, 75])))
    close(
        gridshard.load_preprocessor("again.gridshard").inputs("new.nc", ["x"])["x"][:, 0],
        zscore(coarse, coarse),
    )


# The channels of format-3, in physical units. 675 hPa lies halfway between the two levels.
WEATHER = np.stack(
    [quantities.KELVIN.mean(1) - 273.15, quantities.RAIN, quantities.DIRECTION, quantities.SOIL], 1
)


def close_on_the_circle(found, expected):
    close((found - expected + 180) % 360 - 180, 0 * expected, 1e-3)


@pytest.mark.parametrize("format", ["", "-memmap"])
def test_stored_quantities_calendars_and_stations(format):
    data = gridshard.open(THIRD / f"datasets/weather{format}")
    batch = whole(data)
    steps = batch["index"]
    assert sorted(steps) == list(range(7)) and {date.calendar for date in data.dates(batch)} == {"noleap"}
    close_on_the_circle(data.denormalize("x", batch["x"])[:, 0], WEATHER[steps])
    after = data.advance(batch["x"], batch["y"][:, 0])
    close_on_the_circle(data.denormalize("x", after)[:, 0], WEATHER[steps + 1])
    stations = gridshard.open(THIRD / f"datasets/stations{format}")
    batch = whole(stations)
    found = stations.to_xarray("x", batch["x"], batch).snow
    close(found.sel(station=["007", "Brno"]).squeeze(), quantities.OBSERVED, 1e-4)


def test_a_stored_preprocessor_knows_its_quantities():
    quantities.write_files()
    pre = gridshard.load_preprocessor(THIRD / "weather.gridshard")
    batch, stored = pre.inputs("air_*.nc"), whole(gridshard.open(THIRD / "datasets/weather"))
    for name in "x", "y":
        close(batch[name][stored["index"]], stored[name], 1e-6)


@pytest.mark.parametrize("folder", [FIRST, SECOND])
def test_a_stored_coarse_feature_has_its_coarse_grid(folder):
    assert gridshard.open(folder / "datasets/superres").area_weights("data_LR").shape == (2, 3)


def test_a_dataset_of_release_1_0_says_what_it_lacks():
    data = gridshard.open(FIRST / "datasets/pairs")
    for attempt in lambda: data.statistics("patch1"), lambda: data.save_preprocessor("model.gridshard"):
        with refused("release 1.0", "Run the workflow again"):
            attempt()


@pytest.mark.parametrize("first, others", [(None, []), (5.0, []), (None, [7.0]), (5.0, [6.0, 7.0])])
def test_stored_keep_conditions_become_one_list(first, others):
    def rule(above):
        return above and {"field": "x", "channel": 0, "above": above, "fraction": 0.5}

    stored = json.loads((SECOND / "datasets/windows/manifest.json").read_text())
    stored["recipe"] |= {"keep": rule(first), "more_keep": list(map(rule, others))}
    assert [found.above for found in manifest_from(stored).recipe.keep] == [first] * bool(first) + others


def keys_in(part, path=""):
    if isinstance(part, dict):
        return {
            key for name, each in part.items() for key in {f"{path}/{name}", *keys_in(each, f"{path}/{name}")}
        }
    return keys_in(part[0], path) if isinstance(part, list) and part else set()


@pytest.mark.parametrize("name, keys", [("pairs", {"shards": 2}), ("pairs-memmap", {"format": "memmap"})])
def test_a_new_manifest_has_every_released_key(name, keys):
    write("air.nc", {"t": AIR}, extra={"level": ([500, 850], {"units": "hPa"})})
    build(
        {
            "sources": {"air": {"files": "air.nc"}},
            "datasets": {name: pairs(patch=[2, 4], per_step=1, source="air", **keys)},
        }
    )
    released, new = (
        keys_in(json.loads((root / f"datasets/{name}/manifest.json").read_text()))
        for root in (ROOT / "tests/released/format-1", Path("results"))
    )
    assert {
        key
        for key in released - new
        if "/versions/" not in key and "/stages/" not in key and not key.endswith("/air/missing")
    } == set()


def test_an_output_folder_of_release_1_1_is_rebuilt_and_its_other_datasets_stay_whole():
    shutil.copytree(SECOND, "results")
    write("air.nc", {"t": AIR}, extra={"level": ([500, 850], {"units": "hPa"})})
    before = {name: gridshard.open(f"results/datasets/{name}") for name in ("pairs", "pairs-memmap")}
    datasets = {
        name: data.manifest["provenance"]["config"]["datasets"][name] for name, data in before.items()
    }
    samples = {name: list(data) for name, data in before.items()}
    settings = {"sources": {"air": {"files": "air.nc"}}, "datasets": datasets}
    assert "`catalog` has changed" in command("run", "my.yaml", "-n", settings=settings).stdout
    done = command("run", "my.yaml")
    assert done.returncode == 0, done.stderr
    for name, earlier in samples.items():
        data = gridshard.open(f"results/datasets/{name}")
        assert data.manifest["format_version"] == 3
        for new, old in zip(data, earlier, strict=True):
            for feature, values in old.items():
                close(new[feature], values, 1e-3)
    assert main(["verify"]) == 0  # the other datasets, too, still have their blocks of the store


def test_a_newer_format_is_neither_read_nor_replaced():
    write("a.nc", {"a": HOLED[3:]})
    build(config(pairs()))
    path = Path("results/datasets/d/manifest.json")
    path.write_text(path.read_text().replace('"format_version": 3', '"format_version": 99'))
    for attempt in lambda: gridshard.open(path.parent), lambda: build(config(pairs(seed=1))):
        with refused("format 99", "Upgrade"):
            attempt()
