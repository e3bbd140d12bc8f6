"""Finding axes by their meaning, and merging files over variable, level, member and lead."""

import itertools

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from support import frames, noise, refused, same, warned, write

import gridshard

DAYS = np.array(["2020-01-01", "2020-01-02"], "datetime64[s]")
COORDINATES = {
    "time": DAYS,
    "number": [0, 1, 2],
    "level": [850, 500],
    "step": np.array([24, 48], "timedelta64[h]").astype("timedelta64[s]"),
    "lat": [10.0, 0, -10],
    "lon": [0.0, 10, 20],
}
CUBE = xarray.DataArray(noise(2, 3, 2, 2, 3, 3), COORDINATES, name="z")


def channels(files, **keys):
    return gridshard.open_source(files, **keys).channel.values.tolist()


@given(st.permutations(list(COORDINATES)), st.booleans())
def test_axes_in_any_order(order, chunked):
    CUBE.transpose(*order).to_netcdf("a.nc", encoding={"z": {"chunksizes": (2,) * 6}} if chunked else None)
    view = gridshard.open_source("a.nc")
    assert view.channel.values.tolist() == ["z_850_24h", "z_850_48h", "z_500_24h", "z_500_48h"]
    same(view.values, CUBE.values.reshape(2, 3, 4, 3, 3))
    same(gridshard.open_source("a.nc", levels=[500, 850], leads=["2d"]).values, CUBE.values[:, :, ::-1, 1])


@pytest.mark.parametrize("scalar", [True, False])
@pytest.mark.parametrize("dims", [["time"], ["number"], ["level"], ["step"], ["time", "number", "level"]])
def test_a_file_for_each(dims, scalar):
    cube = CUBE.copy()
    cube["time"].attrs["standard_name"] = "forecast_reference_time"
    for n, at in enumerate(itertools.product(*(range(cube.sizes[dim]) for dim in dims))):
        cube.isel({dim: i if scalar else [i] for dim, i in zip(dims, at, strict=True)}).to_netcdf(
            f"{99 - n}.nc"
        )
    same(gridshard.open_source("*.nc", levels=[850, 500]).values, CUBE.values.reshape(2, 3, 4, 3, 3))


def test_old_and_new_copernicus_files_agree_on_levels():
    values = noise(4, 2, 3, 4)
    write(
        "old.nc",
        {"t": values[:2]},
        calendar="gregorian",
        extra={"level": (np.int32([500, 850]), {"units": "millibars"})},
        attrs={"t": {"units": "K"}},
    )
    coordinates = {
        "valid_time": np.array(["2000-01-01T12", "2000-01-01T18"], "datetime64[s]"),
        "pressure_level": ("pressure_level", [850.0, 500], {"units": "hPa"}),
        "latitude": [75.0, 0, -75],
        "longitude": [0.0, 90, 180, 270],
    }
    new = xarray.Dataset({"t": (list(coordinates), values[2:, ::-1], {"units": "K"})}, coordinates)
    new.assign_coords(number=0, expver=("valid_time", ["0001", "0005"])).to_netcdf("new.nc")
    assert channels("*.nc") == ["t_500", "t_850"]
    same(frames("*.nc"), values)


def test_a_screen_height_is_no_level():
    height = {"standard_name": "height", "units": "m"}
    write("tas.nc", {"tas": noise(2, 3, 4)}, scalars={"height": (2.0, height)})
    write("ta.nc", {"ta": noise(2, 2, 3, 4)}, extra={"plev": ([85000.0, 50000], {"units": "Pa"})})
    assert channels("*.nc", variables=["tas", "ta"], levels=[50000]) == ["tas", "ta_50000"]
    with refused("no level 700", "85000, 50000", "Pa"):
        channels("*.nc", levels=[700])


def test_cmip_members_are_named_in_attributes_only():
    values = noise(2, 3, 3, 4)
    for n, label in enumerate(["r1i1p1f1", "r2i1p1f1", "r10i1p1f1"]):
        with netCDF4.Dataset(write(f"{label}.nc", {"tas": values[:, n]}), "a") as file:
            file.variant_label = label
    same(gridshard.open_source("*.nc").values[:, :, 0], values)


def test_a_field_without_time_holds_at_every_step():
    values, land = noise(4, 3, 4), noise(3, 4, seed=1)
    write("1.nc", {"a": values[:2], "land": land})
    write("2.nc", {"a": values[2:]}, [12, 18])
    same(frames("*.nc"), np.stack(np.broadcast_arrays(values, land), 1))
    write("2.nc", {"a": values[2:], "land": -land}, [12, 18])
    same(frames("*.nc")[:, 1], [land, land, -land, -land])


def test_groups():
    CUBE.isel(number=0, level=0, step=0, drop=True).to_netcdf("a.nc", group="Grid")
    assert channels("a.nc") == channels("a.nc", variables=["/Grid/z"]) == ["z"]
    (-CUBE).isel(number=0, level=0, step=0, drop=True).to_netcdf("a.nc", "a", group="Other")
    same(frames("a.nc", variables=["Other/z"])[:, 0], -CUBE.values[:, 0, 0, 0])
    with refused("Grid/z, Other/z"):
        channels("a.nc", variables=["z"])


def test_wrf():
    values, (lat, lon) = noise(2, 3, 4), np.mgrid[30:33, -90:-86].astype("f4")
    dims = "Time", "south_north", "west_east"
    xarray.Dataset(
        {
            "Times": ("Time", np.array([b"2005-08-28_12:00:00", b"2005-08-28_15:00:00"])),
            "XLAT": (dims, [lat + lon / 50] * 2, {"units": "degree_north"}),
            "XLONG": (dims, [lon] * 2, {"units": "degree_east"}),
            "T2": (dims, values),
            "Q2": (dims, values),
            "U": (("Time", "south_north", "west_east_stag"), noise(2, 3, 5)),
        }
    ).to_netcdf("wrfout", format="NETCDF3_CLASSIC")
    with warned("left out U: on another grid"):
        view = gridshard.open_source("wrfout")
    assert view.time.values.astype(str).tolist() == ["2005-08-28T12:00:00", "2005-08-28T15:00:00"]
    assert view.channel.values.tolist() == ["T2", "Q2"] and np.array_equal(view.latitude, lat + lon / 50)
    assert channels("wrfout", variables=["T2", "U"]) == ["T2", "U"]


def test_axes_overrides_detection():
    values = noise(2, 3, 4, 5)
    xarray.Dataset({"v": (("band", "when", "across", "down"), values)}).to_netcdf("a.nc")
    with refused("a.nc", "`axes`"):
        frames("a.nc")
    with refused("'band'", "axes: {level: band}"):
        frames("a.nc", axes={"time": "when", "y": "down", "x": "across"})
    with refused("'acros'", "'across'"):
        frames("a.nc", axes={"time": "when", "y": "down", "x": "acros"})
    same(
        frames("a.nc", axes={"time": "when", "level": "band", "y": "down", "x": "across"}),
        values.transpose(1, 0, 3, 2),
    )


@given(
    st.permutations(["time", "member", "channel", "y", "x"]), st.sampled_from(["<f4", ">f4", ">f8", ">i2"])
)
def test_a_bare_array_in_any_order_and_byte_order(axes, dtype):
    values = np.arange(720).reshape(2, 3, 4, 5, 6)
    with h5py.File("a.h5", "w") as file:
        file["group/data"] = values.transpose(
            [["time", "member", "channel", "y", "x"].index(each) for each in axes]
        ).astype(dtype)
    view = gridshard.open_source("a.h5", array="/group/data", axes=axes, periodic=True)
    same(view.values, values)
    assert view.latitude.values.tolist() == [72, 36, 0, -36, -72] and view.channel.values[-1] == "c3"


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"array": "dta"}, ["'data'"]),
        ({"axes": ["time", "y", "x"]}, ["(3, 2, 4, 6)"]),
        ({"variables": ["a"]}, ["2 channels"]),
        ({"start": "from_name", "step": "6h"}, ["a.h5", "no year"]),
        ({"array": None, "axes": None}, ["data", "`array`"]),
    ],
)
def test_a_bare_array_must_be_as_described(keys, words):
    with h5py.File("a.h5", "w") as file:
        file["data"] = noise(3, 2, 4, 6)
    with refused(*words):
        frames("a.h5", **{"array": "data", "axes": ["time", "channel", "y", "x"]} | keys)


def test_units_may_not_differ():
    write("1.nc", {"u": noise(1, 3, 4)}, attrs={"u": {"units": "m/s"}})
    write("2.nc", {"u": noise(1, 3, 4)}, [6], attrs={"u": {"units": "m s**-1"}})
    assert len(frames("*.nc")) == 2
    write("3.nc", {"u": noise(1, 3, 4)}, [12], attrs={"u": {"units": "knots"}})
    with refused("1.nc", "3.nc", "knots"):
        frames("*.nc")


def test_a_misspelt_variable():
    write("a.nc", {"TREFHT": noise(1, 3, 4)})
    with refused("'TREFTH'", "Did you mean 'TREFHT'"):
        frames("a.nc", variables=["TREFTH"])
