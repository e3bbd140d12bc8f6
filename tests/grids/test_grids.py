import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from support import (
    build,
    close,
    config,
    frames,
    manifest,
    moments,
    noise,
    pairs,
    refused,
    same,
    samples,
    windows,
    write,
)

import gridshard

LAT, LON = np.linspace(75, -75, 6), np.arange(12) * 30.0
VALUES = noise(4, 6, 12)


@given(st.booleans(), st.booleans(), st.integers(0, 11), st.booleans(), st.floats(-0.5, 0.5), st.booleans())
def test_other_files_are_turned_to_match_the_earliest(flip, mirror, roll, signed, jitter, repeat):
    rows, cols = np.arange(6)[:: -1 if flip else 1], np.roll(np.arange(12)[:: -1 if mirror else 1], roll)
    cols = np.r_[cols, cols[:1]] if repeat else cols
    lon = (LON[cols] + 180) % 360 - 180 if signed else LON[cols]
    write("z.nc", {"a": VALUES[:2]})
    write("a.nc", {"a": VALUES[2:, rows][:, :, cols]}, [12, 18], lat=LAT[rows] + jitter, lon=lon + jitter)
    same(frames("*.nc")[:, 0], VALUES)


@pytest.mark.parametrize(
    "other, words",
    [
        ({"lat": LAT + 0.7}, ["latitude 75.7", "75"]),
        ({"lon": LON + 15}, ["longitude"]),
        ({"lat": LAT[:5]}, ["5 x 12"]),
    ],
)
def test_another_grid_is_refused(other, words):
    write("one.nc", {"a": VALUES[:2]})
    write("two.nc", {"a": VALUES[2:, : len(other.get("lat", LAT))]}, [12, 18], **other)
    with refused("one.nc", "two.nc", *words):
        frames("*.nc")


def test_a_repeated_meridian_counts_once():
    write("a.nc", {"a": VALUES[:, :, [*range(12), 0]]}, lon=np.r_[LON, 360])
    build(config(pairs()))
    assert moments()["a"]["count"] == VALUES.size and manifest()["sources"]["s"]["periodic"]


@pytest.mark.parametrize(
    "lon", [[0, 90, 180, 270], [0, 90, -180, -90], [-180, -90, 0, 90], [270, 180, 90, 0]]
)
@pytest.mark.parametrize("box", [[-100, 10], [260, 10], [260, 370]])
def test_a_crop_gives_the_same_cells_under_every_convention(lon, box):
    lat = np.array([60, 0, -60])
    write("a.nc", {"a": (1000 * lat[:, None] + np.mod(lon, 360))[None].astype("f4")}, lat=lat, lon=lon)
    same(frames("a.nc", crop={"latitude": [60, -10], "longitude": box})[0, 0], [[60270, 60000], [270, 0]])


def test_a_crop_by_number_may_cross_the_seam_of_a_global_grid_only():
    write("a.nc", {"a": VALUES})
    for cols in [10, 14], [10, 2]:
        same(frames("a.nc", crop={"rows": [1, 3], "cols": cols})[:, 0], VALUES[:, 1:3][:, :, [10, 11, 0, 1]])
    write("a.nc", {"a": VALUES}, lon=LON / 2)
    for crop, words in [
        ({"cols": [10, 14]}, ["[10, 14]", "12"]),
        ({"latitude": [80, 90]}, ["no cell", "75"]),
    ]:
        with refused(*words):
            frames("a.nc", crop=crop)


@pytest.mark.parametrize(
    "lon, keys, wraps",
    [
        (LON, {}, True),
        ((LON + 180) % 360 - 180, {}, True),
        (LON, {"crop": {"longitude": [-180, 180]}}, True),
        (LON * 0.9, {}, False),
        (LON, {"crop": {"cols": [0, 11]}}, False),
        (LON, {"periodic": False}, False),
    ],
)
def test_patches_wrap_only_where_the_grid_circles_the_globe(lon, keys, wraps):
    write("a.nc", {"a": VALUES}, lon=lon)
    build(config(pairs(per_step=100), **keys))
    nx = manifest()["sources"]["s"]["grid"][1]
    assert {each["col"] for each in samples()} == set(range(nx if wraps else nx - 5))


def test_a_region_stored_across_its_own_seam_is_put_together():
    write("a.nc", {"a": VALUES}, lon=np.r_[0:6, 354:360])
    same(frames("a.nc")[:, 0], np.roll(VALUES, 6, 2))
    assert gridshard.open_source("a.nc").longitude.values.tolist() == list(range(-6, 6))
    same(frames("a.nc", crop={"longitude": [354, 5]})[:, 0], np.roll(VALUES, 6, 2))


def curvilinear(path, values, time, turn=slice(None)):
    rows, cols = np.mgrid[0:6, 0:12]
    lat, lon = 40.0 + 2 * rows + 0.5 * cols, 2.0 * cols - 0.5 * rows
    coordinates = {
        "TLAT": (("a", "b"), lat[turn], {"units": "degrees_north"}),
        "TLONG": (("a", "b"), lon[turn], {"units": "degrees_east"}),
    }
    coordinates["time"] = ("time", time, {"units": "days since 2000-01-01"})
    xarray.Dataset({"v": (("time", "a", "b"), values[:, turn])}, coordinates).to_netcdf(path)
    return lat, lon


def test_a_curvilinear_grid():
    lat, lon = curvilinear("1.nc", VALUES[:2], [0, 1])
    curvilinear("2.nc", VALUES[2:], [2, 3], slice(None, None, -1))
    same(frames("*.nc")[:, 0], VALUES)
    build(
        config(
            windows(
                patch=[3, 3],
                per_step=200,
                latitude=[45, 48],
                longitude=[3, 12],
                normalize={"method": "zscore"},
            ),
            "*.nc",
        )
    )
    inside = (lat >= 45) & (lat <= 48) & (lon >= 3) & (lon <= 12)
    assert {(each["row"], each["col"]) for each in samples()} == set(
        map(tuple, np.argwhere(inside[1:-1, 1:-1]))
    )
    assert np.array_equal(gridshard.open("results/datasets/d").coords("x")["longitude"], lon)
    # The mapping is linear in degrees, so a cell's area goes with the cosine of its latitude.
    close(moments()["v"]["area_mean"], np.average(VALUES.mean(0), weights=np.cos(np.radians(lat))), 2e-3)


def test_a_rotated_grid_has_true_coordinates():
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 39.25,
        "grid_north_pole_longitude": -162.0,
    }
    variables = {"a": (("rlat", "rlon"), noise(2, 2), {"grid_mapping": "pole"}), "pole": ((), 0, pole)}
    xarray.Dataset(variables, {"rlat": [-23.375, 0], "rlon": [-28.375, 0]}).to_netcdf("a.nc")
    view = gridshard.open_source("a.nc")
    # The south-west corner and the origin of the EURO-CORDEX domain.
    close(np.diag(view.latitude), [21.9878, 50.75], 1e-4)
    close(np.diag(view.longitude), [-10.0639, 18], 1e-4)


def test_degrees_are_refused_where_there_are_none():
    xarray.Dataset({"a": (("time", "y", "x"), VALUES)}).to_netcdf("a.nc")
    build(config(pairs()))
    for keys in {"latitude": [0, 10]}, {"normalize": {"weights": "area"}}:
        with refused("latitudes and longitudes"):
            build(config(pairs(**keys)))
