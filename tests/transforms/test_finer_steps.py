"""`resample` to finer steps and to years, against NumPy, xarray and cdo."""

import numpy as np
import pandas
import pytest
import xarray
from support import (
    build,
    cdo,
    close,
    config,
    noise,
    preprocessor,
    quantities,
    refused,
    samples,
    windows,
    with_bounds,
    write,
)

import gridshard
from gridshard.sources import slabs

A = np.abs(noise(9, 3, 4)) + 1
SUM = {"units": "mm", "cell_methods": "time: sum"}
HOURLY = {"resample": {"step": "1h", "method": "linear"}}
MONTH_EDGES = (
    pandas.date_range("2003-01-01", periods=31, freq="MS") - pandas.Timestamp("2000-01-01")
).days.values


def finer(path="a.nc", source=None, **keys):
    return gridshard.open_source(path, transforms=[{"resample": HOURLY["resample"] | keys}], **source or {})


def hours_of(view):
    return (view.time.values - np.datetime64("2000-01-01")) / np.timedelta64(1, "h")


def interpolated(hours, own_hours, values):
    return np.apply_along_axis(lambda cell: np.interp(hours, own_hours, cell), 0, values)


def monthly(variables, **keys):
    bounds = np.column_stack([MONTH_EDGES[:-1], MONTH_EDGES[1:]])
    return with_bounds(write("a.nc", variables, bounds.mean(1), "days since 2000-01-01", **keys), bounds)


def test_as_cdo_interpolates():
    cdo("inttime,2000-01-01,00:00:00,1hour", write("a.nc", {"a": A}), "b.nc")
    with xarray.open_dataset("b.nc") as theirs:
        close(finer()[:, 0, 0], theirs["a"].values)


@pytest.mark.parametrize("seed", range(10))
def test_any_steps_gaps_and_order_of_reading(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(slabs, "SLAB_BYTES", int(random.choice([1, 150, 400, 10**6])))
    there, step = np.delete(np.arange(9), random.integers(2, 7)), int(random.choice([1, 2, 4, 8]))
    own = 6.0 * there + random.choice([0, 0.5])
    view = finer(write("a.nc", {"a": A[there]}, own), step=f"{step}h")
    gap = np.diff(own).argmax()
    hours = [n for n in range(0, 49, step) if own[0] <= n <= own[-1] and not own[gap] < n < own[gap + 1]]
    assert hours_of(view).tolist() == hours
    expected = interpolated(hours, own, A[there])
    close(view[:, 0, 0], expected)
    for n in random.permutation(len(hours)):
        close(view[int(n), 0, 0], expected[n])


@pytest.mark.parametrize("label, first", [("end", -5), ("start", 0)])
def test_an_amount_is_shared_among_the_steps_of_its_period(label, first):
    view = finer(write("a.nc", {"rain": A}, attrs={"rain": SUM}), label=label)
    assert hours_of(view).tolist() == list(range(first, first + 54))
    close(view[:, 0, 0], np.repeat(A, 6, 0) / 6)
    with refused("'rain'", "`label: end`"):
        finer()


def test_bounds_place_an_amount_and_a_mean():
    ends, means = 6.0 * np.arange(9), {"cell_methods": "time: mean"}
    with_bounds(
        write("a.nc", {"rain": A, "flux": A}, attrs={"rain": SUM, "flux": means}), np.c_[ends - 6, ends]
    )
    view = finer()
    hours = hours_of(view)
    assert hours.tolist() == list(range(-3, 46))
    close(view[:, 0, 0], A[np.ceil(hours / 6).astype(int)] / 6)
    close(view[:, 0, 1], interpolated(hours, ends - 3, A))
    close(finer(label="start")[:, 0, 0], A[np.ceil((hours + 1) / 6).astype(int)] / 6)
    assert quantities("a.nc", transforms=[HOURLY])["rain"].period == 3600


def test_a_month_s_rain_goes_to_its_own_days():
    rain = np.abs(noise(30, 3, 4))
    view, days = finer(monthly({"rain": rain}, attrs={"rain": SUM}), step="1d"), np.diff(MONTH_EDGES)
    assert hours_of(view)[0] == 24 * MONTH_EDGES[0]
    close(view[:, 0, 0], np.repeat(rain / days[:, None, None], days, 0))


def test_directions_go_the_short_way_and_classes_stay_whole():
    ones = np.ones((2, 3, 4), "f4")
    write("a.nc", {"d": ones * [[[340]], [[20]]], "c": ones * [[[1]], [[7]]]})
    found = finer(source={"treat_as": {"d": "direction", "c": "class"}})[:, 0, :, 0, 0]
    np.testing.assert_allclose((found[:, 0] + 180) % 360 - 180, np.linspace(-20, 20, 7), atol=0.4)
    assert found[:, 1].values.tolist() == [1, 1, 1, 1, 7, 7, 7]


def test_amounts_that_cannot_be_shared_are_refused():
    write("a.nc", {"tp": A}, attrs={"tp": SUM})
    with refused("'tp'", "covers 1h", "6h apart"):
        finer(source={"treat_as": {"tp": {"amount": "1h"}}}, label="end")
    with refused("'tp'", "deaccumulate"):
        finer(source={"treat_as": {"tp": "running_total"}}, label="end")
    with refused("6h", "4h", "divides"):
        finer(step="4h", label="end")
    with refused("`variables`", "treat_as"):
        finer(variables={"tp": "sum"}, label="end")
    with refused("`method: linear`"):
        finer(method="mean")


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_no_step_mixes_two_splits_and_a_preprocessor_does_the_same(format):
    write("a.nc", {"a": A})
    splits = {"train": "2000-01-01..2000-01-01", "eval": "2000-01-02..2000-01-03"}
    prep = preprocessor(
        config(windows(format=format), splits=splits, transforms=[HOURLY]) | {"block_size": "200B"}
    )
    expected = interpolated(np.arange(49), 6 * np.arange(9), A)
    close([sample["x"][0, 0] for sample in samples()], expected[:19])
    close([sample["x"][0, 0] for sample in samples("eval")], expected[24:])
    close(prep.inputs("a.nc", time="2000-01-01 20:00")["x"][0, 0, 0], expected[20])


def test_years_of_months_count_each_month_by_its_days():
    values = np.abs(noise(30, 3, 4))
    monthly({"t": values, "rain": values}, attrs={"rain": SUM, "t": {"cell_methods": "time: mean"}})
    cdo("yearmonmean a.nc b.nc")
    yearly = {"step": "year", "variables": {"rain": "sum"}, "label": "start"}
    for label, first in ("start", "2003"), ("end", "2004"):
        view = gridshard.open_source("a.nc", transforms=[{"resample": yearly | {"label": label}}])
        assert view.time.values[0] == np.datetime64(first)
        with xarray.open_dataset("b.nc") as theirs:
            close(view[:, 0, 0], theirs["t"].values[:2])
        close(view[:, 0, 1], values[:24].reshape(2, 12, 3, 4).sum(1))


@pytest.mark.parametrize("calendar, lengths", [("standard", [366, 365]), ("360_day", [360, 360])])
def test_years_of_days(calendar, lengths):
    values = noise(800, 3, 4)
    write("a.nc", {"t": values}, np.arange(800.0), "days since 2000-01-01", calendar)
    build(
        config(
            windows({"x": {"offsets": [0, 1]}}), transforms=[{"resample": {"step": "year", "method": "max"}}]
        )
    )
    (sample,) = samples()
    close(sample["x"][:, 0], [year.max(0) for year in np.split(values, np.cumsum(lengths))[:2]])
