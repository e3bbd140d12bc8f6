"""What HDF5 and Zarr give for cells that hold no value, and markers that only the config knows."""

import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from support import close, frames, noise, refused, same, warned, write

import gridshard
from gridshard import limits
from gridshard.cli import main
from gridshard.sources.conventions import cf
from gridshard.sources.formats import hdf5_reader

BARE = {"array": "data", "axes": ["time", "y", "x"]}
VALUES = noise(4, 6, 8)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("unlimited", [(0,), (1,), (2,), (1, 2)])
def test_chunks_that_were_never_written_are_missing(libver, unlimited):
    expected = np.full(VALUES.shape, np.nan, "f4")
    with h5py.File("a.h5", "w", libver=libver) as file:
        most = [None if axis in unlimited else size for axis, size in enumerate(VALUES.shape)]
        data = file.create_dataset("data", VALUES.shape, "f4", chunks=(2, 2, 4), maxshape=most)
        for box in np.s_[:2, 2:, :4], np.s_[2:, :2, 4:]:
            data[box] = expected[box] = VALUES[box]
    same(frames("a.h5", **BARE)[:, 0], expected)


@pytest.mark.parametrize("dtype, fill", [("f4", -9999), ("u1", 255)])
def test_hdf5s_fill_value_marks_cells_of_an_array_with_dimension_scales(dtype, fill):
    with h5py.File("a.h5", "w") as file:
        data = file.create_dataset("data", (2, 3), dtype, fillvalue=fill)
        data[0] = 7
        for axis, name in enumerate(["lat", "lon"]):
            file[name] = np.arange(data.shape[axis])
            file[name].make_scale()
            data.dims[axis].attach_scale(file[name])
    same(frames("a.h5")[0, 0, :, 0], [7, np.nan])


def test_netcdfs_default_fill_is_a_value_in_bytes():
    assert (frames(write("a.nc", {"a": np.full((1, 2, 3), 255, "u1")})) == 255).all()


def write_virtual(selection):
    layout = h5py.VirtualLayout((2, 6, 8), "f4")
    layout[:] = h5py.VirtualSource("part.h5", "data", (6, 6, 8))[selection]
    with h5py.File("a.h5", "w") as file:
        file.create_virtual_dataset("data", layout)


def test_a_virtual_dataset_has_its_parts_fill_value_and_stays_within_that_part():
    with h5py.File("part.h5", "w") as file:
        file.create_dataset("data", VALUES.shape, "f4", fillvalue=-1, chunks=(1, 6, 8))[:3] = VALUES[:3]
    write_virtual(np.s_[2:4])
    same(frames("a.h5", **BARE)[:, 0], [VALUES[2], np.full((6, 8), np.nan)])
    write_virtual(np.s_[3:5])
    with refused("part.h5", "not written to its end"):
        frames("a.h5", **BARE)


def test_external_storage_in_two_segments():
    half = VALUES.nbytes // 2
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=VALUES, external=[("one", 0, half), ("two", 0, h5py.h5f.UNLIMITED)])
    same(frames("a.h5", **BARE)[:, 0], VALUES)
    Path("two").write_bytes(bytes(half - 1))
    with refused("two", "truncated"):
        frames("a.h5", **BARE)


def to_zarr(values, version, **encoding):
    dataset = xarray.Dataset({"a": (("lat", "lon"), values)}, {"lat": [1.0, 0], "lon": [0.0, 1]})
    dataset.to_zarr("a.zarr", zarr_format=version, encoding={"a": encoding}, consolidated=False)


def test_zarr_3s_fill_value_is_no_mask():
    to_zarr(np.eye(2, dtype="i1"), 3, fill_value=1)
    with warned("fill_values"):
        same(frames("a.zarr")[0, 0], xarray.open_zarr("a.zarr", consolidated=False).a.values)
    same(frames("a.zarr", fill_values={"a": 1})[0, 0], [[np.nan, 0], [0, np.nan]])


@pytest.mark.parametrize("word", ["NaN", "-Infinity"])
def test_nczarr_writes_its_fill_value_as_a_word(word):
    to_zarr(np.array([[1, np.nan], [2, 3]]), 2)
    attributes = Path("a.zarr/a/.zattrs")
    attributes.write_text(json.dumps(json.loads(attributes.read_text()) | {"_FillValue": word}))
    same(frames("a.zarr")[0, 0], [[1, np.nan], [2, 3]])


def test_unsigned_false_makes_numbers_signed():
    stored = np.array([[[-1, -128, 127], [0, 1, -2]]], "i1").view("u1")
    write("a.nc", {"a": stored}, attrs={"a": {"_Unsigned": "false", "_FillValue": np.uint8(128)}})
    with xarray.open_dataset("a.nc") as file:
        same(frames("a.nc")[:, 0], file.a.values)
    assert frames("a.nc")[0, 0, 0, 0] == -1


def test_fill_values_are_numbers_as_stored():
    stored = np.arange(-3, 3, dtype="i2").reshape(1, 2, 3)
    write("a.nc", {"a": stored, "b": stored}, attrs={"a": {"scale_factor": 0.5}})
    found = frames("a.nc", fill_values={"a": [-3, 2]})
    same(found[0].reshape(2, 6), [[np.nan, -1, -0.5, 0, 0.5, np.nan], stored.ravel()])
    with refused("-1.5", "as it is stored"):
        frames("a.nc", fill_values={"a": [-1.5]})
    with refused("fill_values", "'c'"):
        frames("a.nc", fill_values={"c": [1]})


def test_fill_values_of_one_channel_of_a_bare_array():
    with h5py.File("a.h5", "w") as file:
        file["data"] = np.full((3, 2, 2), -999.9, "f4")
    keys = {"array": "data", "axes": ["channel", "y", "x"], "scale": {"c2": 10}}
    close(frames("a.h5", **keys, fill_values={"c1": [-999.9]})[0, :, 0, 0], [-999.9, np.nan, -9999])


@pytest.mark.parametrize(
    "field, marker",
    [
        (VALUES.clip(0) * 20, -3),
        (np.where(VALUES > 0, VALUES + 280, 0), None),
        (VALUES, 9000),
        (VALUES, None),
        (VALUES.clip(0), None),
        (np.rint(3 * VALUES).clip(-1), None),
    ],
)
def test_inspect_points_out_a_likely_marker(field, marker, capsys):
    values = field.copy()
    if marker is not None:
        values[:, 0] = marker
    assert main(["inspect", write("a.nc", {"a": values})]) == 0
    said = capsys.readouterr().out
    assert "fill_values" not in said if marker is None else f"`fill_values: {{a: [{marker}]}}`" in said


def test_levels_by_variable():
    values = noise(1, 3, 2, 3)
    variables = {"z": values, "t": 2 * values, "q": values, "sp": values[:, 0]}
    write("a.nc", variables, extra={"level": ([300.0, 500, 850], {"units": "hPa"})})
    view = gridshard.open_source("a.nc", levels={"z": 500, "t": [850, 300]})
    assert view.channel.values.tolist() == ["z_500", "t_850", "t_300", "q_300", "q_500", "q_850", "sp"]
    same(view.values[0, 0, :3], [values[0, 1], 2 * values[0, 2], 2 * values[0, 0]])
    for levels, words in (
        ({"zz": 500}, "Did you mean 'z'"),
        ({"sp": 500}, "has no levels"),
        ({"z": 1}, "no level 1"),
    ):
        with refused(words):
            frames("a.nc", levels=levels)


def test_steps_times_members_has_a_limit():
    with netCDF4.Dataset("a.nc", "w") as file:
        for dim, size in {"time": 500_000, "member": limits.MEMBERS, "y": 1, "x": 1}.items():
            file.createDimension(dim, size)
        file.createVariable("a", "f4", tuple(file.dimensions), chunksizes=(1, 100, 1, 1))
    with refused("500,000 steps of 10,000 members", "limit"):
        gridshard.open_source("a.nc")


@pytest.mark.parametrize("owner, name", [(cf, "_find_axes"), (hdf5_reader, "has_holes")])
def test_an_error_of_ours_is_not_blamed_on_the_file(monkeypatch, owner, name):
    write("a.nc", {"a": VALUES})
    monkeypatch.setattr(owner, name, lambda *_: {}["unforeseen"])
    with pytest.raises(gridshard.GridshardError, match=r"a\.nc.*unforeseen.*may well be sound") as caught:
        frames("a.nc")
    assert "damaged" not in str(caught.value)
