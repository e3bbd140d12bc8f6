"""A fill value is missing in the statistics and the samples, whichever slab it first turns up in."""

import netCDF4
import numpy as np
import pytest
from support import build, close, config, moments, noise, samples, windows

from gridshard.sources import slabs

pytestmark = pytest.mark.filterwarnings("ignore::gridshard.errors.GridshardWarning")
STEPS = 40


@pytest.fixture(autouse=True)
def two_steps_to_a_slab(monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 2 * 6 * 8 * 4)  # the statistics pass doubles it


def write(values, fill, dtype="f4", **attributes):
    """`values` is (time, 2, 6, 8). The variable `b` has another fill value."""
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, size in ("time", STEPS), ("y", 6), ("x", 8):
            file.createDimension(name, size)
        file.createVariable("time", "f8", ("time",)).units = "hours since 2000-01-01"
        file["time"][:] = np.arange(STEPS)
        for n, (name, own) in enumerate({"a": fill, "b": 7e8}.items()):
            file.createVariable(name, dtype, ("time", "y", "x"), fill_value=own).setncatts(attributes)
            file[name][:] = np.ma.masked_invalid(values[:, n])


def settings(format="memmap", **source):
    dataset = windows(format=format, shuffle=False, normalize={"method": "zscore"})
    return config(dataset | ({"patch": [6, 4]} if format == "tfrecord" else {}), missing="fill", **source)


def check(values):
    mean, std = (each(values, (0, 2, 3), "f8", keepdims=True) for each in (np.nanmean, np.nanstd))
    for n, found in enumerate(moments().values()):
        assert found["missing"] == np.isnan(values[:, n]).sum()
        expected = (
            mean.flat[n],
            std.flat[n],
            np.nanstd(np.diff(values[:, n], axis=0)),
            np.nanmax(values[:, n]),
        )
        close([found[key] for key in ("mean", "std", "diff_std", "max")], expected)
    found = samples()
    assert len(found) == STEPS
    for sample in found:
        frame = ((values - mean) / std)[sample["index"], ..., sample["col"] :][..., : sample["x"].shape[-1]]
        close(sample["x"][0], np.nan_to_num(frame))
        assert np.array_equal(sample["x_mask"][0], np.isfinite(frame))


@pytest.mark.parametrize("format", ["memmap", "tfrecord"])
@pytest.mark.parametrize("fill", [None, 1e20, -999, 0.5])
@pytest.mark.parametrize("step", [0, 39])
def test_a_lone_fill_value_at_any_step(format, fill, step):
    values = noise(STEPS, 2, 6, 8)
    values[step, 0, :, 3:5] = np.nan
    write(values, fill)
    build(settings(format))
    check(values)


@pytest.mark.parametrize(
    "dtype, attributes, scale", [("f8", {}, 1), ("f4", {"scale_factor": 2.0}, 1), ("f4", {}, 3)]
)
def test_values_that_are_converted(dtype, attributes, scale):
    values = noise(STEPS, 2, 6, 8)
    values[30, 0, 1, 1] = np.nan
    write(values, 1e20, dtype, **attributes)
    build(settings(**{"scale": {"a": scale, "b": scale}} if scale != 1 else {}))
    check(values * scale)


def test_the_marker_of_one_variable_is_a_value_of_another():
    values = noise(STEPS, 2, 6, 8)
    values[30, 1, 1, 1] = -999
    write(values, -999)
    build(settings())
    check(values)
