"""Winds along a grid, and `rotate`. The right angles come from PROJ's meridian convergence."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
import xarray
from grib_messages import encode, product
from support import build, close, frames, quantities, refused, whole, windows, write

import gridshard

CONE = pyproj.Proj("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=45 +lon_0=-100 +R=6371229")
POLE = pyproj.Proj("+proj=stere +lat_0=90 +lat_ts=70 +lon_0=-45 +R=6371229")
EAST, NORTH = 8.0, -3.0
CF = {"u": {"standard_name": "x_wind", "units": "m/s"}, "v": {"standard_name": "y_wind", "units": "m/s"}}
TO_EARTH, NEAREST = {"rotate": "earth"}, {"regrid": {"resolution": 1, "method": "nearest"}}


def along_grid(projection, longitude, latitude):
    angle = np.radians(projection.get_factors(longitude, latitude).meridian_convergence)
    return EAST * np.cos(angle) - NORTH * np.sin(angle), EAST * np.sin(angle) + NORTH * np.cos(angle)


def wind(
    attrs=CF, projection=CONE, dims=("y", "x"), flip=np.s_[:, :], has_axes=False, file_attrs=None, path="a.nc"
):
    x, y = np.arange(-9.5, 12)[flip[1]] * 5e4, np.arange(-5.5, 6)[flip[0]] * 5e4
    longitude, latitude = projection(*np.meshgrid(x, y), inverse=True)
    variables = {
        name: (dims, each, attrs[name])
        for name, each in zip(attrs, along_grid(projection, longitude, latitude), strict=True)
    }
    coordinates = {
        "lat": (dims, latitude, {"units": "degrees_north"}),
        "lon": (dims, longitude, {"units": "degrees_east"}),
    }
    if has_axes:
        coordinates = {name: (name, each, {"units": "m"}) for name, each in (("y", y), ("x", x))}
        variables["crs"] = (), 0, projection.crs.to_cf()
    xarray.Dataset(variables, coordinates, file_attrs).to_netcdf(path)
    return path


def assert_true_wind(found):
    assert np.isfinite(found).mean() > 0.5
    assert np.nanmax(np.abs(found[:, 0] - EAST)) < 0.02 and np.nanmax(np.abs(found[:, 1] - NORTH)) < 0.02


@pytest.mark.parametrize("projection", [CONE, POLE], ids=["cone", "pole"])
@pytest.mark.parametrize(
    "flip, has_axes", [(np.s_[:, :], False), (np.s_[::-1, :], False), (np.s_[::-1, ::-1], True)]
)
def test_to_earth_and_back(projection, flip, has_axes):
    path = wind(CF, projection, flip=flip, has_axes=has_axes)
    assert_true_wind(frames(path, transforms=[TO_EARTH]))
    close(frames(path, transforms=[TO_EARTH, TO_EARTH, {"rotate": "grid"}]), frames(path))
    assert [each.standard_name for each in quantities(path, transforms=[TO_EARTH]).values()] == [
        "eastward_wind",
        "northward_wind",
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {
            "attrs": {"U10": {}, "V10": {}},
            "dims": ("south_north", "west_east"),
            "file_attrs": {"MAP_PROJ": 1},
        },
        {"attrs": {"Uwind": {}, "Vwind": {}}, "dims": ("eta_rho", "xi_rho")},
        {
            "attrs": {
                "uo": {"standard_name": "sea_water_x_velocity"},
                "vo": {"standard_name": "sea_water_y_velocity"},
            }
        },
        {
            "attrs": {
                "U_10M": {"standard_name": "grid_eastward_wind"},
                "V_10M": {"standard_name": "grid_northward_wind"},
            }
        },
        {"attrs": {"first": {"standard_name": "x_wind"}, "second": {"standard_name": "y_wind"}}},
        {
            "attrs": {
                "u": {"standard_name": "eastward_wind", "um_stash_source": "m01s03i225"},
                "v": {"um_stash_source": "m01s03i226"},
            }
        },
        {
            "attrs": {
                f"{letter}10": {
                    "GRIB_uvRelativeToGrid": 1,
                    "GRIB_name": f"10 metre {letter.upper()} wind component",
                }
                for letter in "uv"
            }
        },
    ],
    ids=["WRF", "ROMS", "NEMO", "COSMO", "CF", "Unified Model", "cfgrib"],
)
def test_each_models_winds_are_turned_before_they_are_regridded(keys):
    assert_true_wind(frames(wind(**keys), transforms=[NEAREST]))


@pytest.mark.parametrize("flag", [0, 1])
def test_gribs_flag_decides(flag):
    keys = {
        "gridDefinitionTemplateNumber": 30,
        "Nx": 6,
        "Ny": 5,
        "shapeOfTheEarth": 6,
        "jScansPositively": 1,
        "uvRelativeToGrid": flag,
    }
    keys |= {
        "latitudeOfFirstGridPointInDegrees": 35,
        "longitudeOfFirstGridPointInDegrees": 237,
        "LoVInDegrees": 260,
    }
    keys |= {
        "LaDInDegrees": 45,
        "Latin1InDegrees": 30,
        "Latin2InDegrees": 60,
        "DxInMetres": 30000,
        "DyInMetres": 30000,
    }

    def write_winds(u, v):
        Path("a.grib").write_bytes(
            b"".join(encode(keys | product(0, 2, code), each) for code, each in ((2, u), (3, v)))
        )

    write_winds(*np.zeros((2, 30)))
    view = gridshard.open_source("a.grib")
    write_winds(
        *(
            along_grid(CONE, view.longitude.values, view.latitude.values)
            if flag
            else (np.full(30, EAST), np.full(30, NORTH))
        )
    )
    assert_true_wind(frames("a.grib", transforms=[NEAREST]))
    assert next(iter(quantities("a.grib").values())).standard_name.startswith("x_") == flag


def test_half_a_pair_is_refused_with_its_partner():
    for keys in {"variables": ["u"], "transforms": [NEAREST]}, {"transforms": [{"select": ["u"]}, TO_EARTH]}:
        with refused("'u'", "'v'", "treat_as: {u: scalar}"):
            frames(wind(), **keys)
    with refused("'twice'", "other component is needed"):
        frames("a.nc", transforms=[{"derive": {"twice": "2 * u"}}, NEAREST])
    left = frames("a.nc", variables=["u"], treat_as={"u": "scalar"}, transforms=[NEAREST])
    assert np.nanmax(np.abs(left - EAST)) > 0.2


def test_a_pair_survives_other_transforms():
    before = [{"rename": {"v": "second"}}, {"derive": {"speed": "hypot(u, second)"}}, {"coarsen": 2}]
    assert_true_wind(frames(wind(), transforms=[*before, NEAREST]))


def test_the_config_names_a_pair_or_overrules_the_files():
    with refused("vectors: {grid: [[u, v]]}"):
        frames(wind({"a": {}, "b": {}}), transforms=[TO_EARTH])
    assert_true_wind(frames("a.nc", vectors={"grid": ["a", "b"]}, transforms=[TO_EARTH]))
    close(frames(wind(), vectors={"earth": [["u", "v"]]}, transforms=[TO_EARTH]), frames("a.nc"), 0)


def test_on_a_latitude_longitude_grid_nothing_turns():
    write("a.nc", {"u": np.full((2, 6, 12), EAST)}, attrs=CF)
    close(frames("a.nc", transforms=[{"regrid": {"resolution": 45}}]), np.full((2, 1, 5, 8), EAST))


def test_columns_that_were_reversed_keep_their_x_axis():
    wind(), wind(flip=np.s_[:, ::-1], path="mirrored.nc")
    sources = {
        "m": {"files": "mirrored.nc"},
        "s": {"files": "a.nc", "transforms": [{"orient": {"like": "m"}}, TO_EARTH]},
    }
    build({"sources": sources, "datasets": {"d": windows(source="s")}})
    assert_true_wind(whole(gridshard.open("results/datasets/d"))["x"][0])


@pytest.mark.parametrize(
    "keys",
    [
        {"attrs": {f"{axis}GRD": {"long_name": f"{axis}-Component of Wind"} for axis in "UV"}},
        {
            "attrs": {"U10": {"standard_name": "eastward_wind"}, "V10": {"standard_name": "northward_wind"}},
            "dims": ("south_north", "west_east"),
        },
    ],
)
def test_a_pair_that_may_point_either_way_is_refused_until_the_config_says(keys):
    u, v = keys["attrs"]
    with refused(f"vectors: {{grid: [[{u}, {v}]]}}"):
        frames(wind(**keys), transforms=[NEAREST])
    assert_true_wind(frames("a.nc", vectors={"grid": [u, v]}, transforms=[NEAREST]))


def test_derived_fluxes_and_wps_names_find_their_partners():
    chain = [{"derive": {"qu": "1 * u", "qv": "1 * v"}}, {"select": ["qu", "qv"]}, NEAREST]
    assert_true_wind(frames(wind(), transforms=chain))
    assert_true_wind(
        frames(wind({"UU": {}, "VV": {}}, dims=("south_north", "west_east")), transforms=[NEAREST])
    )


def test_an_x_axis_that_falls_is_heeded_without_a_grid_mapping():
    file = xarray.load_dataset(wind(flip=np.s_[:, ::-1]))
    axes = {name: {"standard_name": f"projection_{name}_coordinate"} for name in "yx"}
    file.assign_coords(y=("y", np.arange(12.0), axes["y"]), x=("x", -np.arange(22.0), axes["x"])).to_netcdf(
        "b.nc"
    )
    assert_true_wind(frames("b.nc", transforms=[TO_EARTH]))


def test_a_direction_is_derived_only_from_winds_that_point_east_and_north():
    direction = {"derive": {"d": "270 - arctan2(v, u) * 180 / pi"}}
    with refused("'d'", "compass", "`rotate: earth`"):
        frames(wind(), transforms=[direction])
    compass = 270 - np.degrees(np.arctan2(NORTH, EAST))
    assert np.abs(frames("a.nc", transforms=[TO_EARTH, direction])[:, -1] - compass).max() < 0.2
    along = frames("a.nc", treat_as={"u": "scalar", "v": "scalar"}, transforms=[direction])
    assert np.abs(along[:, -1] - compass).max() > 3
