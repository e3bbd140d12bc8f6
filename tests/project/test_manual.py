"""The manual: its generated pages, its configs, and the pages that go on from the first forecast.

The guides that have an example are run in test_worked_examples.py and test_mixed_examples.py.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
import yaml
from manual import blocks, follow
from support import ROOT, close, command, whole

import gridshard
from gridshard.config.load import load_config

sys.path.append(str(ROOT / "docs/tools"))
import generate
import python_pages

pytestmark = pytest.mark.filterwarnings("error::gridshard.GridshardWarning")
PAGES = sorted(path.relative_to(ROOT / "docs").as_posix() for path in ROOT.glob("docs/*/*.md"))


def with_methods(members):
    return [entry for member in members for entry in (member, *python_pages.methods(member))]


def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in generate.generated().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_all_that_is_public_has_its_arguments_and_an_example():
    adapters = [member for name in python_pages.ADAPTERS for member in python_pages.adapter(name)]
    public = with_methods([*python_pages.interface(), *adapters])
    assert {*gridshard.__all__, "to_torch", "manifest", "makeTfRecords"} <= {member.name for member in public}
    for member in public:
        entries = (entry for part in python_pages.sections(member, "parameters") for entry in part.value)
        described = [entry.name.lstrip("*") for entry in entries]
        assert described == [parameter.name for parameter in python_pages.parameters(member)], member.path
        assert python_pages.sections(member, "text") and python_pages.example(member), member.path
        compile(python_pages.example(member), member.path, "exec")


def as_whole_config(part):
    """A page may show only some sections of a config, or only a key of a source or a dataset."""
    dataset = {"kind": "windows", "fields": {"x": {}}} | {
        key: part.pop(key) for key in ("fields", "normalize") if key in part
    }
    named = re.findall(r"'(?:source|truth)': '(\w+)'", str(part.get("datasets"))) or ["only"]
    source = {"files": "a.nc", "transforms": part.pop("transforms", [])}
    whole_config = {"sources": dict.fromkeys(named, source)} | part
    return {"datasets": {"d": dataset | {"source": next(iter(whole_config["sources"]))}}} | whole_config


@pytest.mark.parametrize("page", ["../README.md", *PAGES])
def test_every_config_is_valid(page):
    for text in (text for language, text in blocks(page) if language == "yaml"):
        Path("shown.yaml").write_text(yaml.safe_dump(as_whole_config(yaml.safe_load(text))))
        load_config(Path("shown.yaml"))


def test_the_first_dataset():
    page = "getting-started/first-dataset.md"
    names, shown = follow(page, {}), dict(blocks(page))
    assert yaml.safe_load(shown["yaml"]) == yaml.safe_load(Path("gridshard.yaml").read_text())
    assert command("inspect", "data/surface_*.nc").stdout.startswith(shown["text"])
    assert str(names["batch"]["x"].shape) in shown["python"]
    hour = names["data"].dates(names["batch"])[0]
    close(names["kelvin"][0], xarray.load_dataset(f"data/surface_{hour.astype('M8[D]')}.nc").t2m.loc[hour])
    assert follow("concepts/data-model.md", names)["view"].shape == (480, 1, 1, 25, 48)


def check_first_forecast(names):
    forecast = xarray.load_dataset("forecast.nc")
    start = xarray.load_dataset("new/levels_2020-02-11.nc").z.sel(valid_time="2020-02-11T18")
    model, *baselines = names["scores"].rmse.sel(region="all", channel="z_500").values[:, -1]
    assert len(baselines) == 2 and model < min(baselines)
    assert forecast.time.values == start.valid_time.values and forecast.lead[-1] == np.timedelta64(48, "h")
    # The synthetic weather drifts 2 degrees an hour, which in 30 hours is 8 columns.
    found, truth = forecast.z.sel(lead=np.timedelta64(30, "h")).values[0], np.roll(start.values, 8, -1)
    assert np.std(found - truth) < 0.75 * np.std(start.values - truth)


def check_training(names):
    assert str(names["names"]) in (ROOT / "docs/guides/training.md").read_text()
    assert names["predicted"].shape == names["batch"]["y"].shape


def check_forecasting(names):
    assert names["hindcasts"].sizes["time"] == 6 and names["ensemble"].t2m.std("member").min() > 0
    assert 265 < names["from_other"].t2m.isel(lead=0).mean() < 290


def check_scoring(names):
    """The loop and the files have the same starts, so they agree."""
    in_loop, from_files = names["scorer"].result(), names["from_files"]
    where = {"region": "all", "channel": "z_500"}
    close(from_files.rmse.sel(where).values / in_loop.rmse.sel(where).values, np.ones((3, 4)), 1e-4)


def check_fine_tuning(names):
    """The model gets the centre's values in ERA5's units, order of channels and orientation."""
    centre, era5 = names["centre"], gridshard.open("results/datasets/weather")
    batch = whole(centre)
    found = era5.to_xarray("x", batch["x"], batch).isel(lead=-1)
    stored = xarray.load_dataset("centre/analyses_2024.nc").sel(
        time=found.time.values, lat=found.latitude.values, lon=(found.longitude.values + 180) % 360 - 180
    )
    close(found.t2m.values, stored.tas.values + 273.15, 1e-3)
    close(found.z.sel(level=500).values / 9.80665, stored.zg.sel(plev=50000).values, 1e-2)
    assert 1000 * found.tp.values.mean() == pytest.approx(stored.rain.values.mean(), rel=0.05)
    assert names["tuned_forecast"].t2m.units == "K"


def check_damaged_data(names):
    assert Path("audit.html").exists() and Path("audited/sources/era5/audit.json").exists()


def check_other_tools(names):
    assert names["cube"].z.shape[1:] == (2, 13, 24) and len(gridshard.open("weather-copy")) > 0


def test_the_first_forecast_and_all_that_goes_on_from_it():
    """One test, since each guide needs the model that the first page trains."""
    import torch

    torch.manual_seed(0)
    first = follow("getting-started/first-forecast.md", {})
    check_first_forecast(first)
    for guide in "training", "forecasting", "scoring", "fine-tuning", "damaged-data", "other-tools":
        globals()[f"check_{guide.replace('-', '_')}"](follow(f"guides/{guide}.md", dict(first)))

    mixed = gridshard.mix([first["data"], first["data"]])
    batch = next(iter(first["data"].to_torch(4)))
    for member in with_methods(python_pages.interface()):
        scorer = first["data"].scorer("y")
        scorer.add(batch["y"], batch)
        session = first | {"batch": batch, "mixed": mixed, "scorer": scorer}
        exec(compile(python_pages.example(member), member.path, "exec"), session)
