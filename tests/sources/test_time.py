import datetime

import cftime
import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    build,
    config,
    frames,
    manifest,
    noise,
    pairs,
    refused,
    same,
    samples,
    warned,
    windows,
    write,
)

import gridshard
from gridshard.sources.calendars import time_text
from gridshard.sources.conventions.bare import date_in_name
from gridshard.sources.conventions.times import decode_times

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def counting(steps):
    return np.arange(steps, dtype="f4")[:, None, None] + np.zeros((1, 4, 8), "f4")


def steps_in(split):
    return [int(each["x"].flat[0]) for each in samples(split)]


@given(
    st.sampled_from(CALENDARS),
    st.sampled_from(["seconds", "minutes", "hours", "days"]),
    st.sampled_from(
        [
            "1-1-1 00:00:0.0",
            "0850-01-01",
            "1900-01-01T06:30:00Z",
            "1970-1-1 0:0",
            "2001-03-04 05:06:07 -06:00",
        ]
    ),
    st.lists(st.integers(0, 10**6), min_size=1, max_size=5),
)
def test_times_are_those_of_cftime(calendar, unit, origin, counts):
    units = f"{unit} since {origin}"
    expected = cftime.date2num(cftime.num2date(counts, units, calendar), "seconds since 1970-01-01", calendar)
    assert decode_times(np.array(counts), units, calendar).values.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "values, units, calendar, expected",
    [
        (
            [0, 1, 13],
            "months since 1958-1-1 00:00:00",
            "",
            ["1958-01-01 00:00", "1958-02-01 00:00", "1959-02-01 00:00"],
        ),
        ([0.5, 1.5], "months since 1960-01-01", "360", ["1960-01-16 00:00", "1960-02-16 00:00"]),
        ([1], "months since 2001-01-31", "", ["2001-02-28 00:00"]),
        ([2], "years since 1850-07-01", "noleap", ["1852-07-01 00:00"]),
        ([59], "days since 0000-01-01", "365_days", ["0000-03-01 00:00"]),
        ([20010131.25], "day as %Y%m%d.%f", "", ["2001-01-31 06:00"]),
        ([0.041667], "Days since 2000-01-01", "Gregorian", ["2000-01-01 01:00"]),
    ],
)
def test_units_that_libraries_refuse(values, units, calendar, expected):
    times = decode_times(np.array(values), units, calendar)
    assert [time_text(each, times.calendar) for each in times.values] == expected


@given(
    st.integers(0, 15_000),
    st.sampled_from([600, 1800, 3600, 21600]),
    st.sampled_from([0, 1800]),
    st.sampled_from(["f4", "f8"]),
)
def test_float_rounding_is_undone(day, step, phase, stored):
    seconds = day * 86400 + phase + step * np.r_[0:20, 21:40]
    days = (seconds / 86400).astype("f4").astype(stored)
    assert decode_times(days, "days since 1970-01-01", "").values.tolist() == seconds.tolist()


def test_a_missing_hour_is_found_among_rounded_ones():
    hours = np.r_[0:10, 11:20]
    write("a.nc", {"a": counting(19)}, (14610 + hours / 24).astype("f4"), "days since 1980-01-01")
    build(config(windows({"x": {}, "y": {"offsets": ["1h"]}})))
    assert steps_in("train") == [*range(9), *range(10, 18)]


def test_time_without_dates_still_orders_the_steps():
    write("a.nc", {"a": counting(5)[::-1]}, [90.0, 30, 20, 10, 0], "days since 0000-00-00", "365_days")
    build(config(windows({"x": {}, "y": {"offsets": [1]}})))
    assert steps_in("train") == [each["time"] for each in samples()] == [0, 1, 2]
    with refused("needs dates", "a.nc", "0000-00-00", "fraction"):
        build(config(windows(), splits={"train": {"to": 2000}}))
    with refused("needs dates", "steps"):
        build(config(windows({"x": {"offsets": ["1d"]}})))


def test_duplicates_are_refused_or_settled_by_the_order_of_files():
    write("early.nc", {"a": counting(3)})
    write("late.nc", {"a": counting(2) + 10}, [12, 18])
    with refused("early.nc", "late.nc", "2000-01-01 12:00", "duplicates"):
        frames("*.nc")
    same(frames("*.nc", duplicates="first")[:, 0, 0, 0], [0, 1, 2, 11])
    same(frames("*.nc", duplicates="last")[:, 0, 0, 0], [0, 1, 10, 11])
    same(frames(["late.nc", "early.nc"], duplicates="last")[:, 0, 0, 0], [0, 1, 2, 11])


def test_duplicates_within_a_file():
    write("a.nc", {"a": counting(4)}, [0, 6, 6, 12])
    with refused("a.nc", "06:00 twice"):
        frames("a.nc")
    same(frames("a.nc", duplicates="last")[:, 0, 0, 0], [0, 2, 3])


def test_calendars_may_not_be_mixed():
    write("1.nc", {"a": counting(2)})
    write("2.nc", {"a": counting(2)}, [12, 18], calendar="noleap")
    with refused("1.nc", "2.nc", "noleap"):
        frames("*.nc")


def test_means_stamped_at_the_end_of_their_interval():
    ends = np.array([0.0, 334, 365, 396])  # of November and December 2000, and January 2001
    with netCDF4.Dataset(
        write("a.nc", {"a": counting(3)}, ends[1:], "days since 2000-01-01", "noleap"), "a"
    ) as file:
        file.createDimension("nb", 2)
        file.createVariable("edges", "f8", ("time", "nb"))[:] = [[304, 334], [334, 365], [365, 396]]
        file["time"].bounds = "edges"
    splits = {"train": {"to": 2000}, "eval": {"from": 2001}}
    build(config(windows(), splits=splits))
    assert steps_in("train") == [0, 1]
    assert manifest()["splits"]["train"]["period"] == ["2000-12-01 00:00", "2001-01-01 00:00"]
    build(config(windows(), splits=splits, stamps="start"))
    assert steps_in("train") == [0, 1]


@pytest.mark.parametrize(
    "splits, train, held",
    [
        ({"train": {"to": "0000-02-29"}, "eval": {"from": "0000-02-30", "to": "0000-02"}}, range(59), [59]),
        (
            {
                "train": [{"to": "0000-01-02"}, {"from": "0000-03"}],
                "eval": {"from": "0000-01-04", "to": "0000-01-05T00"},
            },
            [0, 1, *range(60, 70)],
            [3, 4],
        ),
        ({"train": 0.75, "eval": 0.25}, range(53), range(53, 70)),
        ({"eval": 0.05, "train": 0.1}, range(4, 11), range(4)),
        (
            {"train": {"cycle": "7d"}, "eval": {"cycle": "3d"}},
            [n for n in range(70) if n % 10 < 7],
            [n for n in range(70) if n % 10 >= 7],
        ),
    ],
)
def test_forms_of_splits(splits, train, held):
    write("a.nc", {"a": counting(70)}, np.arange(70.0), "days since 0000-01-01", "360_day")
    build(config(windows(), splits=splits))
    assert (steps_in("train"), steps_in("eval")) == (list(train), list(held))
    assert [each["index"] for each in samples("eval")] == list(range(len(held)))


def test_a_day_that_the_calendar_lacks_and_a_split_without_steps():
    write("a.nc", {"a": counting(4)})
    with refused("2001-02-30", "standard"):
        build(config(windows(), splits={"train": {"to": "2001-02-30"}}))
    with warned("'eval' is skipped"):
        build(config(windows(), splits={"train": {"to": 2000}, "eval": {"from": 2001}}))
    with refused("no split 'eval'", "train"):
        samples("eval")


@pytest.fixture
def years():
    for name, start, steps in (
        ("train_1979.h5", 0, 365),
        ("train_1980.h5", 365, 366),
        ("eval_1981.h5", 731, 5),
    ):
        with h5py.File(name, "w") as file:
            file["data"] = counting(steps) + start
    return {"files": ["train*.h5", "eval*.h5"], "array": "data", "axes": ["time", "y", "x"]}


@pytest.mark.parametrize(
    "keys, joined",
    [
        ({}, False),
        ({"contiguous": True}, True),
        ({"start": "from_name", "step": "1d"}, True),
        ({"start": 1979, "step": "1d"}, True),
    ],
)
def test_years_of_unequal_length_split_by_files(years, keys, joined):
    splits = {"train": {"files": "train*"}, "eval": {"files": "eval*"}}
    build(config(windows({"x": {}, "y": {"offsets": [1]}}), splits=splits, **years, **keys))
    assert steps_in("train") == [n for n in range(730) if joined or n != 364]
    assert all((each["y"] - each["x"] == 1).all() for each in samples())
    new_year = int(datetime.datetime(1981, 1, 1, tzinfo=datetime.UTC).timestamp())
    assert samples("eval")[0]["time"] == (new_year if "start" in keys else 731)


def test_splits_by_files_may_not_overlap_or_match_nothing(years):
    with refused("'train'", "'eval'", "overlap", "train_1980.h5"):
        build(config(pairs(), splits={"train": {"files": "train*"}, "eval": {"files": "*198*"}}, **years))
    with refused("train_1979.h5"):
        build(config(pairs(), splits={"train": {"files": "data/train*"}}, **years))


@pytest.mark.parametrize(
    "name, date",
    [
        ("2020/ds_train_1979_1998.hdf5", "1979"),
        ("era5_1440x721_19790203.h5", "1979-02-03"),
        ("x.1979-02.h5", "1979-02"),
        ("v2_1979-02-03T06.h5", "1979-02-03T06"),
    ],
)
def test_the_first_date_in_a_name(name, date):
    assert str(date_in_name(name)) == date


def test_the_view_is_lazy_and_keeps_a_model_calendar():
    values = noise(3, 4, 8)
    write("a.nc", {"a": values}, [58.0, 59, 60], "days since 2001-01-01", "360_day")
    view = gridshard.open_source("a.nc")
    assert view.chunks is not None and view.time.values[1] == cftime.datetime(2001, 2, 30, calendar="360_day")
    same(view.sel(channel="a", member=0).compute(scheduler="processes").values, values)
