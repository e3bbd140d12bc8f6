"""`convert`, against the arithmetic written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close, frames, noise, quantities, refused, with_bounds, write

from gridshard.quantities.conversion import conversion
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import same_units

VALUES = np.abs(noise(4, 3, 4)) + 1
AMOUNT = {"cell_methods": "time: sum"}


def converted(units, wanted, *before, **attrs):
    write("a.nc", {"a": VALUES}, attrs={"a": {"units": units, **attrs}})
    return frames("a.nc", transforms=[*before, {"convert": {"a": wanted}}])[:, 0]


@pytest.mark.parametrize(
    "units, wanted, scale, offset",
    [
        ("K", "°C", 1, -273.15),
        ("C", "K", 1, 273.15),
        ("degrees Celsius", "deg F", 1.8, 32),
        ("0.1 degC", "degC", 0.1, 0),
        ("0.1 degrees Celsius", "K", 0.1, 273.15),
        ("0.1 degF", "degC", 0.1 / 1.8, -32 / 1.8),
        ("degrees K/day", "K/h", 1 / 24, 0),
        ("mph", "kph", 1.609344, 0),
        ("millibars", "Pa", 100, 0),
        ("kt", "m s**-1", 1852 / 3600, 0),
        ("percent", "1", 0.01, 0),
        ("kg kg**-1", "g/kg", 1000, 0),
        ("m of water equivalent", "mm", 1000, 0),
        ("m s-1", "kg m-2 s-1", 1000, 0),
        ("mm/6h", "mm/day", 4, 0),
        ("gpdm", "m2 s-2", 98.0665, 0),
        ("W m-2", "J m**-2", 21600, 0),
        ("kg m-2 s-1", "mm", 21600, 0),
        ("degree", "rad", np.pi / 180, 0),
    ],
)
def test_the_fields_spellings_and_equivalences(units, wanted, scale, offset):
    close(converted(units, wanted), VALUES.astype("f8") * scale + offset, 1e-6)


def test_amounts_become_rates_by_their_period():
    close(converted("J m-2", "W m-2", **AMOUNT), VALUES / 21600, 1e-9)
    close(converted("kg m-2", "mm/day", **AMOUNT), VALUES * 4)
    assert quantities("a.nc", transforms=[{"convert": {"a": "mm/day"}}])["a"].kind == "scalar"


def test_differences_get_no_offset():
    close(converted("K", "degC", standard_name="air_temperature_anomaly"), VALUES)
    close(
        converted(
            "K", "degC", {"derive": {"b": "2 * a"}}, {"derive": {"a": {"expression": "b - a", "units": "K"}}}
        ),
        VALUES,
    )
    close(converted("K", "degC", long_name="bias-corrected medium-range temperature"), VALUES - 273.15)


@pytest.mark.parametrize(
    "units, wanted, attrs, words",
    [
        ("K", "m/s", {}, ["'K'", "'m/s'", "different things"]),
        ("", "K", {}, ["no units", "`units: {a: K}`"]),
        ("K", "kelvinn", {}, ["not a known unit"]),
        ("kg kg-1", "mol mol-1", {}, ["different things"]),
        ("kg kg-1", "ppm", {}, ["different things"]),
        ("%", "degree", {}, ["different things"]),
        ("s", "Hz", {}, ["different things"]),
        ("mm/month", "mm/day", {}, ["month"]),
        ("degC*10", "degC", {}, ["not known", "`units`"]),
        ("m", "kg m-2", {"standard_name": "surface_snow_thickness"}, ["different things"]),
        ("J kg-1", "m", {"standard_name": "atmosphere_convective_available_potential_energy"}, ["different"]),
        ("m", "mm/h", {}, ["treat_as: {a: amount}"]),
    ],
)
def test_what_is_refused(units, wanted, attrs, words):
    with refused("'a'", *words):
        converted(units, wanted, **attrs)


def test_scaled_values_are_not_in_the_files_units():
    write("a.nc", {"a": VALUES}, attrs={"a": {"units": "K"}})
    with refused("`units`"):
        frames("a.nc", offset={"a": -273.15}, transforms=[{"convert": {"a": "degC"}}])


FAMILIES = [
    ["K", "degC", "degF", "C"],
    ["m", "mm", "kg m-2", "g cm-2"],
    ["Pa", "mb", "kPa"],
    ["mm/h", "kg m-2 s-1", "m/day"],
]


@given(st.sampled_from(FAMILIES).flatmap(lambda each: st.tuples(*[st.sampled_from(each)] * 3)))
def test_any_way_round_gives_the_same(units):
    def convert(value, old, new):
        found = conversion(Quantity(old), new, "a", None)
        return value * found.scale + found.offset

    first, middle, last = units
    assert convert(convert(7.0, first, middle), middle, last) == pytest.approx(convert(7.0, first, last))
    assert same_units(first, last) == (convert(7.0, first, last) == 7 and {first, last} != {"mm", "kg m-2"})


def in_celsius(expression):
    fields = {"t": 280 + VALUES, "dew": 275 + VALUES, "other": VALUES, "height": 100 * VALUES}
    write("a.nc", fields, attrs={name: {"units": "m" if name == "height" else "K"} for name in fields})
    derive = {"derive": {"a": {"expression": expression, "units": "K"}}}
    return frames("a.nc", transforms=[derive, {"convert": {"a": "degC"}}])[:, -1]


def test_only_a_temperature_gets_an_offset():
    close(in_celsius("t - 0.0065 * height"), 6.85 + 0.35 * VALUES, 1e-4)
    close(in_celsius("abs(dew - t)"), np.full(VALUES.shape, 5), 1e-4)
    with refused("its values are about 280 K", "expression: a - 273.15"):
        in_celsius("t - other")


@pytest.mark.parametrize(
    "name, units, wanted", [("q", "kg kg-1", "g m-3"), ("o3", "ppbv", "ug m-3"), ("SNOWH", "m", "kg m-2")]
)
def test_the_density_of_water_is_not_that_of_air_or_snow(name, units, wanted):
    with refused("different things"):
        conversion(Quantity(units), wanted, name, None)


def test_rain_per_month_goes_by_each_months_length():
    lengths = np.array([31, 29, 31, 30])[:, None, None]
    for units, wanted, factor in ("mm/month", "mm/day", 1 / lengths), ("mm d-1", "cm/month", lengths / 10):
        write(
            "a.nc", {"a": VALUES}, [14, 45, 74, 105], "days since 2000-01-01", attrs={"a": {"units": units}}
        )
        close(frames("a.nc", transforms=[{"convert": {"a": wanted}}])[:, 0], VALUES * factor)
    with refused("steps are not months"):
        converted("mm/month", "mm/day")


@pytest.mark.parametrize("has_bounds", [False, True])
def test_monthly_means_of_daily_rain_are_multiplied_by_the_days(has_bounds):
    edges = np.array([0, 31, 60, 91, 121])
    attrs = {"tp": {"units": "m", "long_name": "Total precipitation", "cell_methods": "time: sum time: mean"}}
    write("a.nc", {"tp": VALUES}, edges[:-1], "days since 2000-01-01", attrs=attrs)
    if has_bounds:
        with_bounds("a.nc", np.c_[edges[:-1], edges[1:]])
    per_month = {"convert": {"tp": "mm/month"}}
    with refused("period of the amount 'tp'", "treat_as"):
        frames("a.nc", transforms=[per_month])
    daily = {"tp": {"amount": "1d"}}
    expected = 1000 * VALUES * np.diff(edges)[:, None, None]
    close(frames("a.nc", treat_as=daily, transforms=[per_month])[:, 0], expected)
    by_rate = [{"convert": {"tp": "mm/day"}}, per_month]
    close(frames("a.nc", treat_as=daily, transforms=by_rate)[:, 0], expected)


@pytest.mark.parametrize("method", ["mean", "sum"])
@pytest.mark.parametrize("label", ["start", "end"])
def test_a_months_mean_and_sum_give_the_same_rain_per_month(method, label):
    rain, days = np.abs(noise(60, 3, 4)), np.arange(60)
    write("a.nc", {"a": rain}, days, "days since 2000-01-01", attrs={"a": {"units": "mm", **AMOUNT}})
    with_bounds("a.nc", np.c_[days, days + 1])
    monthly = {"resample": {"step": "month", "method": method, "label": label}}
    found = frames("a.nc", transforms=[monthly, {"convert": {"a": "mm/month"}}])
    close(found[:, 0], [rain[:31].sum(0), rain[31:].sum(0)])


def test_a_years_sum_of_rain_per_month_is_not_per_month():
    rain, days = np.abs(noise(12, 3, 4)), 15 + 30.5 * np.arange(12)
    write("a.nc", {"a": rain}, days, "days since 2000-01-01", attrs={"a": {"units": "mm/month"}})
    yearly = [{"resample": {"step": "year", "method": "sum", "label": "start"}}]
    assert quantities("a.nc", transforms=yearly)["a"].units == "mm"
    close(frames("a.nc", transforms=[*yearly, {"convert": {"a": "m"}}])[0, 0], rain.sum(0) / 1000)


@pytest.mark.parametrize(
    "name, attrs, factor, keys",
    [
        ("a", {"standard_name": "wind_from_direction"}, 1, {}),
        ("a", {"standard_name": "wind_from_direction", "units": "arc_degree"}, 1, {}),
        ("wind_direction", {"units": "degrees (0-360)"}, 1, {}),
        ("a", {}, np.pi / 180, {"units": {"a": "radian"}, "treat_as": {"a": "direction"}}),
    ],
)
def test_a_direction_knows_its_full_circle(name, attrs, factor, keys):
    write(
        "a.nc", {name: np.float32([350, 20])[:, None, None] * np.ones((2, 3)) * factor}, attrs={name: attrs}
    )
    close(
        frames("a.nc", transforms=[{"resample": {"step": "12h"}}], **keys),
        np.full((1, 1, 2, 3), 5 * factor),
        1e-4,
    )


def test_a_derived_angle_is_in_radians():
    close(converted("m", "degree", {"derive": {"a": "arctan2(a, a)"}}), np.full(VALUES.shape, 45))


@pytest.mark.parametrize(
    ("expression", "one", "other"),
    [
        ("a - b", "K", "degC"),
        ("a - (b - b)", "K", "degC"),
        ("where(a > 0, a, b)", "K", "degC"),
        ("a > b", "Pa", "hPa"),
        ("hypot(a, b)", "m s-1", "knots"),
        ("maximum(a, -b)", "m", "kg m-2"),
        ("a - b", "m2 s-2", "m"),
        ("a + b", "%", "(0 - 1)"),
        ("a + b", "mm", "kg m-2 s-1"),
    ],
)
def test_an_expression_refuses_units_that_need_converting(expression, one, other):
    write("a.nc", {"a": VALUES, "b": VALUES}, attrs={"a": {"units": one}, "b": {"units": other}})
    with refused("'c'", f"'{one}'", f"'{other}'", f"`convert: {{b: '{one}'}}`"):
        frames("a.nc", transforms=[{"derive": {"c": expression}}])


@pytest.mark.parametrize(
    ("expression", "one", "other", "expected"),
    [
        ("a + b", "mm", "kg m-2", 2 * VALUES),
        ("a + b", "m/s", "m s**-1", 2 * VALUES),
        ("a * b", "K", "degC", VALUES**2),
        ("(a - 273.15) - b", "K", "degC", -273.15 + 0 * VALUES),
        ("where(b, a, a)", "Pa", "hPa", VALUES),
        ("a + b", "K", "1", 2 * VALUES),
    ],
)
def test_an_expression_takes_units_that_need_no_converting(expression, one, other, expected):
    write("a.nc", {"a": VALUES, "b": VALUES}, attrs={"a": {"units": one}, "b": {"units": other}})
    close(frames("a.nc", transforms=[{"derive": {"c": expression}}])[:, -1], expected, 1e-4)


def test_both_fixes_for_kelvin_and_celsius_work():
    write("a.nc", {"a": 280 + VALUES, "b": VALUES}, attrs={"a": {"units": "K"}, "b": {"units": "degC"}})
    derive = {"derive": {"c": "a - b"}}
    close(frames("a.nc", transforms=[{"convert": {"b": "K"}}, derive])[:, -1], 6.85 + 0 * VALUES, 1e-4)
    close(frames("a.nc", transforms=[derive], units={"b": "K"})[:, -1], 280 + 0 * VALUES, 1e-4)


def test_a_subtraction_in_celsius_is_converted_before_it_is_derived():
    attrs = {"t": {"units": "degC"}, "bias": {"units": "degC"}}
    write("a.nc", {"t": 10 + VALUES, "bias": VALUES}, attrs=attrs)
    derive = {"derive": {"a": "t - bias"}}
    with refused("'a'", "minus its bias", "Convert the temperatures first"):
        frames("a.nc", transforms=[derive, {"convert": {"a": "K"}}])
    with refused("Do not convert a bias", "`units`"):
        frames("a.nc", transforms=[{"convert": {"t": "K"}}, derive])
    kelvin = frames("a.nc", transforms=[{"convert": {"t": "K"}}, derive], units={"bias": "K"})
    close(kelvin[:, -1], np.full(VALUES.shape, 283.15))
    anomaly = frames("a.nc", transforms=[derive, "anomaly", {"convert": {"a": "K"}}])
    close(anomaly[:, -1], np.zeros(VALUES.shape))
