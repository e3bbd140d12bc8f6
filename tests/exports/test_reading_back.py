"""Each thing that a source can be: exported and read back, or refused with the fix."""

import json
from pathlib import Path
from unittest import mock

import netCDF4
import numpy as np
import pytest
import xarray
from exporting import LEVELS, STORE, assert_reads_back, exported
from grib_messages import GRIDS, SMALL_GRID, encode, product
from support import build, close, frames, noise, quantities, refused, same, series_of, with_bounds, write

import gridshard
from gridshard.exports.chunks import chunk_shape

both_formats = pytest.mark.parametrize("format", ["zarr", "anemoi"])
T, RAIN = noise(6, 2, 6, 12) + 280, abs(noise(6, 6, 12, seed=1))
MEMBERS = {"member": ([3, 1, 2], {})}
LEADS = {"lead": ([6, 12, 18], {"units": "hours"})}


def test_xarray_finds_cf_in_it():
    attrs = {"t": {"units": "K", "standard_name": "air_temperature"}, "tp": {"cell_methods": "time: sum"}}
    hours = np.array([6.0, 12, 18, 30, 36, 42])
    write("a.nc", {"tp": RAIN, "t": T}, hours, extra=LEVELS, attrs=attrs)
    with_bounds("a.nc", np.column_stack([hours - 6, hours]))
    cube = xarray.open_zarr(exported("zarr", transforms=[{"convert": {"t": "degC"}}]), consolidated=True)
    assert cube.t.dims == ("time", "level", "latitude", "longitude")
    assert cube.t.encoding["chunks"] == (1, 2, 6, 12)
    assert (cube.t.units, cube.t.standard_name) == ("degC", "air_temperature")
    assert cube.tp.cell_methods == "time: sum"
    close(cube.t, T - 273.15, 1e-4)
    same(cube.tp.values, RAIN)
    with xarray.open_dataset("a.nc") as file:
        for name in "time", "time_bounds", "level":
            np.testing.assert_equal(cube[name].values, file[name].values)


def test_chunks_are_compressed():
    write("a.nc", {"t": np.broadcast_to(280 + noise(60, 120) / 1000, (2, 60, 120))})
    assert (Path(exported("zarr")) / "t/0.0.0").stat().st_size < 0.6 * 4 * 60 * 120


@both_formats
def test_levels_that_differ_by_variable_in_any_order_with_gaps_and_missing_cells(format):
    values = noise(6, 3, 6, 12)
    values[1, 0, 2], values[3, 1, 0, 0] = np.nan, np.inf
    levels = {"plev": ([85000, 50000, 100000], {"units": "Pa"})}
    write("a.nc", {"z": values, "q": values + 1, "sp": RAIN}, [0, 6, 12, 30, 36, 42], extra=levels)
    found = assert_reads_back(format, levels={"z": [85000, 50000, 100000], "q": [50000]})
    assert [channel.name for channel in found.channels] == ["z_85000", "z_50000", "z_100000", "q_50000", "sp"]
    same(frames(str(STORE), variables=["q"], levels=[500]), frames("a.nc", variables=["q"], levels=[500]))
    assert not np.isinf(xarray.open_zarr(STORE)["z" if format == "zarr" else "data"].values).any()


@both_formats
def test_members_of_which_a_step_lacks_one_beside_a_constant(format):
    values, mask = noise(6, 3, 6, 12), noise(6, 12, seed=2)
    write("a.nc", {"t": values[:4], "mask": mask}, extra=MEMBERS)
    write("b.nc", {"t": values[4:, ::2]}, [24, 30], extra={"member": ([3, 2], {})})
    found = assert_reads_back(format, ["a.nc", "b.nc"])
    assert [channel.varies for channel in found.channels] == ["with_weather", "never"]
    assert found.members == ((3, 1, 2) if format == "zarr" else (0, 1, 2))


@both_formats
def test_a_forecast_with_members_levels_leads_and_a_running_total(format):
    rain, axes = abs(noise(4, 3, 2, 3, 6, 12)).cumsum(3), MEMBERS | LEVELS | LEADS
    attrs = {"tp": {"units": "m", "long_name": "Total precipitation"}}
    write("a.nc", {"tp": rain, "t": noise(*rain.shape)}, 24 * np.arange(4), extra=axes, attrs=attrs)
    assert assert_reads_back(format).channels[0].quantity.kind == "running_total"
    if format == "zarr":
        same(xarray.open_zarr(STORE).tp.transpose("time", "member", "level", ...).values, rain)
        by_valid_time = {"axes": {"time": "valid_time"}, "variables": ["t"]}
        same(frames(str(STORE), **by_valid_time), frames("a.nc", **by_valid_time))


@both_formats
def test_what_only_the_config_said_of_quantities(format):
    treat_as = {"wd": "direction", "soil": "class", "tp": {"amount": "1h"}, "ro": "scalar"}
    treat_as["total"] = "running_total"
    variables = dict.fromkeys([*treat_as, "u", "v"], RAIN) | {"soil": RAIN.round(), "total": RAIN.cumsum(0)}
    write("a.nc", variables, attrs={"tp": {"units": "m"}, "ro": {"units": "m"}, "u": {"units": "m s**-1"}})
    assert_reads_back(format, treat_as=treat_as, vectors={"earth": [["u", "v"]]})
    assert quantities(str(STORE), treat_as={"tp": {"amount": "6h"}})["tp"].period == 6 * 3600
    assert quantities(str(STORE), scale={"tp": 1000}, units={"tp": "mm"})["tp"].units == "mm"
    close(frames(str(STORE), scale={"tp": 1000})[:, 1:4], np.stack([RAIN.round(), 1000 * RAIN, RAIN], 1))


@both_formats
def test_sums_means_and_forcings(format):
    attrs = {"tp": {"units": "m"}, "t": {"units": "K"}}
    write("a.nc", {"tp": abs(noise(73, 6, 12)), "t": noise(73, 6, 12)}, np.arange(73), attrs=attrs)
    daily = {"resample": {"step": "1d", "method": "mean", "label": "end", "variables": {"tp": "sum"}}}
    found = assert_reads_back(format, transforms=[daily, {"forcings": ["insolation"]}])
    assert found.channels[0].quantity.period == 86400
    # `zarr` has time bounds for the rain, which must not move the temperatures to another day.
    assert assert_reads_back(format, exclude=[{"from": "2000-01-01 06:00"}]).span is None


@both_formats
def test_periods_that_differ_by_lead(format):
    rain = product(8) | SMALL_GRID | {"shortName": "tp"}
    messages = (
        encode(rain | {"dataDate": day, "stepRange": steps}, abs(noise(3, 4)))
        for day in (20210301, 20210302)
        for steps in ("0-3", "3-9")
    )
    Path("a.grib").write_bytes(b"".join(messages))
    found = assert_reads_back(format, "a.grib")
    assert [channel.quantity.period for channel in found.channels] == [3 * 3600, 6 * 3600]


@both_formats
@pytest.mark.parametrize(
    "level",
    [{"units": "m", "positive": "up"}, {"units": "hPa", "long_name": "hybrid level at midpoints"}, {}],
)
def test_one_height_model_levels_and_plain_numbers(format, level):
    write("a.nc", {"u": T}, extra={"lev": ([10, 100], level)})
    assert assert_reads_back(format, levels=[100]).channels[0].name == "u_100"


@both_formats
def test_a_region_across_the_seam_with_its_own_edges(format):
    with_bounds(write("a.nc", {"tp": RAIN}), np.add.outer(np.linspace(75, -75, 6), [-10, 20]), "lat")
    assert_reads_back(format, crop={"longitude": [-60, 60]})


@both_formats
@pytest.mark.parametrize("kind", ["lambert", "rotated_ll"])
def test_a_projected_grid_with_its_winds(format, kind):
    keys = GRIDS[kind] | {"Nj": 4, "Ni": 6, "numberOfDataPoints": 24, "jScansPositively": 1}
    keys |= {"latitudeOfFirstGridPointInDegrees": 30, "longitudeOfFirstGridPointInDegrees": 356}
    if kind == "rotated_ll":
        keys |= {"latitudeOfLastGridPointInDegrees": 33, "longitudeOfLastGridPointInDegrees": 6}
    messages = (
        encode(keys | {"dataTime": time, "shortName": name, "uvRelativeToGrid": 1}, noise(24, seed=time + n))
        for time in (0, 600)
        for n, name in enumerate(["10u", "10v"])
    )
    Path("a.grib").write_bytes(b"".join(messages))
    assert assert_reads_back(format, "a.grib").channels[0].quantity.component.frame == "grid"
    turned = {"transforms": [{"rotate": "earth"}]}
    close(frames(str(STORE), **turned), frames("a.grib", **turned), 1e-2 if format == "anemoi" else 1e-5)
    assert format == "anemoi" or xarray.open_zarr(STORE).crs.grid_mapping_name.startswith(kind[:7])


@both_formats
def test_a_mesh(format):
    lat, lon = np.random.default_rng(0).uniform(-60, 60, (2, 20))
    corners = np.add.outer(lat, [-1, -1, 2])
    xarray.Dataset(
        {
            "t": (("time", "ncells"), noise(6, 20)),
            "lat": ("ncells", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
            "lon": ("ncells", lon, {"units": "degrees_east", "bounds": "lon_bnds"}),
            "lat_bnds": (("ncells", "nv"), corners),
            "lon_bnds": (("ncells", "nv"), np.add.outer(lon, [-1, 1, 0])),
        },
        {"time": np.arange(0, 36, 6).astype("M8[h]").astype("M8[ns]")},
    ).to_netcdf("a.nc")
    found = assert_reads_back(format, crop={"latitude": [-30, 60]})
    assert format == "anemoi" or np.array_equal(found.grid.corners[0, :, :, 0], corners[lat >= -30])


@both_formats
def test_stations(format):
    stations = ["007,50,1", "b,51,2"]
    rows = [f"2000-01-0{day},{station},{day * n}" for day in (1, 2, 3) for n, station in enumerate(stations)]
    Path("a.csv").write_text("\n".join(["time,station,lat,lon,t", *rows[1:]]))
    assert assert_reads_back(format, "a.csv").grid.labels.tolist() == [["007", "b"]]


def dated(values=RAIN, *times, **keys):
    return {"files": write("a.nc", {"t": values}, *times, **keys)}


def monthly():
    edges = np.arange("2000-01", "2000-08", dtype="M8[M]").astype("M8[D]").astype(float)
    source = dated(RAIN, (edges[1:] + edges[:-1]) / 2, "days since 1970-01-01")
    with_bounds("a.nc", np.column_stack([edges[:-1], edges[1:]]))
    return source


def undated(height):
    for name in "a.nc", "b.nc":
        with netCDF4.Dataset(name, "w") as file:
            dims = [file.createDimension(*axis).name for axis in {"a": 3, "b": height, "c": 12}.items()]
            file.createVariable("data", "f4", dims)[:] = noise(3, height, 12, seed=ord(name[0]))
    return {"files": ["a.nc", "b.nc"], "array": "data", "axes": ["time", "y", "x"], "variables": ["t"]}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: dated(calendar="360_day"), "360_day calendar"),
        (lambda: dated(units="hours since 1000-01-01"), "standard calendar from 1000"),
        (monthly, "months and years differ"),
        (lambda: dated(RAIN, [0, 6, 12, 18, 21, 27]), "2000-01-01 21:00 falls between"),
        (lambda: dated(RAIN[0]), "has one step"),
        (lambda: dated(RAIN[:1]), "has one step"),
        (lambda: undated(6), "needs dates"),
        (lambda: undated(9) | {"files": "a.nc", "start": "2000-01-01", "step": "6h"}, "`extent`"),
    ],
)
def test_what_only_zarr_can_hold(make, reason):
    source = make()
    assert assert_reads_back("zarr", **source).when(-1) == series_of(**source).when(-1)
    with refused("export 'e'", reason, "`format: zarr`"):
        exported("anemoi", **source)


def test_a_variable_with_the_name_of_an_axis():
    write("a.nc", {"a": T, "b": RAIN}, extra=LEVELS)
    store = exported("zarr", transforms=[{"rename": {"b": "level"}}])
    assert list(quantities(store)) == ["a_500", "a_850", "level_"]
    same(frames(store), frames("a.nc"))


@both_formats
def test_an_undeclared_fill_value_is_refused(format):
    write("a.nc", {"t": np.where(RAIN > 1, -9999, RAIN + 280).astype("f4")})
    with refused("-9999", "fill_values"):
        exported(format)


@both_formats
def test_a_step_that_is_too_large_for_one_chunk(format):
    write("a.nc", {"t": noise(3, 4, 3, 6, 12)}, extra={"level": ([1, 2, 3, 4], {})} | LEADS)
    with mock.patch(f"gridshard.exports.{format}._MOST_CHUNK_BYTES", 3 * 4 * 6 * 12):
        assert_reads_back(format)
    chunks = json.loads((STORE / ("t" if format == "zarr" else "data") / ".zarray").read_text())["chunks"]
    assert chunks == ([1, 1, 2, 6, 12] if format == "zarr" else [1, 3, 1, 72])
    assert chunk_shape([7, 37], 100, 10) == (1, 1) and chunk_shape([6, 37], 1, 4 * 37 * 4) == (3, 37)


@both_formats
def test_two_exports_that_disagree_on_a_period_are_refused(format):
    for name, hours in ("a", 0), ("b", 36):
        write("a.nc", {"tp": RAIN, "soil": RAIN.round()}, hours + 6 * np.arange(6))
        stated = {"tp": {"amount": "6h" if hours else "1h"}, "soil": "class"}
        Path(exported(format, treat_as=stated)).rename(f"{name}.zarr")
    with refused("'tp' is an amount over 6h in one export, but an amount over 1h", "`treat_as`"):
        quantities("*.zarr")
    found = quantities("*.zarr", treat_as={"tp": {"amount": "3h"}})
    assert (found["tp"].period, found["soil"].kind) == (3 * 3600, "class")


def test_a_coordinate_of_zeros_is_written():
    write("a.nc", {"t": T[:, :1]}, extra={"lead": ([0], {"units": "hours"})})
    assert (Path(exported("zarr")) / "lead/0").exists()


def test_the_record_does_not_outlive_what_xarray_makes_of_it():
    treat_as = {"tp": {"amount": "6h"}, "wd": "direction", "soil": "class"}
    write("a.nc", dict.fromkeys(treat_as, abs(noise(8, 6, 12))))
    cube = xarray.open_zarr(exported("zarr", treat_as=treat_as))
    daily = cube.resample(time="1D").max(keep_attrs=True).drop_encoding()
    daily["tp"].attrs["cell_methods"], daily["wd"].attrs["units"] = "time: sum", "m s-1"
    daily.to_netcdf("daily.nc")
    found = quantities("daily.nc")
    assert (found["tp"].period, found["wd"].kind, found["soil"].kind) == (86400, "scalar", "class")
    daily.assign_attrs(gridshard_channels="[]").to_netcdf("damaged.nc")
    with refused("damaged.nc", "remove the attribute"):
        quantities("damaged.nc")


def exported_join(format, *files):
    sources = {Path(file).stem: {"files": file} for file in files}
    build(
        {
            "sources": sources | {"all": {"source": list(sources)}},
            "exports": {"e": {"source": "all", "format": format}},
        }
    )
    return str(STORE)


def test_heights_are_not_filed_as_pressures():
    wind = {"u": {"units": "m s-1"}}
    write("a.nc", {"u": T}, extra=LEVELS, attrs=wind)
    write("b.nc", {"t": T}, extra={"level": ([50, 100], {"units": "hPa"})})
    write("c.nc", {"u": -T}, extra={"height": ([50, 100], {"units": "m", "positive": "up"})}, attrs=wind)
    cube = xarray.open_zarr(exported_join("zarr", "a.nc", "b.nc", "c.nc"))
    same(cube.u_50.values, -T[:, 0])
    same(cube.u_500.values, T[:, 0])


@both_formats
def test_orography_beside_geopotential_on_levels(format):
    write("a.nc", {"z": T}, extra=LEVELS)
    write("b.nc", {"z": RAIN})
    view = gridshard.open_source(store := exported_join(format, "a.nc", "b.nc"))
    same(view.sel(channel=["z_500", "z"]).values[:, 0], np.stack([T[:, 0], RAIN], 1))
    if format == "anemoi":
        same(frames(store, variables=["z"], levels=[500])[:, 0], T[:, 0])


def test_anemoi_is_not_given_the_rain_after_a_date():
    write("a.nc", {"tp": RAIN}, hours := 6.0 * np.arange(6), attrs={"tp": {"cell_methods": "time: sum"}})
    with_bounds("a.nc", np.column_stack([hours, hours + 6]))
    with refused("tp", "label: end"):
        exported("anemoi")
    store = exported("anemoi", transforms=[{"resample": {"step": "6h", "method": "sum", "label": "end"}}])
    view = gridshard.open_source(str(store))
    assert str(view.time.values[0]).startswith("2000-01-01T06") and np.array_equal(view.values[:, 0, 0], RAIN)


def test_one_store_fills_the_missing_dates_of_another():
    write("a.nc", {"t": RAIN[[0, 1, 4, 5]]}, [0, 6, 24, 30])
    write("b.nc", {"t": RAIN[2:4]}, [12, 18])
    exports = {name: {"source": name, "format": "anemoi"} for name in "ab"}
    build({"sources": {name: {"files": f"{name}.nc"} for name in "ab"}, "exports": exports})
    for duplicates in "error", "first":
        same(frames("results/exports/*.zarr", duplicates=duplicates)[:, 0], RAIN)
