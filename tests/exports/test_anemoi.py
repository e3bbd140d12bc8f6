"""anemoi's format: against NumPy, and against anemoi-datasets itself, which `make anemoi` installs."""

import json
import os
import pickle
import runpy
import subprocess
from contextlib import chdir, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml
import zarr
from exporting import LEVELS, STORE, exported, settings
from grib_messages import SMALL_GRID, encode, product
from servers import serving
from support import (
    ROOT,
    build,
    close,
    config,
    frames,
    noise,
    quantities,
    refused,
    same,
    series_of,
    whole,
    windows,
    without_kernels,
    write,
)

import gridshard
from gridshard.cli import main
from gridshard.sources.formats import zarr as zarr_format

PYTHON = runpy.run_path(str(ROOT / "benchmarks/peers.py"))["installed_python"]("anemoi")
DATES = np.datetime64("2021-03-01T00", "s") + np.arange(8) * np.timedelta64(6, "h")
STATISTICS = {"mean": np.nanmean, "stdev": np.nanstd, "minimum": np.nanmin, "maximum": np.nanmax}


def grib_at(date):
    def dated(start):
        return SMALL_GRID | {"dataDate": int(f"{start.item():%Y%m%d}"), "dataTime": 100 * start.item().hour}

    values = noise(5, 3, 4, seed=int(date.astype(int)))
    for level, field in zip((500, 850), values, strict=False):
        yield encode(dated(date) | {"shortName": "t", "level": level}, field + 280, "regular_ll_pl_grib2")
    yield encode(dated(date) | {"shortName": "10u"}, values[2])
    yield encode(dated(date) | {"shortName": "lsm"}, np.arange(12) % 2)
    rain = product(8) | {"shortName": "tp", "stepRange": "0-6"}
    yield encode(dated(date - np.timedelta64(6, "h")) | rain, abs(values[3]) / 1000)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """One GRIB file as each tool writes it: their folder, and what anemoi-datasets sees in each store."""
    if not PYTHON and "GRIDSHARD_REQUIRE_ANEMOI" not in os.environ:
        pytest.skip("anemoi-datasets is absent: make anemoi")
    first, _, missing, _, _, end_of_train, _, last = map(str, DATES)
    recipe = dict.fromkeys(["name", "description", "attribution", "licence"], "none") | {
        "dates": {"start": first, "end": last, "frequency": "6h", "missing": [missing]},
        "input": {"grib": {"path": "a.grib"}},
        "statistics": {"end": end_of_train, "tendencies": ["6h"]},
    }
    keys = {"axes": {"time": "valid_time"}, "variables": ["u10", "lsm", "t", "tp"], "levels": [500, 850]}
    keys |= {"exclude": [missing], "transforms": [{"rename": {"u10": "10u"}}]}
    with chdir(folder := tmp_path_factory.mktemp("anemoi")), mock.patch("support.DRAWS_REPORTS", False):
        Path("a.grib").write_bytes(b"".join(message for date in DATES for message in grib_at(date)))
        Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
        ours = exported("anemoi", "a.grib", splits={"train": {"to": end_of_train}}, block_size=500, **keys)
        program = [PYTHON, Path(__file__).with_name("anemoi_program.py"), ours, "theirs.zarr"]
        subprocess.run(program, check=True, env={"HOME": str(folder)})
        return folder, *pickle.loads(Path("seen.pickle").read_bytes())


@pytest.mark.xdist_group("anemoi")
def test_anemoi_sees_in_our_export_what_it_sees_in_its_own(both):
    _, ours, theirs = both
    assert list(ours["variables"]) == ["10u", "lsm", "t_500", "t_850", "tp"]
    assert (ours["missing"], ours["constants"]) == ([2], ["lsm"])
    for key in ours.keys() - {"statistics", "tendencies"}:
        np.testing.assert_equal(ours[key], theirs[key], key)
    for key, name in ((key, name) for key in ("statistics", "tendencies") for name in STATISTICS):
        np.testing.assert_allclose(ours[key][name], theirs[key][name], rtol=1e-9, err_msg=f"{key}, {name}")


@pytest.mark.xdist_group("anemoi")
def test_a_store_that_anemoi_wrote_is_a_source(both, capsys):
    store, theirs = str(both[0] / "theirs.zarr"), both[2]
    view, found = gridshard.open_source(store), quantities(store)
    same(view.values, np.delete(theirs["values"], 2, 0).reshape(7, 1, 5, 3, 4))
    np.testing.assert_equal([view.time.values, view.latitude.values], [np.delete(DATES, 2), [2, 1, 0]])
    assert list(found) == ["10u", "lsm", "t_500", "t_850", "tp"]
    assert [quantity.units for quantity in found.values()] == ["m s**-1", "(0 - 1)", "K", "K", "m"]
    assert (found["tp"].kind, found["tp"].period, found["10u"].component.partner) == ("amount", 21600, "10v")
    build(config(windows({"x": {"offsets": [0, 1]}}), store, variables=["t"], levels=["85000 Pa"]))
    pairs = whole(gridshard.open("results/datasets/d"))["x"]
    same(pairs, view.values[[[0, 1], [2, 3], [3, 4], [4, 5], [5, 6]], 0, 3:4])  # none spans the gap
    assert main(["inspect", store]) == 0 and "an amount over 6h" in capsys.readouterr().out


def warnings():
    return " ".join(json.loads((STORE / "export.json").read_text())["warnings"])


@pytest.mark.parametrize("kernels", [nullcontext, without_kernels])
def test_statistics_are_those_of_train_and_tendencies_span_no_gap_or_split(kernels):
    values = 1e4 + noise(12, 3, 2, 6, 12)
    values[4, 1, 0, :3], values[8:, 2] = np.nan, np.nan
    members, mask = {"member": ([0, 1, 2], {})}, np.where(noise(6, 12) > 0, np.float32(1), np.nan)
    write("a.nc", {"t": values[:8], "mask": mask}, [0, 1, 2, 3, 5, 6, 7, 8], extra=members | LEVELS)
    write("b.nc", {"t": values[8:, :2]}, [9, 10, 11, 12], extra={"member": ([0, 1], {})} | LEVELS)
    splits = {"train": [{"to": "2000-01-01 05:00"}, {"from": "2000-01-01 07:00", "to": "2000-01-01 10:00"}]}
    with kernels():
        build(settings("anemoi", "*.nc", splits, block_size=8000), threads=2)
    store, rows = zarr.open_group(STORE), np.insert(values, 4, np.nan, 0).astype("f8")
    same(store["data"][:, :2], rows.swapaxes(1, 2).reshape(13, 2, 3, 72))
    rows[[6, 11, 12]] = np.nan
    for name, statistic in STATISTICS.items():
        close(store[name][:], [*statistic(rows, (0, 1, 3, 4)), statistic(mask)], 1e-11)
        changes = statistic(np.diff(rows, axis=0), (0, 1, 3, 4))
        close(store[f"statistics_tendencies_1h_{name}"][:], [*changes, 0], 1e-11)
    assert store.attrs["missing_dates"] == ["2000-01-01T04:00:00"]
    assert store.attrs["constant_fields"] == ["mask"] and "4 dates lack members" in warnings()


def test_a_map_that_changes_only_between_blocks_is_no_constant_and_empty_statistics_are_named():
    steps = np.float32([1, 1, 2, 2])[:, None, None] * np.ones((6, 12), "f4")
    write("a.nc", {"a": steps, "b": steps * np.nan}, units="minutes since 2000-01-01")
    attrs = zarr.open_group(exported("anemoi", block_size=2 * 2 * 4 * 72)).attrs
    assert (attrs["constant_fields"], attrs["frequency"], attrs["resolution"]) == (["b"], "6m", 30)
    assert "train has no value of b" in warnings()


VALUES, NAMES = noise(8, 4, 1, 12), ["t_500", "tp", "t_850", "z"]
MAPS = VALUES[:, [0, 2, 1, 3]].reshape(8, 4, 3, 4)
LATITUDES, LONGITUDES = np.meshgrid([30.0, 20, 10], [0.0, 10, 20, 30], indexing="ij")


def written(path="a.zarr", latitudes=LATITUDES, longitudes=LONGITUDES, chunk=1, dates=DATES, **attrs):
    metadata = {f"t_{n}": {"mars": {"param": "t", "levtype": "pl", "levelist": n}} for n in (500, 850)}
    metadata["tp"] = {"units": "m"}
    usual = {"variables": NAMES, "frequency": "6h", "field_shape": [3, 4], "variables_metadata": metadata}
    group = zarr.create_group(path, zarr_format=2, attributes=usual | attrs)
    degrees = {"latitudes": latitudes.ravel(), "longitudes": longitudes.ravel()}
    for name, values in ({"data": VALUES, "dates": dates} | degrees).items():
        chunks = (chunk, *values.shape[1:]) if name == "data" else values.shape
        group.create_array(name, shape=values.shape, chunks=chunks, dtype=values.dtype)[:] = values
    zarr.consolidate_metadata(path)
    return path


def test_each_chunk_is_read_once_for_all_its_variables_and_a_crop():
    read = zarr_format.open_file.read
    series = series_of(written(), crop={"rows": [1, 3], "cols": [1, 3]}, scale={"tp": 2})
    with mock.patch.object(zarr_format.open_file, "read", autospec=True, side_effect=read) as counted:
        values = series.open().read(range(8), range(1))
    same(values[:, 0], MAPS[..., 1:3, 1:3] * np.float32([1, 1, 2, 1])[:, None, None])
    assert counted.call_count == 1
    assert (series.channels[2].quantity.kind, series.channels[2].quantity.period) == ("amount", None)


def test_columns_first_a_shape_that_no_longer_fits_and_chunks_along_time():
    by_columns = written("b.zarr", LATITUDES.T, LONGITUDES.T, field_shape=[4, 3])
    same(frames(by_columns, crop={"cols": [1, 3]}), MAPS.reshape(8, 4, 4, 3).swapaxes(2, 3)[..., 1:3])
    assert series_of(written("c.zarr", field_shape=[30, 40])).grid.points
    assert "store" in build(config(windows(), written(chunk=8)) | {"block_size": "200B"})
    same(whole(gridshard.open("results/datasets/d"))["x"][:, 0], MAPS)


def test_from_a_server_and_from_two_stores():
    written(missing_dates=[str(DATES[7])])
    written("b.zarr", dates=DATES + np.timedelta64(2, "D"))
    same(frames(["a.zarr", "b.zarr"]), np.concatenate([MAPS[:7], MAPS]))
    with serving(".") as server:
        build(settings("zarr", f"{server.url}/a.zarr", crop={"rows": [1, 3]}))
    same(frames(str(STORE)), MAPS[:7, :, 1:])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"layout": "trajectories"}, "Only `gridded`"),
        ({"variables": NAMES[:3]}, "names 3 variables"),
        ({"dates": DATES[:7]}, "lacks its 8 `dates`"),
        ({"missing_dates": DATES.astype(str).tolist()}, "all their dates as missing"),
    ],
)
def test_a_store_that_does_not_add_up_is_refused(keys, reason):
    with refused(reason):
        frames(written(**keys))
