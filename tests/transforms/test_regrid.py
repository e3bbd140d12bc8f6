"""`regrid`, `coarsen` and `orient`, against cdo and NumPy."""

import os
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import build, cdo, close, config, frames, noise, refused, same, samples, windows, write

import gridshard
from gridshard.grids.grid import Grid
from gridshard.transforms.regrid import methods

GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(24)[0]))
GRIDS = {
    "poles": (np.linspace(90, -90, 37), np.arange(72) * 5.0),
    "shifted": (np.linspace(-85.5, 85.5, 20), np.arange(40) * 9.0 - 179),
    "gaussian": (GAUSSIAN, np.arange(48) * 7.5),
    "europe": (np.linspace(70, 30, 21), np.linspace(-20, 40, 31)),
    "alps": (np.linspace(40.3, 51.1, 7), np.linspace(-3.1, 18.5, 9)),
    "pacific": (np.linspace(-20.2, 19.8, 11), np.linspace(151, 211, 16)),
}
MISSING = {"a": {"_FillValue": np.float32(-9e33)}}


def on(grid, path="a.nc", coast=True):
    lat, lon = GRIDS[grid]
    values = noise(2, len(lat), len(lon)) + 5
    if coast:
        values[:, len(lat) // 4 : len(lat) // 2, : len(lon) // 3] = -9e33
    return write(path, {"a": values}, lat=lat, lon=lon, attrs=MISSING)


def rotated(path):
    """A European grid around a rotated pole, with true latitudes and longitudes."""
    Path("rotated.txt").write_text(
        "gridtype=projection\nxsize=30\nysize=24\nxname=rlon\nyname=rlat\nxunits=degrees\nyunits=degrees\n"
        "xfirst=-14.3\nxinc=1\nyfirst=-11.5\nyinc=1\ngrid_mapping=rotated_pole\n"
        "grid_mapping_name=rotated_latitude_longitude\n"
        "grid_north_pole_latitude=39.25\ngrid_north_pole_longitude=-162\n"
    )
    cdo("-f nc -setname,a -settaxis,2000-01-01,00:00:00 -setgridtype,curvilinear -random,rotated.txt,1", path)
    return path


def beside(other, transform, path="a.nc"):
    """The source of a file after one transform, which may name the source `other`."""
    whole = {"sources": {"other": {"files": str(other), "statistics": {}}}}
    Path("other.yaml").write_text(yaml.safe_dump(whole))
    return gridshard.open_source(path, config="other.yaml", transforms=[transform])[:, 0, 0]


def by_cdo(operator, path="a.nc", least="0.5"):
    cdo(
        f"-b F64 {operator}",
        path,
        "cdo.nc",
        environment={"REMAP_AREA_MIN": least, "REMAP_EXTRAPOLATE": "off"},
    )
    return xarray.load_dataset("cdo.nc").a.values


PAIRS = [
    ("poles", "shifted"),
    ("shifted", "poles"),
    ("poles", "alps"),
    ("europe", "alps"),
    ("shifted", "pacific"),
]


@pytest.mark.parametrize("least", [0.01, 0.55])
@pytest.mark.parametrize("old, new", [*PAIRS, ("europe", "shifted")])
def test_conservative_as_cdo(old, new, least):
    on(old)
    found = beside(on(new, "b.nc"), {"regrid": {"to": "other", "min_valid": least}})
    close(found, by_cdo("remapcon,b.nc", least=str(least)))


@pytest.mark.parametrize("old, new", [("poles", "shifted"), ("gaussian", "pacific"), ("europe", "alps")])
def test_bilinear_as_cdo(old, new):
    on(old)
    close(beside(on(new, "b.nc"), {"regrid": {"to": "other", "method": "bilinear"}}), by_cdo("remapbil,b.nc"))


def test_bilinear_to_a_rotated_grid():
    on("gaussian", coast=False)
    found = beside(rotated("b.nc"), {"regrid": {"to": "other", "method": "bilinear"}})
    close(found, by_cdo("remapbil,b.nc"), 1e-4)


def great_circle_nearest(values, lat, lon, to_lat, to_lon):
    lat, lon, to_lat, to_lon = map(
        np.radians, (lat.ravel(), lon.ravel(), to_lat[..., None], to_lon[..., None])
    )
    cosine = np.sin(lat) * np.sin(to_lat) + np.cos(lat) * np.cos(to_lat) * np.cos(lon - to_lon)
    return values.reshape(len(values), -1)[:, cosine.argmax(-1)]


def test_nearest_goes_by_great_circle():
    old, new = (np.meshgrid(*GRIDS[name], indexing="ij") for name in ("gaussian", "shifted"))
    on("gaussian")
    found = beside(on("shifted", "b.nc"), {"regrid": {"to": "other", "method": "nearest"}})
    same(found, great_circle_nearest(frames("a.nc")[:, 0], *old, *new))


def test_nearest_from_a_rotated_grid_is_missing_outside_it():
    old = xarray.load_dataset(rotated("a.nc"))
    found = beside(on("europe", "b.nc"), {"regrid": {"to": "other", "method": "nearest"}}).values
    new = np.meshgrid(*GRIDS["europe"], indexing="ij")
    inside = np.isfinite(found)
    same(found[inside], great_circle_nearest(old.a.values, old.lat.values, old.lon.values, *new)[inside])
    lat, lon, pole = np.radians(new[0]), np.radians(new[1] + 162), np.radians(39.25)
    rlat = np.degrees(np.arcsin(np.sin(lat) * np.sin(pole) + np.cos(lat) * np.cos(pole) * np.cos(lon)))
    east = -np.cos(lat) * np.sin(lon), np.sin(lat) * np.cos(pole) - np.cos(lat) * np.sin(pole) * np.cos(lon)
    beyond = np.maximum(np.abs(rlat) - 12, np.abs(np.degrees(np.arctan2(*east)) - 0.2) - 15)  # in degrees
    assert inside[0, beyond < -0.02].all() and not inside[0, beyond > 0.02].any()


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("method", ["con", "bil", "nn", "dis"])
def test_weights_that_cdo_made(method, turned):
    on("shifted", coast=method == "con"), on("pacific", "b.nc")
    cdo(f"gen{method},b.nc", on("shifted", "whole.nc", coast=False), "weights.nc")
    cdo("invertlat -sellonlatbox,0,360,-90,90" if turned else "copy", "a.nc", "read.nc")
    found = gridshard.open_source("read.nc", transforms=[{"regrid": {"weights": "weights.nc"}}])
    close(found[:, 0, 0], by_cdo(f"remap{method},b.nc"))
    close(found.longitude, GRIDS["pacific"][1])


def test_conservative_weights_from_a_rotated_grid():
    rotated("a.nc"), on("europe", "b.nc")
    cdo("gencon,b.nc", "a.nc", "weights.nc")
    close(beside("b.nc", {"regrid": {"to": "other", "weights": "weights.nc"}}), by_cdo("remapcon,b.nc"))


def xesmf_weights(shares):
    """As xESMF writes them: three arrays, and no word of the grids. Each new cell takes two old ones."""
    with netCDF4.Dataset("weights.nc", "w") as file:
        file.createDimension("n_s", 12)
        for name, values in {"S": shares * 6, "col": range(1, 13), "row": np.repeat(range(1, 7), 2)}.items():
            file.createVariable(name, "f8" if name == "S" else "i4", "n_s")[:] = list(values)


def test_a_changed_file_of_weights_rebuilds():
    write("a.nc", {"a": (a := noise(2, 3, 4))}), write("b.nc", {"a": noise(1, 3, 2)})
    settings = config(
        windows({"x": {"source": "s"}}), transforms=[{"regrid": {"to": "b", "weights": "weights.nc"}}]
    )
    settings["sources"]["b"] = {"files": "b.nc"}
    for n, first in enumerate([0.25, 0.5]):
        xesmf_weights([first, 1 - first])
        os.utime("weights.nc", (n, n))
        assert "weights" in build(settings)
        close([each["x"][0, 0] for each in samples()], first * a[..., ::2] + (1 - first) * a[..., 1::2])
    assert build(settings) == []


def test_weights_that_name_no_grid_must_take_values_from_nearby():
    cdo(f"gencon,{on('alps', 'b.nc')}", on("poles", coast=False), "cdo_weights.nc")
    made = xarray.load_dataset("cdo_weights.nc")
    arrays = {"S": made.remap_matrix[:, 0], "col": made.src_address, "row": made.dst_address}
    xarray.Dataset({name: ("n_s", each.values) for name, each in arrays.items()}).to_netcdf("weights.nc")
    transform = {"regrid": {"to": "other", "weights": "weights.nc"}}
    close(beside("b.nc", transform), by_cdo("remapcon,b.nc"))
    with refused("weights.nc", "far away"):
        beside("b.nc", transform, on("gaussian"))


def test_weights_of_a_file_that_repeats_a_meridian():
    values = noise(2, 19, 36)
    write("a.nc", {"a": values[..., np.r_[:36, 0]]}, lat=np.linspace(90, -90, 19), lon=np.arange(37) * 10.0)
    cdo(f"genbil,{on('alps', 'b.nc')}", "a.nc", "weights.nc")
    close(beside("b.nc", {"regrid": {"weights": "weights.nc"}}), by_cdo("remapbil,b.nc"))


def test_float32_coordinates_leave_no_slivers():
    values = np.ones((1, 4, 40), "f4")
    values[..., 1::4] = values[..., 2::4] = values[..., 3::4] = np.nan
    lat, lon = np.arange(4, dtype="f4") / 10 + 50.05, (np.arange(40) / 10 + 300.05).astype("f4")
    write("a.nc", {"a": values}, lat=lat, lon=lon)
    write("b.nc", {"a": noise(1, 2, 20)}, lat=np.array([50.1, 50.3]), lon=np.arange(20) / 5 + 300.1)
    for least in 0, 0.5:
        same(beside("b.nc", {"regrid": {"to": "other", "min_valid": least}})[0, 0], [1, np.nan] * 10)


def test_a_source_that_lends_its_grid_need_not_fit_the_splits():
    write("a.nc", {"a": (a := noise(8, 3, 4))}), write("b.nc", {"a": noise(2, 3, 4)}, units="none")
    splits = {"train": {"to": "2000-01-01"}, "eval": {"from": "2000-01-02"}}
    settings = config(windows({"x": {"source": "s"}}), splits=splits, transforms=[{"regrid": {"to": "b"}}])
    settings["sources"]["b"] = {"files": "b.nc"}
    build(settings)
    close([each["x"][0, 0] for each in samples()], a[:4])


def test_weights_of_another_grid_are_refused():
    cdo("gencon,r12x6", on("shifted", coast=False), "weights.nc")
    with refused("weights.nc", "not made for the source's grid"):
        gridshard.open_source(on("poles"), transforms=[{"regrid": {"weights": "weights.nc"}}])


@st.composite
def global_grids(draw):
    rows, cols, poles = draw(st.integers(3, 30)), draw(st.integers(3, 40)), draw(st.booleans())
    lat = np.linspace(-90, 90, rows) if poles else (np.arange(rows) + 0.5) * 180 / rows - 90
    lon = np.arange(cols) * 360 / cols + draw(st.floats(-400, 400))
    return Grid((rows, cols), lat[:: draw(st.sampled_from([1, -1])), None], lon[None], periodic=True)


def global_mean(values, grid):
    lat = grid.latitude[:, 0]
    edges = np.r_[90 * np.sign(lat[0]), (lat[1:] + lat[:-1]) / 2, 90 * np.sign(lat[-1])]
    return np.average(values.reshape(grid.shape).mean(1), weights=np.abs(np.diff(np.sin(np.radians(edges)))))


@given(global_grids(), global_grids())
def test_conservative_regridding_keeps_the_global_mean(old, new):
    values = noise(1, *old.shape)
    found = methods.conservative(old, new).remap(values, 0.5)
    close(global_mean(found, new), global_mean(values.astype("f8"), old), 1e-9)


def test_a_resolution_within_a_region():
    found = gridshard.open_source(on("alps"), transforms=[{"regrid": {"resolution": 2.5}}])
    close(found.latitude, [50, 47.5, 45, 42.5])
    close(found.longitude, np.arange(-2.5, 18, 2.5))


def test_coarsen_weighs_by_area_and_skips_missing_cells():
    source = xarray.load_dataset(on("shifted")).a
    area = np.cos(np.radians(source.lat)) * source.notnull()
    sums = [each.coarsen(lat=2, lon=5).sum() for each in (source * area, area)]
    expected = (sums[0] / sums[1]).transpose("time", "lat", "lon")
    found = gridshard.open_source("a.nc", transforms=[{"coarsen": [2, 5]}])[:, 0, 0]
    assert expected.isnull().any()
    for ours, theirs in (found, expected), (found.latitude, expected.lat), (found.longitude, expected.lon):
        close(ours, theirs)


def test_orient_flips_and_rolls_and_changes_no_value():
    on("shifted")
    cdo("invertlat -sellonlatbox,0,360,-90,90", "a.nc", "turned.nc")
    found, expected = (
        beside(on("poles", "b.nc"), {"orient": {"like": "other"}}),
        xarray.load_dataset("turned.nc"),
    )
    same(found, expected.a)
    close(found.longitude, expected.lon)


@pytest.mark.parametrize(
    "grid, transform, words",
    [
        ("poles", {"coarsen": 2}, ["do not divide", "crop: {rows: [0, 36]}"]),
        ("poles", {"regrid": {"resolution": 7}}, ["360 degrees"]),
        ("poles", {"regrid": {"resolution": 0.01}}, ["648,036,000 cells per frame", "coarser `resolution`"]),
        ("alps", {"regrid": {"to": "other"}}, ["outside"]),
        ("alps", {"regrid": {"to": "othr"}}, ["othr", "other"]),
        ("alps", {"regrid": {"weights": "b.nc"}}, ["no SCRIP or ESMF"]),
        ("alps", {"regrid": 1.5}, ["regrid: {resolution: 1.5}"]),
        ("alps", {"derive": {"ws": "hypot(a", "a)": None}}, ["'ws'", "quotes"]),
        ("alps", {"regrid": {}}, ["needs a target grid"]),
        ("alps", {"regrid": {"resolution": 1, "variables": {"aa": "nearest"}}}, ["'aa'", "'a'"]),
    ],
)
def test_mistakes(grid, transform, words):
    on(grid)
    with refused(*words):
        beside(on("pacific", "b.nc"), transform)


def test_second_order_weights_are_refused():
    write("a.nc", {"a": noise(2, 18, 36)}, lat=np.linspace(85, -85, 18))
    cdo("gencon2,r20x11 a.nc w.nc")
    with refused("second order", "gencon"):
        frames("a.nc", transforms=[{"regrid": {"weights": "w.nc"}}])


def test_weights_of_older_esmf_give_a_mesh_the_size_1():
    degrees = {"yc": np.repeat([-45.0, 45], 3), "xc": np.tile([0.0, 120, 240], 2)}
    places = {
        "lat": ("ncol", degrees["yc"], {"units": "degrees_north"}),
        "lon": ("ncol", degrees["xc"], {"units": "degrees_east"}),
    }
    xarray.Dataset({"a": ("ncol", np.arange(6.0))}, places).to_netcdf("a.nc")
    weights = {"S": ("n", np.ones(6)), "row": ("n", np.arange(1, 7)), "col": ("n", np.arange(6, 0, -1))}
    weights |= {"src_grid_dims": ("one", [1]), "dst_grid_dims": ("two", [3, 2])}
    weights |= {f"{name}_{side}": (side, each) for name, each in degrees.items() for side in "ab"}
    xarray.Dataset(weights).to_netcdf("w.nc")
    assert frames("a.nc", transforms=[{"regrid": {"weights": "w.nc"}}])[0, 0].tolist() == [
        [5, 4, 3],
        [2, 1, 0],
    ]
