"""Files that bend the conventions in ways that could be misread without a word."""

import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
from support import build, config, frames, noise, refused, same, samples, warned, windows, write

import gridshard
from gridshard.cli import main
from gridshard.sources.calendars import time_text
from gridshard.sources.conventions.times import decode_times

GRID = {"lat": [10.0, 0], "lon": [0.0, 10, 20]}


def channels(files, **keys):
    return gridshard.open_source(files, **keys).channel.values.tolist()


def two_sources(fields, **keys):
    return {
        "sources": {"s": {"files": "a.nc"}, "t": {"files": "b.nc"}},
        "datasets": {"d": windows(fields, **keys)},
    }


def test_a_scalar_lead_counts_unless_the_time_is_the_valid_time():
    lead = {"prediction_timedelta": (14, {"units": "days"})}
    write("a.nc", {"t": noise(2, 2, 3)}, scalars=lead)
    assert channels("a.nc") == ["t_336h"]
    with netCDF4.Dataset("a.nc", "a") as file:
        file["time"].standard_name = "time"
    assert channels("a.nc") == ["t"]


def test_cams_reference_pressure_and_cdos_screen_height_are_no_levels():
    write(
        "a.nc",
        {"T": noise(2, 2, 2, 3), "PS": noise(2, 2, 3)},
        extra={"lev": ([500, 850], {})},
        scalars={"P0": (1e5, {"units": "Pa"})},
    )
    write("b.nc", {"t2m": noise(2, 1, 2, 3)}, extra={"height": ([2.0], {"units": "m"})})
    assert channels("*.nc", levels=[500]) == ["T_500", "PS", "t2m"]


@pytest.mark.parametrize(
    "name, labels", [("band", ["u", "v"]), ("band", ["500", "850"]), ("plev", [500, 850])]
)
def test_levels_go_by_their_labels_wherever_those_are(name, labels):
    values = noise(2, 2, 2, 3)
    for n, order in enumerate([slice(None), slice(None, None, -1)]):
        coordinates = GRID | {"time": [n], name: ("band", labels[order])}
        xarray.Dataset({"a": (("time", "band", "lat", "lon"), values[[n], order])}, coordinates).to_netcdf(
            f"{n}.nc"
        )
    same(frames("*.nc", axes={"level": "band"}), values)
    assert channels("*.nc", axes={"level": "band"}, levels=labels[1:]) == [f"a_{labels[1]}"]


def test_a_time_that_the_variable_does_not_list_can_be_named():
    for n in 0, 1:
        write(f"{n}.nc", {"a": np.full((2, 3), n, "f4")}, [24 * n])
    assert main(["init", "*.nc"]) == 1
    same(frames("*.nc", axes={"time": "time"})[:, 0, 0, 0], [0, 1])
    with refused("axes.lead", "'stp'"):
        frames("*.nc", axes={"time": "time", "lead": "stp"})


@pytest.mark.parametrize(
    "value, units, expected",
    [
        (1, "days since 19790101", "1979-01-02 00:00"),
        (1, "hours since 01-01-1979", None),
        (1, "hours since 1979-01-01 00:00:00 +0530", "1978-12-31 19:30"),
        (730121.0625, "days since 0001-01-01", "2000-01-01 01:30"),
        (20010228, "", "2001-02-28 00:00"),
    ],
)
def test_odd_time_units_give_the_right_date_or_none(value, units, expected):
    times = decode_times(np.array([value]), units, "")
    assert (times.calendar and time_text(times.values[0], times.calendar)) == expected


def test_a_fill_value_of_zero_in_zarr_2():
    values = xarray.DataArray([[np.nan, 1, 2], [3, 4, 5]], GRID)
    encoding = {"packed": {"dtype": "u2", "scale_factor": 0.5, "_FillValue": 0}, "rain": {"_FillValue": 0.0}}
    xarray.Dataset({"packed": values, "rain": values}).to_zarr("store", zarr_format=2, encoding=encoding)
    with warned("rain: its fill value is 0"):
        same(frames("store")[0, :, 0, 0], [np.nan, 0])


def test_a_name_in_several_groups_means_the_same_in_every_file():
    field = xarray.DataArray(noise(1, 2, 3), {"time": [0]} | GRID, name="z")
    field.to_netcdf("1.nc", group="one")
    for group, mode in ("one", "w"), ("two", "a"):
        field.assign_coords(time=[1]).to_netcdf("2.nc", mode, group=group)
    assert frames("*.nc", variables=["one/z"]).shape == (2, 1, 2, 3)
    with refused("one/z, two/z"):
        frames("*.nc", variables=["z"])


def test_joined_sources_need_the_same_members():
    for name, members in ("a.nc", [0, 1, 2]), ("b.nc", [1, 2, 3]):
        write(name, {"a": noise(2, 3, 2, 3)}, extra={"number": (members, {})})
    with refused("0, 1, 2", "1, 2, 3"):
        build(two_sources({"x": {"source": "s"}, "y": {"source": "t"}}))


def test_days_meet_their_month_however_long_it_is_and_imergs_calendar():
    write("a.nc", {"a": noise(121, 1, 1)}, np.arange(121), "days since 2000-01-01", "julian")
    write("b.nc", {"month": np.arange(5, dtype="f4")[:, None, None]}, np.arange(5), "months since 2000-01-01")
    build(two_sources({"x": {"source": "s"}, "y": {"source": "t", "align": "past"}}))
    assert [each["y"].item() for each in samples()] == np.repeat(range(4), [31, 29, 31, 30]).tolist()


def test_one_given_list_does_not_serve_unrelated_channels():
    write("a.nc", {"tp": noise(2, 2, 3)})
    write("b.nc", {"sst": noise(2, 2, 3)})
    with refused("two sets of channels: tp and sst"):
        build(
            two_sources(
                {"x": {"source": "s"}, "y": {"source": "t"}}, normalize={"given": {"mean": [1], "std": [2]}}
            )
        )


def test_constants_fitted_on_scaled_values_are_not_in_the_files_units():
    write("a.nc", {"tp": noise(2, 2, 3)}, attrs={"tp": {"units": "m"}})
    build(config(windows(normalize={}), scale={"tp": 1000}))
    given = windows(normalize={"given": str(shutil.copy("results/datasets/d/normalization.json", "."))})
    with refused("'(m) * 1000 + 0'", "'m'"):
        build(config(given))
    build(config(given, scale={"tp": 1000}))
    assert Path("results/datasets/d/normalization.json").read_text() == Path("normalization.json").read_text()


@pytest.mark.parametrize("labels", [["week1", "week2"], ["week2"]])
def test_leads_given_as_text_are_not_taken_for_lead_zero(labels):
    coordinates = {"time": [0, 1], "lead": labels} | GRID
    xarray.DataArray(noise(2, len(labels), 2, 3), coordinates, name="t").to_netcdf("a.nc")
    with refused("are text", "t_week2"):
        build(config({"kind": "ensemble", "truth": "s"}))
