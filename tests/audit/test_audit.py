"""The audit finds what was planted in synthetic weather, and nothing in sound archives."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from support import (
    build,
    close,
    command,
    config,
    frames,
    loaded,
    moments,
    noise,
    refused,
    same,
    warned,
    windows,
    without_kernels,
    write,
)

import gridshard
from gridshard.audit.findings import find_damage
from gridshard.audit.table import TraceTable
from gridshard.cli import main
from gridshard.config.source import Source
from gridshard.runner.summary import summary
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.stats.measure import measure
from gridshard.stats.sketch import SketchOptions

pytestmark = pytest.mark.filterwarnings("ignore:source 's'. (blank|repeated|outlier|flipped|jump)")
ZSCORE = windows(normalize={"method": "zscore"})


def drifting(seed, shape, memory=3, reach=2):
    """Noise that is smooth in time and space, with a std of 1."""
    values = gaussian_filter(
        np.random.default_rng(seed).normal(size=shape), (memory, reach, reach), mode="wrap"
    )
    return values / values.std()


def temperature(seed=0, steps=60, shape=(24, 48)):
    latitude, longitude = np.radians(np.linspace(75, -75, shape[0]))[:, None], np.linspace(0, 6.28, shape[1])
    land = 12 * drifting(seed + 1, (1, *shape), 0)
    day = np.cos(np.arange(steps)[:, None, None] * np.pi / 2 + longitude)
    return np.float32(250 + 45 * np.cos(latitude) + land + 2 * day + 3 * drifting(seed, (steps, *shape)))


def series_of(values, per_file=None, hours=6, **options):
    for path in Path().glob("*.nc"):
        path.unlink()
    for first in range(0, len(values), per_file or len(values)):
        own = np.float32(values[first : first + (per_file or len(values))])
        write(f"{first:05}.nc", {"a": own}, hours * np.arange(first, first + len(own), 1.0), **options)
    source = Source(files=["*.nc"])
    return merge_headers(scan_source(source), source)


def audited(values, per_file=None, **options):
    series = series_of(values, per_file, **options)
    table = TraceTable(series, Path())
    table.add(np.arange(len(series)), measure(series, 0, SketchOptions(sketches=False), 1).traces)
    return [(damage.kind, step) for damage in find_damage(series, table) for step in damage.steps.tolist()]


def plant(values, fault, steps):
    own = values[steps]
    if fault == "spike":
        own[:, 5, 7:9] = 9999
    elif fault == "pit":
        own[:, 20, 3] = -999
    else:
        own[:] = {
            "zeros": 0,
            "nothing": np.nan,
            "copy": values[steps.start - 1],
            "celsius": own - 273.15,
            "upside down": own[:, ::-1],
            "rolled": np.roll(own, 24, -1),
        }[fault]
    return values


FAULTS = {
    "zeros": "blank",
    "nothing": "blank",
    "copy": "repeated",
    "upside down": "flipped",
    "rolled": "flipped",
}
FAULTS |= dict.fromkeys(["spike", "pit", "celsius"], "outlier")


@settings(max_examples=150)
@given(
    st.sampled_from(list(FAULTS)), st.integers(0, 99), st.integers(1, 59), st.integers(1, 6), st.booleans()
)
def test_planted_damage_is_found_and_nothing_else(fault, seed, first, length, has_land):
    steps, values = slice(first, min(first + length, 60)), temperature(seed)
    if fault == "celsius" and steps.stop == 60:
        steps = slice(59, 60)
    values[:, 8:14, 10:25] = np.nan if has_land else values[:, 8:14, 10:25]
    assert audited(plant(values, fault, steps)) == [
        (FAULTS[fault], n) for n in range(steps.start, steps.stop)
    ]


@given(
    st.integers(0, 99),
    st.sampled_from([(1, -273.15), (100, 0), (1 / 9.81, 0), (1.94, 0)]),
    st.integers(0, 4),
    st.sampled_from([4, 12]),
)
def test_a_file_in_other_units_is_a_jump_at_each_of_its_ends(seed, change, file, per_file):
    values = temperature(seed, 5 * per_file)
    own = slice(file * per_file, (file + 1) * per_file)
    values[own] = values[own] * change[0] + change[1]
    assert audited(values, per_file) == [("jump", n) for n in (own.start, own.stop) if 0 < n < len(values)]


def rain(seed, shape, dryness=1.0, memory=2):
    storms = drifting(seed, shape, memory) + 1.5 * drifting(seed + 1, (shape[0], 1, 1), 2 * memory, 0)
    return np.expm1((storms - dryness).clip(0))


def sunshine(seed, shape, hours, latitude):
    time = hours * np.arange(shape[0])[:, None, None]
    tilt, north = (
        -0.41 * np.cos(time * 2 * np.pi / 8766),
        np.radians(latitude + np.linspace(1, 0, shape[1]))[:, None],
    )
    angle = time * np.pi / 12 + np.linspace(0, 0.03, shape[2])
    height = np.sin(north) * np.sin(tilt) - np.cos(north) * np.cos(tilt) * np.cos(angle)
    return 1000 * height.clip(0) * (0.7 + 0.2 * np.tanh(drifting(seed, shape)))


def seasons(shape, period):
    return np.cos(np.arange(shape[0]) * 2 * np.pi / period)[:, None, None] + np.zeros(shape)


def snow(seed, shape):
    depth, fall, warmth = np.zeros(shape), rain(seed, shape, 2), seasons(shape, 120)
    for n in range(1, len(depth)):
        depth[n] = (depth[n - 1] + fall[n] * (warmth[n] < 0) - warmth[n].clip(0)).clip(0)
    return depth


SMALL, TINY = (240, 7, 10), (240, 2, 2)
SOUND = {
    "showers": lambda seed: rain(seed, SMALL),
    "rain in a desert": lambda seed: rain(seed, SMALL, 3.5, 0),
    "packed rain": lambda seed: (rain(seed, SMALL, 2) * 10).round() / 10,
    "rain at four cells": lambda seed: rain(seed, TINY, 2, 0),
    "hourly sunshine": lambda seed: sunshine(seed, SMALL, 1, 50),
    "twelve-hourly sunshine": lambda seed: sunshine(seed, SMALL, 12, 0),
    "polar night": lambda seed: sunshine(seed, SMALL, 36, 80),
    "a running total": lambda seed: rain(seed, SMALL, -1).cumsum(0),
    "daily totals": lambda seed: (
        (sunshine(seed, SMALL, 1, 40)).reshape(-1, 24, 7, 10).cumsum(1).reshape(SMALL)
    ),
    "thermal totals from 0": lambda seed: np.r_[
        np.zeros((1, 7, 10)), (300 + 20 * drifting(seed, SMALL)).cumsum(0)
    ],
    "snow": lambda seed: snow(seed, SMALL),
    "sea ice": lambda seed: (0.5 + seasons(SMALL, 100) + 0.2 * drifting(seed, SMALL)).clip(0, 1),
    "a sea that thaws": lambda seed: (
        (0.6 + seasons(SMALL, 240) + 0.1 * drifting(seed, (1, 7, 10))).clip(0, 1)
        * np.linspace(0, 1, 10)
        * (0.9 + 0.02 * drifting(seed + 1, SMALL))
    ),
    "snow that falls once and stays": lambda seed: (
        (np.arange(240) > 9 + seed)[:, None, None]
        * (0.3 + drifting(seed, (1, 7, 10)) + 0.02 * drifting(seed, SMALL)).clip(0)
    ),
    "a rare dry day": lambda seed: rain(seed, SMALL, -2, 0),
    "cloud cover": lambda seed: (0.5 + drifting(seed, SMALL, 1, 6)).clip(0, 1),
    "strong seasons": lambda seed: (
        260 + 25 * seasons(SMALL, 12) * np.linspace(1, -1, 7)[:, None] + drifting(seed, SMALL, 0)
    ),
    "whole degrees at four cells": lambda seed: (5 * drifting(seed, TINY, 3, 1)).round(),
    "a sea that is renewed daily": lambda seed: temperature(seed, 10, (7, 10)).repeat(24, 0),
    "wind": lambda seed: 8 * drifting(seed, SMALL, 1, 8),
    "aerosol": lambda seed: np.exp(1.5 * drifting(seed, SMALL, 0, 4)),
    "cloud tops": lambda seed: np.where(
        drifting(seed, SMALL, 2, 6) > 0.5, 5000 + 900 * drifting(seed + 1, SMALL), np.nan
    ),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("per_file", [None, 24])
def test_sound_archives_raise_no_alarm(name, per_file):
    assert [audited(SOUND[name](seed), per_file) for seed in range(4)] == [[]] * 4


@pytest.mark.parametrize("name", ["showers", "hourly sunshine", "a running total", "sea ice", "wind"])
def test_a_marker_is_found_in_any_kind_of_field(name):
    values = SOUND[name](0)
    values[100, 2, 3] = -9999
    assert audited(values) == [("outlier", 100)]


def global_ice(seed, steps=120, year=365):
    latitude = np.linspace(85, -85, 24)[:, None]
    edge = 64 - 7 * seasons((steps, 24, 48), year) * np.sign(latitude) + 2 * drifting(seed, (steps, 24, 48))
    return ((np.abs(latitude) - edge) / 8).clip(0, 1)


NEVER_GONE = {
    "daily global ice": global_ice,
    "monthly global ice": lambda seed: global_ice(seed, year=12),
    "daily Arctic ice": lambda seed: global_ice(seed, year=200)[:, :6],
    "global rain": lambda seed: (drifting(seed, (120, 48, 96), 0, 1) - 0.5).clip(0),
    "the share of open water": lambda seed: 1 - global_ice(seed),
}


@pytest.mark.parametrize("name", NEVER_GONE)
def test_zeros_are_damage_in_a_field_that_never_comes_near_them(name):
    for seed, steps in enumerate([[], [0], [119], [50], [50, 52], range(30, 45)]):
        values = NEVER_GONE[name](seed)
        values[list(steps)] = 0
        assert audited(values) == [("blank", step) for step in steps]


def test_two_summers_without_ice_in_monthly_means_are_sound():
    months = np.tile([0.6, 0.7, 0.8, 0.8, 0.8, 0.75, 0.65, 0, 0, 0, 0, 0], 2)[:, None, None]
    assert audited(months * (drifting(0, (1, 7, 10)) + 0.01 * drifting(1, (24, 7, 10))).clip(0)) == []


def test_a_sea_may_thaw_in_summer_but_not_for_a_day_in_winter():
    values = SOUND["a sea that thaws"](0)
    assert not values[110:130].any() and values[200:].any((1, 2)).all()
    values[225] = 0
    assert audited(values) == [("blank", 225)]


def test_traces_are_each_frames_own_numbers_with_and_without_the_kernels():
    values = temperature(steps=9)
    values[3, :5], values[5] = np.nan, np.nan
    series, flat = series_of(values), xarray.DataArray(values.astype("f8")).stack(cell=("dim_1", "dim_2"))
    found = [measure(series, 0, SketchOptions(), 1).traces[:, 0, 0]]
    with without_kernels():
        found.append(measure(series, 0, SketchOptions(), 1).traces[:, 0, 0])
    for traces in found:
        for name, method in {
            "count": "count",
            "mean": "mean",
            "std": "std",
            "low": "min",
            "high": "max",
        }.items():
            close(traces[name], getattr(flat, method)("cell").values, 1e-6)
        close(traces["change"][1:], np.sqrt((flat.diff("dim_0") ** 2).mean("cell")).values)


def findings(source="s"):
    return json.loads(Path(f"results/sources/{source}/audit.json").read_text())["findings"]


def where(source="s"):
    return [(found["kind"], found["channel"], found["time"], found["file"]) for found in findings(source)]


def test_findings_do_not_depend_on_blocks_or_threads_and_their_advice_works():
    values = plant(plant(temperature(), "copy", slice(20, 21)), "upside down", slice(32, 45))
    write("a.nc", {"a": values, "b": temperature(1)})
    found = []
    for size, threads in ("4GB", 1), ("37KB", 1), ("400KB", 2):
        build(config(ZSCORE) | {"block_size": size}, threads)
        found.append(findings())
    assert found[0] == found[1] == found[2] and len(found[0]) == 14
    assert where()[0] == ("repeated", "a", "2000-01-06T00:00:00", "a.nc")
    lines = [
        line for line in summary(loaded(config(ZSCORE) | {"block_size": "400KB"}), False) if "Warning" in line
    ]
    assert len(lines) == 2 and "(13 steps)" in lines[1]
    excluded = ", ".join(re.search(r"`exclude: \[(.*)\]`", line)[1] for line in lines)
    Path("my.yaml").write_text(f"sources: {{s: {{files: a.nc, exclude: [{excluded}], statistics: {{}}}}}}")
    build(Path("my.yaml"))
    assert findings() == [] and moments()["a"]["count"] == 46 * 24 * 48


def test_all_looks_at_every_step_before_the_transforms():
    values = plant(plant(temperature(steps=96), "copy", slice(48, 49)), "upside down", slice(10, 11))
    series_of(plant(values, "spike", slice(70, 71)), 24, hours=1)
    splits = {"eval": 0.5, "train": 0.5}
    build(config(ZSCORE, "*.nc", splits))
    assert where() == [("outlier", "a", "2000-01-03T22:00:00", "00048.nc")]
    expected = [("flipped", "00000.nc"), ("repeated", "00048.nc"), ("outlier", "00048.nc")]
    for transforms in [], [{"resample": {"step": "1d"}}]:
        build(config(ZSCORE, "*.nc", splits, statistics={"audit": "all"}, transforms=transforms))
        assert [(kind, file) for kind, _, _, file in where()] == expected


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_computed_step_names_the_files_and_the_steps_behind_it(format):
    series_of(plant(temperature(steps=80), "spike", slice(41, 42)), 20)
    transforms = [{"resample": {"step": "1d"}}, {"derive": {"b": "2 * a"}}, {"forcings": ["insolation"]}]
    build(config(ZSCORE | {"format": format}, "*.nc", transforms=transforms))
    assert where() == [("outlier", name, "2000-01-11T00:00:00", "00040.nc") for name in "ab"]
    assert "{from: 2000-01-11T00:00:00, to: 2000-01-11T18:00:00}" in findings()[0]["text"]


def test_one_member_of_an_ensemble():
    values = np.stack([temperature(seed) for seed in range(3)], 1)
    values[7, 2] = 0
    write("a.nc", {"a": values}, extra={"number": ([0, 1, 2], {})})
    build(config(ZSCORE))
    assert len(findings()) == 1 and "a of member 2 is 0 everywhere" in findings()[0]["text"]


def test_exclude():
    write("a.nc", {"a": (values := noise(20, 2, 3))})
    kept = [0, 1, 2, 3, 8, 10, 11, 18, 19]
    periods = ["2000-01-02", "2000-01-03T06:00", {"from": "2000-01-04", "to": "2000-01-05T06:00"}]
    same(frames("a.nc", exclude=periods)[:, 0], values[kept])
    same(frames("a.nc", exclude="2000-01-02..")[:, 0], values[:4])
    dataset = windows({"x": {"source": "t", "offsets": [0, 1]}})
    whole = config(dataset, splits={"train": 0.8, "eval": 0.2}, exclude=periods)
    whole["sources"]["t"] = {"source": "s", "exclude": "2000-01-01T00"}
    build(whole)
    same([sample["x"][0, 0] for sample in gridshard.open("results/datasets/d")], values[[1, 2, 10]])
    with warned("2001, where there is no step"):
        frames("a.nc", exclude=[2001])
    for periods, words in ("2000", "leaves no step"), ("01/02/2000", "not a date"):
        with refused(words):
            frames("a.nc", exclude=periods)


def test_a_lost_audit_is_made_again():
    write("a.nc", {"a": plant(temperature(), "zeros", slice(3, 4))})
    build(config(ZSCORE))
    Path("results/sources/s/audit.json").write_text('{"findings": []}')
    assert main(["verify"]) == 1
    assert build(config(ZSCORE)) == ["merge"] and len(findings()) == 1


def test_the_command(capsys):
    series_of(temperature(), 20)
    assert main(["audit", "*.nc"]) == 0 and "Nothing found in 60 steps" in capsys.readouterr().out
    series_of(plant(temperature(), "zeros", slice(20, 24)), 20, chunksizes=(20, 6, 6))
    done = command("audit", "*.nc", "--json")
    assert done.returncode == 3 and done.stderr == ""
    assert [found["file"] for found in json.loads(done.stdout)["findings"]] == ["00020.nc"] * 4
    assert "blank at 2000-01-06T00:00:00 to 2000-01-06T18:00:00" in Path("audit.html").read_text()
    Path("00040.nc").write_bytes(Path("00040.nc").read_bytes()[:999])
    assert main(["audit", "*.nc"]) == 1
    said = capsys.readouterr()
    assert "4 findings" in said.out and "00040.nc" in said.err
    assert main(["audit", "*.nc", "-o", "00000.nc"]) == 1 and "did not write" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir() if path.suffix != ".nc") == ["audit.html"]


@pytest.mark.parametrize("memory", [0, 1])
def test_chance_flips_nothing_in_a_long_archive_of_a_few_cells(memory):
    assert audited(drifting(0, (30_000, 3, 4), memory, 0)) == []


@pytest.mark.parametrize("first", [5, 20, 41])
def test_a_flip_in_a_field_that_is_nearly_symmetric_and_changes_much(first):
    latitude = np.radians(np.linspace(75, -75, 24))[:, None]
    values = 45 * np.cos(latitude) + 2 * drifting(1, (1, 24, 48), 0) + 2 * drifting(0, (60, 24, 48), 0)
    assert audited(values) == []
    values[first : first + 3] = values[first : first + 3, ::-1].copy()
    assert audited(values) == [("flipped", n) for n in range(first, first + 3)]


def test_a_flip_beside_a_blank_step_is_not_blamed_on_those_before():
    values = plant(plant(temperature(), "upside down", slice(16, 17)), "nothing", slice(17, 18))
    assert audited(values) == [("flipped", 16), ("blank", 17)]
