"""Flags, undeclared markers, and `missing` by variable."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support import (
    build,
    close,
    config,
    frames,
    moments,
    noise,
    quantities,
    refused,
    samples,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.cli import main

VALUES, ZSCORE = noise(6, 12, 24), {"method": "zscore"}
MARKED = np.broadcast_to(np.arange(24) < 4, VALUES.shape)
RAIN = VALUES.clip(0) * 9


@pytest.mark.parametrize(
    "attrs", [{"units": "m/s"}, {"valid_range": [0, 100]}, {"units": "%"}, {"scale_factor": 0.5}]
)
def test_flags_among_measurements_are_missing(attrs):
    stored = np.where(MARKED, 251 + (VALUES > 0), RAIN.clip(max=99)).astype("i2")
    stored[0] = 252
    write("a.nc", {"a": stored}, attrs={"a": attrs | {"flag_values": np.array([251, 252], "i2")}})
    close(frames("a.nc")[:, 0], np.where(stored > 250, np.nan, stored * attrs.get("scale_factor", 1)))
    assert quantities("a.nc")["a"].kind == "scalar"
    if "valid_range" not in attrs:
        assert np.isfinite(frames("a.nc", fill_values={"a": []})).all()


def test_flags_that_are_all_its_values_are_classes_even_beside_a_stray_one():
    stored = np.where(MARKED, 0, 1 + (VALUES > 0)).astype("i1")
    write("a.nc", {"a": stored}, attrs={"a": {"flag_values": np.array([1, 2], "i1")}})
    assert quantities("a.nc")["a"].kind == "class"
    for keys in {}, {"treat_as": {"a": "scalar"}}:
        close(frames("a.nc", **keys)[:, 0], stored)


@pytest.mark.parametrize(
    "transforms", [[], [{"regrid": {"resolution": 20}}], [{"derive": {"a": "a * 2"}}]], ids=range(3)
)
@pytest.mark.parametrize(
    "values, marker",
    [(RAIN, -3276.7), (RAIN, -3), (VALUES + 280, -999), (VALUES, 1e20), (VALUES * 900, 99999)],
)
def test_statistics_of_an_undeclared_marker_are_refused(values, marker, transforms):
    write("a.nc", {"a": np.where(MARKED, marker, values).astype("f4")})
    with refused(f"fill_values: {{a: [{marker:g}]}}", "fill_values: {a: []}"):
        build(config(windows(normalize=ZSCORE), transforms=transforms))


def test_the_two_ways_to_settle_it():
    write("a.nc", {"a": (marked := np.where(MARKED, -999 - 9000 * (VALUES > 0), VALUES).astype("f4"))})
    with refused("-9999, -999"):
        build({"sources": {"s": {"files": "a.nc", "statistics": {}}}})
    build(config(windows(normalize=ZSCORE), fill_values={"a": [-999, -9999]}, missing="fill"))
    assert moments()["a"]["mean"] == pytest.approx(VALUES[~MARKED].mean(), 1e-4)
    build(config(windows(normalize=ZSCORE), fill_values={"a": []}))
    assert moments()["a"]["mean"] == pytest.approx(marked.mean(), 1e-4)


def test_sound_fields_pass():
    sound = {
        "sst": np.where(MARKED, 0, VALUES + 290),
        "soil_moisture": np.where(MARKED, 1, 0.1 + np.tanh(VALUES) / 50),
        "ceiling": np.where(MARKED, 20000, 6000 * np.abs(np.tanh(VALUES))),
        "classes": np.where(MARKED, 255, np.rint(VALUES).clip(0, 5)),
        "frozen": (VALUES * 3).clip(-1.8),
        "rain": RAIN,
    }
    write("a.nc", {name: each.astype("f4") for name, each in sound.items()})
    build(config(windows(normalize=ZSCORE)))
    assert moments()["ceiling"]["max"] == 20000


def test_init_writes_the_stored_marker_and_excuses_only_that_variable():
    stored = np.where(MARKED, -32767, RAIN * 10).astype("i2")
    write(
        "a.nc",
        {"rain": stored, "t": VALUES},
        attrs={"rain": {"scale_factor": 0.1, "_FillValue": np.int16(32767)}},
    )
    assert main(["init", "a.nc"]) == 0
    source = yaml.safe_load(Path("gridshard.yaml").read_text())["sources"]["input"]
    assert (source["fill_values"], source["missing"]) == ({"rain": [-32767]}, {"rain": "fill"})
    build(Path("gridshard.yaml"))
    assert moments("input")["rain"]["min"] == 0


def holed(**steps):
    """`sst` always has holes, and each other variable has one at the step given."""
    variables = {"sst": np.where(MARKED, np.nan, VALUES)}
    for name, step in steps.items():
        variables[name] = np.where(np.arange(6)[:, None, None] == step, np.nan, VALUES)
    return write("a.nc", {name: each.astype("f4") for name, each in variables.items()})


@pytest.mark.parametrize(
    "keys", [{}, {"format": "memmap"}, {"patch": [2, 2], "normalize": ZSCORE}], ids=range(3)
)
def test_missing_by_variable(keys):
    holed(t=2, q=4)
    with refused("'q'", "2000-01-02 00:00", "missing: {q: skip}"):
        build(config(windows(**keys), missing={"sst": "fill", "t": "skip"}))
    build(config(windows(**keys), missing={"sst": "fill", "t": "skip", "q": "fill"}))
    assert [each["index"] for each in samples()] == [0, 1, 3, 4, 5]
    assert not samples()[3]["x_mask"][0, 2].any()


def test_missing_follows_a_variable_through_transforms_and_joins():
    holed(), write("b.nc", {"t": np.where(MARKED, np.nan, VALUES)})
    chain = [{"rename": {"sst": "sea"}}, {"derive": {"twice": "2 * sea"}}]
    sources = {
        "sea": {"files": "a.nc", "missing": {"sst": "fill"}, "transforms": chain},
        "air": {"files": "b.nc"},
        "s": {"source": ["sea", "air"]},
    }
    build({"sources": sources, "datasets": {"d": windows(source="sea")}})
    assert whole(gridshard.open("results/datasets/d"))["x_mask"].mean() == pytest.approx(5 / 6)
    with refused("b.nc", "'t'"):
        build({"sources": sources, "datasets": {"d": windows(source="s")}})
    with refused("`missing`", "Did you mean 'sst'"):
        build(config(windows(), missing={"sts": "fill"}))


@pytest.mark.parametrize(
    "values, marker",
    [(RAIN * 20, -99.9), (np.rint(RAIN * 20), -99), (RAIN * 200 - 300, -999), (RAIN * 1e6, -9999)],
)
def test_a_customary_marker_is_found_below_a_wide_range(values, marker):
    write("a.nc", {"a": np.where(MARKED, marker, values).astype("f4")})
    with refused(f"fill_values: {{a: [{marker:g}]}}"):
        build(config(windows(normalize=ZSCORE)))


@pytest.mark.parametrize("values, cap", [(RAIN * 100, 24135), (RAIN, -2), (RAIN * 2, -10)])
def test_a_cap_or_a_floor_with_a_gap_beside_it_is_real(values, cap):
    write("a.nc", {"a": np.where(MARKED, cap, values).astype("f4")})
    build(config(windows(normalize=ZSCORE)))
    assert cap in (moments()["a"]["min"], moments()["a"]["max"])


@pytest.mark.parametrize("attrs", [{"flag_values": "1b, 5b"}, {"flag_values": [1, 5], "units": "N/A"}])
def test_classes_with_loosely_written_attributes(attrs):
    write("a.nc", {"a": (stored := np.where(MARKED, 1, 5).astype("i1"))}, attrs={"a": attrs})
    assert quantities("a.nc")["a"].kind == "class"
    close(frames("a.nc")[:, 0], stored)
