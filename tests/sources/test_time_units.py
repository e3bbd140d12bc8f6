"""The ways to write a time coordinate's units, with cftime and UDUNITS as the judges."""

import warnings

import cf_units
import cftime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridshard.sources.conventions.times import decode_times

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def seconds(count, units, calendar="standard"):
    times = decode_times(np.array([count]), units, calendar)
    assert times.calendar, times.why_undated
    return times.values[0]


@given(
    st.sampled_from(CALENDARS),
    st.sampled_from(["seconds", "minutes", "hours", "days"]),
    st.integers(-5000, 3000).filter(lambda year: year not in (0, 1582)),
    st.tuples(st.integers(1, 12), st.integers(1, 28), st.integers(0, 23), st.integers(0, 59)),
    st.sampled_from(["", "Z", " +05:30", " -03:00"]),
    st.integers(-(10**6), 10**6),
)
def test_units_mean_what_they_mean_to_cftime(calendar, unit, year, rest, zone, count):
    units = "{} since {:04d}-{:02d}-{:02d} {:02d}:{:02d}:00{}".format(unit, year, *rest, zone)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cftime.CFWarning)
        date = cftime.num2date(count, units, calendar)
        expected = cftime.date2num(date, "seconds since 1970-01-01", calendar)
    assert seconds(count, units, calendar) == expected


@given(
    st.sampled_from(["1999-12-31", "19991231", "2020-2-3"]),
    st.sampled_from(" T"),
    st.sampled_from(["{:02d}", "{:02d}{:02d}", "{:02d}{:02d}{:02d}", "{}:{}", "{}:{:02d}:{:02d}"]),
    st.tuples(st.integers(0, 23), st.integers(0, 59), st.integers(0, 59)),
    st.sampled_from(["", " UTC", " -0330", " +01:00", " -6"]),
)
def test_clocks_mean_what_they_mean_to_udunits(date, joint, form, clock, zone):
    units = f"hours since {date}{joint}{form.format(*clock)}{zone}"
    # cf-units would hand a calendar's times to cftime, but not those of the standard one.
    expected = cf_units.Unit(units).convert(5.0, cf_units.Unit("seconds since 1970-01-01"))
    assert seconds(5, units) == round(expected)


def test_julian_day_numbers():
    assert seconds(2_440_588, "days since -4713-01-01 12:00") == 12 * 3600


@pytest.mark.parametrize(
    "calendar, count, expected",
    [
        ("tai", 86_401, "2017-01-01T00:00:01"),
        ("utc", 86_399, "2016-12-31T23:59:59"),
        ("utc", 86_401, "2017-01-01T00:00:00"),  # that day had a leap second
        ("utc", 86_400 + 3600, "2017-01-01T01:00:00"),  # which this writer did not count
    ],
)
def test_the_utc_and_tai_calendars(calendar, count, expected):
    assert str(np.datetime64(int(seconds(count, "seconds since 2016-12-31", calendar)), "s")) == expected
