"""Meshes, reduced grids and stations."""

from pathlib import Path

import eccodes
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, SphericalVoronoi
from support import build, cdo, close, config, frames, moments, noise, refused, same, whole, windows

import gridshard
from gridshard.cli import main

TIMES = np.arange(0, 24, 6).astype("M8[h]").astype("M8[ns]")
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}


def degrees(vectors):
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def sphere(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def excess(a, b, c):
    """A spherical triangle's area, by Girard's theorem."""

    def angle(at, one, other):
        u, v = np.cross(at, one), np.cross(at, other)
        return np.arccos((u * v).sum(-1) / np.linalg.norm(u, axis=-1) / np.linalg.norm(v, axis=-1))

    return angle(a, b, c) + angle(b, c, a) + angle(c, a, b) - np.pi


NODES = sphere(60)
TRIANGLES = ConvexHull(NODES).simplices
CENTRES = NODES[TRIANGLES].mean(1)
AREAS = excess(*NODES[TRIANGLES].swapaxes(0, 1))
NODE_AREAS = np.bincount(TRIANGLES.ravel(), AREAS.repeat(3) / 3)
LAT, LON = degrees(CENTRES)
VALUES = noise(4, len(TRIANGLES)) + LAT.astype("f4")


def save(path, variables, time=TIMES, **attrs):
    data = xarray.Dataset(
        {name: (dims.split(), *rest) for name, (dims, *rest) in variables.items()}, attrs=attrs
    )
    (data.assign_coords(time=time) if "time" in data.dims else data).to_netcdf(path)
    return path


def icon_mesh(dim="ncells"):
    corners = np.radians(degrees(NODES[TRIANGLES]))
    return {
        "clat": (
            dim,
            np.radians(LAT),
            {"standard_name": "latitude", "units": "radian", "bounds": "clat_bnds"},
        ),
        "clon": (
            dim,
            np.radians(LON),
            {"standard_name": "longitude", "units": "radian", "bounds": "clon_bnds"},
        ),
        "clat_bnds": (f"{dim} nv", corners[0]),
        "clon_bnds": (f"{dim} nv", corners[1]),
    }


def ugrid(table, dims, **attrs):
    topology = {"cf_role": "mesh_topology", "node_coordinates": "nx ny", "face_node_connectivity": "corners"}
    return {
        "mesh": ("", 0, topology | {"face_dimension": "f"}),
        "ny": ("n", degrees(NODES)[0], NORTH),
        "nx": ("n", degrees(NODES)[1], EAST),
        "corners": (dims, table, attrs),
    }


PLAIN = {"lat": ("ncol", LAT, NORTH), "lon": ("ncol", LON, EAST)}
ON_FACES = {"t": ("time f", VALUES, {"mesh": "mesh", "location": "face"})}
PADDED = np.pad(TRIANGLES + 1, [(0, 0), (0, 1)], constant_values=999)
MESHES = {
    "icon": icon_mesh() | {"t": ("time ncells", VALUES)},
    "cam": PLAIN | {"area": ("ncol", AREAS), "t": ("time ncol", VALUES)},
    "cam, joined by xarray": {
        **{name: ("time ncol", np.tile(each, (4, 1)), own) for name, (_, each, own) in PLAIN.items()},
        "area": ("time ncol", np.tile(AREAS, (4, 1))),
        "t": ("time ncol", VALUES),
    },
    "stations": PLAIN
    | {"size": ("ncol", AREAS), "t": ("ncol time", VALUES.T, {"cell_measures": "area: size"})},
    "ugrid": ugrid(TRIANGLES, "f three") | ON_FACES,
    "ugrid, padded and from 1": ugrid(PADDED.T, "four f", start_index=1, _FillValue=999) | ON_FACES,
}


def built(files="a.nc", dataset=None, **keys):
    build(config(dataset or windows(), files, **keys))
    return gridshard.open("results/datasets/d")


def assert_placed(data, latitude, longitude, areas):
    close(data.coords("x")["latitude"], latitude[None])
    close(data.coords("x")["longitude"], longitude[None])
    close(data.area_weights("x"), areas[None] / areas.mean())


@pytest.mark.parametrize("name", MESHES)
def test_each_convention_gives_values_places_and_areas(name):
    data = built(save("a.nc", MESHES[name]), statistics={})
    assert data.channels("x") == ["t"]
    same(whole(data)["x"], VALUES[:, None, None, None])
    assert_placed(data, LAT, LON, AREAS)
    mean = np.average(VALUES.astype("f8").mean(0), weights=AREAS)
    close(moments()["t"]["area_mean"], mean, 1e-9)
    close(moments()["t"]["area_std"] ** 2, np.average(((VALUES - mean) ** 2).mean(0), weights=AREAS), 1e-9)


def test_mpas_with_levels_last_and_dates_as_text():
    cells = SphericalVoronoi(NODES).calculate_areas()
    theta, (latitude, longitude) = noise(2, 60, 3), degrees(NODES)
    variables = {
        "xtime": ("Time", np.array([b"2000-02-28_00:00:00  ", b"2000-03-01_00:00:00  "])),
        "latCell": ("nCells", np.radians(latitude)),
        "lonCell": ("nCells", np.radians(longitude)),
        "areaCell": ("nCells", cells * 4e13),
        "cellsOnCell": ("nCells maxEdges", np.ones((60, 7), int)),
        "ter": ("nCells", cells),
        "theta": ("Time nCells nVertLevels", theta),
    }
    save("a.nc", variables, config_calendar_type="gregorian_noleap")
    data = built()
    assert data.channels("x") == ["theta_0", "theta_1", "theta_2"]
    same(whole(data)["x"][:, 0, :, 0], theta.swapaxes(1, 2))
    assert np.diff(whole(data)["time"]) == [86400]
    assert_placed(data, latitude, longitude, cells)
    assert built(variables=["ter", "theta"]).channels("x")[0] == "ter"


def test_a_mesh_in_a_file_of_its_own():
    save("a.nc", {"t": ("time nod2", VALUES[:, :60], {"mesh": "fesom_mesh", "location": "node"})})
    assert built().coords("x") == {}
    with refused("areas", "`grid`"):
        built(dataset=windows(normalize={"method": "zscore", "weights": "area"}))
    save("mesh.nc", ugrid(TRIANGLES, "f three"))
    assert_placed(built(grid="mesh.nc"), *degrees(NODES), NODE_AREAS)
    save("mesh.nc", ugrid(TRIANGLES, "f three") | {"nod_area": ("nz n", [np.arange(60.0), np.ones(60)])})
    assert_placed(built(grid="mesh.nc"), *degrees(NODES), np.arange(60.0))


def test_another_mesh_is_refused():
    save("a.nc", {"t": ("time ncells", VALUES)}, uuidOfHGrid="aa-01")
    save("other.nc", icon_mesh("cell"), uuidOfHGrid="bb-02")
    save("small.nc", {"lat": ("n", LAT[:9], NORTH), "lon": ("n", LON[:9], EAST)})
    for mesh, words in (
        ("other.nc", "uuidOfHGrid"),
        ("small.nc", "numbers of points: 9"),
        ("lost.nc", "lost.nc"),
    ):
        with refused(words):
            frames("a.nc", grid=mesh)
    save("b.nc", {"t": ("time ncells", VALUES)}, TIMES + np.timedelta64(1, "D"), uuidOfHGrid="bb-02")
    with refused("uuidOfHGrid"):
        frames(["a.nc", "b.nc"])


@given(st.permutations(range(7)))
def test_stations_in_any_order_are_matched_by_place(order):
    for path, own, days in ("a.nc", list(range(7)), 0), ("b.nc", order, 1):
        places = {"lat": ("gauge", LAT[own], NORTH), "lon": ("gauge", (LON[own] % 360).astype("f4"), EAST)}
        save(path, places | {"t": ("time gauge", VALUES[:, own])}, TIMES + np.timedelta64(days, "D"))
    same(frames(["a.nc", "b.nc"])[:, 0, 0], np.tile(VALUES[:, :7], (2, 1)))


@pytest.mark.parametrize(
    "places", [{}, {"lat": ("station", [50.0] * 3, NORTH), "lon": ("station", [8.0] * 3, EAST)}]
)
def test_stations_that_only_their_names_tell_apart(places):
    for days, names in enumerate([[101, 202, 303], [303, 101, 202], [303, 101, 404]]):
        variables = places | {"station": ("station", names), "q": ("time station", [names] * 4)}
        save(f"{days}.nc", variables, TIMES + np.timedelta64(days, "D"))
    same(frames(["0.nc", "1.nc"])[:, 0, 0], [[101, 202, 303]] * 8)
    built("0.nc").save_preprocessor("model.gridshard")
    same(gridshard.load_preprocessor("model.gridshard").inputs("1.nc")["x"][0].ravel(), [101, 202, 303])
    if not places:
        same(frames(["0.nc", "2.nc"])[[0, -1], 0, 0], [[101, 202, 303, np.nan], [101, np.nan, 303, 404]])


def test_rings_with_a_gap_between_them_give_no_areas():
    latitude, longitude = (
        each.ravel() for each in np.meshgrid([-80.0, -70, 70, 80], np.arange(0.0, 360, 30))
    )
    save("a.nc", {"lat": ("n", latitude, NORTH), "lon": ("n", longitude, EAST), "t": ("n", latitude)})
    with refused("areas"):
        built().area_weights("x")


def test_stations_that_differ_or_move_are_refused():
    save("a.nc", MESHES["cam"])
    save("b.nc", MESHES["cam"] | {"lat": ("ncol", LAT + 0.02, NORTH)}, TIMES + np.timedelta64(1, "D"))
    with refused("b.nc", "lie elsewhere"):
        frames(["a.nc", "b.nc"])
    drifting = {"lat": ("time ncol", LAT * np.linspace(1, 0.5, 4)[:, None], NORTH)}
    with refused("its points move"):
        frames(save("c.nc", MESHES["cam"] | drifting))
    track = {"time": ("ncol", LAT, {"units": "days since 2000-01-01"}), "t": ("ncol", LAT)}
    with refused("track"):
        frames(save("d.nc", PLAIN | track))


def test_two_sources_with_their_points_in_another_order():
    save("a.nc", MESHES["cam"])
    save(
        "b.nc", {name: (dims, each[..., ::-1], *rest) for name, (dims, each, *rest) in MESHES["cam"].items()}
    )
    settings = config(windows({"x": {"source": "s"}, "y": {"source": "b"}}))
    settings["sources"]["b"] = {"files": "b.nc"}
    build(settings)
    same(whole(gridshard.open("results/datasets/d"))["y"][:, 0, 0, 0], VALUES)
    settings["sources"]["b"]["transforms"] = [{"orient": {"like": "s"}}]
    build(settings)
    same(whole(gridshard.open("results/datasets/d"))["y"][:, 0, 0, 0], VALUES)


def test_points_beside_a_grid_are_read_only_by_name():
    save("a.nc", MESHES["cam"] | {"map": ("time y x", noise(4, 2, 3))})
    assert frames("a.nc").shape == (4, 1, 2, 3)
    same(frames("a.nc", variables=["t"])[:, 0, 0], VALUES)


def reduced(path, **keys):
    handle = eccodes.codes_grib_new_from_samples("reduced_gg_pl_32_grib2")
    latitude, longitude = (eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes"))
    eccodes.codes_set_key_vals(handle, {"bitsPerValue": 24} | keys)
    eccodes.codes_set_values(handle, latitude + np.cos(np.radians(longitude)))
    Path(path).write_bytes(eccodes.codes_get_message(handle))
    return latitude, longitude, eccodes.codes_get_array(handle, "pl")


def test_a_reduced_gaussian_grid_has_its_rings_areas():
    latitude, longitude, rings = reduced("a.grib")
    areas = (np.polynomial.legendre.leggauss(64)[1] / rings).repeat(rings)
    data = built("a.grib")
    close(whole(data)["x"].ravel(), latitude + np.cos(np.radians(longitude)))
    assert_placed(data, latitude, longitude, areas)
    inside = (latitude > 30) & ((longitude >= 340) | (longitude <= 40))
    data = built("a.grib", crop={"latitude": [30, 90], "longitude": [-20, 40]})
    assert_placed(data, latitude[inside], longitude[inside], areas[inside])

    reduced("turned.grib", jScansPositively=1)
    assert built("turned.grib").coords("x") == {}


@pytest.mark.parametrize("how", ["nearest", "weights"])
def test_points_to_a_grid_as_cdo_takes_them(how):
    Path("grid.txt").write_text(
        "gridtype=lonlat\nxsize=36\nysize=17\nxfirst=0.7\nxinc=10\nyfirst=81\nyinc=-10\n"
    )
    named = {"t": ("time ncells", VALUES, {"coordinates": "clon clat", "CDI_grid_type": "unstructured"})}
    save("a.nc", icon_mesh() | named)
    cdo(f"-f nc {'remapnn' if how == 'nearest' else 'remapcon'},grid.txt", "a.nc", "cdo.nc")
    cdo("gencon,grid.txt", "a.nc", "weights.nc")
    settings = config(windows({"x": {"source": "s"}}))
    regrid = {"to": "cdo", "method": how} if how == "nearest" else {"weights": "weights.nc"}
    settings["sources"]["s"]["transforms"] = [{"regrid": regrid}]
    settings["sources"]["cdo"] = {"files": "cdo.nc"}
    build(settings)
    close(whole(gridshard.open("results/datasets/d"))["x"][:, 0], frames("cdo.nc"))


def test_a_grid_is_filled_only_where_a_mesh_lies():
    latitude, longitude = degrees(sphere(20_000))
    for name, own in (
        ("globe.nc", slice(None)),
        ("sea.nc", (np.abs(latitude) > 30) | (np.abs(longitude) > 40)),
    ):
        save(
            name,
            {
                "lat": ("n", latitude[own], NORTH),
                "lon": ("n", longitude[own], EAST),
                "t": ("n", latitude[own]),
            },
        )
    regrid = [{"regrid": {"resolution": 2, "method": "nearest"}}]
    globe, sea = (gridshard.open_source(name, transforms=regrid)[0, 0, 0] for name in ("globe.nc", "sea.nc"))
    assert globe.shape == (91, 180) and (np.abs(globe - globe.latitude) < 4).all()
    from_coast = np.maximum(np.abs(sea.latitude) - 30, np.abs((sea.longitude + 180) % 360 - 180) - 40).values
    assert sea.shape[1] == 180 and np.isnan(sea.values[from_coast < -5]).all()
    assert np.isfinite(sea.values[from_coast > 0]).mean() > 0.995


def test_a_grid_to_points():
    lat, lon = np.linspace(-90, 90, 19), np.arange(-180, 181, 10.0)[:-1]
    field = xarray.DataArray(noise(4, 19, 36), {"time": TIMES, "lat": lat, "lon": lon}, name="t")
    field.to_netcdf("a.nc")
    near = LON < 170
    save("b.nc", {"lat": ("n", LAT[near], NORTH), "lon": ("n", LON[near], EAST), "height": ("n", LAT[near])})
    settings = config(
        windows({"x": {"source": "s"}}), transforms=[{"regrid": {"to": "b", "method": "bilinear"}}]
    )
    settings["sources"]["b"] = {"files": "b.nc"}
    build(settings)
    expected = field.interp(lat=("n", LAT[near]), lon=("n", LON[near]))
    close(whole(gridshard.open("results/datasets/d"))["x"][:, 0, 0, 0], expected.values)


@pytest.mark.parametrize(
    "dataset, transforms",
    [
        (windows(patch=[1, 4]), []),
        ({"kind": "pairs", "patch": [4, 4], "max_lag": 1}, []),
        ({"kind": "superres"}, []),
        (windows(), [{"coarsen": [1, 2]}]),
    ],
)
def test_what_needs_rows_and_columns_advises_regrid(dataset, transforms):
    with refused("116 points", "regrid"):
        built(save("a.nc", MESHES["icon"]), dataset, transforms=transforms)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_from_a_cropped_mesh_to_a_forecast_without_the_mesh(format):
    save("a.nc", {"t": ("time ncells", VALUES, {"units": "K"})})
    dataset = windows(format=format, normalize={"method": "zscore", "weights": "area"})
    keys = {"grid": save("mesh.nc", icon_mesh("cell")), "crop": {"latitude": [0, 90]}}
    data = built(dataset=dataset, transforms=[{"forcings": ["cos_lat"]}], **keys)
    data.save_preprocessor("model.gridshard")
    Path("mesh.nc").unlink()
    pre = gridshard.load_preprocessor("model.gridshard")
    batch = pre.inputs("a.nc")
    same(batch["x"], whole(data)["x"])
    pre.to_xarray("x", batch["x"], batch).to_netcdf("out.nc")
    found = xarray.load_dataset("out.nc")
    close(found.t.values[:, 0, 0], VALUES[:, LAT >= 0], 1e-4)
    close(found.latitude.values[0], LAT[LAT >= 0])
    close(found.cos_lat.values[0, 0, 0], np.cos(np.radians(LAT[LAT >= 0])))
    assert found.x.values.tolist() == np.flatnonzero(LAT >= 0).tolist()
    with refused("number of points"):
        pre.inputs(save("b.nc", {"t": ("time ncells", VALUES[:, 1:], {"units": "K"})}))


def test_columns_at_points():
    profile = noise(4, 3, len(LAT))
    save("a.nc", MESHES["cam"] | {"q": ("time lev ncol", profile)})
    batch = whole(
        built(dataset={"kind": "columns", "inputs": ["q", "lat"], "targets": ["t"], "shuffle": False})
    )
    same(batch["X"][:, 0], profile.swapaxes(1, 2).reshape(-1, 3))
    same(batch["X"][:, 1, 0], np.tile(LAT, 4))


def test_inspect_and_init(capsys):
    save("a.nc", MESHES["icon"])
    assert main(["inspect", "a.nc"]) == main(["init", "a.nc"]) == 0
    assert "116 points" in (said := capsys.readouterr().out) and "patch" not in said
    build(Path("gridshard.yaml"))
    assert gridshard.open("results/datasets/samples")[0]["y"].shape == (1, 1, 1, 116)
