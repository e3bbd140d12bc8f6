"""The examples whose inputs are unlike: a grid and stations, and models with other variables and levels."""

import re

import numpy as np
import pandas
import pytest
import xarray
from manual import commands_of
from support import close, whole

import gridshard

pytestmark = pytest.mark.filterwarnings("error::gridshard.GridshardWarning")


def errors_after_training(guide, block, capsys):
    """Each printed pair of the model's error and a baseline's."""
    commands_of(guide, block)
    return np.array(re.findall(r"\d+\.\d+", capsys.readouterr().out), float).reshape(-1, 2)


def test_an_ensemble_at_stations(capsys):
    ((model, ensemble),) = errors_after_training("stations", 0, capsys)
    assert model < 0.3 * ensemble
    assert xarray.load_dataset("at_stations.nc").t2m.dims == ("time", "lead", "station")

    data = gridshard.open("results/datasets/stations", "eval")
    batch = whole(data)
    x, y = (data.to_xarray(name, batch[name], batch).sel(station="007").squeeze() for name in "xy")
    rows = pandas.read_csv(
        "data/observations.csv", sep=";", decimal=",", skiprows=[0, 1, 3], dtype={"Station": str}
    )
    rows = rows.set_index(pandas.to_datetime(rows.Date, dayfirst=True)).query("Station == '007'")
    close(y.t2m, rows.t2m.reindex(y.valid_time.values), 1e-4)
    members = xarray.load_dataset("data/ensemble.nc").t2m.isel(step=0).sel(time=x.time.values).astype("f8")
    members = members.interp(latitude=rows.Lat.iloc[0], longitude=rows.Lon.iloc[0])
    close(x.t2m_mean, members.mean("number"))
    close(x.t2m_std, members.std("number", ddof=1), 1e-3)


def test_pretraining_on_two_climate_models(capsys):
    errors = errors_after_training("climate-models", 1, capsys)
    assert len(errors) == 2 and (errors[:, 0] < 0.3 * errors[:, 1]).all()

    mixed = gridshard.mix([gridshard.open(f"results/datasets/{name}") for name in "ab"], channels="union")
    batch = whole(mixed)
    assert mixed.channels("x") == ["ta_850", "ta_500", "ua_850", "ua_500", "hus_850", "hus_500"]
    means = mixed.denormalize("x", batch["x"], dataset=batch["dataset"]).mean((1, 3, 4))
    temperature = [220 + 65 * 0.85, 220 + 65 * 0.5]
    close(means[0], [*temperature, 30 - 25 * 0.85, 30 - 25 * 0.5, np.nan, np.nan])
    close(means[-1], [*temperature, np.nan, np.nan, 0.001 + 0.008 * 0.85, 0.001 + 0.008 * 0.5])
