import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    as_tensorflow_reads,
    build,
    close,
    config,
    log1p,
    manifest,
    noise,
    pairs,
    patch_of,
    refused,
    same,
    samples,
    warned,
    windows,
    with_bounds,
    write,
    zscore,
)

import gridshard
from gridshard.grids.blocks import average_pool

RAW = noise(24, 2, 10, 20) * np.float32([[[1]], [[50]]])
LEAD = {"standard_name": "forecast_period", "units": "days"}


@pytest.fixture(autouse=True)
def source(in_a_folder_of_its_own):
    write("a.nc", {"a": RAW[:, 0], "b": RAW[:, 1]}, lat=np.linspace(81, -81, 10))


@pytest.fixture(params=["tfrecord", "memmap"])
def format(request):
    return request.param


@pytest.mark.parametrize("compression, codec", [("zlib", "ZLIB"), ("gzip", "GZIP"), ("none", "")])
def test_pairs_as_tensorflow_reads_them(compression, codec):
    dataset = pairs(per_step=20, latitude=[-30, 10], longitude=[-40, 20], compression=compression, shards=2)
    build(config(dataset, splits={"train": 0.75, "eval": 0.25}))
    expected = log1p(RAW[18:], RAW[:18])
    records = as_tensorflow_reads(Path("results/datasets/d").glob("eval.*"), codec)
    assert len(records) == manifest()["splits"]["eval"]["samples"] == 80
    for record, ours in zip(records, samples("eval"), strict=True):
        r = {key: value for key, (value,) in record.items()}
        assert set(r) == set(manifest()["features"]) and (
            r["T_max"],
            r["H"],
            r["W"],
            r["C"],
            r["member"],
        ) == (2, 4, 6, 2, 0)
        assert r["time"] == 946684800 + 21600 * (18 + r["index"])
        for name, step in ("patch1", r["index"]), ("patch2", r["index"] + r["label"]):
            close(
                np.frombuffer(r[name], "<f4").reshape(4, 6, 2),
                patch_of(expected[step], r, 4, 6).transpose(1, 2, 0),
            )
            assert ours[name].tobytes() == r[name]
        corners = [r["row"] * 18, r["col"] * 18, (r["row"] + 4) * 18, (r["col"] + 6) * 18]
        close([r["lat_start"], r["long_start"], r["lat_end"], r["long_end"]], corners)
    assert {each["row"][0] + 2 for each in records} == {4, 5, 6}
    assert {(each["col"][0] + 3) % 20 for each in records} == {18, 19, 0, 1}


@given(st.integers(1, 13), st.integers(1, 13), st.integers(1, 6))
def test_pooling_is_tensorflows(height, width, factor):
    import tensorflow as tf

    values = noise(2, height, width)
    expected = tf.nn.avg_pool2d(values.transpose(1, 2, 0)[None], factor, factor, "SAME").numpy()[0]
    close(average_pool(values, factor).transpose(1, 2, 0), expected)


def test_superres_pools_the_normalized_patch(format):
    build(config({"kind": "superres", "patch": [6, 8], "factor": 2, "format": format}))
    assert len(samples()) == 24
    for each in samples():
        fine = patch_of(log1p(RAW, RAW)[each["index"]], each, 6, 8).transpose(1, 2, 0)
        close(each["data_HR"], fine)
        close(each["data_LR"], fine.reshape(3, 2, 4, 2, 2).mean((1, 3)))
        assert [each[key] for key in ("h_HR", "w_HR", "h_LR", "w_LR", "c")] == [6, 8, 3, 4, 2]


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_reduce_acts_in_physical_units(format, reduce):
    field = {"offsets": [1, 2, 3], "reduce": reduce, "channels": ["b"]}
    fields = {"raw": field, "scaled": field | {"normalize": {"method": "zscore"}}}
    build(config(windows(fields, every="12h", format=format)))
    data = gridshard.open("results/datasets/d")
    assert [each["index"] for each in data] == list(range(0, 21, 2))
    for each in data:
        expected = getattr(np, reduce)(RAW[each["index"] + 1 :][:3, 1:].astype("f8"), 0, keepdims=True)
        same(each["raw"], expected)
        close(each["scaled"], zscore(expected / (3 if reduce == "sum" else 1), RAW[:, 1:]))
        close(data.denormalize("scaled", each["scaled"]), expected, 1e-4)


def test_an_infinity_does_not_hide_in_a_minimum():
    write("a.nc", {"a": np.float32([1, np.inf]).reshape(2, 1, 1)})
    build(config(windows({"x": {"offsets": [0, 1], "reduce": "min"}}), missing="fill"))
    assert (samples()[0]["x"].item(), samples()[0]["x_mask"].item()) == (0, 0)


def two_sources(dataset, **other):
    return {"sources": {"s": {"files": "a.nc"}, "t": {"files": "b.nc", **other}}, "datasets": {"d": dataset}}


@pytest.mark.parametrize("dated", [False, True])
def test_a_constant_and_a_source_without_members_join_an_ensemble(format, dated):
    members, land = noise(4, 3, 6, 12), noise(6, 12, seed=1)
    write("a.nc", {"a": members}, extra={"member": (np.arange(3), {})})
    write("b.nc", {"land": land[None] if dated else land}, [-999.0])
    write("c.nc", {"c": members[:, 0] * 2})
    fields = {
        "x": {"source": "s", "offsets": [0, 1]},
        "land": {"source": "t", "normalize": {"method": "zscore"}},
        "c": {"source": "u"},
    }
    settings = two_sources(windows(fields, patch=[2, 5], per_step=2, format=format), constant=dated)
    settings["sources"]["u"] = {"files": "c.nc"}
    build(settings)
    assert [(each["index"], each["member"]) for each in samples()] == [
        (t, m) for t in range(3) for m in range(3) for _ in "12"
    ]
    for each in samples():
        same(each["x"][:, 0], patch_of(members[each["index"] :][:2, each["member"]], each, 2, 5))
        same(each["c"][0, 0], patch_of(members[each["index"], 0] * 2, each, 2, 5))
        close(each["land"][0, 0], patch_of((land - land.mean()) / land.std(), each, 2, 5))


@pytest.mark.parametrize("periodic, cols", [(True, [0, 6, 12, 18]), (False, [0, 6, 12])])
def test_tiles_cover_the_grid(periodic, cols):
    build(config(windows(patch=[4, 8], stride=[4, 6]), periodic=periodic))
    assert [(each["row"], each["col"]) for each in samples() if each["index"] == 5] == [
        (r, c) for r in (0, 4, 6) for c in cols
    ]


def test_keep_selects_by_physical_values_and_is_counted(format):
    keep = {"channel": "b", "above": 20, "fraction": 0.4}
    build(
        config(windows(patch=[5, 5], stride=[5, 5], keep=keep, normalize={"method": "log1p"}, format=format))
    )
    wet = (RAW[:, 1] > 20).reshape(24, 2, 5, 4, 5).sum((2, 4)) >= 10
    assert [[each["index"], each["row"] // 5, each["col"] // 5] for each in samples()] == np.argwhere(
        wet
    ).tolist()
    assert manifest()["splits"]["train"]["dropped"] == {"keep": (~wet).sum()}


def test_overlapping_windows_cost_no_more_in_a_memmap():
    dataset = windows({"x": {"offsets": list(range(8))}})
    with warned(r"\d times the size.*memmap"):
        build(config(dataset))
    settings = config(dataset | {"format": "memmap"})
    settings["datasets"]["other"] = pairs(format="memmap")
    build(settings)
    (block,) = Path("results/sources/s/store").glob("?" * 20 + ".npy")
    same(np.load(block)[:, 0], RAW)
    assert not list(Path("results/datasets").rglob("*.tfrecords"))


@pytest.mark.parametrize(
    "dataset, words",
    [
        (pairs(patch=[100, 8]), ["100 x 8", "10 x 20"]),
        (pairs(max_lag=24), ["25 steps", "has 24"]),
        (pairs(latitude=[70, 90]), ["latitude [70.0, 90.0]", "81"]),
        (windows({"x": {"offsets": ["4h"]}}), ["4h", "6h", "align"]),
        (windows({"x": {"offsets": ["-3d", "4d"]}}), ["-3d to 4d", "24 steps of 6h"]),
        (windows({"x": {"channels": ["bb"]}}), ["'bb'", "'b'"]),
        (windows({"time": {}}), ["'time'", "another name"]),
        (windows(keep={"above": 1, "fraction": 0.5}), ["`channel`", "a, b"]),
        (
            windows(keep={"channel": "a", "above": 99, "fraction": 0.5}),
            ["no sample is left", "24", "0.5", "99"],
        ),
        (windows(normalize={"variables": {"c": {"method": "none"}}}), ["'c'", "a, b"]),
        ({"kind": "columns", "inputs": ["lat", "c"], "targets": ["a"]}, ["'c'"]),
    ],
)
def test_a_dataset_that_does_not_fit_its_source(dataset, words):
    with refused("'d'", *words):
        build(config(dataset))
    assert not Path("results/datasets/d").exists()


@pytest.mark.parametrize(
    "other, keys, splits, words",
    [
        (
            {"units": "hours since 2010-01-01"},
            {},
            None,
            ["2000-01-06 18:00", "2010-01-01", "no time in common"],
        ),
        ({"calendar": "noleap"}, {}, None, ["standard", "noleap"]),
        ({"time": np.arange(12, 36) * 6}, {}, {"train": 0.5, "eval": 0.5}, ["different times", "2000-01-04"]),
        ({"lat": np.linspace(-45, 45, 10)}, {"patch": [2, 2]}, None, ["one grid", "regrid: {to: s}"]),
        ({"time": np.arange(24) * 6 + 1}, {}, None, ["never line up"]),
    ],
)
def test_sources_that_do_not_fit_each_other(other, keys, splits, words):
    write("b.nc", {"c": RAW[:, 0]}, **other)
    with refused(*words):
        build(two_sources(windows({"x": {"source": "s"}, "y": {"source": "t"}}, **keys)) | {"splits": splits})


def test_columns(format):
    t, q, ps = noise(5, 3, 4, 8), noise(5, 3, 4, 8, seed=1), 1e5 + 90 * noise(5, 4, 8)
    write("a.nc", {"T": t, "PS": ps}, extra={"lev": ([1, 2, 3], {})})
    write("b.nc", {"Q": q[:, ::-1]}, extra={"lev": ([3, 2, 1], {})})
    dataset = {
        "kind": "columns",
        "inputs": ["lon", "T", "PS", "lat", "Q"],
        "targets": ["Q"],
        "shuffle": False,
        "format": format,
    }
    build(
        config(
            dataset | {"normalize": {"method": "zscore", "variables": {"lon": {"method": "none"}}}},
            "*.nc",
            scale={"Q": 4},
        )
    )
    data, lat = gridshard.open("results/datasets/d", records=True), np.linspace(75, -75, 4)[:, None]
    found = np.stack([each["X"] for each in data])
    physical = np.stack(np.broadcast_arrays(np.arange(8) * 45, t, ps[:, None], lat, 4 * q), 1)
    scaled = [
        np.arange(8) * 45,
        zscore(t, t),
        zscore(ps[:, None], ps[:, None]),
        lat / lat.std(),
        zscore(q, q),
    ]
    close(found, np.stack(np.broadcast_arrays(*scaled), 1))
    close(data.denormalize("X", found), physical)
    same(data[2]["Y"], found[2, 4:])
    assert data.channels("X")[2:7] == ["lon", "T_1", "T_2", "T_3", "PS"]


@pytest.fixture
def forecasts():
    """Weekly starts with leads of 1 to 3 days: three hindcasts of 2 members, then two forecasts of 4."""
    values, days = 280 + noise(5, 4, 3, 4, 8), 283 + noise(40, 4, 8, seed=1)
    for name, starts, members in ("a_old.nc", [0, 1, 2], 2), ("a_new.nc", [3, 4], 4):
        extra = {"realization": (np.arange(members), {}), "lead": ([1, 2, 3], LEAD)}
        write(name, {"t2m": values[starts, :members]}, np.multiply(starts, 168), extra=extra)
    by_lead = np.stack([days[7 * start :][:5][::-1] for start in range(5)])
    write(
        "leads.nc",
        {"temp": by_lead},
        np.arange(5) * 168,
        extra={"lead": ([96, 72, 48, 24, 0], LEAD | {"units": "hours"})},
    )
    write("days.nc", {"temp": days}, np.arange(40) * 24)
    return values, days


def ensemble(truth, splits=None, **keys):
    return {
        "sources": {"f": {"files": "a_*.nc"}, "o": {"files": truth}},
        "splits": splits or {"train": {"to": "2000-01-20"}, "test": {"from": "2000-01-21"}},
        "datasets": {"d": {"kind": "ensemble", "source": "f", "truth": "o", **keys}},
    }


@pytest.mark.parametrize("truth", ["leads.nc", "days.nc"])
@pytest.mark.parametrize("members", ["each", "all"])
def test_forecasts_meet_their_truth(forecasts, format, truth, members):
    values, days = forecasts
    build(ensemble(truth, members=members, normalize={"method": "zscore"}, format=format))
    train = values[:3, :2].reshape(6, 3, 4, 8)
    for split, first, starts, count in ("train", 0, 3, 2), ("test", 3, 2, 4):
        found = samples(split)
        places = [(t, m) for t in range(starts) for m in range(count if members == "each" else 1)]
        assert sorted((each["index"], each["member"]) for each in found) == places
        for each in found:
            start = first + each["index"]
            expected = zscore(values[start, :count], train)
            close(each["t2m"], expected[each["member"]] if members == "each" else expected)
            close(each["obs"], zscore(days[None, 7 * start + 1 :][:, :3], train)[0])
            close(
                gridshard.open("results/datasets/d", split).denormalize("obs", each["obs"]),
                days[7 * start + 1 :][:3],
            )


def test_truth_at_the_valid_time_never_comes_from_another_split(forecasts):
    build(ensemble("days.nc", {"train": {"to": "2000-01-16"}, "test": {"from": "2000-01-17"}}))
    assert {each["index"] for each in samples()} == {0, 1}
    assert (manifest()["splits"]["train"]["steps"], manifest()["splits"]["train"]["anchors"]) == (3, 2)


@pytest.mark.parametrize("has_bounds", [False, True])
def test_the_truth_covers_the_same_day_as_the_forecast(has_bounds):
    attrs = {"tp": {"units": "mm", "cell_methods": "time: sum"}}
    rain, hours = np.abs(noise(32, 4, 8)), np.arange(1, 33) * 6.0
    days = rain.reshape(8, 4, 4, 8).sum(1)
    with_bounds(write("rain.nc", {"tp": rain}, hours, attrs=attrs), np.c_[hours - 6, hours])
    leads = {"lead": ([24.0, 48.0], {"units": "hours", "standard_name": "forecast_period"})}
    write("f.nc", {"tp": np.stack([days[:6], days[1:7]], 1)}, np.arange(6) * 24.0, attrs=attrs, extra=leads)
    if has_bounds:
        with_bounds("f.nc", [[0, 24], [24, 48]], "lead")

    def settings(label):
        daily = {"resample": {"step": "1d", "method": "sum", "label": label}}
        dataset = {"kind": "ensemble", "source": "s", "truth": "o", "normalize": {"method": "none"}}
        made = config(dataset, "f.nc", treat_as={} if has_bounds else {"tp": {"amount": "1d"}})
        made["sources"]["o"] = {"files": "rain.nc", "transforms": [daily]}
        return made

    with refused("1d up to its time", "1d from its time", "label: end"):
        build(settings("start"))
    build(settings("end"))
    assert len(samples()) == 6
    for sample in samples():
        close(sample["obs"], days[sample["index"] :][:2])


def test_ensembles_that_are_refused(forecasts):
    with refused("2, 4 members"):
        build(ensemble("days.nc", {"train": 1}, members="all"))
    settings = ensemble("leads.nc")
    settings["sources"]["o"]["leads"] = ["1d", "3d"]
    with refused("lacks", "lead 2d", "1d, 3d"):
        build(settings)
    write("days.nc", {"temp": forecasts[1]}, np.arange(40) * 24 + 12)
    with refused("valid time", "1d, 2d, 3d"):
        build(ensemble("days.nc"))


def test_a_finished_dataset_moves_pickles_and_loads_little(format):
    build(config(pairs(format=format)))
    expected = samples()[-1]["patch2"]
    Path("results").rename("moved")
    Path("a.nc").unlink()
    data = gridshard.open("moved/datasets/d")
    same(data[-1]["patch2"], expected)
    same(pickle.loads(pickle.dumps(data))[len(data) - 1]["patch2"], expected)
    assert data.channels("patch1") == ["a", "b"] and data.coords("patch1")["latitude"][1] == 63
    script = "import sys, gridshard; gridshard.open('moved/datasets/d')[0]; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "numpy" in loaded and not loaded & {"xarray", "netCDF4", "h5py", "dask", "tensorflow", "torch"}


def test_a_damaged_shard_is_named():
    build(config(pairs(shards=1, compression="none")))
    (path,) = Path("results/datasets/d").glob("*.tfrecords")
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    for damaged in content, content[:-1]:
        path.write_bytes(damaged)
        with refused(path.name, "damaged"):
            samples()
