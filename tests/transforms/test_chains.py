"""Chains of transforms, and sources made from sources, in whole builds."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CACHE,
    build,
    close,
    command,
    config,
    manifest,
    moments,
    noise,
    refused,
    same,
    samples,
    windows,
    write,
)

import gridshard
from gridshard import limits
from gridshard.sources.files.reader import FileReader
from gridshard.transforms import computed

U, V, RAIN = noise(96, 6, 12), noise(96, 6, 12, seed=1), np.abs(noise(96, 6, 12, seed=2))
SPLITS = {"train": {"to": "2000-01-03"}, "eval": {"from": "2000-01-04"}}
SPEED, SIX_HOURS = {"derive": {"ws": "hypot(u, v)"}}, {"resample": {"step": "6h"}}


def hourly():
    for n, own in enumerate(np.split(np.delete(np.arange(96), 50), [17, 60])):
        write(f"a{n}.nc", {"u": U[own], "v": V[own], "tp": RAIN.cumsum(0)[own]}, own * 1.0)
    return "a?.nc"


def served(split="train", name="d"):
    return np.stack([each["x"][0] for each in samples(split, name)])


LINKS = [
    SPEED,
    {"deaccumulate": {"variables": "tp", "clip": True}},
    {"derive": {"u": "where(u > -2, u, nan)"}},
    {"resample": {"step": "3h", "variables": {"v": "point", "tp": "max"}, "label": "end"}},
    {"anomaly": {}},
    {"resample": {"step": "6h"}},
    {"coarsen": 2},
    {"regrid": {"resolution": 45}},
    {"forcings": ["tisr"]},
    {"rename": {"u": "east"}},
]


@settings(max_examples=12)
@given(st.sets(st.integers(0, len(LINKS) - 1), min_size=2), st.integers(10_000, 60_000), st.integers(1, 3))
def test_a_chain_is_the_same_under_any_blocking(chosen, block_size, threads):
    found, files = [], hourly()
    for keys, form in ({}, "tfrecord"), ({"block_size": f"{block_size}B"}, "memmap"):
        shutil.rmtree("results", ignore_errors=True)
        chain = [LINKS[n] for n in sorted(chosen)]
        build(config(windows(format=form), files, SPLITS, transforms=chain, missing="fill") | keys, threads)
        found.append([served("train"), served("eval")])
    for whole, in_blocks in zip(*found, strict=True):
        same(in_blocks, whole)


@pytest.mark.parametrize("form", ["tfrecord", "memmap"])
def test_statistics_are_of_trains_computed_values(form):
    chain = [SPEED, SIX_HOURS, {"select": "ws"}]
    build(config(windows(format=form, normalize={"method": "zscore"}), hourly(), SPLITS, transforms=chain))
    means = np.hypot(U, V).astype("f8").reshape(16, 6, 6, 12).mean(1)
    train = np.delete(means[:12], 8, 0)
    close([moments()["ws"][key] for key in ("mean", "std")], [train.mean(), train.std()], 1e-6)
    close(served("eval")[:, 0], (means[12:] - train.mean()) / train.std())


def test_no_step_reaches_over_a_split_and_the_manifest_counts_them_with_a_report():
    chain = [
        {"deaccumulate": {"variables": "tp"}},
        {"resample": {"step": "6h", "method": "sum", "label": "end"}},
    ]
    build(config(windows(), hourly(), SPLITS, variables=["tp"], transforms=chain))
    ends = {split: [(each["time"] - 946684800) // 3600 for each in samples(split)] for split in SPLITS}
    assert ends == {"train": [6, 12, 18, 24, 30, 36, 42, 48, 60, 66], "eval": [78, 84, 90]}
    close(served("eval")[:, 0], RAIN[73:91].reshape(3, 6, 6, 12).sum(1), 1e-4)
    assert [each["left_out"] for each in manifest()["sources"]["s"]["transforms"]] == [
        {"without the step before them": 2, "across two splits": 1},
        {
            "without the step at their end, which holds the amount of their last interval": 1,
            "with steps missing": 2,
        },
    ]
    assert "without the step before them" in Path("results/report.html").read_text()


def test_a_window_that_is_left_out_between_two_splits_is_no_gap_that_costs_samples():
    chain = [{"resample": {"step": "6h", "method": "sum", "label": "end"}}]
    pair = {"kind": "windows", "fields": {"x": {"offsets": [-1, 0, 1]}}}
    build(config(pair, hourly(), SPLITS, variables=["tp"], treat_as={"tp": "amount"}, transforms=chain))
    assert manifest()["splits"]["eval"]["lost_to_gaps"] == 0


@pytest.fixture
def decoded(monkeypatch):
    """The number of fields that were read from the user's files, by channel."""
    counts, read = {}, FileReader.read

    def counting(self, steps, members):
        if not any("results" in path for path in self._series.opened_paths()):
            for each in self._series.channels:
                counts[each.name] = counts.get(each.name, 0) + len(steps)
        return read(self, steps, members)

    monkeypatch.setattr(FileReader, "read", counting)
    return counts


def test_only_what_is_used_is_decoded_and_only_once(decoded):
    write("a.nc", {"u": U, "v": V, "tp": RAIN}, np.arange(96.0))
    chain = [SPEED, {"resample": {"step": "6h", "method": "point"}}, {"select": ["u", "ws"]}]
    build(config(windows(format="memmap", normalize={"method": "zscore"}), transforms=chain))
    # Each of the two catalogs looks at 16 small frames for markers, and the report maps u and ws.
    assert decoded == {"u": 16 + 32 + 2, "v": 16 + 32 + 1}


def test_large_steps_are_computed_a_group_of_channels_at_a_time(decoded, monkeypatch):
    write("a.nc", {"u": U, "tp": RAIN, "v": V, "t": U + V}, np.arange(96.0))
    chain = [SPEED, SIX_HOURS, {"forcings": "tisr"}, {"coarsen": 2}]
    whole = gridshard.open_source("a.nc", transforms=chain).values
    decoded.clear()
    monkeypatch.setattr(computed, "SLAB_BYTES", 100)
    with mock.patch.object(FileReader, "close", autospec=True, side_effect=FileReader.close) as closed:
        same(gridshard.open_source("a.nc", transforms=chain).values, whole)
    assert sorted(len(call.args[0]._series.channels) for call in closed.call_args_list) == [1, 1, 2]
    assert decoded == dict.fromkeys(["u", "v", "t", "tp"], 96)


def two_sources(factor=2, resolution=60):
    sources = {
        "s": {"files": hourly() if not Path("a0.nc").exists() else "a?.nc", "variables": ["u"]},
        "anomaly": {"source": "s", "transforms": ["anomaly", {"derive": {"u": f"u * {factor}"}}]},
        "coarse": {"source": "s", "transforms": [{"regrid": {"resolution": resolution}}]},
    }
    datasets = {name: windows({"x": {"source": name}}) for name in sources}
    return {"sources": sources, "splits": SPLITS, "datasets": datasets}


def test_a_changed_transform_rebuilds_what_depends_on_it_and_nothing_else():
    assert {"weights", "climatology"} < set(build(two_sources()))
    assert build(two_sources()) == []
    ran = build(two_sources(factor=3))
    assert ran.count("manifest") == 1 and not {"weights", "climatology"} & set(ran)
    close(served("eval", "anomaly")[:, 0], 3 * (U[72:] - np.delete(U[:72], 50, 0).mean(0)))
    ran = build(two_sources(factor=3, resolution=45))
    assert (ran.count("manifest"), ran.count("weights"), ran.count("climatology")) == (1, 1, 0)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_a_damaged_fit_gives_no_wrong_number(suffix):
    from gridshard.transforms.regrid.weights import load_weights

    build(whole := two_sources())
    before = served(name="anomaly"), served(name="coarse")
    for path in CACHE.glob(f"copies/*.{suffix}"):
        content = bytearray(path.read_bytes())
        content[200] ^= 1
        path.write_bytes(content)
    load_weights.cache_clear()
    with refused("damaged", "Run again"):
        build(whole | {"seed": 1})
    for _ in range(2):  # a climatology's parts are damaged too
        try:
            build(whole | {"seed": 1})
        except gridshard.GridshardError as error:
            assert "damaged" in str(error)
    same(served(name="anomaly"), before[0]), same(served(name="coarse"), before[1])


def test_a_join_has_the_common_steps_and_repeats_constants_and_single_members():
    members = {"number": ([0, 1], {"standard_name": "realization"})}
    write("model.nc", {"t": (model := noise(5, 2, 6, 12))}, extra=members)
    write("seen.nc", {"obs": U[:5]}, np.arange(2, 7) * 6.0), write("land.nc", {"lsm": V[:1]})
    sources = {
        "model": {"files": "model.nc"},
        "seen": {"files": "seen.nc", "missing": "fill"},
        "land": {"files": "land.nc", "constant": True},
        "s": {
            "source": ["land", "model", "seen"],
            "transforms": [{"derive": {"bias": "where(lsm > 0, t - obs, nan)"}}, {"select": "bias"}],
        },
    }
    build({"sources": sources, "datasets": {"d": windows({"x": {"source": "s"}})}})
    close(served().reshape(3, 2, 6, 12), np.where(V[0] > 0, model[2:] - U[:3, None], 0))


@pytest.mark.parametrize(
    "dataset, feature",
    [
        ({"kind": "pairs", "patch": [2, 2], "max_lag": 2}, "patch2"),
        ({"kind": "superres", "factor": 3}, "data_LR"),
        ({"kind": "columns", "inputs": ["ws", "lat"], "targets": ["u"]}, "X"),
    ],
    ids=["pairs", "superres", "columns"],
)
@pytest.mark.parametrize("form", ["tfrecord", "memmap"])
def test_every_kind_is_as_from_files_that_hold_the_result(dataset, feature, form):
    write("a.nc", {"u": U, "v": V}, np.arange(96.0))
    means = {
        name: each.reshape(16, 6, 6, 12).mean(1)
        for name, each in {"u": U, "v": V, "ws": np.hypot(U, V)}.items()
    }
    found = []
    for keys in {"files": str(write("b.nc", means))}, {"transforms": [SPEED, SIX_HOURS]}:
        build(config(dataset | {"format": form}, **keys))
        found.append([each[feature] for each in samples()])
    close(*found, 1e-4)


def test_an_ensemble_of_deaccumulated_forecasts():
    rain = np.abs(noise(2, 3, 2, 6, 12))
    extra = {
        "number": ([0, 1, 2], {"standard_name": "realization"}),
        "step": ([6, 12], {"units": "hours", "standard_name": "forecast_period"}),
    }
    write("a.nc", {"tp": rain.cumsum(2)}, extra=extra), write("seen.nc", {"tp": RAIN[:4]})
    dataset = {"kind": "ensemble", "source": "s", "truth": "seen", "normalize": {"method": "none"}}
    whole = config(dataset, transforms=[{"deaccumulate": {"variables": "tp"}}])
    whole["sources"]["seen"] = {"files": "seen.nc"}
    build(whole)
    assert len(samples()) == 6
    for each in samples():
        close(each["tp"], rain[each["index"], each["member"]])


def test_levels_keep_their_names_through_derive_rename_and_select():
    z, levels = noise(2, 2, 6, 12), {"level": ([500, 850], {"units": "hPa"})}
    write("a.nc", {"z": z, "sp": U[:2]}, extra=levels)
    chain = [
        {"derive": {"z": "z - sp", "dz": "z_500 - z_850"}},
        {"rename": {"z": "h"}},
        {"select": ["dz", "h"]},
    ]
    found = gridshard.open_source("a.nc", variables=["z", "sp"], transforms=chain)
    assert found.channel.values.tolist() == ["dz", "h_500", "h_850"]
    close(found[:, 0], np.concatenate([z[:, :1] - z[:, 1:], z - U[:2, None]], 1))


@pytest.mark.parametrize(
    "sources, words",
    [
        ({"s": {"source": "b"}, "b": {"source": "s"}}, ["need each other"]),
        (
            {"s": {"source": "b"}, "b": {"source": "c"}, "c": {"source": "s"}},
            ["'s' needs 'b'", "'b' needs 'c'", "'c' needs 's'"],
        ),
        ({"s": {"source": "era"}, "era5": {"files": "a.nc"}}, ["'era'", "era5"]),
        ({"s": {"source": "b", "levels": [500]}, "b": {"files": "a.nc"}}, ["`levels`", "`source`"]),
        ({"s": {"source": ["b", "c"]}, "b": {"files": "a.nc"}, "c": {"files": "a.nc"}}, ["'u'", "rename"]),
        ({"s": {"files": "a.nc", "transforms": [{"derrive": {"a": "u"}}]}}, ["derrive", "derive"]),
        ({"s": {"files": "a.nc", "transforms": [SPEED | SIX_HOURS]}}, ["one key", "`-`"]),
        ({"s": {"files": "a.nc", "transforms": [{"forcings": ["tsir"]}]}}, ["tsir", "tisr"]),
        ({"s": {"files": "a.nc", "transforms": [{"rename": {"u": "v"}}]}}, ["two variables"]),
        ({"s": {"files": "a.nc", "transforms": [{"coarsen": 1}] * (limits.CHAIN_LENGTH + 1)}}, ["in a row"]),
    ],
    ids=range(10),
)
def test_mistakes_are_caught_before_any_job(sources, words):
    write("a.nc", {"u": U, "v": V})
    with refused(*words):
        build({"sources": sources, "datasets": {"d": windows({"x": {"source": "s"}})}})
    assert not list(CACHE.glob("*/*/spec"))


def test_joining_a_dated_invariant_names_constant():
    write("a.nc", {"a": noise(4, 3, 4)}), write("b.nc", {"b": noise(1, 3, 4)}, units="days since 1950-01-01")
    sources = {"a": {"files": "a.nc"}, "b": {"files": "b.nc"}, "s": {"source": ["a", "b"]}}
    with refused("`constant: true`"):
        build({"sources": sources, "datasets": {"d": windows(source="s")}})


def test_through_snakemake_with_a_dry_run_that_shows_the_chain():
    chain = [SPEED, SIX_HOURS, {"regrid": {"resolution": 60}}, "anomaly"]
    whole = config(
        windows(format="memmap", normalize={"method": "zscore"}), hourly(), SPLITS, transforms=chain
    )
    dry = command("run", "my.yaml", "--dry-run", settings=whole)
    said = dry.stdout + dry.stderr
    assert [
        word for word in ("hypot(u, v)", "1 with steps missing", "weights", "climatology") if word not in said
    ] == []
    assert command("run", "my.yaml").returncode == 0
    found = served("eval")
    assert command("clean", "my.yaml").returncode == command("verify", "my.yaml").returncode == 0
    shutil.rmtree("results")
    build(whole)
    same(found, served("eval"))


def test_open_source_takes_a_config_that_has_only_sources():
    write("a.nc", {"a": (values := noise(4, 2, 3))})
    Path("my.yaml").write_text("sources: {s: {files: a.nc}}")
    same(gridshard.open_source(source="s", config="my.yaml")[:, 0, 0], values)
    with refused("nothing to build"):
        build(Path("my.yaml"))
