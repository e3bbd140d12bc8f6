"""Packing, fill values, and what becomes of missing values."""

import h5py
import netCDF4
import numpy as np
import pytest
from support import (
    build,
    close,
    config,
    frames,
    manifest,
    noise,
    pairs,
    patch_of,
    refused,
    same,
    samples,
    warned,
    windows,
    write,
    zscore,
)

PACKED = np.arange(-12, 12, dtype="i2").reshape(1, 4, 6)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_each_file_is_unpacked_by_its_own_attributes(format):
    for n, (scale, offset) in enumerate([(0.01, 280.0), (0.5, 190.0)]):
        attrs = {"t": {"scale_factor": scale, "add_offset": offset, "_FillValue": -12}}
        write(f"{n}.nc", {"t": PACKED}, [6.0 * n], attrs=attrs, format=format)
    expected = np.where(PACKED == -12, np.nan, [PACKED * 0.01 + 280, PACKED * 0.5 + 190])
    same(frames("*.nc"), expected)
    same(frames("*.nc", scale={"t": 2}, offset={"t": -273.15}), expected * 2 - 273.15)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("fill", [True, False])
def test_steps_never_written_are_missing(format, fill):
    with netCDF4.Dataset("a.nc", "w", format=format) as file:
        if not fill and format == "NETCDF4":
            file.set_fill_off()
        for name, size in ("time", None), ("lat", 2), ("lon", 3):
            file.createDimension(name, size)
        file.createVariable("time", "f8", ("time",))[:] = [0, 1, 2, 3]
        late = file.createVariable("late", "f4", ("time", "lat", "lon"))
        late[0], late[2] = 1, 3
    same(frames("a.nc")[:, 0, 0, 0], [1, np.nan, 3, np.nan])


def test_chunks_never_written_in_a_bare_array_are_missing_not_zero():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", (3, 4, 6), "f4", chunks=(1, 2, 6))[1, 2:] = 0
    expected = np.full((3, 1, 4, 6), np.nan)
    expected[1, 0, 2:] = 0
    same(frames("a.h5", array="data", axes=["time", "y", "x"]), expected)


@pytest.mark.parametrize(
    "stored, attrs, expected",
    [
        (np.float32([1, 1e20, -999]), {"missing_value": np.float64([1e20, -999])}, [1, np.nan, np.nan]),
        (np.float32([1, 2, -999]), {"missing_value": "-999."}, [1, 2, np.nan]),
        (np.float32([1, np.inf, -np.inf]), {}, [1, np.nan, np.nan]),
        (np.float64([1, 1e300, 3]), {}, [1, np.nan, 3]),
        (np.float32([-5, 2, 500]), {"valid_range": np.float32([0, 100])}, [np.nan, 2, np.nan]),
        (np.int16([-5, 2, 500]), {"valid_min": np.int16(0), "scale_factor": 0.5}, [np.nan, 1, 250]),
        (
            np.int16([-5, 2, 500]),
            {"valid_range": np.float32([150, 350]), "add_offset": 200.0},
            [195, 202, 700],
        ),
        (np.int8([-56, -1, 3]), {"_Unsigned": "true", "_FillValue": -1}, [200, np.nan, 3]),
        (np.int8([-127, 0, 3]), {}, [-127, 0, 3]),
    ],
)
def test_the_masking_rule(stored, attrs, expected):
    write("a.nc", {"a": stored.reshape(1, 1, 3)}, attrs={"a": attrs})
    same(frames("a.nc").ravel(), expected)


def test_a_range_that_does_not_fit_the_type_hides_nothing():
    write(
        "a.nc",
        {"a": np.int8([[[-56], [0], [3]]])},
        lat=[90, 0, -90],
        attrs={"a": {"valid_range": np.int16([0, 255])}},
    )
    with netCDF4.Dataset("a.nc", "a") as file:
        file["lat"].valid_range = [-89.0, 89.0]
    with warned("valid_range"):
        same(frames("a.nc", crop={"latitude": [-90, 90]}).ravel(), [-56, 0, 3])


def test_accumulations_are_passed_through():
    running = np.tile(np.arange(1, 25, dtype="f4"), 2)[:, None, None]
    write("a.nc", {"tp": running}, np.arange(48.0), attrs={"tp": {"cell_methods": "time: sum"}})
    same(frames("a.nc")[:, 0], running)


def test_final_era5_is_preferred_to_the_preliminary():
    both = noise(3, 2, 2, 2)  # expver 5, then 1
    both[0, 0] = both[2, 1] = both[1, :, 0, 0] = np.nan
    write("a.nc", {"t2m": both}, extra={"expver": (np.int32([5, 1]), {})})
    same(frames("a.nc")[:, 0], [both[0, 1], both[1, 1], both[2, 0]])


def test_scale_acts_on_its_own_variable_and_level():
    values = noise(2, 3, 2, 4)
    write("a.nc", {"a": values, "b": values}, extra={"level": ([1, 2, 3], {})})
    expected = np.concatenate([values[:, [2, 0]], values[:, [2, 0]].astype("f8") * [[[4]], [[8]]]], 1)
    same(frames("a.nc", levels=[3, 1], scale={"b": 4, "b_1": 8}), expected)
    with refused("'c'", "scale"):
        frames("a.nc", scale={"c": 2})


@pytest.fixture
def holed():
    values = noise(12, 2, 6, 12)
    values[5, 1, 0, 3], values[9, 0, 1, 8] = np.nan, np.inf
    write("a.nc", {"a": values[:, 0], "b": values[:, 1]})
    return np.where(np.isfinite(values), values, np.nan)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_a_missing_value_counts_only_inside_a_sample(holed, format):
    build(config(pairs(patch=[2, 6], latitude=[-90, -30], per_step=20, format=format)))
    assert len(samples()) == 200
    with refused("a.nc", "'b'", "2000-01-02 06:00", "skip", "fill"):
        build(config(windows(format=format)))


def test_skip_drops_without_drawing_again(holed):
    def places():
        return [(each["index"], each["label"], each["row"], each["col"]) for each in samples()]

    build(config(pairs(per_step=30), missing="fill"))
    whole = [each["patch1_mask"].all() and each["patch2_mask"].all() for each in samples()]
    expected = [place for place, kept in zip(places(), whole, strict=True) if kept]
    build(config(pairs(per_step=30), missing="skip"))
    assert places() == expected and len(expected) < 300
    assert manifest()["splits"]["train"]["dropped"] == {"missing": 300 - len(expected)}


def test_fill_writes_zero_after_normalization(holed):
    build(config(windows(patch=[6, 8], per_step=4, normalize={"method": "zscore"}), missing="fill"))
    for each in samples():
        expected = patch_of(zscore(holed, holed)[each["index"]][None], each, 6, 8)
        close(each["x"], np.nan_to_num(expected))
        assert each["x_mask"].dtype == np.uint8 and np.array_equal(each["x_mask"], ~np.isnan(expected))


def test_a_coarse_cell_is_valid_only_if_all_its_cells_are(holed):
    build(config({"kind": "superres", "factor": 3, "shuffle": False}, missing="fill"))
    expected = np.isfinite(holed[5]).reshape(2, 2, 3, 4, 3).all((2, 4)).transpose(1, 2, 0)
    assert np.array_equal(samples()[5]["data_LR_mask"], expected) and not expected.all()


def test_skipping_everything_is_an_error():
    values = noise(4, 6, 12)
    values[:, 0, 0] = np.nan
    write("a.nc", {"a": values})
    with refused("no sample is left", "4 hold a missing value"):
        build(config(windows(), missing="skip"))


def test_a_variable_that_a_step_lacks_is_missing_there():
    write("a.nc", {"a": noise(4, 2, 4)})
    write("b.nc", {"b": noise(3, 2, 4)})
    with warned("no file holds 'b' at 1 of 4"), refused("no file holds 'b' at 2000-01-01 18:00"):
        build(config(windows(), "*.nc"))
