"""A file has its own place and date, or none, or is refused."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import yaml
from support import build, close, frames, noise, refused, same, samples, warned, write

import gridshard
from gridshard.cli import main

BARE = {"array": "data", "axes": ["y", "x"]}
FIELD = noise(4, 5)


def write_any(path, variables, **attrs):
    """`variables` maps a name to its dimensions, values and attributes."""
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attrs)
        for name, (dims, values, own) in variables.items():
            for dim, size in zip(dims.split(), np.shape(values), strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, size)
            file.createVariable(name, "f8", dims.split())[...] = values
            file[name].setncatts(own)
    return path


def hours(*values, name="time"):
    return {name: (name, values, {"units": "hours since 2020-01-01"})}


AXES = {"lat": ("lat", [3, 2, 1, 0], {}), "lon": ("lon", [0, 1, 2, 3, 4], {})}


def dates(files, **keys):
    return [str(each) for each in gridshard.open_source(files, **keys).time.values]


@pytest.mark.parametrize("mark", [{"axis": "e"}, {}])
def test_a_cubed_sphere_is_refused(mark):
    cube = {
        "nf": ("nf", range(6), mark),
        "Ydim": ("Ydim", range(4), {"units": "degrees_north"}),
        "Xdim": ("Xdim", range(5), {"units": "degrees_east"}),
        "lats": ("nf Ydim Xdim", noise(6, 4, 5), {"units": "degrees_north"}),
        "lons": ("nf Ydim Xdim", noise(6, 4, 5, seed=1), {"units": "degrees_east"}),
        "t": ("nf Ydim Xdim", noise(6, 4, 5), {"coordinates": "lons lats"}),
    }
    with refused("'t'", "6 faces", "Regrid"):
        frames(write_any("a.nc", cube))
    with warned("not always the same place"):
        assert "latitude" not in gridshard.open_source("a.nc", axes={"member": "nf"}).coords


def test_one_face_of_a_cube_lies_where_its_cells_say():
    face = {
        "Ydim": ("Ydim", range(4), {"units": "degrees_north"}),
        "Xdim": ("Xdim", range(5), {"units": "degrees_east"}),
        "lats": ("Ydim Xdim", 60 + FIELD, {"units": "degrees_north"}),
        "lons": ("Ydim Xdim", FIELD, {"units": "degrees_east"}),
    }
    view = gridshard.open_source(write_any("a.nc", face | {"t": ("Ydim Xdim", FIELD, {})}))
    close(view.latitude.values, 60 + FIELD)


def test_steps_are_never_guessed_to_be_rows(capsys):
    write_any("a.nc", hours(0, 1, 2) | {"flow": ("time gauge", noise(3, 9), {})})
    assert main(["inspect", "a.nc"]) == 1 and "no variable lies on a grid" in capsys.readouterr().err


def test_roms(capsys):
    values = noise(3, 2, 4, 5)
    variables = hours(0, 1, 2, name="ocean_time") | {"temp": ("ocean_time s_rho eta_rho xi_rho", values, {})}
    same(frames(write_any("a.nc", variables)), values)
    assert main(["inspect", "a.nc"]) == 0 and "time 3, level 2, y 4, x 5" in capsys.readouterr().out
    for units, placed in ("degree_north", True), ("meters", False):
        grid = {f"{name}_rho": ("eta_rho xi_rho", FIELD, {"units": units}) for name in ("lat", "lon")}
        grid["lon_rho"][2]["units"] = units.replace("north", "east")
        view = gridshard.open_source(write_any("a.nc", variables | grid), variables=["temp"])
        assert ("latitude" in view.coords) == placed


def test_wps():
    cells = "south_north west_east"
    grid = {"XLAT_M": (cells, FIELD, {"units": "degrees latitude"})}
    grid["XLONG_M"] = cells, 2 * FIELD, {"units": "degrees longitude"}
    view = gridshard.open_source(write_any("a.nc", grid | {"HGT_M": (cells, FIELD, {})}))
    assert view.channel.values.tolist() == ["HGT_M"]
    close(view.longitude.values, 2 * FIELD)


def test_files_whose_projections_differ_are_not_merged():
    for n, (longitude, more) in enumerate(
        [(-100.1, {}), (np.float32(259.9), {"earth_radius": 6e6}), (-90, {})]
    ):
        mapping = {"grid_mapping_name": "stereographic", "longitude_of_projection_origin": longitude} | more
        grid = {"y": ("y", range(4), {}), "x": ("x", range(5), {}), "crs": ("", 0, mapping)}
        write_any(f"{n}.nc", hours(n) | grid | {"rain": ("time y x", [FIELD], {"grid_mapping": "crs"})})
    assert len(frames("[01].nc")) == 2
    with refused("2.nc", "longitude_of_projection_origin"):
        frames("*.nc")


def write_bare(path, attrs, **others):
    with h5py.File(path, "w") as file:
        file.attrs.update(attrs)
        for name, values in ({"data": FIELD} | others).items():
            file[name] = values
    return path


@pytest.mark.parametrize(
    "attrs",
    [
        {"PROJECTION": "+proj=geos +h=35785831"},
        {"bbox": [0, 40, 20, 60]},
        {"lon_min": 0, "lon_max": 90},
        {"epsg": 3035},
        {"GridHeader": "NorthBoundingCoordinate=50;\nSouthBoundingCoordinate=-50;"},
        {"geospatial_lat_min": 40, "geospatial_lat_max": 60},
    ],
)
def test_a_bare_array_that_is_said_to_be_regional_is_no_global_map(attrs):
    assert (
        "latitude"
        not in gridshard.open_source(write_bare("a.h5", attrs, data=np.ones((4, 8))), **BARE).coords
    )


@pytest.mark.parametrize(
    "attrs",
    [
        {"project": "ERA5", "proj_name": "reanalysis", "region": "global"},
        {"projection": "lat-lon"},
        {"min_lat": -90, "max_lat": 90},
        {"max_translation": 1},
    ],
)
def test_any_other_bare_array_is_global(attrs):
    close(
        gridshard.open_source(write_bare("a.h5", attrs, data=np.ones((4, 8))), **BARE).latitude.values,
        [67.5, 22.5, -22.5, -67.5],
    )


def test_a_bare_array_has_the_coordinates_that_lie_beside_it():
    view = gridshard.open_source(write_bare("a.h5", {}, lat=[1.0, 2, 3, 4], lon=np.arange(5.0)), **BARE)
    assert view.latitude.values.tolist() == [1, 2, 3, 4] and view.longitude.values.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dims", ["lat lon", "time lat lon"])
@pytest.mark.parametrize(
    "attrs",
    [
        {"time_coverage_start": "2020-01-0{}T06:00:00.0Z"},
        {"time_coverage_start": "2020010{}060000Z"},
        {"time_coverage_start": "2020-00{}T06:00"},
        {"start_date": "2020-1-{} 6:00"},
        {"time_coverage_start": "2020-01-0{} 06:00 UTC"},
        {"time_coverage_start": "2020-01-0{}T01:00-05:00"},
        {"RangeBeginningDate": "2020-01-0{}", "RangeBeginningTime": "06:00:00.000000"},
    ],
)
def test_files_are_dated_by_an_attribute(dims, attrs):
    for name, day in ("a", 2), ("b", 1):
        values = np.full((1, 4, 5)[-len(dims.split()) :], day)
        own = {key: text.format(day) for key, text in attrs.items()}
        write_any(f"{name}.nc", AXES | {"sst": (dims, values, {})}, **own)
    assert dates("*.nc") == ["2020-01-01T06:00:00", "2020-01-02T06:00:00"]
    assert frames("*.nc")[:, 0, 0, 0].tolist() == [1, 2]


def test_two_files_with_one_date_are_duplicates():
    for name, day in zip("abcd", (3, 1, 2, 1), strict=True):
        write_any(
            f"{name}.nc", AXES | {"sst": ("time lat lon", [FIELD], {})}, time_coverage_start=f"2020-01-0{day}"
        )
    with refused("b.nc and d.nc both hold"):
        frames("*.nc")


def test_init_makes_a_constant_of_each_file_with_a_date_of_its_own():
    write("t.nc", {"t": noise(4, 4, 5)})
    for name, hour in ("z", -600.0), ("lsm", -900.0):
        write(f"{name}.nc", {name: noise(1, 4, 5)}, [hour])
    assert main(["init", "*.nc", "-o", "my.yaml"]) == 0
    build(Path("my.yaml"))
    assert {"x", "y", "static", "static3"} <= set(samples(name="samples")[0])


def test_an_attribute_dates_no_lone_mask_no_coordinate_and_no_files_that_share_it():
    stated = {"time_coverage_start": "1999-01-01"}
    write_any("mask.nc", AXES | {"land": ("lat lon", FIELD, {})}, **stated)
    write_any("sst.nc", hours(0, 6) | AXES | {"sst": ("time lat lon", noise(2, 4, 5), {})}, **stated)
    assert dates("*.nc") == ["2020-01-01T00:00:00", "2020-01-01T06:00:00"]
    same(frames("*.nc", variables=["land", "sst"])[:, 0], [FIELD, FIELD])
    for n in 0, 1:
        write_any(f"{n}.cdf", AXES | {"sst": ("time lat lon", [FIELD], {})}, **stated)
    assert dates("*.cdf") == ["0", "1"]


@pytest.mark.filterwarnings("ignore:no file holds")
def test_valid_times_beside_leads_give_each_lead_its_start():
    values = noise(2, 2, 4, 5)
    leads = AXES | {"step": ("step", [0, 6], {"units": "hours"})}
    write_any(
        "a.nc", hours(6, 12, name="valid_time") | leads | {"t": ("valid_time step lat lon", values, {})}
    )
    with warned("is its valid time"):
        view = gridshard.open_source("a.nc")
    assert [str(each)[11:13] for each in view.time.values] == ["00", "06", "12"]
    same(view.values[1:, 0, 0], values[:, 0])
    same(view.values[:2, 0, 1], values[:, 1])
    same(frames("a.nc", axes={"time": "valid_time"}), values)

    scalar = {"valid_time": ("", 6, {"units": "hours since 2020-01-01"})}
    write_any("a.nc", scalar | leads | {"t": ("step lat lon", values[0], {"coordinates": "valid_time"})})
    with warned("is its valid time"):
        assert dates("a.nc") == ["2020-01-01T00:00:00", "2020-01-01T06:00:00"]


def test_starts_that_are_called_time_stay_starts():
    variables = hours(0, 12) | AXES | {"step": ("step", [0, 6], {"units": "hours"})}
    variables["time"][2]["standard_name"] = "time"
    same(
        frames(write_any("a.nc", variables | {"t": ("time step lat lon", noise(2, 2, 4, 5), {})})),
        noise(2, 2, 4, 5),
    )


def test_the_advice_for_an_unknown_axis_works():
    variables = AXES | {
        "level": ("level", [500, 850], {}),
        "t": ("month level lat lon", noise(12, 2, 4, 5), {}),
    }
    with refused("`axes: {time: month}`"):
        frames(write_any("a.nc", variables))
    same(frames("a.nc", axes={"time": "month"}), noise(12, 2, 4, 5))


@pytest.mark.parametrize("steps", [1, 4])
def test_init_makes_a_second_source_of_the_geopotential_at_the_surface(steps, capsys):
    levels = {"level": ([500.0, 850], {"units": "hPa"})}
    aloft, ground = noise(4, 2, 4, 5), noise(steps, 4, 5, seed=1)
    aloft[0, 0, 0, 0] = np.nan
    write("era5/levels.nc", {"z": aloft}, extra=levels)
    write("era5/surface.nc", {"z": ground}, [-600.0] if steps == 1 else None)
    assert main(["init", "era5", "-o", "my.yaml"]) == 0
    assert "Set `missing" not in capsys.readouterr().err
    written = yaml.safe_load(Path("my.yaml").read_text())
    assert list(written["sources"]) == ["input", "static" if steps == 1 else "input2"]
    written["datasets"]["samples"] |= {"normalize": {"method": "none"}, "shuffle": False}
    build(written)
    found = [each[list(written["sources"])[1]][0, 0] for each in samples(name="samples")]
    same(found, [ground[0]] * 3 if steps == 1 else ground[:3])
