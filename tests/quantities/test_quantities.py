"""What each variable is taken for, and the means of directions and classes."""

from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import xarray
from grib_messages import SMALL_GRID, encode, product
from hypothesis import given
from hypothesis import strategies as st
from support import (
    build,
    close,
    config,
    frames,
    manifest,
    noise,
    quantities,
    refused,
    same,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.quantities.averages import averaged, subtract
from gridshard.quantities.quantity import Quantity

RANDOM = np.random.default_rng(0)
DIRECTIONS, CLASSES = (
    RANDOM.normal(0, 40, (8, 6, 12)).astype("f4") % 360,
    RANDOM.choice([1, 4, 7], (8, 6, 12)).astype("i2"),
)
DIRECTION, CLASS = {"units": "degree", "standard_name": "wind_from_direction"}, {"flag_values": [1, 4, 7]}
AREAS = np.cos(np.radians(np.linspace(75, -75, 6)))[:, None]


def both(**keys):
    return write(
        "a.nc", {"wdir": DIRECTIONS, "soil": CLASSES}, attrs={"wdir": DIRECTION, "soil": CLASS}, **keys
    )


def same_direction(found, expected, tolerance=2e-3):
    assert np.shape(found) == np.shape(expected)
    assert np.abs((found - expected + 180) % 360 - 180).max() < tolerance


def circular_mean(values, axis):
    return scipy.stats.circmean(values, 360, axis=axis)


@pytest.mark.parametrize(
    "name, attrs, kind",
    [
        ("a", {"units": "degrees", "long_name": "10 m Wind Direction"}, "direction"),
        ("a", {"units": "Degree true"}, "direction"),
        ("a", {"units": "rad", "standard_name": "sea_water_velocity_to_direction"}, "direction"),
        ("a", {"units": "degree", "standard_name": "sea_surface_wave_directional_spread"}, "scalar"),
        ("a", {"units": "degree", "long_name": "standard deviation of wind direction"}, "scalar"),
        ("a", {"units": "degC", "long_name": "temperature in the direction of the sun"}, "scalar"),
        ("a", {"units": "(Code table 4.201)"}, "class"),
        ("a", {"standard_name": "soil_type"}, "class"),
        ("a", {"flag_masks": [1, 2, 4]}, "class"),
        ("slt", {"units": "~", "long_name": "Soil type"}, "class"),
        ("LU_INDEX", {}, "class"),
        ("a", {"cell_methods": "area: mean time: sum (interval: 1 hour)"}, "amount"),
        ("a", {"cell_methods": "area: sum time: mean"}, "scalar"),
        ("a", {"cell_methods": "lev: sum"}, "scalar"),
        ("a", {"standard_name": "lwe_thickness_of_convective_precipitation_amount"}, "amount"),
        ("a", {"standard_name": "integral_wrt_time_of_surface_net_downward_shortwave_flux"}, "amount"),
        ("a", {"standard_name": "surface_snow_amount", "units": "kg m-2"}, "scalar"),
        ("a", {"standard_name": "precipitation_flux", "units": "kg m-2 s-1"}, "scalar"),
        (
            "ssrd",
            {"units": "J m**-2", "standard_name": "surface_downwelling_shortwave_flux_in_air"},
            "amount",
        ),
        ("str", {"units": "W m**-2 s"}, "amount"),
        ("total_precipitation", {"units": "m"}, "amount"),
        ("tp", {"units": "mm", "long_name": "Total precipitation"}, "amount"),
        ("e", {"units": "hPa", "long_name": "vapour pressure"}, "scalar"),
        ("sd", {"units": "m of water equivalent", "long_name": "Snow depth"}, "scalar"),
    ],
)
def test_what_attributes_say(name, attrs, kind):
    write("a.nc", {name: noise(4, 3, 4).round()}, attrs={name: attrs})
    assert quantities("a.nc")[name].kind == kind


@pytest.mark.parametrize(
    "category, code, kind", [(2, 0, "direction"), (1, 19, "class"), (1, 33, "class"), (0, 0, "scalar")]
)
def test_what_grib_tables_say(category, code, kind):
    Path("a.grib").write_bytes(encode(SMALL_GRID | product(0, category, code), np.ones(12)))
    assert [each.kind for each in quantities("a.grib").values()] == [kind]


@given(st.lists(st.floats(0, 359.99), min_size=1, max_size=9), st.floats(-720, 720))
def test_the_mean_direction_turns_with_the_compass(directions, turn):
    values, quantity = np.array(directions), Quantity(kind="direction")
    mean, turned = (averaged(quantity, np.mean, each) for each in (values, values + turn))
    assert 0 <= mean < 360 and 0 <= turned < 360
    if abs(np.exp(1j * np.radians(values)).mean()) > 0.01:
        same_direction(turned, mean + turn)
        same_direction(mean, circular_mean(values, None))
    change = subtract(quantity, values[0], values[-1])
    assert abs(change) <= 180
    same_direction(values[-1] + change, values[0])


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_the_mean_class_is_the_mode(classes):
    assert (
        averaged(Quantity(kind="class"), np.mean, np.array(classes, "f4")) == scipy.stats.mode(classes).mode
    )


def test_means_over_time():
    found = frames(both(), transforms=[{"resample": {"step": "1d"}}])
    same_direction(found[:, 0], circular_mean(DIRECTIONS.reshape(2, 4, 6, 12), 1))
    same(found[:, 1], scipy.stats.mode(CLASSES.reshape(2, 4, 6, 12), 1).mode)
    with refused("'wdir' is a direction", "no max", "treat_as"):
        frames("a.nc", transforms=[{"resample": {"step": "1d", "method": "max"}}])


def test_a_missing_cell_stays_missing_in_a_mean_over_time():
    holed = np.where(np.arange(8)[:, None, None] == 1, np.nan, CLASSES).astype("f4")
    write("a.nc", {"a": holed, "b": holed})
    found = frames(
        "a.nc", treat_as={"a": "class", "b": "direction"}, transforms=[{"resample": {"step": "1d"}}]
    )
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()


@pytest.mark.parametrize("transform", [{"coarsen": [2, 3]}, {"regrid": {"factor": [2, 3]}}])
def test_means_over_cells_go_by_area(transform):
    def block_sums(values):
        return (values * AREAS).reshape(8, 3, 2, 4, 3).sum((2, 4))

    found = frames(both(), transforms=[transform])
    same_direction(found[:, 0], np.angle(block_sums(np.exp(1j * np.radians(DIRECTIONS))), deg=True))
    same(
        found[:, 1],
        np.array([1, 4, 7])[np.argmax([block_sums(each == CLASSES).round(9) for each in (1, 4, 7)], 0)],
    )


def test_an_interpolated_class_is_the_nearest():
    regrid = {"regrid": {"resolution": 7, "method": "bilinear"}}
    found = gridshard.open_source(both(), transforms=[regrid], crop={"latitude": [10, 80], "cols": [0, 4]})
    nearest = xarray.load_dataset("a.nc").soil.sel(lat=found.latitude, lon=found.longitude, method="nearest")
    same(found.values[:, 0, 1], nearest)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_fields_reduce_and_difference_by_quantity(format):
    fields = {
        "mean": {"offsets": [0, 1, 2], "reduce": "mean"},
        "change": {"channels": ["wdir"], "offsets": [1], "difference": 1},
    }
    build(config(windows(fields, format=format, normalize={"method": "zscore"}), both()))
    data = gridshard.open("results/datasets/d")
    mean, change = (data.denormalize(name, whole(data)[name])[:, 0] for name in fields)
    same_direction(mean[:, 0], circular_mean([DIRECTIONS[n : n + 6] for n in range(3)], 0), 0.01)
    same(mean[:, 1], scipy.stats.mode([CLASSES[n : n + 6] for n in range(3)]).mode)
    expected = np.diff(np.unwrap(DIRECTIONS, period=360, axis=0), axis=0)
    close(change[:, 0], expected[:6], 1e-3)
    close(whole(data)["change"][:, 0, 0], expected[:6] / expected.std(), 1e-4)


def test_a_rollout_keeps_a_direction_on_the_compass():
    fields = {"x": {}, "y": {"offsets": [1], "difference": 1}}
    build(config(windows(fields, normalize={"method": "zscore"}), both(), variables=["wdir"]))
    data = gridshard.open("results/datasets/d")
    batch = whole(data)
    close(data.denormalize("x", data.advance(batch["x"], batch["y"]))[:, 0, 0], DIRECTIONS[1:], 1e-3)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_the_coarse_copy_of_superres(format):
    build(config({"kind": "superres", "factor": 3, "shuffle": False, "format": format}, both()))
    data = gridshard.open("results/datasets/d")
    coarse = data.denormalize("data_LR", whole(data)["data_LR"])
    same_direction(coarse[..., 0], circular_mean(DIRECTIONS.reshape(8, 2, 3, 4, 3), (2, 4)), 0.01)
    same(coarse[..., 1], scipy.stats.mode(CLASSES.reshape(8, 2, 3, 4, 3), (2, 4)).mode)


def test_climatology_and_anomaly():
    normal = circular_mean(DIRECTIONS, 0)
    write("a.nc", {"wdir": DIRECTIONS, "t": (plain := noise(8, 6, 12))}, attrs={"wdir": DIRECTION})
    same_direction(frames("a.nc", transforms=["climatology"])[0, 0], normal)
    anomaly = frames("a.nc", transforms=["anomaly"])
    close(anomaly[:, 0], (DIRECTIONS - normal + 180) % 360 - 180, 1e-3)
    close(anomaly[:, 1], plain - plain.mean(0))
    with refused("'soil' is a class", "treat_as"):
        frames(both(), transforms=["anomaly"])


@pytest.mark.parametrize(
    "expression, turn",
    [("(270 - arctan2(v, u) * 180 / pi)", 360), ("57.3 * arctan2(v, u)", 360), ("arctan2(v, u)", 2 * np.pi)],
)
def test_a_derived_direction_is_known_for_one(expression, turn):
    radians = np.radians(DIRECTIONS + 180)
    write("a.nc", {"u": np.cos(radians), "v": np.sin(radians)})
    derived = [{"derive": {"d": expression}}, {"select": ["d"]}]
    found = frames("a.nc", transforms=[*derived, {"resample": {"step": "1d"}}]) * 360 / turn
    same_direction(
        found, circular_mean(frames("a.nc", transforms=derived).reshape(2, 4, 1, 6, 12) * 360 / turn, 1)
    )


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_classes_are_whole_after_packing_and_16_bits(format):
    packed = {"scale_factor": 6 / 65000, "add_offset": 4.0, "units": "(Code table 4.213)"}
    write("a.nc", {"soil": np.rint((CLASSES - 4.0) * 65000 / 6 - 0.6).astype("i2")}, attrs={"soil": packed})
    build(config(windows(format=format, precision=16)))
    same(whole(gridshard.open("results/datasets/d"))["x"][:, 0, 0], CLASSES)
    write("a.nc", {"basin": CLASSES * np.float32(1e4)})
    with refused("'basin' has the class 70000", "`precision: 32`"):
        build(config(windows(format=format, precision=16), treat_as={"basin": "class"}))


def test_the_config_overrules_the_files():
    found = quantities(both(), treat_as={"wdir": "Scalar", "soil": {"amount": "3h"}})
    assert [str(each) for each in found.values()] == ["a scalar", "an amount over 3h"]
    for keys, words in [
        ({"treat_as": {"wind": "class"}}, ["`treat_as`", "wind"]),
        ({"treat_as": {"wdir": "directon"}}, ["Did you mean 'direction'"]),
        ({"vectors": {"grid": [["wdir", "wdir"]]}}, ["twice"]),
    ]:
        with refused(*words):
            frames("a.nc", **keys)


def test_the_manifest_and_inspect_have_each_quantity(capsys):
    build(config(windows(), both(), transforms=[{"coarsen": 2}]))
    assert [each["quantity"]["kind"] for each in manifest()["preparation"]["sources"]["s"]["channels"]] == [
        "direction",
        "class",
    ]
    assert main(["inspect", "a.nc"]) == 0
    said = capsys.readouterr().out
    assert "taken for: a direction" in said and "taken for: a class" in said


@pytest.mark.parametrize("units", ["degree days", "degC d", "degrees"])
def test_degree_days_are_no_direction(units):
    write("a.nc", {"DD": np.full((2, 2, 2), 400, "f4")}, attrs={"DD": {"units": units}})
    assert quantities("a.nc")["DD"].kind == ("direction" if units == "degrees" else "scalar")
