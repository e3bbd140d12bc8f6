"""`deaccumulate`, `resample`, climatologies and forcings, against xarray, cdo, pvlib and NumPy."""

import netCDF4
import numpy as np
import pandas
import pvlib
import pytest
import xarray
from support import build, cdo, close, config, frames, noise, refused, same, samples, warned, windows, write

import gridshard

RAIN = np.maximum(noise(73, 3, 4) + 0.3, 0).astype("f8")
DAYS = "days since 2001-01-01"


def computed(*transforms, path="a.nc", **keys):
    return gridshard.open_source(path, transforms=list(transforms), **keys)


def hours_of(view):
    return ((view.time.values - np.datetime64("2000-01-01")) / np.timedelta64(1, "h")).tolist()


def daily_totals(sign=1):
    """As ERA5-Land has them: 00 UTC holds the whole day before."""
    totals = np.concatenate([24 * RAIN[:1], RAIN[1:].reshape(3, 24, 3, 4).cumsum(1).reshape(72, 3, 4)])
    return write("a.nc", {"tp": sign * totals}, np.arange(73.0))


@pytest.mark.parametrize("sign", [1, -1])
def test_totals_that_start_again_each_day(sign):
    daily_totals(sign)
    close(computed({"deaccumulate": {"variables": "tp", "reset": "1d"}})[:, 0, 0], sign * RAIN[1:], 1e-4)
    with refused("'tp'", "2000-01-01 01:00", "`reset`"):
        computed({"deaccumulate": {"variables": "tp"}})
    with refused("reset: 2d", "does not explain"):
        computed({"deaccumulate": {"variables": "tp", "reset": "2d"}})


def test_a_reset_late_in_the_archive_stops_the_build():
    rain = np.abs(noise(200, 3, 4))
    write("a.nc", {"tp": np.concatenate([rain[:150].cumsum(0), rain[150:].cumsum(0)])}, np.arange(200.0))
    with refused("'tp'", "2000-01-07", "06:00", "`reset`"):
        build(config(windows(), transforms=[{"deaccumulate": {"variables": "tp"}}]))


def test_wrfs_rain_with_a_gap_and_a_missing_cell():
    convective, large_scale = RAIN.cumsum(0), 2 * RAIN.cumsum(0)
    large_scale[30, 1, 1] = np.nan
    there = np.delete(np.arange(73), [10, 11])
    write("a.nc", {"RAINC": convective[there], "RAINNC": large_scale[there]}, there * 1.0)
    found = computed({"derive": {"rain": "RAINC + RAINNC"}}, {"deaccumulate": {"variables": "rain"}})
    kept, expected = [*range(1, 10), *range(13, 73)], 3 * RAIN
    expected[30:32, 1, 1] = np.nan
    assert hours_of(found) == kept
    close(found[:, 0, 2], expected[kept], 1e-4)
    same(found[:, 0, 0], convective[kept])


def test_packing_noise_is_no_reset_and_can_be_clipped():
    totals = np.maximum(RAIN - 1, 0).cumsum(0) + 1e-3 * noise(73, 3, 4, seed=1).clip(-1, 1)
    write("a.nc", {"tp": totals.astype("f4")}, np.arange(73.0))
    amounts = np.diff(totals, axis=0)
    assert amounts.min() < 0
    close(computed({"deaccumulate": {"variables": "tp"}})[:, 0, 0], amounts)
    close(computed({"deaccumulate": {"variables": "tp", "clip": True}})[:, 0, 0], amounts.clip(0))


def test_a_heat_flux_may_rise_and_fall():
    write("a.nc", {"sshf": (flux := noise(73, 3, 4)).cumsum(0)}, np.arange(73.0))
    close(computed({"deaccumulate": {"variables": "sshf"}})[:, 0, 0], flux[1:], 1e-4)


def test_amounts_per_step_are_not_taken_for_totals():
    write("a.nc", {"tp": RAIN}, np.arange(73.0))
    for keys in {}, {"reset": "1d"}:
        with refused("'tp'", "amounts per step", "`reset`"):
            computed({"deaccumulate": {"variables": "tp", **keys}})
    close(computed({"deaccumulate": {"variables": "tp", "may_fall": True}})[:, 0, 0], np.diff(RAIN, axis=0))
    write("a.nc", {"tp": 10 + np.sin(np.arange(73) / 2)[:, None, None] + 0 * RAIN}, np.arange(73.0))
    with refused("amounts per step"):
        computed({"deaccumulate": {"variables": "tp"}})


def test_one_negative_cell_does_not_hide_a_reset():
    totals = xarray.load_dataset(daily_totals()).tp.values
    totals[:, 0, 0] = -0.5
    write("a.nc", {"tp": totals}, np.arange(73.0))
    with refused("starts again"):
        computed({"deaccumulate": {"variables": "tp"}})


def test_too_short_a_reset_is_refused():
    with refused("goes on growing", "`reset: 6h`"):
        computed({"deaccumulate": {"variables": "tp", "reset": "6h"}}, path=daily_totals())


def test_dew_is_no_reset_but_a_reset_of_evaporation_is():
    flux = -np.maximum(np.sin(np.arange(1, 97) * np.pi / 12 - 1.6), -0.06)[:, None, None] * (1 + RAIN[0])
    write("a.nc", {"e": flux.reshape(4, 24, 3, 4).cumsum(1).reshape(flux.shape)}, np.arange(1.0, 97))
    close(computed({"deaccumulate": {"variables": "e", "reset": "1d"}})[:, 0, 0], flux)
    with refused("'e'", "starts again at 2000-01-02 01:00"):
        computed({"deaccumulate": {"variables": "e"}})


def test_packing_noise_is_known_under_another_name():
    stored = np.random.default_rng(0).integers(0, 2, (73, 3, 4)).astype("i2")
    write("a.nc", {"tp": stored}, np.arange(73.0), attrs={"tp": {"scale_factor": 0.5}})
    found = computed({"rename": {"tp": "rain"}}, {"deaccumulate": {"variables": "rain"}})
    close(found[:, 0, 0], np.diff(stored, axis=0) / 2)


def test_a_total_that_starts_to_grow_below_zero_late():
    flux = np.concatenate([0 * RAIN[:60], -RAIN])
    write("a.nc", {"a": flux.cumsum(0)}, np.arange(133.0))
    close(computed({"deaccumulate": {"variables": "a"}})[:, 0, 0], flux[1:], 1e-4)


def test_stamps_that_are_a_second_off_lose_no_step():
    totals = xarray.load_dataset(daily_totals()).tp.values
    seconds = np.arange(73) * 3600 + np.random.default_rng(0).integers(-1, 2, 73)
    write("a.nc", {"tp": totals}, seconds, "seconds since 2000-01-01")
    close(computed({"deaccumulate": {"variables": "tp", "reset": "1d"}})[:, 0, 0], RAIN[1:], 1e-4)


def test_a_late_first_lead_gets_a_warning():
    extra = {"step": ([24, 30, 36], {"units": "hours", "standard_name": "forecast_period"})}
    write("a.nc", {"tp": np.abs(noise(2, 3, 3, 4)).cumsum(1)}, extra=extra)
    with warned("'tp_24h' is the first lead"):
        computed({"deaccumulate": {"variables": "tp"}})


def test_members_along_leads_with_a_reset():
    rain = np.abs(noise(3, 2, 4, 3, 4)) + 1
    extra = {
        "number": ([0, 1], {"standard_name": "realization"}),
        "step": ([3, 6, 9, 12], {"units": "hours", "standard_name": "forecast_period"}),
    }
    write("a.nc", {"tp": rain.reshape(3, 2, 2, 2, 3, 4).cumsum(3).reshape(rain.shape)}, extra=extra)
    close(computed({"deaccumulate": {"variables": "tp", "reset": "6h"}}), rain)


@pytest.mark.parametrize("label, side", [("start", "left"), ("end", "right")])
@pytest.mark.parametrize("method", ["mean", "sum", "min", "max"])
def test_resample_as_xarray(method, label, side):
    values = noise(70, 3, 4)
    values[20, 1, 2] = np.nan
    there = np.delete(np.arange(70), 40)
    windows = xarray.load_dataset(write("a.nc", {"a": values[there]}, there + 2.0)).a.astype("f8")
    windows = windows.resample(time="6h", label=side, closed=side)
    expected = getattr(windows, method)(skipna=False)[windows.count().values[:, 0, 0] == 6]
    found = computed({"resample": {"step": "6h", "method": method, "label": label}})
    assert (
        len(expected) == {"start": 10, "end": 9}[label] and (found.time.values == expected.time.values).all()
    )
    close(found[:, 0, 0], expected, 1e-6)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_whole_months_of_any_calendar(calendar):
    write("a.nc", {"a": noise(420, 3, 4)}, np.arange(420) + 10.5, "days since 2003-01-01", calendar)
    expected = xarray.load_dataset("a.nc").a.astype("f8").resample(time="MS").mean()[1:-1]
    close(computed({"resample": {"step": "month"}})[:, 0, 0], expected, 1e-6)


def test_a_member_that_lacks_a_step_lacks_the_window():
    values = noise(4, 2, 3, 4)
    for member, steps in (0, [0, 1, 2, 3]), (1, [0, 1, 2]):
        extra = {"number": ([member], {"standard_name": "realization"})}
        write(f"{member}.nc", {"a": values[steps, member : member + 1]}, extra=extra)
    build(config(windows(), "?.nc", transforms=[{"resample": {"step": "12h"}}]))
    found = {(each["index"], each["member"]): each["x"][0, 0] for each in samples()}
    assert sorted(found) == [(0, 0), (0, 1), (1, 0)]
    close(found[0, 1], values[:2, 1].mean(0))


def test_a_sum_of_rates_has_no_units():
    units = {"a": "mm h-1", "b": "kg/m2/s", "c": "W m**-2", "d": "mm", "e": "J m-2"}
    write(
        "a.nc",
        dict.fromkeys(units, noise(8, 3, 4)),
        attrs={name: {"units": each} for name, each in units.items()},
    )
    found = computed({"resample": {"step": "1d", "method": "sum", "label": "start"}})
    assert found.units.values.tolist() == ["", "", "", "mm", "J m-2"]


def test_means_that_are_dated_by_their_end_belong_to_the_day_before():
    write("a.nc", {"a": (values := noise(8, 3, 4))}, np.arange(1, 9) * 6.0)
    with netCDF4.Dataset("a.nc", "a") as file:
        file.createDimension("two", 2)
        file.createVariable("bounds", "f8", ("time", "two"))[:] = file["time"][:][:, None] - [6, 0]
        file["time"].bounds = "bounds"
    close(computed({"resample": {"step": "1d"}})[:, 0, 0], values.reshape(2, 4, 3, 4).mean(1))


def test_a_sum_of_running_totals_is_refused():
    with refused("'tp' is a running total", "deaccumulate"):
        computed({"resample": {"step": "6h", "method": "sum", "label": "end"}}, path=daily_totals())


@pytest.mark.parametrize(
    "resample, words",
    [
        ({"step": "1d", "variables": {"a": "sum"}}, ["label"]),
        ("1d", ["resample: {step: 1d}"]),
        ({"step": "3h"}, ["shorter", "6h"]),
        ({"step": "9h"}, ["whole number"]),
        ({"step": "30d"}, ["every time step is left out", "with steps missing"]),
        ({"step": "1d", "variables": {"aa": "max"}}, ["'aa'", "'a'"]),
    ],
)
def test_mistakes_in_resample(resample, words):
    write("a.nc", {"a": noise(12, 3, 4)})
    with refused(*words):
        computed({"resample": resample})


def in_eval(transform, last_of_train, **keys):
    splits = {"train": {"to": last_of_train}, "eval": {"from": last_of_train + 1}}
    build(config(windows(format="memmap"), splits=splits, transforms=[transform], missing="fill") | keys)
    data = gridshard.open("results/datasets/d", "eval")
    (batch,) = data.batches(len(data), shuffle=False)
    return np.where(batch["x_mask"], batch["x"], np.nan)[:, 0, 0]


@pytest.mark.parametrize("by, operator", [("month", "ymon"), ("day", "yhour")])
def test_anomalies_as_cdo_has_them_from_train_alone(by, operator):
    values = noise(2 * (365 * 4 + 1 + 365), 2, 3) + np.linspace(0, 9, 3652, dtype="f4")[:, None, None]
    values[100:130, 0, 0] = -9e33
    write("a.nc", {"a": values}, np.arange(3652) / 2, DAYS, attrs={"a": {"_FillValue": np.float32(-9e33)}})
    cdo(f"-b F64 {operator}sub -selyear,2005 a.nc -{operator}mean -selyear,2001/2004 a.nc cdo.nc")
    close(in_eval({"anomaly": {"by": by}}, 2004), xarray.load_dataset("cdo.nc").a)


def test_smoothing_goes_around_the_year_whatever_the_blocks():
    write("a.nc", {"a": (values := noise(1080, 2, 3))}, np.arange(1080.0), DAYS, "360_day")
    means = values[:720].reshape(2, 360, 2, 3).mean(0, dtype="f8")
    expected = sum((1 - abs(k) / 5) * np.roll(means, k, 0) for k in range(-4, 5)) / 5
    climatology = {"climatology": {"by": "day", "smooth": 5}}
    close(found := in_eval(climatology, 2002), expected, 1e-6)
    same(in_eval(climatology, 2002, block_size="5kB"), found)


def test_a_leap_day_that_train_lacks_and_a_month_that_it_lacks():
    write("a.nc", {"a": (values := noise(365 + 70, 2, 3))}, np.arange(435.0), "days since 2003-01-01")
    close(
        in_eval({"climatology": {"by": "day"}}, 2003)[58:61], [values[58], values[58:60].mean(0), values[59]]
    )
    write("a.nc", {"a": values}, np.arange(435.0), "days since 2003-07-01")
    with refused("anomaly", "same month", "2004-01-01"):
        in_eval({"anomaly": {}}, 2003)


def test_members_are_pooled():
    values = noise(24, 3, 2, 3)
    extra = {"number": ([0, 1, 2], {"standard_name": "realization"})}
    write("a.nc", {"a": values}, np.arange(24) * 30.0, DAYS, "360_day", extra=extra)
    normal = np.tile(values.reshape(2, 12, 3, 2, 3).mean((0, 2)), (2, 1, 1))
    close(computed("anomaly")[:, :, 0], values - normal[:, None])


def test_the_sun_as_pvlib_has_it():
    lat, lon = np.array([89.0, 66.5, 12, -45, -90]), np.array([-170.0, -3, 100])
    hours = (
        np.sort(np.random.default_rng(0).choice(80 * 8766, 20, replace=False))[:, None] + [0.0, 7, 14]
    ).ravel()
    write("a.nc", {"a": noise(60, 5, 3)}, hours, "hours since 1960-01-01", lat=lat, lon=lon)
    found = computed({"forcings": ["cos_zenith", "tisr"]})[:, 0].compute()
    ends = found.time.values
    minutes = pandas.DatetimeIndex(
        (ends[:, None] - np.arange(30, 3600, 60).astype("m8[s]")).ravel(), tz="UTC"
    )
    light = 1361 / pvlib.solarposition.nrel_earthsun_distance(minutes).values ** 2

    def cos_zenith(times, y, x):
        return np.cos(np.radians(pvlib.solarposition.spa_python(times, lat[y], lon[x]).zenith.values)).clip(0)

    for y, x in np.ndindex(5, 3):
        assert np.abs(found[:, 1, y, x] - cos_zenith(pandas.DatetimeIndex(ends, tz="UTC"), y, x)).max() < 5e-4
        watts = (light * cos_zenith(minutes, y, x)).reshape(60, 60).mean(1)
        assert np.abs(found[:, 2, y, x] / 3600 - watts).max() < 0.6


def test_clocks_and_places():
    write("a.nc", {"a": noise(9, 3, 4)}, lat=(lat := np.array([60.0, 10, -45])))
    days, phi, lam = (
        10957 + np.arange(9)[:, None, None] / 4,
        np.radians(lat)[:, None],
        np.arange(4) * np.pi / 2,
    )
    angles = {"day": 2 * np.pi * days + lam, "year": 2 * np.pi * days / 365.24219, "lat": phi, "lon": lam}
    for name, angle in angles.items():
        found = frames("a.nc", transforms=[{"forcings": [f"sin_{name}", f"cos_{name}"]}])
        close(found[:, 1] * 1j + found[:, 2], np.broadcast_to(np.exp(1j * angle), (9, 3, 4)), 1e-6)


def test_a_model_calendar_keeps_its_seasons_for_centuries():
    days = np.add.outer([0, 170.0, 360 * 300, 360 * 300 + 170], [0, 0.5]).ravel()
    write("a.nc", {"a": noise(8, 2, 4)}, days, DAYS, "360_day", lat=np.array([90.0, -90]))
    found = frames("a.nc", transforms=[{"forcings": ["cos_zenith", "cos_year"]}])[::2]
    close(found[2:, 1:], found[:2, 1:])
    close(found[1, 1, :, 0], [np.sin(np.radians(23.44)), 0], 1e-3)  # midsummer at the north pole
    close(found[:2, 2, 0, 0], np.cos(2 * np.pi * days[:4:2] / 360))
