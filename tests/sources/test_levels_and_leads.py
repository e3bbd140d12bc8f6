"""Levels in other units, and forecasts that are read by their valid times."""

import numpy as np
import pytest
import xarray
from support import (
    close,
    config,
    frames,
    noise,
    preprocessor,
    quantities,
    refused,
    windows,
    with_bounds,
    write,
)

import gridshard

A = noise(4, 3, 3, 4)
BY_VALID_TIME = {"axes": {"time": "valid_time"}}


def on_pressures(path, levels, units, name="t", **keys):
    return write(path, {name: A}, extra={"plev": (np.array(levels, "f8"), {"units": units})}, **keys)


def forecast(values=A, starts=(0.0, 18, 36, 54), **keys):
    leads = {"step": (np.array([6, 12, 18]), {"units": "hours"})}
    return write("a.nc", {"a": values}, np.array(starts), extra=leads, **keys)


def test_files_in_pa_and_in_hpa_are_one_series():
    on_pressures("a.nc", [850, 500, 0.7], "hPa")
    on_pressures("b.nc", [70, 50000, 85000], "Pa", time=24 + 6.0 * np.arange(4))
    found = gridshard.open_source("*.nc")
    assert found.channel.values.tolist() == ["t_850", "t_500", "t_0.7"]
    close(found[:, 0], np.concatenate([A, A[:, ::-1]]))


@pytest.mark.parametrize("levels", [[850, 500], [85000, 50000], ["850 hPa", "50000Pa"]])
@pytest.mark.parametrize("in_file", [([85000, 500, 50000], "Pa"), ([850, 5, 500], "millibars")])
def test_levels_are_chosen_in_either_unit(levels, in_file):
    close(frames(on_pressures("a.nc", *in_file), levels=levels), A[:, [0, 2]])


def test_a_level_that_could_be_in_pa_or_hpa_is_refused():
    with refused("'t'", "500 Pa", "[500 hPa]"):
        frames(on_pressures("a.nc", [85000, 500, 50000], "Pa"), levels=[500])
    close(frames("a.nc", levels=["500 Pa"]), A[:, [1]])


def test_a_variable_is_derived_from_levels_in_two_units():
    on_pressures("a.nc", [850, 500, 200], "hPa")
    on_pressures("b.nc", [20000, 50000, 85000], "Pa", name="q")
    found = gridshard.open_source("*.nc", transforms=[{"derive": {"d": "t - q"}}, {"select": "d"}])
    assert found.channel.values.tolist() == ["d_850", "d_500", "d_200"]
    close(found[:, 0], A - A[:, ::-1])


@pytest.mark.parametrize("has_array", [False, True])
def test_forecasts_that_follow_each_other_are_one_series(has_array):
    with xarray.open_dataset(forecast(), decode_timedelta=True) as data:
        (data.assign_coords(valid_time=data.time + data.step) if has_array else data).to_netcdf("b.nc")
    found = gridshard.open_source("b.nc", **BY_VALID_TIME)
    assert found.channel.values.tolist() == ["a"]
    assert (
        found.time.values == np.datetime64("2000-01-01") + np.arange(6, 73, 6) * np.timedelta64(1, "h")
    ).all()
    close(found[:, 0, 0], A.reshape(12, 3, 4))


def test_where_forecasts_overlap_duplicates_chooses():
    forecast(A[:2], [0.0, 6])
    with refused("duplicates"):
        frames("a.nc", **BY_VALID_TIME)
    close(frames("a.nc", duplicates="last", **BY_VALID_TIME)[:, 0], [A[0, 0], *A[1]])
    close(frames("a.nc", duplicates="first", **BY_VALID_TIME)[:, 0], [*A[0], A[1, 2]])


def test_the_bounds_of_leads_still_tell_amounts_from_totals():
    rain, attrs = np.abs(A), {"a": {"units": "mm", "cell_methods": "time: sum"}}
    with_bounds(forecast(rain, attrs=attrs), [[3, 6], [9, 12], [15, 18]], "step")
    assert quantities("a.nc", **BY_VALID_TIME)["a"].period == 3 * 3600
    with_bounds(forecast(rain.cumsum(1), attrs=attrs), [[0, 6], [0, 12], [0, 18]], "step")
    found = frames("a.nc", transforms=[{"deaccumulate": {"variables": "a"}}], **BY_VALID_TIME)
    close(found[:, 0], rain.reshape(12, 3, 4))


def test_a_forecast_is_a_preprocessor_s_input():
    prep = preprocessor(config(windows(), write("b.nc", {"a": A[:, 0]})))
    with refused("`axes: {time: valid_time}`"):
        prep.inputs(forecast(), time="latest")
    close(prep.inputs({"files": "a.nc", **BY_VALID_TIME}, time="2000-01-01 12:00")["x"][0, 0, 0], A[0, 1])
