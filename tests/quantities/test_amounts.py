"""Amounts, running totals and the intervals of steps."""

from pathlib import Path

import netCDF4
import numpy as np
import pandas
import pvlib
import pytest
import xarray
from grib_messages import SMALL_GRID, encode, product
from support import (
    build,
    close,
    config,
    frames,
    loaded,
    manifest,
    noise,
    quantities,
    refused,
    samples,
    whole,
    windows,
    with_bounds,
    write,
)

import gridshard
from gridshard.runner.summary import summary

HOURS = np.arange(1.0, 73)
RAIN = (np.maximum(noise(72, 6, 12) - 0.5, 0) * (HOURS > 30)[:, None, None]).astype("f4")  # dry at first
SUN = np.maximum(np.sin((HOURS - 5) * np.pi / 12), 0)[:, None, None] * np.ones((6, 12))  # of a small region
FLUX = SUN * (5 + noise(6, 12) / 9) - 0.5  # upward by day, and downward at night
ERA5, SUMMED = (
    {"units": "m", "long_name": "Total precipitation"},
    {"units": "mm", "cell_methods": "time: sum"},
)
DAILY_SUM = {"resample": {"step": "1d", "method": "sum", "label": "end"}}
LEAD = {"units": "hours", "standard_name": "forecast_period"}


def totals(amounts, reset):
    return amounts.reshape(-1, reset, *amounts.shape[1:]).cumsum(1).reshape(amounts.shape)


def rain(values, attrs, every=1, name="a.nc", **options):
    return write(
        name, {"tp": values.astype("f4")}, HOURS[: len(values)] * every, attrs={"tp": attrs}, **options
    )


@pytest.mark.parametrize("attrs", [ERA5, {}], ids=["marked", "unmarked"])
@pytest.mark.parametrize(
    "values",
    [
        totals(RAIN, 72),
        totals(RAIN, 24),
        totals(RAIN, 4),
        totals(SUN, 24),
        -totals(RAIN, 24),
        totals(RAIN[41:65], 24) + 1e-4 * noise(24, 6, 12, seed=1),  # packing
        np.where(noise(6, 12) > 1, np.nan, totals(RAIN, 24)),
    ],
    ids=range(7),
)
def test_a_running_total_is_not_summed(values, attrs):
    with refused("'tp' is a running total", "deaccumulate", "treat_as"):
        frames(rain(values, attrs), transforms=[DAILY_SUM])


@pytest.mark.parametrize("attrs, chunks", [(ERA5, None), ({}, None), (ERA5, (72, 2, 2))])
def test_nor_is_it_reduced_in_a_field(attrs, chunks):
    rain(totals(RAIN, 24), attrs, chunksizes=chunks)
    with refused("'tp' is a running total"):
        build(config(windows({"x": {"offsets": [0, 1, 2], "reduce": "sum"}})) | {"block_size": "3kB"})
    assert "manifest" in build(config(windows({"x": {"offsets": [0, 1, 2], "reduce": "max"}})))


def test_a_total_of_both_signs_is_known_by_its_daily_restart():
    assert quantities(rain(totals(FLUX - 1.2, 24), ERA5))["tp"].kind == "running_total"
    assert quantities(rain(FLUX - 1.2, ERA5))["tp"].kind == "amount"


GATHERING_STORM = np.array([1, 3, 4, 9, 2.0])[:, None, None] * (1 + noise(5, 6, 12) / 50)


@pytest.mark.parametrize(
    "values", [RAIN, SUN, SUN[::6], SUN[3::6], SUN[1::3], GATHERING_STORM, 0 * RAIN], ids=range(7)
)
def test_amounts_are_not_taken_for_totals(values):
    assert quantities(rain(values, SUMMED))["tp"].kind == "amount"


def test_picking_steps_would_lose_amounts():
    picked = {"step": "6h", "method": "point"}
    with refused("'tp' is an amount over 1h", "variables: {tp: sum}", "variables: {tp: point}"):
        frames(rain(RAIN, ERA5), transforms=[{"resample": picked}])
    picked = {"resample": picked | {"variables": {"tp": "point"}}}
    close(frames("a.nc", transforms=[picked])[:, 0], RAIN[5::6])
    for attrs in ERA5, {}:
        with refused("'tp' covers 1h", "6h apart"):
            frames(rain(RAIN, attrs), transforms=[picked, DAILY_SUM])
    rolling = frames(
        rain(RAIN, {}),
        treat_as={"tp": {"amount": "6h"}},
        transforms=[{"resample": {"step": "6h", "method": "point"}}, DAILY_SUM],
    )
    close(rolling[:, 0], RAIN[5::6].reshape(3, 4, 6, 12).sum(1))


@pytest.mark.parametrize("attrs", [SUMMED, {}])
def test_a_join_thins_amounts_too(attrs):
    rain(RAIN, attrs), write("t.nc", {"t": noise(13, 6, 12)})
    sources = {
        "rain": {"files": "a.nc"},
        "t": {"files": "t.nc"},
        "s": {"source": ["rain", "t"], "transforms": [DAILY_SUM]},
    }
    with refused("'tp' covers 1h", "6h apart"):
        build({"sources": sources, "datasets": {"d": windows(source="s")}})


def test_offsets_that_skip_amounts_are_not_summed():
    rain(RAIN, SUMMED)
    with refused("field 'x'", "'tp' covers 1h", "2h apart"):
        build(config(windows({"x": {"offsets": [0, 2, 4], "reduce": "sum"}})))


def test_ecmwfs_netcdf_states_no_period():
    rain(RAIN[30:42], ERA5, every=6)
    for transform in DAILY_SUM, {"convert": {"tp": "mm/h"}}:
        with refused("'tp'", "treat_as: {tp: {amount: 1h}}"):
            frames("a.nc", transforms=[transform])
    close(
        frames("a.nc", treat_as={"tp": {"amount": "1h"}}, transforms=[{"convert": {"tp": "mm/h"}}])[:, 0],
        RAIN[30:42] * 1000,
        1e-4,
    )
    with refused("covers 1h"):
        frames("a.nc", treat_as={"tp": {"amount": "1h"}}, transforms=[DAILY_SUM])
    assert quantities(rain(RAIN[30:42], SUMMED, every=6))["tp"].period == 6 * 3600
    write("b.nc", {"total_precipitation_6hr": RAIN[30:42]}, attrs={"total_precipitation_6hr": {"units": "m"}})
    assert quantities("b.nc")["total_precipitation_6hr"].period == 6 * 3600


def test_an_amount_that_ends_at_its_stamp_falls_in_the_day_before_midnight():
    write("a.nc", {"tp": RAIN, "t": (t := noise(72, 6, 12))}, HOURS, attrs={"tp": ERA5})
    found = gridshard.open_source(
        "a.nc", transforms=[{"resample": {"step": "1d", "variables": {"tp": "sum"}, "label": "start"}}]
    )
    assert found.time.dt.day.values.tolist() == [2, 3]
    close(found.values[:, 0, 0], RAIN[24:].reshape(2, 24, 6, 12).sum(1))
    close(found.values[:, 0, 1], t[23:71].reshape(2, 24, 6, 12).mean(1))


def test_bounds_that_end_at_the_last_hour_of_a_day_cover_the_day():
    days = np.arange(31.0) * 24
    with_bounds(
        write("a.nc", {"tp": RAIN[40:71]}, days + 11.5, attrs={"tp": SUMMED}), days[:, None] + [0, 23]
    )
    close(
        frames("a.nc", transforms=[{"resample": {"step": "month", "method": "sum", "label": "start"}}])[0, 0],
        RAIN[40:71].sum(0),
    )


def end_stamped_months():
    edges = xarray.date_range("2000-01", periods=25, freq="MS").to_julian_date().values - 2451544.5
    write("a.nc", {"tp": np.abs(noise(24, 3, 4))}, edges[1:], "days since 2000-01-01", attrs={"tp": SUMMED})
    return with_bounds("a.nc", np.column_stack([edges[:-1], edges[1:]])), np.diff(edges)[:, None, None]


def test_each_month_has_its_own_length():
    path, days = end_stamped_months()
    close(frames(path, transforms=[{"convert": {"tp": "mm/day"}}])[:, 0], np.abs(noise(24, 3, 4)) / days)
    close(
        frames(path, transforms=[{"convert": {"tp": "mm/day"}}, {"convert": {"tp": "mm"}}])[:, 0],
        np.abs(noise(24, 3, 4)),
    )


def test_a_climatology_goes_by_the_middle_of_each_interval():
    days = np.arange(1.0, 61)
    with_bounds(
        write("a.nc", {"a": (values := noise(60, 3, 4))}, days, "days since 2000-01-01"),
        days[:, None] - [1, 0],
    )
    close(frames("a.nc", transforms=["climatology"])[30, 0], values[:31].mean(0))


@pytest.mark.parametrize("steps", ["months", "days"])
def test_insolation_is_the_mean_of_pvlibs_sunshine(steps):
    path = (
        end_stamped_months()[0]
        if steps == "months"
        else write("a.nc", {"a": noise(3, 3, 4)}, np.arange(3) * 24.0 + 12)
    )
    found = gridshard.open_source(path, transforms=[{"forcings": ["insolation"]}])
    period = ("2000-02-01", "2000-03-01") if steps == "months" else ("2000-01-02", "2000-01-03")
    times = pandas.date_range(*period, freq="10min", tz="UTC", inclusive="left") + pandas.Timedelta("5min")
    light = 1361 / pvlib.solarposition.nrel_earthsun_distance(times).values ** 2
    for y, x in (0, 0), (1, 1), (2, 3):
        zenith = pvlib.solarposition.spa_python(
            times, float(found.latitude[y]), float(found.longitude[x])
        ).zenith
        assert float(found[1, 0, 1, y, x]) == pytest.approx(
            np.mean(light * np.cos(np.radians(zenith)).clip(0)), abs=0.3
        )
    with refused("'cos_zenith'", "`insolation`"):
        frames(path, transforms=[{"forcings": ["cos_zenith"]}])


@pytest.mark.parametrize("step", ["6h", "1d"])
def test_insolation_covers_the_whole_step_when_hourly_means_are_thinned(step):
    hours, values = np.arange(72.0), {"a": noise(72, 3, 4)}
    bounded = with_bounds(write("bounded.nc", values, hours), hours[:, None] - [1, 0])
    transforms = [{"resample": {"step": step, "method": "point"}}, {"forcings": ["insolation"]}]
    found = frames(bounded, transforms=transforms)[1, -1]
    # The mean of the hours' own sunshine. Six hours end at their stamp, and a day starts at its own.
    hourly = frames(bounded, transforms=[{"forcings": ["insolation"]}])[:, -1]
    close(found, hourly[1:7].mean(0) if step == "6h" else hourly[25:49].mean(0), 0.3)


def gfs(periods, process):
    """Rain of 1, 2, 3 ... in each hour of a forecast: as totals (1) or as means (0)."""
    code, reduce = (8, np.sum) if process else (7, np.mean)
    messages = (
        encode(
            SMALL_GRID
            | product(8, 1, code, typeOfStatisticalProcessing=process, stepRange=f"{start}-{end}")
            | {"centre": 7},
            np.full(12, reduce(np.arange(start, end) + 1.0)),
        )
        for start, end in periods
    )
    Path("a.grib").write_bytes(b"".join(messages))
    return "a.grib"


@pytest.mark.parametrize("axes", [None, {"time": "valid_time"}])
@pytest.mark.parametrize("process, name", [(1, "tp"), (0, "prate")])
@pytest.mark.parametrize("cycle", [6, 99])
def test_stated_periods_decide_where_totals_and_means_start(cycle, process, name, axes):
    path = gfs([((end - 1) // cycle * cycle, end) for end in range(1, 14)], process)
    assert all(each.is_running for each in quantities(path, axes=axes).values())
    close(
        frames(path, axes=axes, transforms=[{"deaccumulate": {"variables": [name]}}])[..., 0, 0].ravel(),
        np.arange(1.0, 14),
        1e-3,
    )
    with refused("`reset: 3h` contradicts", "Remove `reset`"):
        frames(path, axes=axes, transforms=[{"deaccumulate": {"variables": [name], "reset": "3h"}}])
    with refused(f"'{name}' is a running", "deaccumulate") if axes else refused("only one time"):
        frames(path, axes=axes, transforms=[{"resample": {"step": "6h"}}])


def test_stated_amounts_pass_through_deaccumulate():
    path = gfs([(end - 1, end) for end in range(1, 5)], 1)
    for axes in None, {"time": "valid_time"}:
        close(
            frames(path, axes=axes, transforms=[{"deaccumulate": {"variables": ["tp"]}}])[..., 0, 0].ravel(),
            np.arange(1.0, 5),
        )
    with refused("'tp_4h'", "unknown"):
        frames(gfs([(0, 1), (2, 4)], 1), transforms=[{"deaccumulate": {"variables": ["tp"]}}])


def test_bounds_from_the_start_of_a_run_state_a_running_total():
    with_bounds(rain(totals(RAIN[40:43], 3), SUMMED), np.column_stack([[0, 0, 0], HOURS[:3]]))
    close(frames("a.nc", transforms=[{"deaccumulate": {"variables": ["tp"]}}])[:, 0], RAIN[40:43])


def test_leads_in_netcdf():
    leads = {"step": (np.arange(1, 9) * 3, LEAD)}
    write("a.nc", {"tp": RAIN[40:56].reshape(2, 8, 6, 12).cumsum(1)}, extra=leads, attrs={"tp": ERA5})
    with refused("goes on growing", "`reset: 6h`"):
        frames("a.nc", transforms=[{"deaccumulate": {"variables": ["tp"], "reset": "6h"}}])
    found = frames("a.nc", transforms=[{"deaccumulate": {"variables": ["tp"]}}, {"convert": {"tp": "m/h"}}])
    close(found, RAIN[40:56].reshape(2, 8, 6, 12) / 3)


def test_a_rate_is_not_deaccumulated_as_a_total():
    means = totals(RAIN, 6) / (np.arange(72) % 6 + 1)[:, None, None]
    step = [{"deaccumulate": {"variables": ["tp"], "reset": "6h"}}]
    with refused("treat_as: {tp: running_mean}"):
        frames(rain(means, {"units": "kg m-2 s-1"}), transforms=step)
    close(frames("a.nc", treat_as={"tp": "running_mean"}, transforms=step)[:, 0], RAIN, 1e-4)


def test_wrf_accumulates_from_the_start_of_its_run():
    described = {
        "RAINC": "ACCUMULATED TOTAL CUMULUS PRECIPITATION",
        "PREC_ACC_C": "ACCUMULATED CUMULUS PRECIPITATION OVER prec_acc_dt PERIODS OF TIME",
    }
    attrs = {name: {"units": "mm", "description": text} for name, text in described.items()}
    with netCDF4.Dataset(write("a.nc", dict.fromkeys(described, RAIN[:2]), attrs=attrs), "a") as file:
        file.setncatts({"MAP_PROJ": 1, "PREC_ACC_DT": 60.0})
    found = quantities("a.nc", transforms=[{"derive": {"twice": "RAINC + RAINC"}}])
    assert list(map(str, found.values())) == ["a running total", "an amount over 1h", "a running total"]


@pytest.mark.parametrize("sign", [1, -1])
def test_clip_goes_by_the_sign_of_the_total_in_a_preprocessor_too(sign):
    noisy = sign * (totals(RAIN, 24) + 1e-4 * noise(72, 6, 12, seed=1))
    step = {"deaccumulate": {"variables": ["tp"], "reset": "1d", "clip": True}}
    build(config(windows(), rain(noisy, {}), transforms=[step]))
    data = gridshard.open("results/datasets/d")
    assert (sign * whole(data)["x"]).min() == 0
    close(whole(data)["x"][:, 0, 0], sign * RAIN, 5e-3)
    data.save_preprocessor("model.gridshard")
    dry = gridshard.load_preprocessor("model.gridshard").inputs(rain(noisy[:24], {}, name="dry.nc"))
    close(dry["x"], whole(data)["x"][:24], 0)


def test_a_few_cells_may_lose_a_little_but_not_be_emptied():
    values = np.abs(noise(72, 20, 40)).cumsum(0)
    values[60:, 0, :4] -= 9
    step = [{"deaccumulate": {"variables": ["tp"]}}]
    close(frames(rain(values, {}), transforms=step)[:, 0], np.diff(values, axis=0), 1e-4)
    values[66:, 5, 5] -= values[66, 5, 5]  # as WRF empties a bucket
    with refused("starts again"):
        frames(rain(values, {}), transforms=step)


def test_overlapping_forecasts_of_a_reanalysis_are_read_by_start_and_lead():
    keys = SMALL_GRID | {"setLocalDefinition": 1, "marsClass": "rr", "marsType": "fc", "marsStream": "oper"}
    for run in 0, 1:
        messages = (
            encode(keys | {"dataTime": 1200 * run, "step": lead}, np.full(12, run + lead))
            for lead in (6, 12, 18)
        )
        Path(f"{run}.grib").write_bytes(b"".join(messages))
    assert frames("0.grib").shape[:2] == (3, 1)
    assert frames("*.grib")[..., 0, 0].tolist() == [[6, 12, 18], [7, 13, 19]]


def test_a_step_that_changes_is_a_gap_and_the_summary_counts_its_cost():
    minutes = np.r_[np.arange(8) * 15.0, 120 + np.arange(12) * 10.0]
    write("a.nc", {"a": minutes[:, None, None] + np.zeros((3, 4), "f4")}, minutes, "minutes since 2000-01-01")
    build(settings := config(windows({"x": {}, "y": {"offsets": [1]}})))
    assert {float((each["y"] - each["x"]).mean()) for each in samples()} == {10}
    assert manifest()["splits"]["train"]["period"] == ["2000-01-01 02:00", "2000-01-01 03:40"]
    assert "gaps cost 8 of its 20 steps" in "".join(summary(loaded(settings), False))


def test_steps_that_are_seconds_late_still_follow_each_other():
    seconds = np.arange(10) * 300.0 + [0, 7, 0, 12, 3, 0, 0, 9, 1, 0]
    write("a.nc", {"a": noise(10, 3, 4)}, seconds.astype("i4"), "seconds since 2000-01-01")
    build(config(windows({"x": {}, "y": {"offsets": [1]}})))
    assert len(samples()) == 9


@pytest.mark.parametrize("seed", range(3))
def test_a_total_is_found_in_a_climate_where_it_seldom_rains(seed):
    random, amounts = np.random.default_rng(seed), np.zeros((365, 24, 2, 3), "f4")
    for day in np.flatnonzero(random.random(365) < 0.05):
        amounts[day, 8:14] = random.gamma(0.7, 1e-3, (6, 2, 3))
    amounts, hours = amounts.reshape(-1, 2, 3), np.arange(1.0, 8761)
    for values, kind in (totals(amounts, 24), "running_total"), (amounts, "amount"):
        assert quantities(write("a.nc", {"tp": values}, hours, attrs={"tp": ERA5}))["tp"].kind == kind


def test_daily_sunshine_that_grows_through_spring_is_no_total():
    days = np.arange(730.0)
    sunshine = (2 - np.cos(days * 2 * np.pi / 365))[:, None, None] * np.ones((2, 3), "f4")
    assert quantities(write("a.nc", {"tp": sunshine}, days * 24, attrs={"tp": SUMMED}))["tp"].kind == "amount"


def test_ecmwfs_daily_and_monthly_sums_are_dated_by_their_first_day():
    daily, monthly = (
        np.abs(noise(60, 2, 3)),
        {"resample": {"step": "month", "method": "sum", "label": "start"}},
    )
    write("a.nc", {"tp": daily}, np.arange(60.0) * 24, attrs={"tp": ERA5})
    found = frames("a.nc", treat_as={"tp": {"amount": "1d"}}, transforms=[monthly])
    close(found[:, 0], [daily[:31].sum(0), daily[31:].sum(0)])
    lengths = np.array([31, 29, 31, 30], "f4")
    write("a.nc", {"tp": lengths[:, None, None] * np.ones((2, 3))}, [0, 744, 1440, 2184], attrs={"tp": ERA5})
    close(
        frames("a.nc", treat_as={"tp": {"amount": "month"}}, transforms=[{"convert": {"tp": "m/day"}}]),
        np.ones((4, 1, 2, 3)),
    )


def test_ecmwfs_hourly_means_and_extremes_end_at_their_stamps_as_its_amounts_do():
    attrs = {"units": "K", "long_name": "Maximum temperature at 2 metres since previous post-processing"}
    found = frames(rain(FLUX, attrs), transforms=[{"resample": {"step": "1d", "method": "mean"}}])
    close(found[:, 0], FLUX.reshape(3, 24, 6, 12).mean(1))


def test_what_lies_or_is_an_extreme_is_no_total():
    snow = {"units": "kg m-2", "long_name": "Water equivalent of accumulated snow depth"}
    assert quantities(rain(totals(RAIN, 72), snow))["tp"].kind == "scalar"
    highest = rain(RAIN[:4], {"units": "K", "cell_methods": "time: maximum"})
    assert quantities(with_bounds(highest, np.column_stack([np.zeros(4), HOURS[:4]])))["tp"].kind == "scalar"


@pytest.mark.parametrize("units", ["W s/m^2", "W h m-2", "W.m-2.s"])
def test_watts_times_a_time_are_an_amount(units):
    assert quantities(rain(SUN, SUMMED | {"units": units}))["tp"].kind == "amount"


@pytest.mark.parametrize("first", [{"derive": {"tp": "abs(tp)"}}, {"convert": {"tp": "mm/h"}}])
def test_an_amount_keeps_its_period_as_a_magnitude_or_a_rate(first):
    thinned = {"resample": {"step": "3h", "variables": {"tp": "point"}}}
    with refused("covers 1h"):
        frames(rain(RAIN, SUMMED), transforms=[first, thinned, DAILY_SUM])


def test_a_forecasts_rain_becomes_a_rate_from_lead_0_on():
    values = np.array([0, 6, 18], "f4")[None, :, None, None] * np.ones((1, 1, 2, 3), "f4")
    write("a.nc", {"tp": values}, extra={"step": ([0, 6, 12], LEAD)}, attrs={"tp": ERA5})
    chain = [{"deaccumulate": {"variables": "tp"}}, {"convert": {"tp": "m/h"}}]
    close(frames("a.nc", transforms=chain)[0, :, 0, 0], [0, 1, 2])


def test_amounts_of_an_unknown_period_do_not_pass_for_trainings():
    chain = [{"resample": {"step": "6h", "method": "sum", "label": "end"}}]
    rain(RAIN, ERA5)
    build(config(windows(normalize={"method": "zscore"}), transforms=chain) | {"output": "old"})
    rain(RAIN[5::6], ERA5, every=6)
    with refused("unknown period", "treat_as"):
        build(config(windows(normalize={"given": "old/datasets/d/normalization.json"})))


@pytest.mark.parametrize("values", [totals(RAIN[40:43], 3), totals(RAIN[36:], 2)], ids=["few", "two a day"])
@pytest.mark.parametrize(
    "transform",
    [{"resample": {"step": "1d", "method": "mean"}}, "climatology", {"convert": {"tp": "mm/h"}}, DAILY_SUM],
)
def test_values_that_may_be_a_total_are_not_taken_for_amounts(values, transform):
    with refused("'tp'", "or a running total", "treat_as: {tp: amount}", "deaccumulate"):
        frames(rain(values, SUMMED, every=12), transforms=[transform])


def test_either_setting_settles_what_the_values_leave_open():
    rain(totals(RAIN[40:43], 3), SUMMED)
    rate = {"convert": {"tp": "mm/day"}}
    close(frames("a.nc", treat_as={"tp": "amount"}, transforms=[rate])[:, 0], 24 * RAIN[40:43].cumsum(0))
    close(
        frames("a.nc", transforms=[{"deaccumulate": {"variables": "tp"}}, rate])[:, 0], 24 * RAIN[41:43], 1e-4
    )


def test_amounts_in_chunks_too_large_to_look_at_are_not_summed_unasked(monkeypatch):
    monkeypatch.setattr("gridshard.sources.running_totals._MOST_BYTES", 1000)
    with refused("or a running total"):
        frames(rain(totals(RAIN, 24), ERA5, chunksizes=(72, 6, 12)), transforms=[DAILY_SUM])


def test_the_daily_maximum_of_a_total_is_that_days_own():
    rain(totals(RAIN, 24), ERA5)
    with refused("'tp' is a running total", "`label: end`"):
        frames("a.nc", transforms=[{"resample": {"step": "1d", "method": "max"}}])
    found = frames("a.nc", transforms=[{"resample": {"step": "1d", "method": "max", "label": "end"}}])
    close(found[:, 0], RAIN.reshape(3, 24, 6, 12).sum(1))
