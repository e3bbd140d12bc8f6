"""The areas and the places of cells, by cdo and by PROJ."""

import h5py
import numpy as np
import pyproj
import pytest
import xarray
from support import build, cdo, close, config, frames, noise, refused, windows, with_bounds, write

import gridshard
from gridshard.cli import main

ZERO = {"units": "hours since 2000-01-01"}


def weights(**source):
    build(config(windows(), missing="fill", **source))
    return gridshard.open("results/datasets/d").area_weights("x")


def by_cdo():
    cdo("gridarea a.nc area.nc")
    areas = xarray.load_dataset("area.nc").cell_area.values
    return areas / areas.mean()


def test_a_poles_row_has_an_area():
    write("a.nc", {"a": noise(2, 19, 360)}, lat=np.linspace(90, -90, 19))
    close(weights(), by_cdo(), 1e-3)
    assert weights()[0, 0] > 0


def test_gaussian_rows_add_up_to_the_globe():
    sines, quadrature = np.polynomial.legendre.leggauss(32)
    write("a.nc", {"a": noise(2, 32, 64)}, lat=np.degrees(np.arcsin(sines)))
    np.testing.assert_allclose(weights()[:, 0], quadrature / quadrature.mean(), rtol=0.06)


EDGES = np.array([-90, -70, -20, 0, 10, 50, 90.0]), np.array([0, 10, 50, 100, 120.0])
CENTRES = [edges[:-1] + 0.3 * np.diff(edges) for edges in EDGES]


def uneven(edges=EDGES):
    write("a.nc", {"a": noise(2, 6, 4)}, lat=CENTRES[0], lon=CENTRES[1])
    for axis, own in zip(("lat", "lon"), edges, strict=True):
        with_bounds("a.nc", np.column_stack([own[:-1], own[1:]]), axis)
    return np.diff(np.sin(np.radians(EDGES[0])))[:, None] * np.diff(EDGES[1])


def test_a_files_own_edges_win_through_crops_and_blocks():
    areas = uneven()
    close(weights(), areas / areas.mean())
    close(weights(crop={"rows": [1, 4]}), areas[1:4] / areas[1:4].mean())
    blocks = areas.reshape(3, 2, 2, 2).sum((1, 3))
    close(weights(transforms=[{"coarsen": 2}]), blocks / blocks.mean())
    means = (noise(2, 6, 4) * areas).reshape(2, 3, 2, 2, 2).sum((2, 4)) / blocks
    for transform in {"coarsen": 2}, {"regrid": {"factor": 2}}:
        close(frames("a.nc", transforms=[transform])[:, 0], means)


def test_edges_that_miss_their_centres_are_ignored():
    write("a.nc", {"a": noise(2, 6, 4)}, lat=CENTRES[0], lon=CENTRES[1])
    halfway = weights()
    uneven([np.zeros(7), EDGES[1] + 200])
    close(weights(), halfway, 0)


def ocean(has_corners):
    """A globe whose pole is moved, with no coordinates on its land."""
    moved = pyproj.Proj("+proj=ob_tran +o_proj=longlat +o_lat_p=70 +R=57.29577951308232")

    def place(x, y):
        return moved(*np.radians(np.meshgrid(x, y)), inverse=True)

    lon, lat = place(np.arange(-179, 180, 2.0), np.arange(-59, 60, 2.0))
    corners = [
        np.stack([each[:-1, :-1], each[:-1, 1:], each[1:, 1:], each[1:, :-1]], -1)
        for each in place(np.arange(-180, 181, 2.0), np.arange(-60, 61, 2.0))
    ]
    land = np.zeros(lat.shape, bool)
    land[10:30, :20] = True
    variables = {
        "a": (("time", "j", "i"), np.where(land, np.nan, 1)[None], {"coordinates": "lat lon"}),
        "time": ("time", [0], ZERO),
    }
    for name, units, centres, own in (
        ("lon", "degrees_east", lon, corners[0]),
        ("lat", "degrees_north", lat, corners[1]),
    ):
        variables[name] = (
            ("j", "i"),
            np.where(land, np.nan, centres),
            {"units": units} | ({"bounds": f"{name}_corners"} if has_corners else {}),
        )
        variables[f"{name}_corners"] = ("j", "i", "corner"), own
    xarray.Dataset(variables).to_netcdf("a.nc")
    return land


@pytest.mark.parametrize("has_corners", [False, True])
def test_an_ocean_grid_without_coordinates_on_land(has_corners):
    land = ocean(has_corners)
    found = weights(variables=["a"])
    true = np.broadcast_to(np.cos(np.radians(np.arange(-59, 60, 2)))[:, None], land.shape)
    close(found[~land] / found[~land].mean(), true[~land] / true[~land].mean(), 1e-3 if has_corners else 2e-3)
    assert (found[land] > 0).all() == has_corners
    assert (
        frames("a.nc", variables=["a"], crop={"latitude": [-70, -50], "longitude": [170, 190]}).shape[-1] < 30
    )


def test_strips_that_lie_apart_make_no_patch():
    write("a.nc", {"a": noise(2, 6, 8)}, lon=np.r_[0:4, 100:104] * 1.0)
    with refused("longitudes jump from 3 to 100", "`crop`"):
        build(config(windows(patch=[2, 2])))
    with refused("longitudes jump"):
        frames("a.nc", transforms=[{"regrid": {"resolution": 2}}])
    assert "manifest" in build(config(windows(patch=[2, 2]), crop={"longitude": [0, 50]}))


@pytest.mark.parametrize(
    "shape, keys, wraps",
    [
        ((16, 16), {}, False),
        ((16, 16), {"periodic": True}, True),
        ((73, 144), {}, True),
        ((10, 40), {}, False),
    ],
)
def test_a_bare_array_is_the_globe_only_in_the_globes_shape(shape, keys, wraps):
    with h5py.File("a.h5", "w") as file:
        file["data"] = noise(*shape)
    assert (
        "latitude" in gridshard.open_source("a.h5", array="data", axes=["y", "x"], **keys).coords
    ) == wraps


def test_a_table_of_times_by_sites_is_no_map(capsys):
    with h5py.File("a.h5", "w") as file:
        file["ghi"], file["time_index"] = noise(24, 48), np.arange(24)
    assert main(["inspect", "a.h5"]) == 1
    assert "axes" in capsys.readouterr().err


ORIGIN = {"latitude_of_projection_origin": 50.0, "longitude_of_projection_origin": 10.0}
MERIDIAN = {"latitude_of_projection_origin": 50.0, "longitude_of_central_meridian": 10.0}
SCALED = {"scale_factor_at_projection_origin": 0.9}
APPENDIX_F = [
    (
        "albers_conical_equal_area",
        MERIDIAN | {"standard_parallel": 40.0},
        "aea +lat_1=40 +lat_2=40 +lat_0=50",
    ),
    (
        "albers_conical_equal_area",
        MERIDIAN | {"standard_parallel": [40.0, 60.0]},
        "aea +lat_1=40 +lat_2=60 +lat_0=50",
    ),
    ("azimuthal_equidistant", ORIGIN, "aeqd +lat_0=50"),
    (
        "geostationary",
        {"longitude_of_projection_origin": 10.0, "perspective_point_height": 3.6e7, "fixed_angle_axis": "y"},
        "geos +h=3.6e7 +sweep=x",
    ),
    ("lambert_azimuthal_equal_area", ORIGIN, "laea +lat_0=50"),
    ("lambert_conformal_conic", MERIDIAN | {"standard_parallel": 40.0}, "lcc +lat_1=40 +lat_2=40 +lat_0=50"),
    (
        "lambert_cylindrical_equal_area",
        {"longitude_of_central_meridian": 10.0, "standard_parallel": 30.0},
        "cea +lat_ts=30",
    ),
    ("lambert_cylindrical_equal_area", {"longitude_of_central_meridian": 10.0} | SCALED, "cea +k_0=0.9"),
    ("mercator", {"longitude_of_projection_origin": 10.0, "standard_parallel": 30.0}, "merc +lat_ts=30"),
    ("mercator", {"longitude_of_projection_origin": 10.0} | SCALED, "merc +k_0=0.9"),
    (
        "oblique_mercator",
        ORIGIN | SCALED | {"azimuth_of_central_line": 60.0},
        "omerc +lat_0=50 +lonc=10 +alpha=60 +k_0=0.9",
    ),
    ("orthographic", ORIGIN, "ortho +lat_0=50"),
    (
        "polar_stereographic",
        {
            "latitude_of_projection_origin": -90.0,
            "straight_vertical_longitude_from_pole": 10.0,
            "standard_parallel": 71.0,
        },
        "stere +lat_0=-90 +lat_ts=-71",
    ),
    (
        "polar_stereographic",
        {"latitude_of_projection_origin": 90.0, "longitude_of_projection_origin": 10.0} | SCALED,
        "stere +lat_0=90 +k_0=0.9",
    ),
    ("sinusoidal", {"longitude_of_central_meridian": 10.0}, "sinu"),
    ("stereographic", ORIGIN | SCALED, "stere +lat_0=50 +k_0=0.9"),
    ("transverse_mercator", MERIDIAN | {"scale_factor_at_central_meridian": 0.9}, "tmerc +lat_0=50 +k_0=0.9"),
    ("vertical_perspective", ORIGIN | {"perspective_point_height": 3.6e7}, "nsper +lat_0=50 +h=3.6e7"),
]
EARTHS = [
    ({"semi_major_axis": 6371229.0}, "+R=6371229"),
    ({"semi_major_axis": 6371229.0, "inverse_flattening": 0.0}, "+R=6371229"),
    ({"semi_major_axis": 6377397.155, "inverse_flattening": 299.1528128}, "+ellps=bessel"),
    ({"reference_ellipsoid_name": "Bessel 1841"}, "+ellps=bessel"),
    ({}, "+ellps=WGS84"),
]


@pytest.mark.parametrize("name, parameters, projection", APPENDIX_F, ids=[each[2] for each in APPENDIX_F])
def test_each_of_cfs_grid_mappings_on_axes_with_names_of_their_own(name, parameters, projection):
    kilometres = {"y": np.linspace(-900, 1500, 3), "x": np.linspace(-1200, 1800, 4)}
    axes = {
        f"{axis}grid": (f"n_{axis}", each, {"units": "km", "standard_name": f"projection_{axis}_coordinate"})
        for axis, each in kilometres.items()
    }
    for earth, shape in EARTHS:
        mapping = (
            {"grid_mapping_name": name, "false_easting": 300.0, "false_northing": -200.0} | parameters | earth
        )
        xarray.Dataset(
            {"a": (("n_y", "n_x"), noise(3, 4), {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}, axes
        ).to_netcdf("a.nc")
        right = pyproj.Proj(f"+proj={projection} +lon_0=10 +x_0=3e5 +y_0=-2e5 {shape}")
        found = gridshard.open_source("a.nc")
        close(
            np.array([found.longitude, found.latitude]),
            np.array(right(*np.meshgrid(kilometres["x"] * 1e3, kilometres["y"] * 1e3), inverse=True)),
            1e-6,
        )
