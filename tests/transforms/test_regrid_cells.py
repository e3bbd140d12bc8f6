"""`regrid` from and to curvilinear grids, meshes and reduced grids, against cdo and known areas."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray
import yaml
from scipy.spatial import SphericalVoronoi
from scipy.spatial.transform import Rotation
from support import build, cdo, close, config, noise, preprocessor, refused, same, samples, windows, write

import gridshard
from gridshard.config.source import Source
from gridshard.grids.grid import Grid
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.transforms.regrid import WeightsFit, methods

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}


def vectors(lat, lon):
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def degrees(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def save(path, centres, corners=None, **variables):
    """A CF file of two steps. `centres` and `corners` are latitudes and longitudes along their first axis."""
    dims = ("y", "x") if np.ndim(centres[0]) == 2 else ("ncells",)
    variables = variables or {"a": noise(2, *np.shape(centres[0])) + 5}
    data = xarray.Dataset(
        {name: (("time", *dims), values) for name, values in variables.items()},
        {"time": ("time", [0, 6], {"units": "hours since 2000-01-01"})},
    )
    for n, (name, units) in enumerate({"lat": NORTH, "lon": EAST}.items()):
        data.coords[name] = dims, centres[n], units | ({} if corners is None else {"bounds": f"{name}_bnds"})
        if corners is not None:
            data[f"{name}_bnds"] = (*dims, "nv"), corners[n]
            data[f"{name}_bnds"].encoding = {"coordinates": None, "_FillValue": None}
    data.to_netcdf(path)
    return path


def quads(nodes):
    return np.stack([nodes[:, :-1, :-1], nodes[:, :-1, 1:], nodes[:, 1:, 1:], nodes[:, 1:, :-1]], -1)


def lattice(place, rows, cols):
    """The centres and corners of a grid, from a function of fractional rows and columns."""
    nodes = place(np.r_[rows, rows[-1] + 1][:, None] - 0.5, np.r_[cols, cols[-1] + 1] - 0.5)
    return place(rows[:, None], cols), quads(nodes)


def polar(size=20, step=0.043, shift=0.3):
    """Stereographic, with the pole inside a cell. A `shift` of 0 puts it on a centre, and 0.5 on a corner."""

    def place(row, col):
        x, y = np.broadcast_arrays((col - size // 2 + shift) * step, (row - size // 2 + shift) * step)
        return np.array([90 - 2 * np.degrees(np.arctan(np.hypot(x, y) / 2)), np.degrees(np.arctan2(y, x))])

    return lattice(place, np.arange(size), np.arange(size))


def pacific():
    """Sheared and bent, across the date line."""

    def place(row, col):
        return np.array([20 + 2 * row + 0.4 * col, (335 + 2.5 * col - 0.05 * row**2) % 360 - 180])

    return lattice(place, np.arange(14), np.arange(22))


def turned(seed=0, ny=18, nx=36):
    """A global latitude-longitude grid, turned at random."""
    turn = Rotation.random(random_state=seed).as_matrix()

    def place(row, col):
        return degrees(vectors((row + 0.5) * 180 / ny - 90, col * 360 / nx) @ turn)

    return lattice(place, np.arange(ny), np.arange(nx))


def tripolar(halo=0, ny=30, nx=48, fold=0.5):
    """Ellipses around two northern poles. The fold lies so many rows beyond the last centre."""

    def place(row, col):
        south = (ny - 1 + fold - row) / (ny - 0.5 + fold) * np.pi
        plane = 0.4 * np.cosh(np.arcsinh(2.5 * np.tan(south / 2)) + 2j * np.pi * (col + fold) / nx)
        return np.array([90 - 2 * np.degrees(np.arctan(abs(plane))), np.angle(plane, deg=True) + 73])

    return lattice(place, np.arange(ny + halo), np.arange(-halo, nx + halo))


def voronoi(seed=0, count=300):
    """Cells of many sizes and numbers of corners, running either way round. Also returns their areas."""
    points = np.random.default_rng(seed).normal(size=(count, 3))
    cells = SphericalVoronoi(points / np.linalg.norm(points, axis=1, keepdims=True))
    cells.sort_vertices_of_regions()
    most = max(map(len, cells.regions))
    table = np.array([region + region[-1:] * (most - len(region)) for region in cells.regions])
    return degrees(cells.points), degrees(cells.vertices[table]), cells.calculate_areas()


def reduced(rings=16):
    """An octahedral Gaussian grid's centres and areas."""
    sines, weights = np.polynomial.legendre.leggauss(rings)
    counts = 20 + 4 * np.minimum(np.arange(rings), np.arange(rings)[::-1])
    lon = np.concatenate([np.arange(count) * 360 / count for count in counts])
    return np.array([np.degrees(np.arcsin(-sines)).repeat(counts), lon]), (weights / counts).repeat(counts)


def healpix(side):
    """The centres, by the formulas of Gorski et al. (2005)."""
    rings = []
    for ring in range(1, 4 * side):
        count = min(ring, side, 4 * side - ring)
        height = 1 - count**2 / (3 * side**2) if count < side else abs(4 / 3 - 2 * ring / (3 * side))
        lon = (np.arange(4 * count) + (0.5 if count < side else (ring - side + 1) % 2 / 2)) * 90 / count
        rings.append([np.full(4 * count, np.degrees(np.arcsin(height)) * np.sign(2 * side - ring)), lon])
    return np.concatenate(rings, 1)


def plain(path="b.nc", step=7.5):
    lat, lon = np.arange(90, -91, -step), np.arange(0, 360, step)
    return write(path, {"a": noise(2, len(lat), len(lon)) + 5}, lat=lat, lon=lon)


def plain_areas(step=7.5):
    edges = np.sin(np.radians(np.r_[90, np.arange(90 - step / 2, -90, -step), -90]))
    return np.repeat(-np.diff(edges), round(360 / step))


def regridded(path="a.nc", other="b.nc", source=None, min_valid=0, **keys):
    """(time, y, x) on the other file's grid."""
    whole = {"sources": {"other": {"files": other, "statistics": {}}}}
    Path("other.yaml").write_text(yaml.safe_dump(whole))
    transforms = [{"regrid": {"to": "other", "min_valid": min_valid, **keys}}]
    found = gridshard.open_source(path, config="other.yaml", transforms=transforms, **(source or {}))
    return found.values[:, 0, 0]


def by_cdo(operator, path="a.nc"):
    """It fills every cell that a curvilinear grid touches, as `min_valid: 0` does."""
    environment = {"REMAP_AREA_MIN": "0", "REMAP_EXTRAPOLATE": "off"}
    cdo(f"-b F64 {operator},b.nc", path, "cdo.nc", environment=environment)
    values = xarray.load_dataset("cdo.nc").a.values
    return values if values.ndim == 3 else values[:, None]


def grid_of(path):
    source = Source(files=[path])
    return merge_headers(scan_source(source), source).grid


GRIDS = {
    "plain": plain,
    "polar": lambda path: save(path, *polar()),
    "pole on a corner": lambda path: save(path, *polar(shift=0.5)),
    "pacific": lambda path: save(path, *pacific()),
    "turned": lambda path: save(path, *turned()),
    "tripolar": lambda path: save(path, *tripolar()),
    "mesh": lambda path: save(path, *voronoi()[:2]),
}


@pytest.mark.parametrize(
    "old, new",
    [(name, "plain") for name in list(GRIDS)[1:]]
    + [("plain", name) for name in ("polar", "pacific", "turned")]
    + [("polar", "turned"), ("turned", "pacific"), ("mesh", "polar"), ("tripolar", "mesh")],
)
def test_conservative_as_cdo(old, new):
    GRIDS[old]("a.nc"), GRIDS[new]("b.nc")
    close(regridded(), by_cdo("remapcon"))


@pytest.mark.parametrize("new", ["plain", "turned"])
def test_bilinear_as_cdo(new):
    values = noise(2, 14, 22)
    values[:, 5:7, 8:11] = np.nan
    save("a.nc", *pacific(), a=values), GRIDS[new]("b.nc")
    found = regridded(method="bilinear")
    assert np.isfinite(found).sum() > 10
    close(found, by_cdo("remapbil"), 1e-4)


def jumbled(seed):
    """Quadrilaterals whose corners are moved so far that some are concave, and some are triangles."""
    random, (centres, corners) = np.random.default_rng(seed), turned(seed, 12, 24)
    nodes = vectors(*np.concatenate([corners[..., 0], corners[:, -1:, :, 3]], 1))
    for row, col in np.ndindex(4, 8):
        row, col, share = 2 + 2 * row, 3 * col, random.choice([0.65, 1])
        nodes[row, col] += share * (nodes[row + (share < 1), col + 1] - nodes[row, col])
    corners = quads(degrees(nodes[:, np.r_[:24, 0]])).reshape(2, -1, 4)
    a, b, c, d = np.moveaxis(vectors(*corners), 1, 0)

    def triangle(a, b, c):
        return np.arctan2((a * np.cross(b, c)).sum(-1), 1 + (a * b + b * c + c * a).sum(-1))

    return centres.reshape(2, -1), corners, abs(triangle(a, b, c) + triangle(a, c, d))


def global_grid(name, path, seed):
    """Writes the file, and returns its cells' areas in any units."""
    if name == "plain":
        return plain(path) and plain_areas()
    if name == "healpix":
        return save(path, centres := healpix(2 + 6 * seed)) and np.ones(centres.shape[1])
    *places, areas = (
        {"mesh": voronoi, "jumbled": jumbled}[name](seed) if name != "reduced" else reduced(16 + seed)
    )
    return save(path, *places) and areas


@pytest.mark.parametrize("new", ["plain", "mesh", "jumbled", "reduced", "healpix"])
@pytest.mark.parametrize("old", ["plain", "mesh", "jumbled", "reduced", "healpix"])
def test_every_cell_keeps_its_area_and_is_covered(old, new):
    """So the integral of any field is kept, and a constant stays constant."""
    old_areas, new_areas = global_grid(old, "a.nc", 0), global_grid(new, "b.nc", 1)
    weights = methods.conservative(grid_of("a.nc"), grid_of("b.nc"))
    cells = np.eye(len(old_areas)).reshape(-1, *grid_of("a.nc").shape)
    shares = weights.remap(cells, min_valid=1)
    close(shares.sum(0), np.ones(len(new_areas)), 1e-12)
    handed_on, own = shares @ new_areas / new_areas.sum(), old_areas / old_areas.sum()
    np.testing.assert_allclose(handed_on, own, rtol=2e-5 if "healpix" in (old, new) else 1e-9)
    values = noise(len(own)) + 5
    close(values @ handed_on, values @ own, 1e-7)


def test_a_reduced_grid_has_parallels_for_edges():
    (lat, lon), _areas = reduced()
    save("a.nc", (lat, lon), a=np.tile(np.sign(lat), (2, 1))), save("b.nc", *voronoi()[:2])
    plain("c.nc", 12)
    same(regridded(other="c.nc")[0, :, 3], [1] * 8 + [-1] * 8)
    # The same cells, with corners in the file.
    edges = np.degrees(np.arcsin(np.r_[1, 1 - np.cumsum(np.polynomial.legendre.leggauss(16)[1])].clip(-1)))
    _, ring, counts = np.unique(-lat, return_inverse=True, return_counts=True)
    sides = lon[:, None] + 180 / counts[ring, None] * np.array([-1, -1, 1, 1])
    edges[-1] = -90
    save("a.nc", (lat, lon)), save("c.nc", (lat, lon), (edges[ring[:, None] + [0, 1, 1, 0]], sides % 360))
    close(regridded("c.nc"), regridded("a.nc"))


@pytest.mark.parametrize("centres", [reduced()[0], healpix(4)], ids=["Gaussian", "HEALPix"])
def test_a_cropped_reduced_grid_keeps_its_cells(centres):
    save("a.nc", centres), plain()
    part = regridded(source={"crop": {"latitude": [-10, 70], "longitude": [-60, 60]}}, min_valid=1)
    assert 100 < np.isfinite(part).sum() < 400
    close(part[np.isfinite(part)], regridded()[np.isfinite(part)], 1e-4)


def smooth(lat, lon):
    x, y, z = np.moveaxis(vectors(lat, lon), -1, 0)
    return np.stack([3 + x + 2 * y * z, z])


@pytest.mark.parametrize("has_corners", [True, False])
@pytest.mark.parametrize("fold", [0, 0.5], ids=["on a row", "between rows"])
@pytest.mark.parametrize("method", ["conservative", "bilinear"])
def test_a_tripolar_grid_has_no_seam_and_its_halo_does_not_count(method, fold, has_corners):
    plain(step=3)
    lat, lon = np.arange(90, -79, -3)[:, None], np.arange(120) * 3

    def is_sea(lat, lon):
        """The grid's own two poles lie on land."""
        return (vectors(lat, lon) @ vectors(46.4, np.array([73, 253])).T < np.cos(np.radians(10))).all(-1)

    for halo, path in enumerate(["a.nc", "halo.nc"]):
        centres, corners = tripolar(halo, fold=fold)
        values = smooth(*centres)
        if halo:
            values[:, -1] = values[..., 0] = values[..., -1] = 0
        save(path, centres, corners if has_corners else None, a=values)
    found, without_halo = (
        regridded(path, method=method, min_valid=1)[:, :-4][:, is_sea(lat, lon)]
        for path in ("halo.nc", "a.nc")
    )
    close(found, without_halo)
    assert abs(found - smooth(lat, lon)[:, is_sea(lat, lon)]).max() < (0.02 if method == "bilinear" else 0.3)
    onto = regridded(plain("a.nc"), "halo.nc", min_valid=1)
    assert np.isfinite(onto[:, is_sea(*centres)]).all()
    same(onto[..., 0], onto[..., -2])


@pytest.mark.parametrize("blank", [np.nan, 0, -1])
@pytest.mark.parametrize("method", ["conservative", "bilinear"])
def test_land_without_coordinates(method, blank):
    centres, corners = tripolar()
    values, land = smooth(*centres), np.zeros(centres.shape[1:], bool)
    land[8:14, 5:12] = land[8:14, 13:17] = land[20:, :4] = land[1:7, 30] = True
    values[:, land] = np.nan
    plain(), save("a.nc", centres, corners, a=values), save("centres.nc", centres, a=values)
    centres[:, land] = corners[:, land] = blank
    save("blank.nc", centres, corners, a=values), save("blank_centres.nc", centres, a=values)
    close(regridded("blank.nc", method=method), regridded(method=method))
    found, right = (
        regridded(path, method=method, min_valid=0.5) for path in ("blank_centres.nc", "centres.nc")
    )
    assert np.mean(np.isnan(found) != np.isnan(right)) < 0.003 and np.nanmax(abs(found - right)) < 0.02


def test_corners_lie_halfway_without_bounds_or_where_those_are_wrong():
    centres, corners = polar(step=0.02)
    plain(step=2), save("a.nc", centres, corners), save("centres.nc", centres)
    corners[:, 0] = 0
    corners[:, 5, 5, 2] = np.nan
    save("wrong.nc", centres, corners)
    for path in "centres.nc", "wrong.nc":
        close(regridded(path, min_valid=0.99), regridded(min_valid=0.99), 5e-3)


def test_sources_with_the_same_centres_keep_their_own_corners():
    centres, corners = pacific()
    save("a.nc", centres, corners), plain(step=2.5)
    regridded()
    corners[0, 0, :, :2] -= 1
    close(regridded(save("wider.nc", centres, corners)), by_cdo("remapcon", "wider.nc"))


@pytest.mark.parametrize("seed", range(4))
def test_bilinear_is_exact_for_a_linear_field(seed):
    random, (centres, _) = np.random.default_rng(seed), pacific()
    centres = centres + random.uniform(-0.4, 0.4, centres.shape)
    slopes = random.normal(size=2)
    # Points within the grid, among them some of its own centres.
    places = np.concatenate(
        [(centres[:, 1:-2, 1:-2] % 360 + random.uniform(size=(2, 11, 19))), centres[:, :11, :19]], 1
    )
    weights = methods.bilinear(Grid(centres.shape[1:], *centres), Grid(places.shape[1:], *places))
    found = weights.remap(np.tensordot(slopes, centres % 360, 1)[None], 1)
    close(found[0], np.tensordot(slopes, places % 360, 1).ravel(), 1e-6)


@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
def test_bilinear_over_the_pole(shift):
    centres, _ = polar(shift=shift)
    save("a.nc", centres, a=smooth(*centres)), plain(step=1)
    right = smooth(np.arange(90, 70, -1)[:, None], np.arange(360))
    close(regridded(method="bilinear")[:, :20], right, 2e-3)


def uneven():
    """Corners that lie far from halfway between the centres."""
    corners = pacific()[1]
    return degrees(vectors(*corners)[..., [0, 0, 0, 1, 2, 3], :].sum(-2)), corners


def test_corners_survive_a_crop_a_flip_and_coarsening():
    centres, corners = uneven()
    save("a.nc", centres, corners), plain(step=2.5)
    cdo("selindexbox,3,20,2,13", "a.nc", "cropped.nc")
    crop = {"crop": {"rows": [1, 13], "cols": [2, 20]}}
    close(regridded(source=crop), by_cdo("remapcon", "cropped.nc"))
    save("flipped.nc", centres[:, ::-1, ::-1], corners[:, ::-1, ::-1])
    Path("other.yaml").write_text(
        yaml.safe_dump({"sources": {"other": {"files": "flipped.nc", "statistics": {}}}})
    )

    def after(*transforms):
        transforms = [*transforms, {"regrid": {"resolution": 2.5}}]
        return gridshard.open_source("a.nc", config="other.yaml", transforms=transforms).values

    close(after({"orient": {"like": "other"}}), after())
    blocks = np.stack(
        [corners[:, row::2, col::2, n] for n, (row, col) in enumerate([(0, 0), (0, 1), (1, 1), (1, 0)])], -1
    )
    save("b.nc", centres[:, ::2, ::2], blocks), plain("a.nc", 2.5)
    close(regridded(other=save("c.nc", centres, corners), factor=2), by_cdo("remapcon"))


@pytest.mark.parametrize("places", [uneven(), voronoi()[:2], reduced()[:1], [healpix(4)]])
def test_a_preprocessor_regrids_new_files_to_the_cells_of_training(places):
    save("a.nc", *places), plain("new.nc")
    prepared = preprocessor(config(windows()))
    batch = prepared.inputs({"files": "new.nc", "transforms": ["regrid"]}, time="all")
    close(batch["x"][:, 0, 0], regridded("new.nc", "a.nc"))


def test_variables_have_methods_of_their_own_in_a_preprocessor_too():
    values = noise(2, 14, 22)
    save("a.nc", *pacific(), a=values, rain=values, soil=values), plain()
    regrid = {"to": "b", "method": "bilinear", "variables": {"rain": "conservative", "soil": "nearest"}}
    settings = config(
        windows({"x": {"source": "s"}}), transforms=[{"regrid": regrid | {"min_valid": 0}}], missing="fill"
    )
    settings["sources"]["b"] = {"files": "b.nc"}
    batch = preprocessor(settings).inputs("a.nc", time="all")
    right = [by_cdo("remapbil"), by_cdo("remapcon"), regridded(method="nearest")]
    for found in batch["x"], np.stack([sample["x"] for sample in samples()]):
        close(found[:, 0], np.nan_to_num(np.stack(right, 1)), 1e-4)


def test_only_the_jobs_that_use_corners_load_them():
    centres, corners = turned(0, 60, 120)
    for n in range(3):
        data = xarray.load_dataset(save("one.nc", centres, corners), decode_times=False)
        data.assign_coords(time=data.time.copy(data=data.time + 12 * n)).to_netcdf(f"a{n}.nc")
    build(config(windows(), "a?.nc", transforms=[{"regrid": {"resolution": 10}}]))
    files = [path for path in Path("results/work/gridshard-cache").rglob("*") if path.is_file()]
    one_row = np.stack(corners, -1)[30].tobytes()
    holders = [(path.parts[3], count) for path in files if (count := path.read_bytes().count(one_row))]
    assert sorted(holders) == [("describe", 1), ("headers", 1), ("weights", 1)]


@pytest.mark.parametrize("convention", ["ICON", "SCRIP", "MPAS", "UGRID"])
def test_the_corners_of_a_mesh_file(convention):
    centres, corners, _ = voronoi()
    save("a.nc", centres, corners), plain()
    xarray.load_dataset("a.nc")[["a"]].drop_vars(["lat", "lon"]).to_netcdf("values.nc")
    nodes, table = np.unique(corners.reshape(2, -1), axis=1, return_inverse=True)
    table = table.reshape(corners.shape[1:])
    is_used = np.diff(table, prepend=-1) != 0
    mesh = xarray.Dataset()
    for n, (name, units) in enumerate({"lat": NORTH, "lon": EAST}.items()):
        if convention == "ICON":
            mesh[f"c{name}"] = "cell", np.radians(centres[n]), {"units": "radian"}
            mesh[f"c{name}_vertices"] = ("cell", "nv"), np.radians(corners[n])
        elif convention == "SCRIP":
            mesh[f"grid_center_{name}"] = "grid_size", centres[n], {"units": "degrees"}
            mesh[f"grid_corner_{name}"] = ("grid_size", "nv"), np.radians(corners[n]), {"units": "radians"}
        elif convention == "MPAS":
            mesh[f"{name}Cell"] = "nCells", np.radians(centres[n])
            mesh[f"{name}Vertex"] = "nVertices", np.radians(nodes[n])
            mesh["verticesOnCell"] = ("nCells", "maxEdges"), np.where(is_used, table + 1, 7)
            mesh["nEdgesOnCell"] = "nCells", is_used.sum(1)
        else:
            mesh[f"node_{name}"] = "node", nodes[n], units
            mesh["faces"] = ("face", "nv"), np.where(is_used, table + 1, -9), {"start_index": 1}
            tables = {"node_coordinates": "node_lon node_lat", "face_node_connectivity": "faces"}
            mesh["mesh"] = (), 0, {"cf_role": "mesh_topology", **tables}
    mesh.to_netcdf("mesh.nc")
    close(regridded("values.nc", source={"grid": "mesh.nc"}), by_cdo("remapcon"))


@pytest.mark.parametrize("method", ["conservative", "bilinear"])
def test_directions_classes_and_winds_along_the_grid(method):
    (lat, lon), corners = polar(step=0.01)
    odd = np.indices(lat.shape).sum(0) % 2
    # A wind towards the east. The grid's x axis points along the meridian 0, away from the pole.
    fields = {
        "u": -np.sin(np.radians(lon)),
        "v": np.cos(np.radians(lon)),
        "dir": (20 * odd - 10) % 360,
        "soil": 1 + 6 * odd,
    }
    save("a.nc", (lat, lon), corners, **{name: np.stack([values] * 2) for name, values in fields.items()})
    found = gridshard.open_source(
        "a.nc",
        treat_as={"dir": "direction", "soil": "class"},
        vectors={"grid": [["u", "v"]]},
        transforms=[{"regrid": {"resolution": 2, "method": method}}],
    ).values[0, 0]
    east, north, direction, soil = found[:, np.isfinite(found[0])]
    assert len(east) > 200 and set(soil) == {1, 7} and np.minimum(direction, 360 - direction).max() < 10.01
    close([east, north], [np.ones_like(east), np.zeros_like(east)], 1e-3)


def test_points_without_corners_are_refused():
    save("stations.nc", voronoi()[0]), plain()
    with refused("the source", "300 points without corners", "`grid`", "method: nearest"):
        regridded("stations.nc")
    with refused("the grid to regrid to", "without corners"):
        regridded("b.nc", "stations.nc")
    with refused("`bilinear` needs rows and columns", "conservative"):
        regridded("stations.nc", method="bilinear")
    save("a.nc", voronoi()[0], np.zeros((2, 300, 3)))
    with refused("without corners"):
        regridded()
    assert np.isfinite(regridded("stations.nc", variables={"a": "nearest"})).all()


def test_stacked_tiles_without_corners_are_refused():
    save("a.nc", np.concatenate([polar()[0], pacific()[0][..., :20]], 1)), plain()
    with refused("jump after row 19", "`crop`"):
        regridded()


@pytest.mark.parametrize(
    "method, old, new",
    [
        ("conservative", 200, 0.5),
        ("conservative", 20, 0.5),
        ("conservative", 0.5, 200),
        ("conservative", 100, 150),
        ("conservative", 150, 150),  # their poles, with the thinnest cells, lie in one place
        ("bilinear", 200, 0.5),
    ],
)
def test_the_estimate_of_memory_holds_and_threads_change_nothing(method, old, new):
    def grid(size):
        if size < 1:
            return Grid(
                (361, 720), np.linspace(90, -90, 361)[:, None], np.arange(720)[None] / 2, periodic=True
            )
        centres, corners = turned(size, size, 2 * size)
        return replace(Grid(centres.shape[1:], *centres), corners=np.stack(corners, -1))

    source, target = grid(old), grid(new)
    fit = WeightsFit(source, target, method, (source.corners, target.corners))
    fit.write(Path("three.npz"), threads=3)
    tracemalloc.start()
    fit.write(Path("one.npz"), threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < fit.memory_bytes
    assert Path("one.npz").read_bytes() == Path("three.npz").read_bytes()
