"""`to_levels`, against cdo and against NumPy's `interp` in each column."""

from pathlib import Path

import eccodes
import netCDF4
import numpy as np
import pytest
import xarray
from grib_messages import SMALL_GRID, encode
from support import (
    build,
    cdo,
    close,
    command,
    config,
    noise,
    preprocessor,
    refused,
    same,
    samples,
    series_of,
    windows,
    without_kernels,
    write,
)

import gridshard
from gridshard.sources.formats.grib import reader as grib_reader
from gridshard.transforms import computed as computed_module

# A model of twelve levels: the coefficients of its half levels, and then of the levels between those.
HALF_B = np.r_[0, 0, 0, 0, np.linspace(0.02, 1, 9) ** 1.5]
HALF_A = np.array([0, 2000, 6000, 11000, 16000, 19000, 19000, 17000, 14000, 10000, 6000, 2000, 0.0])
A, B = ((half[1:] + half[:-1]) / 2 for half in (HALF_A, HALF_B))
T = noise(4, 12, 3, 4)
PS = (85000 + 18000 * np.tanh(noise(4, 3, 4, seed=1))).astype("f4")
PRESSURE = A[:, None, None] + B[:, None, None] * PS[:, None].astype("f8")
WANTED = [850, 500, 100]
PLEV = {"plev": (np.array([100000.0, 70000, 30000]), {"units": "Pa"})}


def by_column(values, along, wanted, ends=np.nan):
    """Of (time, level, y, x). With `ends=None`, a column's end levels hold beyond them."""
    along, result = (
        np.broadcast_to(along, values.shape),
        np.empty((len(values), len(wanted), *values.shape[2:])),
    )
    for t, y, x in np.ndindex(len(values), *values.shape[2:]):
        order = np.argsort(along[t, :, y, x])
        result[t, :, y, x] = np.interp(wanted, along[t, order, y, x], values[t, order, y, x], ends, ends)
    return result


EXPECTED = by_column(T, PRESSURE, np.multiply(WANTED, 100))


def on_levels(files="a.nc", levels=WANTED, before=(), variables="t", source=None, **keys):
    transforms = [*before, {"to_levels": {"levels": levels, **keys}}]
    return gridshard.open_source(files, variables=variables, transforms=transforms, **source or {})


def model_file(attributes, terms, surface=("ps", PS, "Pa"), path="a.nc", levels=None, values=T, **more):
    """`terms` has a name and values for each array of the formula."""
    axis = {"lev": (1000 * (A / 1e5 + B) if levels is None else levels, {"axis": "Z"} | attributes)}
    name, field, units = surface
    write(
        path,
        {"t": values, name: field} | more,
        extra=axis,
        attrs={name: {"units": units}, "t": {"units": "K"}},
    )
    with netCDF4.Dataset(path, "a") as file:
        file.createDimension("nhym", 12)
        for term, numbers in terms.items():
            dim = "lev" if np.size(numbers) == values.shape[1] else "nhym"
            file.createVariable(term, "f8", (dim,) * np.ndim(numbers))[...] = numbers
    return path


def cmip(**keys):
    return model_file({"formula_terms": "ap: ap b: b ps: ps"}, {"ap": A, "b": B}, **keys)


def era5(half_a=HALF_A, order=range(12)):
    """As the CDS delivers model levels: `lnsp` and `z` are on level 1, in a file of their own."""
    keys = SMALL_GRID | {
        "typeOfLevel": "hybrid",
        "PVPresent": 1,
        "pv": np.r_[half_a, HALF_B],
        "bitsPerValue": 24,
    }
    with open("levels.grib", "wb") as levels, open("surface.grib", "wb") as surface:
        for step in range(4):
            now = keys | {"dataTime": 600 * step}
            for n in order:
                levels.write(encode(now | {"shortName": "t", "level": n + 1}, T[step, n]))
            surface.write(encode(now | {"shortName": "lnsp", "level": 1}, np.log(PS[step].astype("f8"))))
            surface.write(encode(now | {"shortName": "z", "level": 1}, PS[step]))
    return "*.grib"


@pytest.mark.parametrize(
    "make",
    [
        cmip,
        lambda: cmip(surface=("ps", PS / 100, "hPa")),
        lambda: model_file({"formula_terms": "p0: p0 a: a b: b ps: ps"}, {"a": A / 9e4, "b": B, "p0": 9e4}),
        lambda: model_file({"units": "hPa"}, {"hyam": A / 1e5, "hybm": B}, ("PS", PS, "Pa")),
        lambda: model_file({"units": "hPa"}, {"hyam": A / 9e4, "hybm": B, "P0": 9e4}, ("PS", PS, "Pa")),
        lambda: model_file({}, {"hyam": A, "hybm": B}, ("aps", PS, "Pa")),
        lambda: model_file(
            {"formula_terms": "ap: ap b: b ps: ps"},
            {"ap": A[::-1], "b": B[::-1]},
            levels=np.arange(12.0),
            values=T[:, ::-1],
        ),
        era5,
        lambda: era5(order=np.random.default_rng(0).permutation(12).tolist()),
    ],
    ids=["CMIP", "ps in hPa", "p0", "CAM", "CAM's P0", "ECHAM", "upwards", "ERA5", "shuffled messages"],
)
def test_hybrid_levels_as_each_centre_writes_them(make):
    found = on_levels(make())
    assert found.channel.values.tolist() == ["t_850", "t_500", "t_100"]
    assert np.isnan(EXPECTED).any() and np.isfinite(EXPECTED[:, 0]).any()
    close(found[:, 0], EXPECTED, 1e-4)


def test_as_cdo_does_from_grib_and_from_the_netcdf_that_it_writes():
    era5()
    cdo("merge levels.grib -selname,lnsp surface.grib both.grb")
    cdo("-f nc4 ml2pl,50000,10000 both.grb theirs.nc")
    cdo("-f nc4 sellevidx,1/11 both.grb subset.nc")
    with xarray.open_dataset("theirs.nc") as theirs:
        for files in "both.grb", "subset.nc":
            close(on_levels(files, [500, 100])[:, 0], theirs["t"].values, 1e-4)


def test_fields_of_the_surface_pass_and_come_only_if_asked_for():
    files = era5()
    assert on_levels(files, [500], variables=["z", "t", "lnsp"]).channel.values.tolist() == [
        "z_1",
        "t_500",
        "lnsp_1",
    ]
    close(on_levels(files, [500], source={"levels": list(range(4, 13))})[:, 0, 0], EXPECTED[:, 1], 1e-4)
    with refused("'t'", "surface pressure", "lnsp"):
        on_levels("levels.grib")
    joined = {"l": {"files": "levels.grib"}, "p": {"files": "surface.grib", "variables": "lnsp"}}
    joined["s"] = {"source": ["l", "p"], "transforms": [{"to_levels": {"levels": 100}}, {"select": "t"}]}
    build({"sources": joined, "datasets": {"d": windows({"x": {"source": "s"}})}})
    close([sample["x"][0, 0] for sample in samples()], EXPECTED[:, 2], 1e-4)


def test_only_the_levels_around_a_pressure_are_read(monkeypatch):
    view, read, decode = on_levels(era5(), [30]), set(), grib_reader.decode

    def noting(message, out):
        handle = eccodes.codes_new_from_message(bytes(message))
        read.add((eccodes.codes_get(handle, "shortName"), eccodes.codes_get(handle, "level")))
        decode(message, out)

    monkeypatch.setattr(grib_reader, "decode", noting)
    close(view[:, 0], by_column(T, PRESSURE, [3000]), 1e-4)
    assert read == {("t", 1), ("t", 2), ("lnsp", 1)}


def test_large_steps_are_computed_one_variable_at_a_time(monkeypatch):
    monkeypatch.setattr(computed_module, "SLAB_BYTES", 10)
    view = on_levels(cmip(q=2 * T), [850, 500], variables=["t", "q"])
    transforms = [{"to_levels": {"levels": [850, 500]}}]
    assert series_of("a.nc", variables=["t", "q"], transforms=transforms).groups == [[0, 1], [2, 3]]
    close(view[:, 0], np.concatenate([EXPECTED[:, :2], 2 * EXPECTED[:, :2]], 1), 1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_any_levels_method_and_ends(seed):
    random = np.random.default_rng(seed)
    wanted, is_log, holds = random.uniform(2, 1080, 6).round(1), seed % 2, seed % 3 == 0
    scale = np.log if is_log else np.asarray
    keys = {"method": "log" if is_log else "linear", "outside": "nearest" if holds else "missing"}
    ends, levels = None if holds else np.nan, wanted.tolist()
    expected = by_column(T, scale(PRESSURE), scale(100 * wanted), ends)
    close(found := on_levels(cmip(), levels, **keys).values[:, 0], expected, 1e-3)
    with without_kernels():
        same(on_levels("a.nc", levels, **keys).values[:, 0], found)

    order = random.permutation(12)
    axis = {"plev": (PRESSURE[0, order, 0, 0].round(), {"units": "Pa"})}
    write("b.nc", {"t": T[:, order], "p": PRESSURE[:, order]}, extra=axis, attrs={"p": {"units": "Pa"}})
    close(on_levels("b.nc", levels, variables=["t", "p"], along="p", **keys)[:, 0, :6], expected, 1e-3)
    fixed = by_column(T, scale(PRESSURE[0, :, :1, :1].round()), scale(100 * wanted), ends)
    close(on_levels("b.nc", levels, **keys)[:, 0], fixed, 1e-4)


def test_a_level_that_the_files_have_is_taken_as_it_is():
    values = T[:, :3].copy()
    values[:, 0] = np.nan  # below the ground
    close(on_levels(write("a.nc", {"t": values}, extra=PLEV), [700])[:, 0, 0], values[:, 1])


def test_sigma_and_hybrid_height():
    sigma = np.linspace(0.05, 0.99, 12)
    model_file({"formula_terms": "sigma: lev ps: ps ptop: top"}, {"top": 5000.0}, levels=sigma)
    close(
        on_levels()[:, 0],
        by_column(T, 5000 + sigma[:, None, None] * (PS[:, None] - 5000), [85e3, 5e4, 1e4]),
        1e-4,
    )

    heights, orography = np.geomspace(20, 20000, 12), 1500 * np.abs(np.tanh(noise(3, 4)))
    share = (1 - heights / 20000) ** 2
    terms = {"formula_terms": "a: lev b: b orog: orog", "units": "m"}
    model_file(terms, {"b": share}, ("orog", orography, "m"), levels=heights)
    expected = by_column(T, heights[:, None, None] + share[:, None, None] * orography, [500, 3000])
    close(on_levels(levels=[0.5, 3], units="km")[:, 0], expected, 1e-4)
    with refused("'t'", "`units: m`"):
        on_levels()


@pytest.mark.parametrize("version", [1, 2])
def test_an_ocean_model_s_levels_become_depths(version):
    s, zeta, floor = np.linspace(-0.96, -0.04, 12), noise(4, 3, 4) / 4, 80 + 60 * np.tanh(noise(3, 4))
    write(
        "a.nc",
        {"t": T, "zeta": zeta, "h": floor},
        extra={"s_rho": (s, {})},
        scalars={"hc": (10.0, {}), "Vtransform": (version, {})},
    )
    with netCDF4.Dataset("a.nc", "a") as file:
        file.createVariable("Cs_r", "f8", "s_rho")[:] = -(s**2)
    s, stretch, zeta = s[:, None, None], -(s[:, None, None] ** 2), zeta[:, None]
    if version == 1:
        at_rest = 10 * s + (floor - 10) * stretch
        z = at_rest + zeta * (1 + at_rest / floor)
    else:
        z = zeta + (zeta + floor) * (10 * s + floor * stretch) / (10 + floor)
    close(on_levels(levels=[5, 60], units="m")[:, 0], by_column(T, z, [-5, -60]), 1e-3)


def test_heights_along_the_geopotential_leave_other_levels_alone():
    z = 9.80665 * 7000 * np.log(1e5 / PRESSURE[:, :3])
    write("a.nc", {"t": T[:, :3], "z": z}, extra=PLEV, attrs={"z": {"units": "m2 s-2"}})
    write("b.nc", {"soil": T[:, :2]}, extra={"depth": ([0.1, 0.5], {"units": "m"})})
    found = on_levels("*.nc", [20000], variables=["t", "soil", "z"], along="z", units="m")
    assert found.channel.values.tolist() == ["t_20000", "soil_0.1", "soil_0.5", "z_20000"]
    close(found[:, 0, :1], by_column(T[:, :3], z / 9.80665, [20000]), 1e-4)


def test_along_matches_levels_across_units_and_needs_them_all():
    heights = np.broadcast_to(np.array([0, 3000, 9000], "f4")[:, None, None], T[:, :3].shape)
    write("z.nc", {"z": heights}, extra=PLEV, attrs={"z": {"units": "m"}})
    keys = {"variables": ["t", "z"], "along": "z", "units": "m"}
    write("t.nc", {"t": T[:, :3]}, extra={"level": ([1000.0, 700, 300], {"units": "hPa"})})
    close(on_levels("*.nc", [700], **keys)[:, 0, :1], by_column(T[:, :3], heights, [700]))
    write("t.nc", {"t": T[:, :3]}, extra={"level": ([1000.0, 700, 500], {"units": "hPa"})})
    with refused("'t' has levels that 'z' lacks"):
        on_levels("*.nc", [700], **keys)


def test_a_hole_in_a_column_is_not_outside_it():
    heights = np.broadcast_to(np.array([0, np.nan, 9000], "f4")[:, None, None], T[:, :3].shape)
    write("a.nc", {"t": T[:, :3], "z": heights}, extra=PLEV, attrs={"z": {"units": "m"}})
    found = on_levels(levels=[4000, 9500], variables=["t", "z"], along="z", units="m", outside="nearest")
    assert np.isnan(found[:, 0, 0]).all()
    close(found[:, 0, 1], T[:, 2])


def test_depths_in_the_soil_are_no_heights():
    write("a.nc", {"t": T[:, :2]}, extra={"height": ([10.0, 100], {"units": "m", "positive": "up"})})
    write("b.nc", {"soil": T[:, :2]}, extra={"depth": ([0.1, 0.5], {"units": "m", "positive": "down"})})
    found = on_levels("*.nc", [50], variables=["t", "soil"], units="m")
    assert found.channel.values.tolist() == ["t_50", "soil_0.1", "soil_0.5"]
    close(on_levels("*.nc", [0.3], variables="soil", units="m")[:, 0, 0], T[:, :2].mean(1))


def test_hybrid_height_as_iris_writes_it():
    heights, orography = np.geomspace(20, 20000, 12), 1500 * np.abs(np.tanh(noise(3, 4)))
    terms = {"level_height": heights, "sigma": (1 - heights / 20000) ** 2}
    numbers = {"standard_name": "model_level_number"}
    model_file(numbers, terms, ("surface_altitude", orography, "m"), levels=np.arange(1, 13))
    with netCDF4.Dataset("a.nc", "a") as file:
        file["t"].coordinates = "level_height sigma surface_altitude"
        file["level_height"].setncatts(
            {"axis": "Z", "units": "m", "formula_terms": "a: level_height b: sigma orog: surface_altitude"}
        )
    expected = by_column(T, heights[:, None, None] + terms["sigma"][:, None, None] * orography, [3000])
    close(on_levels(levels=[3000], units="m")[:, 0], expected, 1e-4)


def test_directions_go_the_short_way_and_classes_stay_whole():
    def column(*values):
        return np.ones((4, 3, 3, 4), "f4") * np.array(values)[:, None, None]

    write("a.nc", {"d": column(350, 10, 90), "c": column(1, 7, 3)}, extra=PLEV)
    source = {"treat_as": {"d": "direction", "c": "class"}}
    found = on_levels(levels=[850, 600], variables=["d", "c"], source=source)[0, 0, :, 0, 0]
    assert min(found[0], 360 - found[0]) < 1e-3 and 10 < found[1] < 40
    assert found[2:].values.tolist() == [1, 7]


def test_each_lead_and_member_has_its_own_surface_pressure():
    shape = {"time": 1, "number": 2, "step": 2}
    data = xarray.Dataset(
        {
            "t": ([*shape, "lev", "lat", "lon"], T.reshape(1, 2, 2, 12, 3, 4)),
            "sp": ([*shape, "lat", "lon"], PS.reshape(1, 2, 2, 3, 4)),
            "hyam": ("lev", A),
            "hybm": ("lev", B),
        },
        {
            "time": [np.datetime64("2000-01-01")],
            "step": ("step", [6, 12], {"units": "hours"}),
            "lev": np.arange(12),
            "lat": [2.0, 1, 0],
            "lon": np.arange(4.0),
        },
    )
    data.to_netcdf("a.nc")
    found = on_levels(levels=[500])
    assert found.channel.values.tolist() == ["t_500_6h", "t_500_12h"]
    close(found[0], EXPECTED[:, 1].reshape(2, 2, 3, 4), 1e-4)


@pytest.mark.parametrize(
    "attributes",
    [
        {"units": "hPa", "long_name": "hybrid level at midpoints (1000*(A+B))"},
        {"units": "hPa", "formula_terms": "a: hyam b: hybm p0: P0 ps: PS"},
        {"units": "mb", "long_name": "ref full pressure level"},
    ],
)
def test_model_levels_that_are_labelled_in_hpa_are_no_pressures(attributes):
    with refused("'t'", "model levels", "along"):
        on_levels(model_file(attributes, {}))


def test_what_cannot_be_right_is_refused():
    with refused("'ps'", "2000-01-01", "`units`"):
        on_levels(cmip(surface=("ps", PS / 100, "Pa"))).load()
    with refused("no variable has levels. Remove"):
        on_levels(cmip(), variables="ps")
    with refused("no variable has levels in m", "Pa"):
        on_levels(write("a.nc", {"t": T[:, :3]}, extra=PLEV), units="m")
    with refused("`along`", "'ps'"):
        on_levels(cmip(), variables=["t", "ps"], along="ps")
    with refused("`method: log`"):
        on_levels(levels=[0], method="log")


def test_files_that_differ_in_their_coefficients_are_refused():
    cmip()
    with netCDF4.Dataset(cmip(path="b.nc"), "a") as file:
        file["time"][:] += 24
        file["ap"][:] *= 1.1
    with refused("'t'", "different formulas"):
        on_levels("*.nc")


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_dataset_and_its_preprocessor(format):
    transforms = [{"derive": {"t": "2 * t"}}, {"to_levels": {"levels": [500, 100]}}]
    prep = preprocessor(config(windows(format=format), era5(), variables="t", transforms=transforms))
    close([sample["x"][0] for sample in samples()], 2 * EXPECTED[:, 1:], 1e-4)
    close(prep.inputs("*.grib", time="latest")["x"][0, 0], 2 * EXPECTED[-1, 1:], 1e-4)
    for path in Path().glob("*.grib"):
        path.unlink()
    with refused("belongs to another model"):
        prep.inputs(era5(HALF_A * 1.1), time="latest")


def test_inspect_says_what_kind_of_levels_a_file_has():
    variables, notes = command("inspect", cmip()).stdout.split("Worth a look:")
    assert "(hybrid or sigma levels, which `to_levels` places by" in variables and "on model levels" in notes
    assert "30000 (pressures, in Pa)" in command("inspect", write("b.nc", {"t": T[:, :3]}, extra=PLEV)).stdout
