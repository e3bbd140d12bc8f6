"""Warnings about grids that do not line up, and about sums over running totals."""

import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyproj
import pytest
import yaml
from support import build, config, loaded, manifest, noise, same, samples, warned, windows, write

from gridshard.grids.grid import Grid
from gridshard.grids.orientation import Orientation, disagreement
from gridshard.pipeline.summary import summary

pytestmark = pytest.mark.filterwarnings(
    "ignore::gridshard.GridshardWarning"
)  # they are read from the manifest
SOUTHWARD, EASTWARD = np.array([60.0, 0, -60]), np.arange(6) * 60.0


def said(settings):
    build(settings)
    return manifest()["warnings"]


def two_sources(lat=SOUTHWARD, lon=EASTWARD, **coarse):
    """The coarse source's values are its longitudes."""
    write("a.nc", {"a": noise(4, 6, 12)})
    write("b.nc", {"a": np.broadcast_to(lon % 360, (4, 3, 6)).astype("f4")}, lat=lat, lon=lon)
    sources = {"s": {"files": "a.nc"}, "coarse": {"files": "b.nc", **coarse}}
    return {"sources": sources, "datasets": {"d": windows({"x": {"source": "s"}, "y": {"source": "coarse"}})}}


@pytest.mark.parametrize(
    "grid, words",
    [
        ({"lat": SOUTHWARD[::-1]}, ["rows run northward, not southward"]),
        ({"lon": EASTWARD[::-1]}, ["columns run westward, not eastward"]),
        ({"lon": EASTWARD - 180}, ["longitude -180, not 0"]),
        ({"lon": np.roll(EASTWARD, 1)}, ["longitude 300, not 0"]),
        ({"lat": SOUTHWARD[::-1], "lon": EASTWARD - 180}, ["northward", "-180"]),
    ],
)
def test_sources_that_do_not_line_up(grid, words):
    (text,) = said(two_sources(**grid))
    assert [word for word in ("source 'coarse'", "source 's'", "orient", *words) if word not in text] == []


@pytest.mark.parametrize("lon", [EASTWARD, EASTWARD + 15, EASTWARD - 360, np.arange(6) * 2.0 + 175])
def test_block_centres_and_regions_line_up(lon):
    assert said(two_sources(lon=lon)) == []


def test_the_transform_that_is_advised_undoes_the_roll():
    (text,) = said(two_sources(lon=EASTWARD - 180))
    advised = yaml.safe_load(re.search("`(orient.*)`", text)[1])
    assert said(two_sources(lon=EASTWARD - 180, transforms=[advised])) == []
    same(samples()[0]["y"][0, 0, 0], EASTWARD)


def test_the_warning_outlasts_the_run_that_built_the_dataset():
    settings = two_sources(lat=SOUTHWARD[::-1])
    with warned("dataset 'd'.*orient"):
        (text,) = said(settings)
    assert build(settings) == []
    assert f"  Warning: {text}" in summary(loaded(settings), probed=False)
    assert text in html.unescape(Path("results/report.html").read_text())


def projected(crs, x, y):
    lon, lat = pyproj.Proj(crs)(*np.meshgrid(x, y), inverse=True)
    return Grid(lat.shape, lat, lon)


@pytest.mark.parametrize(
    "crs, word", [("+proj=lcc +lat_0=45 +lat_1=45 +lon_0=180", "northward"), ("EPSG:3413", "mirror image")]
)
def test_projected_grids(crs, word):
    fine, coarse = np.linspace(-2e6, 2e6, 40), np.linspace(-1.5e6, 1.5e6, 9)
    for reference in projected(crs, fine, fine[::-1]), Grid((3, 6), SOUTHWARD[:, None], EASTWARD[None]):
        assert disagreement(projected(crs, coarse, coarse[::-1]), Orientation.of(reference)) is None
        assert word in disagreement(projected(crs, coarse, coarse), Orientation.of(reference))


def test_columns_half_the_globe_apart_run_no_way():
    assert Orientation.of(Grid((3, 2), SOUTHWARD[:, None], np.array([[0, 187.5]]))).columns is None


def test_grids_without_latitudes():
    axis = np.arange(4.0)
    upright = Orientation.of(Grid((4, 4), y=-axis, x=axis))
    assert "northward" in disagreement(Grid((4, 4), y=axis, x=axis), upright)
    assert disagreement(Grid((4, 4)), upright) is None


@pytest.mark.parametrize(
    "grid, word",
    [({}, None), ({"lat": SOUTHWARD[::-1]}, "northward"), ({"lon": EASTWARD - 180}, "-180, not 0")],
)
def test_new_files_against_training(grid, word):
    write("a.nc", {"a": noise(4, 6, 12)})
    build(config(windows({"seen": {}}, normalize={"method": "zscore"})))
    given = Path(shutil.copy("results/datasets/d/normalization.json", "trained.json"))
    write("new.nc", {"a": noise(4, 3, 6)}, **grid)
    settings = config(windows(normalize={"given": str(given)}), "new.nc")
    assert [word in text and "trained.json" in text for text in said(settings)] == [True] * bool(word)

    given.write_text(json.dumps({"features": json.loads(given.read_text())["features"]}))  # as in release 1.0
    assert said(settings) == []


HOURS = np.arange(72)
RAIN = np.maximum(noise(72, 6, 12) - 0.5, 0) * (HOURS > 40)[:, None, None]  # dry at first
SUN = np.maximum(np.sin((HOURS - 1) * np.pi / 12), 0)[:, None, None] * np.ones((6, 12))  # of a small region


def totals(amounts, reset):
    return amounts.reshape(-1, reset, *amounts.shape[1:]).cumsum(1).reshape(amounts.shape)


def summed(values, marked, reduce="sum", **options):
    attrs = {"tp": {"GRIB_stepType": "accum"}} if marked else {}
    write("a.nc", {"tp": values.astype("f4")}, np.arange(len(values)), attrs=attrs, **options)
    return config(windows({"x": {"offsets": [0, 1, 2], "reduce": reduce}}), missing="fill")


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(
    "values",
    [
        totals(RAIN, 72),
        totals(RAIN, 24),
        totals(RAIN, 4),
        totals(SUN, 24),
        -totals(RAIN, 24),
        totals(RAIN[41:65], 24) + 1e-4 * noise(24, 6, 12, seed=1),  # packing
        np.where(noise(6, 12) > 1, np.nan, totals(RAIN, 24)),
    ],
    ids=range(7),
)
def test_a_sum_over_running_totals(values, marked):
    (text,) = said(summed(values, marked))
    assert re.search("field 'x'.*source 's'.*tp grow.*deaccumulate", text)


@pytest.mark.parametrize("values", [RAIN, SUN, SUN[::6], SUN[3::6]], ids=range(4))
def test_amounts_per_step_are_right_to_sum_though_they_are_marked(values):
    assert said(summed(values, marked=True)) == []


def test_only_a_sum_counts_twice():
    assert said(summed(totals(RAIN, 24), marked=True, reduce="max")) == []


def test_files_that_are_copied_first_are_looked_at_too():
    settings = summed(totals(RAIN, 24), marked=False, chunksizes=(72, 2, 2)) | {"block_size": "3kB"}
    assert "grow" in said(settings)[0] and list(Path("results/work/copies").iterdir())


def test_where_the_values_do_not_tell_the_files_word_counts():
    assert said(summed(RAIN[:30], marked=False)) == []
    assert "If it is a running total" in said(summed(RAIN[:30], marked=True))[0]


@pytest.mark.parametrize("hours, count", [(1.0, 0), (6.0, 1)])
def test_forecast_totals_overlap_if_they_are_longer_than_the_step(hours, count):
    lead = {"step": ([hours], {"units": "hours", "standard_name": "forecast_period"})}
    assert len(said(summed(RAIN[:, None], marked=True, extra=lead))) == count
