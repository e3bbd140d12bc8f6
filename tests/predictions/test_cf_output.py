"""What gridshard writes, as IOOS's compliance-checker, cdo, xarray and gridshard itself read it."""

import subprocess

import netCDF4
import numpy as np
import pyproj
import pytest
import xarray
from support import (
    build,
    cdo,
    close,
    config,
    frames,
    noise,
    persistence,
    preprocessor,
    quantities,
    refused,
    whole,
    windows,
    write,
)

import gridshard

HOURS = np.arange(49.0)
Z, T, RAIN = 5e4 + noise(49, 2, 4, 6), 280 + noise(49, 4, 6, seed=1), np.abs(noise(49, 4, 6, seed=2))
ATTRS = {
    "z": {"units": "m**2 s**-2", "standard_name": "geopotential"},
    "t": {"units": "deg C", "standard_name": "air_temperature"},
    "tp": {"units": "m of water equivalent", "long_name": "Total precipitation"},
    "ssrd": {"units": "J m**-2", "standard_name": "surface_downwelling_shortwave_flux_in_air"},
}
METHODS = {"tp": "sum", "tmax": "max", "ssrd": "point"}
CHAIN = [
    {"derive": {"tmax": "t"}},
    {"resample": {"step": "6h", "method": "point", "variables": METHODS, "label": "end"}},
]
STEPPER = {"x": {}, "y": {"offsets": [1]}}


def cf_errors(path):
    """What CF requires and the file lacks. Recommendations, such as an order of axes, do not count."""
    from compliance_checker.base import BaseCheck
    from compliance_checker.suite import CheckSuite

    suite = CheckSuite()
    suite.load_all_available_checkers()
    with netCDF4.Dataset(path) as file:
        results, failures = suite.run_all(file, ["cf:1.10"])["cf:1.10"]
    assert results and not failures
    scores = ((each, each.value if isinstance(each.value, tuple) else (each.value, 1)) for each in results)
    failed = (each for each, (got, most) in scores if each.weight == BaseCheck.HIGH and got < most)
    # It takes any axis named `time` for the valid time. CF gives names no meaning.
    return [text for each in failed for text in each.msgs if "found: 'forecast_reference_time'" not in text]


def weather(calendar="standard"):
    values, levels = {"z": Z, "t": T, "tp": RAIN, "ssrd": RAIN}, {"level": ([500, 850], {"units": "mb"})}
    write("a.nc", values, HOURS, calendar=calendar, attrs=ATTRS, extra=levels)
    return preprocessor(config(windows(STEPPER), transforms=CHAIN))


def test_the_checker_finds_a_fault():
    assert any("units" in each for each in cf_errors(write("a.nc", {"t": T}, attrs=ATTRS)))


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("keys", [{"time": "all", "members": 2}, {"valid_times": True}])
def test_a_forecast_is_valid_and_reads_back(keys, is_streamed, calendar):
    forecast = weather(calendar).forecast(persistence, "a.nc", 3, to="f.nc" if is_streamed else None, **keys)
    forecast.close() if is_streamed else forecast.to_netcdf("f.nc")
    assert cf_errors("f.nc") == []
    found, view = quantities("f.nc"), gridshard.open_source("f.nc")
    lead = "" if "valid_times" in keys else "_12h"
    assert [(found[name + lead].kind, found[name + lead].period) for name in ("tp", "ssrd", "t")] == [
        ("amount", 21600),
        ("amount", 3600),
        ("scalar", None),
    ]
    assert found["tmax" + lead].statistic == "max" and not found["t" + lead].covers_time
    assert view.shape[:2] == ((3, 1) if "valid_times" in keys else (8, 2))
    assert str(view.time.values[-1])[:13].replace("T", " ") == "2000-01-03 " + ("00" if lead else "18")
    close(view.sel(channel="z_850" + lead)[-1, -1], Z[48, 1])


def test_cdo_and_xarray_find_the_valid_times_and_their_bounds():
    pre = weather()
    pre.forecast(persistence, "a.nc", 4, valid_times=True, to="valid.nc").close()
    shown = subprocess.run(["cdo", "-s", "sinfon", "valid.nc"], capture_output=True, text=True)
    assert not shown.stderr and "Bounds = true" in shown.stdout
    cdo("timsum -selname,tp valid.nc cdo.nc")
    close(xarray.load_dataset("cdo.nc").tp[0], 4 * RAIN[43:].sum(0))
    pre.forecast(persistence, "a.nc", 2, time="all", to="starts.nc").close()
    found = xarray.load_dataset("starts.nc")
    assert (found.valid_time == found.time + found.lead).all()
    assert found.lead_bounds.values.tolist() == [[0, 6], [6, 12]]
    cdo("sellevel,12 -seldate,2000-01-01T12:00:00 -selname,t starts.nc cdo.nc")
    close(xarray.load_dataset("cdo.nc").t.squeeze(), T[12])


@pytest.mark.parametrize("positive", ["up", "down", None])
def test_levels_keep_their_direction(positive):
    levels = {"level": ([5, 15], {"units": "m"} | ({"positive": positive} if positive else {}))}
    pre = preprocessor(config(windows(STEPPER), write("a.nc", {"z": Z}, extra=levels, attrs=ATTRS)))
    with pre.forecast(persistence, "a.nc", to="f.nc") as found:
        assert found.level.attrs.get("positive") == positive
    assert cf_errors("f.nc") == []


def test_a_projected_grid_and_named_members():
    mapping = pyproj.CRS(32633).to_cf() | {"GeoTransform": "500000 1000 0 5000000 0 -1000"}
    axes = {"y": 4999500 - np.arange(4) * 1e3, "x": 500500 + np.arange(6) * 1e3}
    axes = {
        key: (key, each, {"units": "m", "standard_name": f"projection_{key}_coordinate"})
        for key, each in axes.items()
    }
    for n, name in enumerate(["r1i1p1f1", "r2i1p1f1"]):
        values = ("time", "y", "x"), T[:3] + n, {"grid_mapping": "crs", "units": "K"}
        coordinates = axes | {"time": np.arange(3).astype("M8[D]")}
        xarray.Dataset(
            {"t": values, "crs": ((), 0, mapping)}, coordinates, {"variant_label": name}
        ).to_netcdf(f"{name}.nc")
    pre = preprocessor(config(windows(STEPPER), "r*.nc", crop={"cols": [2, 6]}))
    with pre.forecast(persistence, "r*.nc", to="f.nc") as found:
        assert "GeoTransform" not in found.crs.attrs
    assert cf_errors("f.nc") == []
    view = gridshard.open_source("f.nc")
    close(view.values[0, :, 0], [T[2, :, 2:], T[2, :, 2:] + 1])
    assert view.member_label.values.tolist() == ["r1i1p1f1", "r2i1p1f1"]


def test_a_sum_over_offsets_states_its_period():
    write("a.nc", {"tp": RAIN}, HOURS, attrs=ATTRS)
    build(config(windows({"x": {"offsets": {"from": "1h", "to": "3h"}, "reduce": "sum"}})))
    data = gridshard.open("results/datasets/d")
    found = data.to_xarray("x", whole(data)["x"], whole(data))
    assert found.tp.cell_methods == "time: sum" and found.lead_bounds.values.tolist() == [[0, 3]]
    found.to_netcdf("f.nc")
    close(frames("f.nc", transforms=[{"convert": {"tp": "m/h"}}])[0, 0], RAIN[1:4].mean(0))


def test_two_draws_are_members_and_a_repeated_sample_is_itself():
    build(config(windows(), write("a.nc", {"t": T[:3]})))
    data = gridshard.open("results/datasets/d")
    twice = {name: np.concatenate([each, each]) for name, each in whole(data).items()}
    close(data.to_xarray("x", twice["x"], twice).t[:, 0], T[:3])
    twice["x"][3:] += 1
    with refused("two different predictions", "batch['member']"):
        data.to_xarray("x", twice["x"], twice)
    twice["member"][3:] = 1
    close(data.to_xarray("x", twice["x"], twice).t.sel(member=1)[:, 0], T[:3] + 1)
