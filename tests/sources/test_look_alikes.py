"""Files that look like ordinary ones, and would give wrong numbers if they were read as such."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from support import close, frames, quantities, refused, same, series_of, write

import gridshard


@pytest.mark.parametrize("keys", [{"start": "2000-01-01", "step": "1d"}, {"contiguous": True}])
def test_undated_files_follow_their_numbers(keys):
    for number in range(1, 12):
        with h5py.File(f"part_{number}.h5", "w") as file:
            file["a"] = np.full((1, 2, 3), number, "f4")
    keys = keys | {"array": "a", "axes": ["time", "y", "x"]}
    assert frames("part_*.h5", **keys)[:, 0, 0, 0].tolist() == list(range(1, 12))
    assert frames(["part_10.h5", "part_2.h5"], **keys)[:, 0, 0, 0].tolist() == [10, 2]


@pytest.mark.parametrize("is_curvilinear", [False, True])
def test_latitudes_and_their_bounds_in_radians(is_curvilinear):
    def saved(path, units, convert):
        lat, lon = np.array([72.0, 76, 80]), np.array([0.0, 2, 4, 6])
        places = {"latitude": (("y",), lat, [-3, 1]), "longitude": (("x",), lon, [-1, 1])}
        if is_curvilinear:
            places = {
                "latitude": (("y", "x"), lat[:, None] + lon / 100, [-3, -3, 1, 1]),
                "longitude": (("y", "x"), lon + lat[:, None] / 100, [-1, 1, 1, -1]),
            }
        variables = {"t": (("y", "x"), np.ones((3, 4), "f4"), {"coordinates": "latitude longitude"})}
        for name, (dims, values, sides) in places.items():
            attributes = {"standard_name": name, "units": units, "bounds": f"{name}_bounds"}
            variables[name] = dims, convert(values), attributes
            variables[f"{name}_bounds"] = (*dims, "side"), convert(values[..., None] + sides)
        xarray.Dataset(variables).to_netcdf(path)
        return series_of(path).grid

    found, expected = saved("a.nc", "radians", np.radians), saved("b.nc", "degrees", np.asarray)
    assert found.latitude.max() >= 80 - 1e-9
    for name in "latitude", "longitude", "areas" if is_curvilinear else "latitude_edges":
        close(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    "attributes",
    [
        {"units": "1=land, 0=sea"},
        {"units": "Code table 4.222", "cell_methods": "time: mean"},
        {"flag_values": np.float32([0, 0.3, 0.6, 1]), "flag_meanings": "a b c d"},
    ],
)
def test_fractions_that_are_labelled_as_classes_are_not_rounded(attributes):
    values = np.tile(np.float32([0, 0.3, 0.6, 1]), (2, 2, 1))
    write("a.nc", {"a": values}, attrs={"a": attributes})
    same(frames("a.nc")[:, 0], values)
    assert quantities("a.nc")["a"].kind == "scalar"
    same(frames("a.nc", treat_as={"a": "class"})[:, 0], np.rint(values))


@pytest.mark.parametrize(
    "name, attributes, mean",
    [
        ("wdir", {"units": "degrees"}, 10),
        ("WindDirection", {"units": "deg"}, 10),
        ("wind_direction_10m", {}, 10),
        ("dd", {"units": "degree"}, 10),
        ("dd", {}, 190),
        ("DD", {"units": "degrees", "long_name": "dew point depression"}, 190),
        ("wdir", {"units": "degrees", "long_name": "standard deviation"}, 190),
        ("wd", {"units": "degC"}, 190),
    ],
)
def test_customary_names_of_the_winds_direction(name, attributes, mean):
    values = np.tile(np.float32([350, 30]), (2, 2, 1))
    write("a.nc", {name: values}, attrs={name: attributes}, lon=[0.0, 1], lat=[1.0, 0])
    close(frames("a.nc", transforms=[{"coarsen": 2}]).ravel(), [mean, mean])


def test_a_clock_is_not_a_year():
    Path("a.csv").write_text("year,month,day,time,station,t\n2020,1,5,1700,a,1\n2020,1,5,1830,a,2\n")
    with refused("time: [year, month, day, time]"):
        frames("a.csv")
    found = gridshard.open_source("a.csv", table={"time": ["year", "month", "day", "time"]})
    assert found.time.dt.strftime("%F %R").values.tolist() == ["2020-01-05 17:00", "2020-01-05 18:30"]


def test_min_is_the_minute_unless_there_is_a_max():
    Path("a.csv").write_text("date,hour,min,station,t\n2020-01-01,3,50,a,1\n")
    Path("b.csv").write_text("date,hour,min,max,station\n2020-01-01,3,50,55,a\n")
    minutes, extremes = map(gridshard.open_source, ("a.csv", "b.csv"))
    assert minutes.time.values[0] == np.datetime64("2020-01-01T03:50") and list(minutes.channel) == ["t"]
    assert extremes.time.values[0] == np.datetime64("2020-01-01T03") and len(extremes.channel) == 2


def test_a_minimum_and_a_maximum_are_not_one_channel():
    for day, method in enumerate(["minimum", "maximum"]):
        attributes = {"a": {"cell_methods": f"time: {method}"}}
        write(f"{day}.nc", {"a": np.ones((1, 2, 2), "f4")}, [24.0 * day], attrs=attributes)
    with refused("min over time in 0.nc", "max in 1.nc", "treat_as"):
        frames("?.nc")
    assert len(frames("?.nc", treat_as={"a": "scalar"})) == 2


def test_a_marker_in_float32_beside_values_in_float64():
    write("a.nc", {"a": np.array([[[-999.9, np.float32(-999.9)], [1, 2]]])})
    with netCDF4.Dataset("a.nc", "r+") as file:
        file["a"].setncattr("missing_value", np.float32(-999.9))
    same(frames("a.nc").ravel(), [np.nan, np.nan, 1, 2])
