"""Projected grids keep their axes and their projection, from the input to a forecast's file."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
import xarray
from grib_messages import GRIDS, eccodes_degrees, encode
from support import build, close, config, frames, moments, noise, refused, same, whole, windows

import gridshard

RAIN = noise(3, 4, 6)
Y, X = 50_000 - 2000.0 * np.arange(4), 2000.0 * np.arange(6)
LAMBERT = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [30.0, 60.0],
    "longitude_of_central_meridian": 10.0,
    "latitude_of_projection_origin": 50.0,
    "earth_radius": 6371000.0,
}
LAMBERT_PROJ = "+proj=lcc +lat_1=30 +lat_2=60 +lon_0=10 +lat_0=50 +R=6371000"
HEIGHT = 35786023.0
GEOSTATIONARY = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": HEIGHT,
    "longitude_of_projection_origin": -75.0,
    "latitude_of_projection_origin": 0.0,
    "sweep_angle_axis": "x",
}
SOUTH_POLE = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": -90.0,
    "standard_parallel": 60.0,
    "straight_vertical_longitude_from_pole": 20.0,
}
MERCATOR = {"grid_mapping_name": "mercator", "longitude_of_projection_origin": 0.0, "standard_parallel": 0.0}


def save(path, mapping, units="m", y=Y, x=X, values=RAIN, day=0, **coordinates):
    axes = {
        name: (name, own, {"standard_name": f"projection_{name}_coordinate", "units": units})
        for name, own in (("y", y), ("x", x))
    }
    time = (np.arange(3) + 24 * day).astype("M8[h]").astype("M8[ns]")
    variables = {"rain": (("time", "y", "x"), values, {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}
    xarray.Dataset(variables, axes | coordinates | {"time": time}).to_netcdf(path)
    return path


def built(files="a.nc", dataset=None, **keys):
    build(config(dataset or windows(), files, **keys))
    return gridshard.open("results/datasets/d")


def written(data):
    data.to_xarray("x", whole(data)["x"], whole(data)).to_netcdf("out.nc")
    return xarray.load_dataset("out.nc")


@pytest.mark.parametrize(
    "mapping, units, metres, definition",
    [
        (LAMBERT, "m", 1, LAMBERT_PROJ),
        (LAMBERT | {"false_easting": 400.0}, "km", 1000, f"{LAMBERT_PROJ} +x_0=400000"),
        (LAMBERT | {"false_easting": 400_000.0}, "km", 1000, f"{LAMBERT_PROJ} +x_0=400000"),
        (GEOSTATIONARY, "rad", HEIGHT, f"+proj=geos +h={HEIGHT} +lon_0=-75 +sweep=x +ellps=WGS84"),
        ({"spatial_ref": pyproj.CRS(32632).to_wkt()}, "metre", 1, "+proj=utm +zone=32 +ellps=WGS84"),
        (LAMBERT | {"earth_radius": 6371.0}, "m", 1, LAMBERT_PROJ),
        (LAMBERT | {"standard_parallel": 30.0}, "m", 1, LAMBERT_PROJ.replace("lat_2=60", "lat_2=30")),
        (SOUTH_POLE, "m", 1, "+proj=stere +lat_0=-90 +lat_ts=-60 +lon_0=20 +ellps=WGS84"),
        (
            {"grid_mapping_name": "sinusoidal", "longitude_of_central_meridian": 20.0},
            "m",
            1,
            "+proj=sinu +lon_0=20 +ellps=WGS84",
        ),
        ({"proj4": LAMBERT_PROJ}, "m", 1, LAMBERT_PROJ),
    ],
)
def test_a_grid_mapping_places_the_cells(mapping, units, metres, definition):
    data = built(save("a.nc", mapping, units, Y / metres, X / metres))
    longitude, latitude = pyproj.Proj(definition)(*np.meshgrid(X, Y), inverse=True)
    found = written(data)
    for name, expected in {
        "y": Y / metres,
        "x": X / metres,
        "latitude": latitude,
        "longitude": longitude,
    }.items():
        close(data.coords("x")[name], expected, 1e-8)
        close(found[name].values, expected, 1e-8)
    assert found.x.units == units and found[found.rain.grid_mapping].attrs.keys() == mapping.keys()


def test_degrees_from_a_mapping_serve_crop_and_areas():
    y, x = 4e6 - 5e5 * np.arange(4), 1e5 * np.arange(6)
    latitude = pyproj.Proj("+proj=merc +ellps=WGS84")(0 * y, y, inverse=True)[1]
    data = built(save("a.nc", MERCATOR, y=y, x=x), crop={"latitude": [25, 90]})
    same(whole(data)["x"][:, 0, 0], RAIN[:, latitude >= 25])
    areas = np.cos(np.radians(latitude)) ** 2
    close(built().area_weights("x")[:, 0], areas / areas.mean(), 0.02)


def test_a_files_own_degrees_win():
    own = {
        "lat": (("y", "x"), 10 + RAIN[0], {"units": "degrees_north"}),
        "lon": (("y", "x"), RAIN[1], {"units": "degrees_east"}),
    }
    found = built(save("a.nc", LAMBERT, **own)).coords("x")
    close(found["latitude"], 10 + RAIN[0])
    close(found["x"], X)


@pytest.mark.parametrize("mapping, units", [({"grid_mapping_name": "unheard_of"}, "m"), (LAMBERT, "furlong")])
def test_what_cannot_be_placed_reads_without_degrees(mapping, units):
    data = built(save("a.nc", mapping, units))
    same(whole(data)["x"][:, 0, 0], RAIN)
    assert data.coords("x").keys() == {"y", "x"}


def test_axes_without_units_are_placed_only_if_they_must_be_metres():
    assert "latitude" in built(save("a.nc", LAMBERT, "")).coords("x")
    assert "latitude" not in built(save("a.nc", LAMBERT, "", Y / 1000, X / 1000)).coords("x")


def test_rotated_axes_that_are_labelled_as_true_degrees():
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    axes = {
        "y": ("y", np.arange(4.0), {"units": "degrees_north"}),
        "x": ("x", np.arange(6.0), {"units": "degrees_east"}),
    }
    xarray.Dataset(
        {"rain": (("y", "x"), RAIN[0], {"grid_mapping": "crs"}), "crs": ((), 0, pole)}, axes
    ).to_netcdf("a.nc")
    view = gridshard.open_source("a.nc")
    close([view.latitude[0, 0], view.longitude[0, 0]], [50, 10])


def test_cells_of_a_south_polar_grib_1_grid_have_their_size():
    keys = {"Nx": 6, "Ny": 4, "DxInMetres": 50_000, "DyInMetres": 50_000, "projectionCentreFlag": 128}
    keys |= {"latitudeOfFirstGridPointInDegrees": -60, "longitudeOfFirstGridPointInDegrees": 0}
    Path("a.grib").write_bytes(encode(keys, RAIN[0], "polar_stereographic_sfc_grib1"))
    view = gridshard.open_source("a.grib")
    ends = [float(each[0, n]) for n in (0, 1) for each in (view.longitude, view.latitude)]
    close(pyproj.Geod(ellps="WGS84").inv(*ends)[2] / 50_000, 1, 0.01)


def test_degrees_from_a_mapping_change_no_value():
    """This grid circles the globe and repeats a meridian, but its file does not say so in degrees."""
    x = np.linspace(-1, 1, 6) * np.pi * 6378137
    dataset = windows(patch=[2, 4], per_step=20, normalize={"method": "zscore"})
    found = []
    for mapping in MERCATOR, {"grid_mapping_name": "unheard_of"}:
        found.append((whole(built(save("a.nc", mapping, x=x), dataset)), moments()["rain"]["std"]))
    same(found[0][0]["x"], found[1][0]["x"])
    assert found[0][0]["col"].max() == 2 and found[0][1] == found[1][1]


def test_files_are_matched_by_their_axes_and_their_mapping():
    save("a.nc", LAMBERT)
    save("b.nc", LAMBERT, y=Y[::-1], values=RAIN[:, ::-1], day=1)
    same(frames(["a.nc", "b.nc"])[3:, 0], RAIN)
    with refused("longitude_of_central_meridian"):
        frames(["a.nc", save("c.nc", LAMBERT | {"longitude_of_central_meridian": 20.0}, day=1)])


@pytest.mark.parametrize("kind", ["lambert", "polar_stereographic", "mercator", "rotated_ll"])
def test_a_grib_projection_reaches_the_forecast(kind):
    keys = GRIDS[kind] | {"Nj": 4, "Ni": 6, "numberOfDataPoints": 24, "jScansPositively": 1}
    keys |= {"latitudeOfFirstGridPointInDegrees": 30, "longitudeOfFirstGridPointInDegrees": 356}
    if kind in ("mercator", "rotated_ll"):
        keys |= {"latitudeOfLastGridPointInDegrees": 33, "longitudeOfLastGridPointInDegrees": 6}
    Path("a.grib").write_bytes(message := encode(keys, RAIN[0]))
    found = written(data := built("a.grib"))
    assert data.coords("x").keys() == {"latitude", "longitude", "y", "x"}
    crs = pyproj.CRS.from_cf(found.crs.attrs)
    inverse = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
    longitude, latitude = inverse.transform(*np.meshgrid(found.x, found.y))
    expected = eccodes_degrees(message, (4, 6))
    close([latitude, longitude % 360], [expected[0], expected[1] % 360], 1e-5)
    close(found.latitude.values, expected[0], 1e-5)
