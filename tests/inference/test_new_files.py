"""A preprocessor on another centre's files: other names, units, grids, steps and calendars."""

import re

import h5py
import numpy as np
import pytest
import xarray
import yaml
from support import (
    build,
    cdo,
    close,
    config,
    noise,
    persistence,
    preprocessor,
    refused,
    warned,
    whole,
    windows,
    with_bounds,
    write,
)

import gridshard

HOURS = np.arange(97.0)
T, RAIN = 280 + noise(97, 6, 12), np.abs(noise(97, 6, 12, seed=1)) / 1000
ERA5 = {"t": {"units": "K"}, "tp": {"units": "m", "long_name": "Total precipitation"}}
SUMMED = {"t": {"units": "K"}, "tp": {"units": "mm", "cell_methods": "time: sum"}}
SIX_HOURLY = {"resample": {"step": "6h", "method": "point", "variables": {"tp": "sum"}, "label": "end"}}
SIX_HOURS_RAIN = RAIN[1:].reshape(16, 6, 6, 12).sum(1)
ZSCORE = {"method": "zscore"}


def era5(path="a.nc", steps=slice(None), names=("t", "tp"), **keys):
    values = {"t": T[steps], "tp": RAIN[steps]}
    return write(path, {name: values[name] for name in names}, HOURS[steps], **{"attrs": ERA5} | keys)


def trained(fields=None, steps=slice(None), **source):
    return preprocessor(config(windows(fields, normalize=ZSCORE), era5(steps=steps), **source))


def physical(pre, files, **keys):
    return pre.denormalize("x", pre.inputs(files, ["x"], **keys)["x"])[:, -1]


def advice(call):
    """The first setting that a refusal names, as a user would paste it."""
    with pytest.raises(gridshard.GridshardError) as caught:
        call()
    return yaml.safe_load(re.search(r"`(\w+: [^`]+)`", str(caught.value))[1])


def test_a_climate_models_daily_means_stand_for_those_of_hourly_era5():
    daily = {"resample": {"step": "1d", "variables": {"tp": "sum"}, "label": "start"}}
    pre = trained(transforms=[daily])
    means, sums = T[:96].reshape(4, 24, 6, 12).mean(1), RAIN[1:].reshape(4, 24, 6, 12).sum(1)
    attrs = {
        "tas": {"units": "degC", "cell_methods": "area: time: mean"},
        "pr": {
            "units": "kg m-2 s-1",
            "cell_methods": "area: time: mean",
            "standard_name": "precipitation_flux",
        },
    }
    days, fields = np.arange(4) + 0.5, {"tas": means - 273.15, "pr": sums * 1000 / 86400}
    write("cmip.nc", fields, days, "days since 2095-02-28", "360_day", attrs=attrs)
    with_bounds("cmip.nc", days[:, None] + [-0.5, 0.5])
    with refused("lack t, tp", "rename: {THEIRS: t}", "'transforms'"):
        pre.inputs("cmip.nc")
    batch = pre.inputs({"files": "cmip.nc", "transforms": {"rename": {"tas": "t", "pr": "tp"}}})
    found = pre.denormalize("x", batch["x"])[:, 0]
    close(found[:, 0], means)
    close(found[:, 1] * 1000, sums * 1000)
    assert [str(each)[:10] for each in pre.dates(batch)] == [
        "2095-02-28",
        "2095-02-29",
        "2095-02-30",
        "2095-03-01",
    ]


def test_six_hourly_files_start_a_model_that_was_trained_on_hourly_ones():
    pre = trained(transforms=[SIX_HOURLY])
    write("new.nc", {"t": T[6::6], "tp": SIX_HOURS_RAIN * 1000}, HOURS[6::6], attrs=SUMMED)
    close(physical(pre, "new.nc"), np.stack([T[6::6], SIX_HOURS_RAIN], 1))
    with refused("'tp'", "unknown period", "treat_as"):  # one hour's rain in each value
        pre.inputs(era5("download.nc", slice(6, None, 6)))


def test_rain_that_no_field_needs_does_not_stand_in_the_way():
    pre = trained({"x": {"channels": ["t"]}, "y": {"offsets": [1]}}, transforms=[SIX_HOURLY])
    close(physical(pre, era5("new.nc", slice(0, 13, 6), ["t"]))[:, 0], T[:13:6])


@pytest.mark.parametrize("method", ["mean", "max"])
def test_a_statistic_of_fewer_steps_is_another(method):
    pre = trained(variables=["t"], transforms=[{"resample": {"step": "1d", "method": method}}])
    with refused("6h apart", "t would not cover"):
        pre.inputs(era5("new.nc", slice(None, None, 6)))


@pytest.mark.parametrize(
    "attrs", [SUMMED, {"t": {"units": "K"}, "tp": {"units": "mm"}}], ids=["marked", "not"]
)
def test_hourly_rain_is_not_picked_for_six_hourly_rain(attrs):
    write("a.nc", {"t": T[6::6], "tp": SIX_HOURS_RAIN * 1000}, HOURS[6::6], attrs=attrs)
    pre = preprocessor(config(windows(normalize=ZSCORE)))
    write("new.nc", {"t": T, "tp": RAIN * 1000}, HOURS, attrs=attrs)
    with refused("1h apart", "6h", "tp"):
        pre.inputs("new.nc")
    transform = advice(lambda: pre.inputs("new.nc")) if attrs is SUMMED else SIX_HOURLY
    found = physical(pre, {"files": "new.nc", "transforms": [transform]})
    close(found, np.stack([T[6::6], SIX_HOURS_RAIN * 1000], 1))


def test_daily_totals_are_not_six_hourly_ones_unless_the_user_says_so():
    write("a.nc", {"tp": RAIN[:8]}, attrs=SUMMED)
    pre = preprocessor(config(windows()))
    write("new.nc", {"tp": RAIN[:2]}, [0.0, 24], attrs=SUMMED)
    close(physical(pre, {"files": "new.nc", **advice(lambda: pre.inputs("new.nc"))})[:, 0], RAIN[:2])


@pytest.mark.parametrize("days", [1, 8, 14])
def test_weekly_values_have_no_other_step(days):
    pre = preprocessor(config(windows(), write("a.nc", {"t": T[:4]}, np.arange(4.0) * 168, attrs=ERA5)))
    with refused("apart", "7d"):
        pre.inputs(write("new.nc", {"t": T[:16]}, np.arange(16.0) * 24 * days, attrs=ERA5))


def test_a_few_steps_of_a_running_total_are_one():
    totals = RAIN.cumsum(0)
    write("a.nc", {"tp": totals}, HOURS, attrs=ERA5)
    pre = preprocessor(config(windows(), transforms=[{"deaccumulate": {"variables": "tp"}}]))
    close(physical(pre, write("new.nc", {"tp": totals[:2]}, HOURS[:2], attrs=ERA5))[:, 0], RAIN[1:2])


@pytest.mark.parametrize("label", [{}, {"units": {"t": "degC"}}], ids=["unlabelled", "labelled"])
def test_trainings_scale_and_offset_apply_once_whatever_the_new_units(label):
    pre = trained(variables=["t"], offset={"t": -273.15}, **label)
    for units, values in ("K", T), ("degC", T - 273.15), ("degF", (T - 273.15) * 1.8 + 32):
        found = physical(pre, write("new.nc", {"t": values[:3]}, HOURS[:3], attrs={"t": {"units": units}}))
        close(found[:, 0], T[:3] - 273.15, 1e-4)


def test_values_against_their_units_are_refused_and_weather_is_not():
    pre, storm = trained(variables=["t"]), T[:2].copy()
    write("new.nc", {"t": T[:2] - 273.15}, HOURS[:2], attrs=ERA5)
    with refused("new.nc", "'t'", "mean of 280", "check=False"):
        pre.inputs("new.nc")
    close(physical(pre, "new.nc", check=False)[:, 0], T[:2] - 273.15, 1e-4)
    close(physical(pre, {"files": "new.nc", "units": {"t": "degC"}})[:, 0], T[:2])
    storm[:, 2, 3] -= 200
    close(physical(pre, write("new.nc", {"t": storm + 8}, HOURS[:2], attrs=ERA5))[:, 0], storm + 8)


def test_a_constant_may_differ_by_rounding_and_a_forcing_by_the_season():
    write("a.nc", {"co2": np.full((3, 6, 12), 400, "f4")}, HOURS[:3])
    with warned("400 everywhere"):
        pre = preprocessor(config(windows(normalize=ZSCORE), transforms=[{"forcings": ["cos_year"]}]))
    assert len(pre.inputs(write("july.nc", {"co2": np.full((1, 6, 12), 400.01, "f4")}, [4400.0]))["x"]) == 1
    with refused("'co2'"):
        pre.inputs(write("new.nc", {"co2": np.full((1, 6, 12), 560, "f4")}, [0.0]))


def test_given_constants_bring_the_means_to_judge_by():
    build(config(windows(normalize=ZSCORE), era5()) | {"output": "first"})
    pre = preprocessor(config(windows(normalize={"given": "first/datasets/d/normalization.json"})))
    with refused("'t'", "check=False"):
        pre.inputs(write("new.nc", {"t": T - 273.15, "tp": RAIN}, HOURS, attrs=ERA5))


def test_another_grid_is_regridded_on_request_as_cdo_does():
    pre = trained(variables=["t"], crop={"latitude": [-50, 50]})
    write("new.nc", {"t": 280 + noise(2, 19, 25)}, HOURS[:2], attrs=ERA5, lat=np.linspace(-90, 90, 19))
    found = physical(pre, {"files": "new.nc", "transforms": [advice(lambda: pre.inputs("new.nc"))]})
    cdo("remapbil,a.nc new.nc cdo.nc")
    close(found[:, 0], xarray.load_dataset("cdo.nc").t.values[:, 1:5])


@pytest.mark.parametrize("flip", [np.s_[:, :], np.s_[::-1, ::-1]])
def test_trainings_cells_are_found_in_a_larger_curvilinear_grid(flip):
    rows, cols = np.mgrid[:6, :12]
    degrees = {
        "lat": (40 + rows + 0.2 * cols, "degrees_north"),
        "lon": (355 + cols - 0.3 * rows, "degrees_east"),
    }
    larger = xarray.Dataset(
        {"t": (("time", "y", "x"), T[:3], ERA5["t"])},
        {name: (("y", "x"), each, {"units": units}) for name, (each, units) in degrees.items()}
        | {"time": np.arange(3).astype("M8[D]")},
    )
    larger.isel(y=slice(1, 4), x=slice(3, 9)).to_netcdf("a.nc")
    found = physical(preprocessor(config(windows())), larger.isel(y=flip[0], x=flip[1]))
    close(found[:, 0], T[:3, 1:4, 3:9])


def test_another_screen_height_passes_and_another_height_only_on_request():
    def at(metres):
        height = {"height": (metres, {"units": "m", "standard_name": "height"})}
        return write(f"{metres}.nc", {"t": T[:3]}, scalars=height, attrs={"t": {"coordinates": "height"}})

    pre = preprocessor(config(windows(), at(2.0)))
    close(physical(pre, at(1.5))[:, 0], T[:3])
    close(
        physical(pre, {"files": at(50.0), "transforms": advice(lambda: pre.inputs("50.0.nc"))})[:, 0], T[:3]
    )


@pytest.mark.parametrize(
    "opened", [{}, {"chunks": {"time": 2}}, {"decode_cf": False}, {"decode_coords": "all"}]
)
def test_an_xarray_dataset_gives_what_its_file_does(opened):
    pre, packed = trained(variables=["t"]), np.rint((T[:5] - 280) * 100).astype("i2")
    attrs = {
        "units": "K",
        "scale_factor": 0.01,
        "add_offset": 280.0,
        "valid_range": np.int16([-30000, 30000]),
    }
    with_bounds(
        write("new.nc", {"t": packed}, HOURS[:5], calendar="noleap", attrs={"t": attrs}), np.zeros((5, 2))
    )
    with xarray.open_dataset("new.nc", **opened) as dataset:
        found, expected = pre.inputs(dataset), pre.inputs("new.nc")
    assert found.keys() == expected.keys()
    for name in found:
        close(found[name], expected[name], 1e-4)


def test_a_single_step_of_an_xarray_dataset_and_its_own_values_stay_as_they_are():
    pre, dataset = trained(), xarray.load_dataset("a.nc")
    dataset["t"] -= 273.15
    dataset["t"].attrs["units"], before = "degC", dataset["t"].values.copy()
    batch = pre.inputs({"s": {"files": dataset.isel(time=7)}})
    close(pre.denormalize("x", batch["x"])[0, 0], np.stack([T[7], RAIN[7]]))
    assert pre.dates(batch) == np.datetime64("2000-01-01T07") and (dataset["t"].values == before).all()


def test_a_climatology_by_day_serves_another_calendar():
    days = np.arange(366.0)
    write("a.nc", {"t": days[:, None, None] * np.ones((2, 3), "f4")}, days * 24)
    pre = preprocessor(config(windows(), transforms=[{"anomaly": {"by": "day"}}]))
    write("new.nc", {"t": np.zeros((4, 2, 3), "f4")}, np.arange(4.0), "days since 2095-02-28", "360_day")
    close(physical(pre, "new.nc")[:, 0, 0, 0], [-58, -59, -59, -60])


def test_a_batch_has_the_dates_of_its_own_calendar_wherever_it_goes():
    real, fields = trained({"x": {}, "y": {"offsets": [1]}}), {"x": {}, "y": {"offsets": [1]}}
    real_batch = real.inputs("a.nc", time="2000-01-02")
    era5("model.nc", units="hours since 2095-02-30", calendar="360_day")
    build(config(windows(fields), "model.nc") | {"output": "other"})
    data = gridshard.open("other/datasets/d")
    mixed = whole(gridshard.mix([gridshard.open("results/datasets/d"), data]))
    assert str(real.to_xarray("x", data[0]["x"], data[0]).time.item()) == "2095-02-30 00:00:00"
    for call, words in [
        (lambda: data.dates(real_batch), "real dates"),
        (lambda: real.dates(mixed), "several calendars"),
    ]:
        with refused(words):
            call()


def test_new_bare_arrays_need_their_own_start():
    for name in "old.h5", "2024-07-01.h5":
        with h5py.File(name, "w") as file:
            file["fields"] = T[:4, None]
    bare = {"array": "fields", "axes": ["time", "channel", "y", "x"], "start": "1979", "step": "6h"}
    fields = {"x": {}, "y": {"offsets": [1]}}
    pre = preprocessor(config(windows(fields), "old.h5", scale={"c0": 2}, **bare))
    with refused("`start: 1979`", "from_name"):
        pre.inputs("2024-07-01.h5")
    found = pre.forecast(persistence, {"files": "2024-07-01.h5", "start": "from_name"})
    assert found.time == np.datetime64("2024-07-01T18")
    close(found.c0[0, 0], 2 * T[3])
    netcdf = {"files": write("new.nc", {"c0": T[:2]}), "array": None}
    close(physical(pre, netcdf)[:, 0], 2 * T[:2])


def test_flags_that_xarray_has_unpacked_still_mark_missing_cells():
    stored = np.where(RAIN[:3] > 0.002, 251, np.arange(12) * 7).astype("u1")
    write(
        "a.nc",
        {"ice": stored},
        attrs={"ice": {"scale_factor": np.float32(0.01), "flag_values": np.uint8([251])}},
    )
    pre = preprocessor(config(windows(), missing="fill"))
    assert (pre.inputs(xarray.load_dataset("a.nc"))["x_mask"][:, 0, 0] == (stored != 251)).all()


def evaporation(path, factor, units):
    return write(path, {"e": -RAIN[:3] * factor}, HOURS[:3], attrs={"e": {"units": units}})


def test_a_scale_that_is_more_than_a_change_of_units_is_never_skipped():
    pre = preprocessor(config(windows(), evaporation("a.nc", 1, "m"), scale={"e": -1000}, units={"e": "mm"}))
    in_millimetres = evaporation("mm.nc", 1000, "mm")
    for new in (
        evaporation("cm.nc", 100, "cm"),
        {"files": "a.nc", "units": {"e": "m"}},
        {"files": in_millimetres, "transforms": {"convert": {"e": "m"}}},
    ):
        close(physical(pre, new)[:, 0], RAIN[:3] * 1000)
    with refused("more than a change of units", "convert: {e: m}"):
        pre.inputs(in_millimetres)


def test_trainings_directions_and_classes_are_regridded_as_such():
    fine = {"wdir": np.where(noise(1, 12, 24) > 0, 350, 10), "soil": np.where(noise(1, 12, 24) > 0, 1, 7)}
    write("a.nc", {"wd": T[:2], "soil": T[:2].round()})
    pre = preprocessor(config(windows(), treat_as={"wd": "direction", "soil": "class"}))
    write("new.nc", {name: each.astype("f4") for name, each in fine.items()}, lat=np.linspace(88, -88, 12))
    ((direction, soil),) = physical(
        pre, {"files": "new.nc", "transforms": [{"rename": {"wdir": "wd"}}, "regrid"]}
    )
    assert (np.abs((direction + 180) % 360 - 180) < 10.01).all() and set(soil.ravel()) == {1, 7}


MEAN = {"t": {"units": "K", "cell_methods": "time: mean"}}
STEPPER = {"x": {}, "y": {"offsets": [1]}}


def means(path, edges, position, calendar="standard"):
    """Stamped at that share of each interval. `edges` are days since 2021."""
    bounds = np.column_stack([edges[:-1], edges[1:]])
    stamps = bounds @ [1 - position, position]
    return with_bounds(
        write(path, {"t": T[: len(stamps)]}, stamps, "days since 2021-01-01", calendar, attrs=MEAN), bounds
    )


@pytest.mark.parametrize("position", [0, 0.5, 1])
@pytest.mark.parametrize(
    "calendar, edges", [("standard", [0, 31, 59, 90, 120]), ("360_day", [0, 30, 60, 90, 120])]
)
def test_a_monthly_forecast_has_the_new_files_months(position, calendar, edges):
    pre = preprocessor(config(windows(STEPPER), means("a.nc", edges, 0, calendar)))
    found = pre.forecast(persistence, means("new.nc", [0, 31, 59, 90], position), 3, valid_times=True)
    firsts = np.arange("2021-04", "2021-08", dtype="M8[M]")
    assert (found.time_bounds.values == np.column_stack([firsts[:-1], firsts[1:]])).all()


def test_days_that_are_stamped_at_noon_serve_a_daily_anomaly_and_every():
    write("a.nc", {"t": T[:9]}, np.arange(9.0), "days since 2020-01-01", attrs=ERA5)
    pre = preprocessor(config(windows(every="2d"), transforms=[{"anomaly": {"by": "day"}}]))
    close(physical(pre, means("new.nc", np.arange(5), 0.5)), np.zeros((2, 1, 6, 12)))


@pytest.mark.parametrize("days", [31, 1 / 24])
def test_a_lone_mean_over_another_time_is_refused(days):
    pre = preprocessor(config(windows(), means("a.nc", np.arange(5), 0)))
    with refused("training's were 1d"):
        pre.inputs(means("new.nc", [0, days], 0))


def test_rain_that_is_stamped_at_its_start_is_not_taken_for_the_hours_before():
    hours = HOURS[6::6]
    for path, stamps in ("a.nc", hours), ("new.nc", hours - 6):
        with_bounds(write(path, {"tp": SIX_HOURS_RAIN}, stamps, attrs=SUMMED), hours[:, None] + [-6, 0])
    pre = preprocessor(config(windows()))
    batch = pre.inputs({"files": "new.nc", "transforms": advice(lambda: pre.inputs("new.nc"))})
    close(batch["x"][:, 0, 0], SIX_HOURS_RAIN)
    assert pre.dates(batch)[0] == np.datetime64("2000-01-01T06")


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("is_total", [False, True])
def test_a_forecast_starts_the_next_one(steps, is_total):
    rain = RAIN[1:].reshape(4, 24, 6, 12).cumsum(1).reshape(96, 6, 12) if is_total else RAIN[1:]
    write("a.nc", {"t": T[1:], "tp": rain}, HOURS[1:], attrs=ERA5)
    chain = [{"deaccumulate": {"variables": "tp", "reset": "1d"}}] * is_total + [SIX_HOURLY]
    pre = preprocessor(config(windows(STEPPER), transforms=chain))
    second = pre.forecast(persistence, pre.forecast(persistence, "a.nc", steps, valid_times=True))
    assert second.time == np.datetime64("2000-01-05T00") + np.timedelta64(6 * steps, "h")
    close(second.tp[0, 0] * 1000, SIX_HOURS_RAIN[-1] * 1000, 1e-4)


def test_a_lead_is_never_taken_for_the_start():
    pre = trained(STEPPER, transforms=[SIX_HOURLY])
    with pre.forecast(persistence, "a.nc", 3, to="f.nc") as forecast:
        forecast.isel(lead=-1).to_netcdf("last.nc")
        for new in "f.nc", "last.nc", forecast:
            with refused("is a forecast", "{time: valid_time}"):
                pre.inputs(new)


def test_the_bounds_of_an_xarray_datasets_leads_keep_their_units():
    trained(STEPPER, transforms=[SIX_HOURLY]).forecast(persistence, "a.nc", 2, time="all").to_netcdf("f.nc")
    pre = preprocessor(config(windows(), "f.nc", transforms=[{"convert": {"tp": "mm/h"}}]))
    close(physical(pre, xarray.load_dataset("f.nc"))[:, -1], SIX_HOURS_RAIN * 1000 / 6)


@pytest.mark.parametrize("steps", [slice(6, None, 6), slice(6, 7)])
def test_every_sixth_hour_of_era5_is_not_taken_for_six_hours_of_rain(steps):
    summed = {"tp": {"units": "m", "cell_methods": "time: sum"}}
    pre = preprocessor(config(windows(), write("six.nc", {"tp": SIX_HOURS_RAIN}, attrs=summed)))
    new = era5("new.nc", steps, ["tp"])
    with refused("unknown period", "over 6h", "`treat_as`"):
        pre.inputs(new)
    stated = {"treat_as": {"tp": {"amount": "6h"}}}
    close(physical(pre, {"files": new} | stated)[:, 0], RAIN[steps])
    pre = trained(steps=slice(None, None, 6), variables=["tp"], **stated)
    close(physical(pre, new)[:, 0], RAIN[steps])


def test_a_daily_mean_is_not_taken_for_an_analysis():
    instant = {"t": {"units": "K", "GRIB_stepType": "instant"}}
    means = write("days.nc", {"t": T}, 24 * HOURS, attrs={"t": {"units": "K", "cell_methods": "time: mean"}})
    with_bounds(means, 24 * HOURS[:, None] + [0, 24])
    pre = preprocessor(config(windows(), write("midnights.nc", {"t": T}, 24 * HOURS, attrs=instant)))
    with refused("a mean over time", "single moments", "`treat_as: {t: scalar}`"):
        pre.inputs(means)
    close(physical(pre, {"files": means, "treat_as": {"t": "scalar"}})[:, 0], T)


def test_means_will_do_for_a_model_of_longer_means():
    instant = write("a.nc", {"t": T}, HOURS, attrs={"t": {"units": "K", "GRIB_stepType": "instant"}})
    means = write("means.nc", {"t": T}, HOURS, attrs={"t": {"units": "K", "cell_methods": "time: mean"}})
    pre = preprocessor(config(windows(), instant, transforms=[{"resample": {"step": "2h"}}]))
    close(physical(pre, means)[:3, 0], (T[0:6:2] + T[1:6:2]) / 2)


def test_an_analysis_at_midnight_is_not_taken_for_a_daily_mean():
    means = write("days.nc", {"t": T}, 24 * HOURS, attrs={"t": {"units": "K", "cell_methods": "time: mean"}})
    pre = preprocessor(config(windows(), with_bounds(means, 24 * HOURS[:, None] + [0, 24])))
    new = write(
        "new.nc", {"t": T[:3]}, 24 * HOURS[:3], attrs={"t": {"units": "K", "GRIB_stepType": "instant"}}
    )
    with refused("single moments", "`treat_as: {t: scalar}`"):
        pre.inputs(new)
    close(physical(pre, {"files": new, "treat_as": {"t": "scalar"}})[:, 0], T[:3])
