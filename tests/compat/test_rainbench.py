"""RainBench's `Dataset`. Each frame holds its own hour, plus a thousand times its channel."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, config, refused, same, windows, write

from gridshard.compat.rainbench import Dataset
from gridshard.compat.rainbench.plain import load_plain

H, START = 3600, 946684800.0  # 2000-01-01


def frames(step, channels):
    return np.float32(
        np.arange(0, 100, step)[:, None, None, None]
        + 1000 * np.arange(channels)[:, None, None]
        + np.zeros((2, 4))
    )


def save_store(name, values, step, variables):
    timed = values.ndim == 4
    values.tofile(f"{name}.mmap")
    period = (START, START + (len(values) - 1) * step * H) if timed else None
    shared = {
        "mmap_name": f"{name}.mmap",
        "type": "temp" if timed else "const",
        "levels": [0] if timed else None,
    }
    content = {
        "variables": {f"{name}/{key}": shared | each for key, each in variables.items()},
        "memmap": {
            f"{name}.mmap": {
                "dims": values.shape,
                "dtype": str(values.dtype),
                "daterange": period,
                "tfreq_s": step * H,
            }
        },
    }
    Path(f"{name}.dill").write_bytes(pickle.dumps(content))
    Path(f"{name}_info.json").write_text(json.dumps(content))


@pytest.fixture(autouse=True)
def stores(in_a_folder_of_its_own):
    levels = {"offset": 1, "levels": [300, 500], "index2pressure": {0: 300, 1: 500}}
    save_store(
        "era",
        frames(1, 4),
        1,
        {"t2m": {"offset": 0}, "t": levels, "tp": {"offset": 3, "first_ts": START + 7 * H}},
    )
    save_store("sat", frames(3, 1).astype("f2"), 3, {"clbt": {"offset": 0}})
    save_store("const", frames(1, 2)[5], 0, {"lsm": {"offset": 1}})


def opened(modes=None, partition=None, paths=("era.dill", "sat_info.json", "const.dill"), **keys):
    partition = partition or {"train": {"timerange": (START + 10 * H, START + 30 * H), "increment_s": 2 * H}}
    modes = modes or {"m": {"s": {"x": {"vbl": "era/t2m", "t": [0]}}}}
    return Dataset(list(paths), partition, "repeat" if "partitions" in partition else "range", modes, **keys)


def hours(values):
    return values[:, 0, 0, 0].tolist()


def mode(lead):
    inputs = {
        "t": {"vbl": "era/t", "t": np.array([-3, 0]) * H},
        "lsm": {"vbl": "const/lsm"},
        "__const__lead": {"val": lead},
    }
    inputs["sat"] = {"vbl": "sat/clbt", "t": [-3 * H, 0], "interpolate": "nearest_past"}
    return {
        "label": inputs,
        "target": {"tp": {"vbl": "era/tp", "t": np.array([lead - 1, lead]) * H, "agg_mode": "sum"}},
    }


def test_samples_by_mode():
    ds = opened({"lead_2": mode(2), "lead_12": mode(12)})
    assert [(each["__sample_modes__"], each["__sample_ts__"]) for (each,) in ds] == [
        (name, [START + hour * H])
        for name, end in [("lead_12", 18), ("lead_2", 28)]
        for hour in range(13, end + 1, 2)
    ]
    (sample,) = pickle.loads(pickle.dumps(ds))[np.int64(0)]
    same(sample["label"]["t"], frames(1, 4)[[10, 13], 1:3])
    same(sample["label"]["lsm"], np.full((1, 2, 4), 1005))
    assert (
        hours(sample["label"]["sat"]),
        hours(sample["target"]["tp"]),
        sample["label"]["__const__lead"],
    ) == ([9, 12], [6049], 12)
    np.testing.assert_array_equal(sample["target"]["tp__ts"], [START + 24 * H, START + 25 * H], strict=True)
    np.testing.assert_equal(ds[[1, -1]], [*ds[1], *ds[10]])
    np.testing.assert_equal(ds.get_sample_at("lead_12", START + 13 * H)["label"], sample["label"])
    assert len(pickle.dumps(ds)) < 3000
    ds.get_ts_only_mode = True
    assert set(ds[0][0]["target"]) == {"tp__ts"}


@pytest.mark.parametrize("legacy, expected", [(False, range(10, 31, 2)), (True, [*range(12, 31, 2), 10])])
def test_a_range_includes_its_end(legacy, expected):
    assert [hours(each["s"]["x"])[0] for (each,) in opened(legacy_order=legacy)] == list(expected)


@given(
    st.lists(st.integers(4, 20), min_size=2, max_size=3),
    st.integers(1, 3),
    st.integers(-2, 0),
    st.integers(0, 1),
)
def test_repeating_partitions_share_no_frame(lengths, increment, low, high):
    parts = [
        {"name": str(n), "len_s": each * H, "increment_s": increment * H} for n, each in enumerate(lengths)
    ]
    modes = {"m": {"s": {"x": {"vbl": "era/t2m", "t": [low * H, high * H]}}}}
    ds = opened(modes, {"timerange": (START, START + 99 * H), "partitions": parts}, partition_selected="0")
    for n, length in enumerate(lengths):
        starts = [cycle * sum(lengths) + sum(lengths[:n]) for cycle in range(99 // sum(lengths))]
        assert ds.get_partition_ts_segments(str(n)) == [
            (START + at * H, START + (at + length) * H) for at in starts
        ]
        ds.select_partition(str(n))
        firsts = [first for at in starts for first in range(at, at + length - high + low, increment)]
        assert [hours(each["s"]["x"]) for (each,) in ds] == [[first, first - low + high] for first in firsts]


@pytest.mark.parametrize(
    "how, expected",
    [
        ("nearest_past", [0, 0, 0, 3, 3, 3]),
        ("nearest_future", [0, 3, 3, 3, 6, 6]),
        ("NaN", [0, np.nan, np.nan, 3, np.nan, np.nan]),
    ],
)
def test_interpolation(how, expected):
    for times in (START, START + 6 * H, H), START + np.arange(6) * H:
        np.testing.assert_equal(hours(opened()[times, ["sat/clbt"], {"interpolate": how}]), expected)


def test_direct_indexing():
    ds, span = opened(), (START + 12 * H, START + 24 * H, 3 * H)
    found = ds[span, ["era/t:500hPa", "era/t:0", "sat/clbt"], None]
    assert [hours(each) for each in found.values()] == [
        [base + hour for hour in (12, 15, 18, 21)] for base in (2000, 1000, 0)
    ]
    assert ds["era/t"].shape == (100, 2, 2, 4) and ds.dataset["const/lsm"].shape == (1, 2, 4)
    assert ds.get_file_indices_from_ts_range(span[:2], "sat/clbt").tolist() == [4, 5, 6, 7]
    assert ds.get_file_indices_from_ts_range(span[:2], "era/t", 3 * H, expand=False) == slice(12, 22, 3)
    assert ds.dataset.dataset_config["variables"]["era/t"]["offset"] == 1


def test_offsets_from_a_function():
    entry = {
        "vbl": "era/t2m",
        "t": lambda time, index: [0, index[0] % 3 * 2 * H],
        "agg_mode": lambda x: x[1:] - x[:1],
    }
    with refused("__dummy__"):
        opened({"m": {"s": {"x": entry}}})[10]
    ds = opened({"m": {"s": {"x": entry, "room": {"vbl": "__dummy__", "t": [4 * H]}}}})
    assert [hours(each["s"]["x"])[0] for (each,) in ds] == [0, 2, 4] * 3


def test_a_gridshard_store():
    steps = np.delete(np.arange(100), [50, 51])
    pressures = {"level": ([30000, 50000], {"units": "Pa"})}
    write("a.nc", {"t": frames(1, 2)[steps]}, steps, extra=pressures)
    write("b.nc", {"lsm": frames(1, 1)[5, 0]})
    settings = config(windows({"x": {"source": "s"}, "c": {"source": "c"}}, format="memmap")) | {
        "block_size": "1KB"
    }
    settings["sources"]["c"] = {"files": "b.nc"}
    build(settings)
    ds = opened(
        {"m": {"s": {"x": {"vbl": "s/t_500hPa", "t": [-H, 0]}, "c": {"vbl": "c/lsm"}}}},
        paths=["results/datasets/d"],
    )
    assert hours(ds[0][0]["s"]["x"]) == [1010, 1011] and ds[0][0]["s"]["c"].tolist() == [[[5] * 4] * 2]
    same(ds["s/t"], frames(1, 2)[steps])
    across = ds[(START + 49 * H, START + 53 * H), ["s/t:300hPa"], {"interpolate": "nearest_past"}]
    np.testing.assert_equal(hours(across), [49, np.nan, np.nan, 52])
    write("a.nc", {"t": frames(1, 2)}, np.arange(100), calendar="noleap", extra=pressures)
    build(settings)
    with refused("Gregorian"):
        opened(paths=["results/datasets/d"])


@pytest.mark.parametrize(
    "index, words",
    [
        ("era/t2", ["'era/t2m'"]),
        ("era/t:-1", ["'-1'", "500hPa"]),
        (([START + 6 * H], ["era/tp"], None), ["2000-01-01T07", "2000-01-01T06"]),
        (([START + 100 * H], ["era/t"], None), ["2000-01-05T03"]),
        (([START], ["era/t"], {"interpolate": "nearest"}), ["nearest_"]),
    ],
)
def test_refused_reads(index, words):
    with refused(*words):
        opened()[index]


def test_refused_stores_and_modes():
    with refused("agg_mode", "median"):
        opened({"m": {"s": {"x": {"vbl": "era/t", "t": [0], "agg_mode": "median"}}}})
    with refused("does not fit"):
        opened({"m": mode(30)})
    os.truncate("era.mmap", 100)
    with refused("era.mmap", "100 bytes"):
        opened()[0]


def test_a_pickle_that_would_run_code_is_refused():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    Path("era.dill").write_bytes(pickle.dumps({"variables": Maker()}))
    with refused("era.dill", "mkdir"):
        opened()
    assert not Path("made").exists()


NUMBERS = st.integers(-(2**31), 2**31 - 1).flatmap(
    lambda n: st.sampled_from([n, n / 4, np.int64(n), np.float64(n)])
)


@given(
    st.recursive(
        NUMBERS | st.text() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    ),
    st.integers(2, 5),
)
def test_plain_data_comes_back(content, protocol):
    Path("plain").write_bytes(pickle.dumps(content, protocol))
    assert load_plain(Path("plain")) == content
