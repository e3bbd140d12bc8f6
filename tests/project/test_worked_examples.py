"""The guides that go from raw files to a model and its output, each with its example."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray
from manual import commands_of
from support import cdo, close, refused

import gridshard

pytestmark = pytest.mark.filterwarnings("error::gridshard.GridshardWarning")


def scores(capsys):
    """Each printed pair of the model's error and a baseline's."""
    return np.reshape([float(each) for each in re.findall(r"\d+\.\d+", capsys.readouterr().out)], (-1, 2))


def hourly(pattern):
    return xarray.concat(map(xarray.load_dataset, sorted(Path().glob(pattern))), "valid_time").rename(
        valid_time="time"
    )


def on_the_models_grid(fields):
    Path("grid.txt").write_text(
        "gridtype=lonlat\nxsize=24\nysize=13\nxfirst=0\nxinc=15\nyfirst=90\nyinc=-15\n"
    )
    fields.to_netcdf("fine.nc")
    cdo("remapcon,grid.txt fine.nc coarse.nc")
    return xarray.load_dataset("coarse.nc")


def test_a_global_forecast(capsys):
    commands_of("global-forecast")
    ((model, no_change),) = scores(capsys)
    assert model < 0.5 * no_change

    surface = hourly("data/surface_*.nc")
    fine = {"ws10": np.hypot(surface.u10, surface.v10), "tp": 1000 * surface.tp.rolling(time=6).sum()}
    expected = on_the_models_grid(xarray.Dataset(fine)[["ws10", "tp"]].isel(time=slice(6, None, 6)))
    data = gridshard.open("results/datasets/forecast", "eval")
    (batch,) = data.batches(len(data), shuffle=False)
    found = data.denormalize("x", batch["x"])[:, -1]
    close(found[:, 1], expected.ws10.sel(time=data.dates(batch)))
    close(1000 * found[:, 2], expected.tp.sel(time=data.dates(batch)), 1e-4)

    shutil.rmtree("data"), shutil.rmtree("results")
    truth = on_the_models_grid(hourly("new/surface_*.nc")[["t2m"]]).t2m
    for path in Path("new").glob("*-02-11.nc"):  # the second day is then what is forecast
        path.unlink()
    commands_of("global-forecast", 1)
    forecast = xarray.load_dataset("forecast.nc")
    assert forecast.z.dims == ("time", "level", "latitude", "longitude") and len(forecast.time) == 8
    assert forecast.time[0] == np.datetime64("2020-02-11T00")
    guesses = forecast.t2m.sel(time="2020-02-11T06"), truth.sel(time="2020-02-10T18")
    model, persistence = (np.std(each.values - truth.sel(time="2020-02-11T06").values) for each in guesses)
    assert model < 0.5 * persistence


def test_downscaling():
    commands_of("downscaling")
    found, truth = (
        xarray.load_dataset("downscaled.nc").tas,
        xarray.load_dataset("data/fine.nc").tas.sel(time="2020-02"),
    )
    assert (found.time.values == truth.time.values).all() and found.standard_name == "air_temperature"
    assert np.sqrt(np.mean((found.values - truth.values) ** 2)) < 0.2 * truth.std()


def test_downscaling_a_climate_model():
    commands_of("downscaling", 1)
    made = runpy.run_path("make_input.py")
    shutil.rmtree("data"), shutil.rmtree("results")
    commands_of("downscaling", 2)
    found, (warmth, rain) = xarray.load_dataset("fine_2095.nc"), made["weather"](made["FINE"], np.arange(40))
    assert str(found.time.values[29]) == "2095-02-30 00:00:00" and found.tp.min() == 0
    for ours, truth in (
        (found.t2m, warmth + 3 - 0.0065 * made["HEIGHT"]),
        (found.tp, rain * (0.5 + made["HEIGHT"] / 1800)),
    ):
        assert np.sqrt(np.mean((ours.values - truth) ** 2)) < 0.25 * truth.std()


def test_a_limited_area_with_its_driver_s_forecast():
    commands_of("limited-area")
    made = runpy.run_path("make_input.py")
    shutil.rmtree("data"), shutil.rmtree("results")
    ran = commands_of("limited-area", 1)
    truth = made["temperature"](made["REGION"], made["START"] + np.arange(25))
    found = xarray.load_dataset("forecast.nc").t.values[0]
    assert np.std(found - truth[1:]) < 0.25 * np.std(truth[0] - truth[1:])
    with refused("step 25", "'boundary'"):
        gridshard.load_preprocessor("limited_area.gridshard").forecast(ran["model"], ran["files"], steps=25)


def test_nowcasting(capsys):
    commands_of("nowcasting")
    csi, fss = scores(capsys)
    assert csi[0] > csi[1] and fss[0] > fss[1]
    found, radar = xarray.load_dataset("nowcast.nc"), xarray.load_dataset("data/radar_2020-06-04.nc")
    assert (found.rain.isnull() == radar.rain[0].isnull().drop_vars("time")).all()
    assert found.crs.attrs == radar.crs.attrs and found.x.equals(radar.x) and found.x.units == "m"


def test_several_climate_models(capsys):
    commands_of("climate-models")
    errors = scores(capsys)
    assert len(errors) == 3 and (errors[:, 0] < 0.75 * errors[:, 1]).all()
    found = xarray.load_dataset("next_month_a.nc")
    assert found.time.dt.calendar == "360_day" and found.tas.attrs == {
        "units": "K",
        "long_name": "tas anomaly",
    }
