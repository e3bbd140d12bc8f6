"""`scores` in a asked, against the package `scores` and against the formulas written out."""

from pathlib import Path

import numpy as np
import pytest
import scores as judge
import xarray
from scipy.ndimage import uniform_filter
from scores.spatial import fss_2d
from support import (
    build,
    close,
    command,
    config,
    flip,
    loaded,
    noise,
    persistence,
    preprocessor,
    refused,
    windows,
    with_bounds,
    write,
)

from gridshard.pipeline.targets.report import Report
from gridshard.scores import from_files
from gridshard.sources import slabs

LAT = np.linspace(75, -75, 6)
AREA = np.cos(np.radians(LAT))[:, None] * np.ones(8)
TRUTH = noise(14, 6, 8).cumsum(0)
STARTS = np.arange(12)
OBSERVED = np.stack([TRUTH[STARTS + 1], TRUTH[STARTS + 2]], 1)  # (start, lead, y, x)
MEMBERS = OBSERVED[:, None] + noise(12, 5, 2, 6, 8, seed=1)  # (start, member, lead, y, x)


def forecast(members=MEMBERS, starts=STARTS, path="f.nc", numbers=None, **keys):
    axes = {"number": (numbers or np.arange(members.shape[1]), {}), "step": ([6, 12], {"units": "hours"})}
    return write(path, {keys.pop("name", "t"): members}, 6.0 * starts, extra=axes, **keys)


def settings(files="f*.nc", source=None, truth=None, **keys):
    sources = {"f": {"files": files, **(source or {})}, "o": {"files": "o.nc", **(truth or {})}}
    sources["normal"] = {"source": "o", "transforms": ["climatology"]}
    return {"sources": sources, "scores": {"mine": {"forecast": "f", "truth": "o", **keys}}}


def result(asked):
    build(asked)
    return xarray.load_dataset("results/scores/mine/scores.nc", decode_timedelta=True)


def of(found, system="forecast", region="all"):
    return found.sel(system=system, region=region).isel(channel=0)


def over_map(values, area=AREA):
    return np.nansum(values * area, (-2, -1)) / (np.isfinite(values) * area).sum((-2, -1))


@pytest.fixture(autouse=True)
def files():
    write("o.nc", {"t": TRUTH})
    forecast()


def test_as_the_package_scores_has_them():
    region = {"lat": LAT, "lon": np.arange(8.0)}
    write("o.nc", {"t": TRUTH}, **region)
    forecast(**region)
    found = of(result(settings(thresholds={"t": 0.5}, windows=3)))
    ours = xarray.DataArray(MEMBERS, dims=("start", "member", "lead", "y", "x"))
    theirs = xarray.DataArray(OBSERVED, dims=("start", "lead", "y", "x"))
    keys = {"preserve_dims": ["lead"], "weights": xarray.DataArray(AREA, dims=("y", "x"))}
    for name, score in {"rmse": "rmse", "mae": "mae", "bias": "additive_bias"}.items():
        close(found[name], getattr(judge.continuous, score)(ours.mean("member"), theirs, **keys))
    close(found.crps, judge.probability.crps_for_ensemble(ours, theirs, "member", method="fair", **keys))
    # Its padding also counts windows that are centred beyond the edges, so these maps have no events there.
    inner = np.pad(np.ones((2, 4)), 2, constant_values=np.nan)
    write("o.nc", {"t": np.nan_to_num(TRUTH * inner)}, **region)
    forecast(np.nan_to_num(MEMBERS[:, :1] * inner), **region)
    expected = fss_2d(
        (ours[:, 0] * inner).fillna(0),
        (theirs * inner).fillna(0),
        event_threshold=0.5,
        window_size=(3, 3),
        spatial_dims=("y", "x"),
        zero_padding=True,
        preserve_dims=["lead"],
    )
    close(of(result(settings(thresholds={"t": 0.5}, windows=3))).fss[:, 0, 0], expected)


def test_missing_cells_are_left_out_of_every_system():
    truth, members = TRUTH.copy(), MEMBERS.copy()
    truth[:, 0, :3], truth[5], members[:, 2, 1, 3] = np.nan, np.nan, np.nan
    write("o.nc", {"t": truth})
    forecast(members)
    found = result(
        settings(climatology="normal", regions={"east": {"longitude": [-90, 45], "latitude": [0, 90]}})
    )
    observed = np.stack([truth[STARTS + 1], truth[STARTS + 2]], 1)
    scored, climate = observed + 0 * members.sum(1), np.nanmean(truth[:, 1:], 0)
    climate = np.r_[np.delete(truth, 5, 0)[:, :1].mean(0), climate]
    east = AREA * (LAT > 0)[:, None] * np.isin(np.arange(8), [6, 7, 0, 1])
    with np.errstate(invalid="ignore"):
        for system, values in (
            ("forecast", members.mean(1)),
            ("persistence", truth[STARTS, None]),
            ("climatology", climate),
        ):
            for region, area in ("all", AREA), ("east", east):
                close(
                    of(found, system, region).rmse,
                    np.nanmean(over_map((values - scored) ** 2, area), 0) ** 0.5,
                )
        f, o = members.mean(1) + 0 * scored - climate, scored - climate
        close(of(found).acc, np.nanmean(over_map(f * o) / np.sqrt(over_map(f * f) * over_map(o * o)), 0))
        close(of(found).spread, np.nanmean(over_map(members.var(1, ddof=1) + 0 * scored), 0) ** 0.5)
    close(of(found).coverage, [1, 37 / 45])


def test_events_and_spectra_on_the_globe():
    found = result(settings(thresholds={"t": [1, -1]}, windows=[1, 5], spectra=True))
    f, o = MEMBERS >= 1, np.broadcast_to(OBSERVED[:, None] >= 1, MEMBERS.shape)
    others = 0, 1, 3, 4
    close(of(found).csi.sel(threshold=1), (f & o).sum(others) / (f | o).sum(others))
    f, o = (uniform_filter(events * 1.0, 5, mode=("constant", "wrap"), axes=(3, 4)) for events in (f, o))
    close(
        of(found).fss.sel(threshold=1, window=5), 1 - ((f - o) ** 2).sum(others) / (f**2 + o**2).sum(others)
    )
    close(
        of(found).spectrum[:, 1:].sum("wavenumber"),
        over_map(MEMBERS.var(-1, keepdims=True) * np.ones(8)).mean((0, 1)),
    )
    write("o.nc", {"t": np.broadcast_to(3 + 2 * np.cos(2 * np.pi * 3 * np.arange(8) / 8), TRUTH.shape)})
    close(of(result(settings(spectra=True)), "truth").spectrum[0], [9, 0, 0, 2, 0])


def test_directions_and_classes():
    ones = np.ones_like(MEMBERS[:, :2])
    write("o.nc", {"t": np.full_like(TRUTH, 5)})
    forecast(ones * np.array([345, 5], "f4")[:, None, None, None])
    kind = {"treat_as": {"t": "direction"}}
    found = of(result(settings(source=kind, truth=kind)))
    close([found[name][0] for name in ("bias", "rmse", "crps", "spread")], [-10, 10, 0, 200**0.5], 1e-4)
    forecast(np.where(LAT[:, None] > 30, 5, 4) * ones)
    kind = {"treat_as": {"t": "class"}}
    found = result(settings(source=kind, truth=kind))
    assert set(found) == {"accuracy", "coverage"}
    close(of(found).accuracy, [0.25, 0.25])


def test_stations_count_equally_in_any_order():
    def stations(values, dims, order, **coordinates):
        places = {
            "lat": ("station", LAT[order], {"units": "degrees_north"}),
            "lon": ("station", 1.0 * order, {"units": "degrees_east"}),
        }
        time = ("time", 6.0 * np.arange(len(values)), {"units": "hours since 2000-01-01"})
        return xarray.Dataset({"t": (dims, values[..., order, 0])}, places | {"time": time} | coordinates)

    stations(TRUTH, ("time", "station"), np.arange(6)).to_netcdf("o.nc")
    leads = ("step", [6, 12], {"units": "hours"})
    stations(MEMBERS[:, 0], ("time", "step", "station"), np.array([3, 1, 0, 5, 4, 2]), step=leads).to_netcdf(
        "f.nc"
    )
    close(of(result(settings())).mae, np.abs(MEMBERS[:, 0] - OBSERVED)[..., 0].mean((0, 2)))
    with refused("`spectra`", "rows"):
        build(settings(spectra=True))


def test_a_run_without_leads_in_a_model_calendar_and_a_split():
    write("o.nc", {"t": TRUTH}, calendar="360_day")
    write("f.nc", {"t": TRUTH[2:] + np.arange(12)[:, None, None]}, 6.0 * np.arange(2, 14), calendar="360_day")
    found = of(result(settings(split="eval") | {"splits": {"train": 0.5, "eval": 0.5}}))
    assert not found.lead.values.any()
    close(found.bias, [np.arange(5, 12).mean()])


def test_blocks_threads_and_slabs_change_nothing_and_new_starts_are_scored_alone(monkeypatch):
    asked = settings(climatology="normal", thresholds={"t": 1}, windows=3, spectra=True)
    whole = result(asked)
    for module in slabs, from_files:
        monkeypatch.setattr(module, "SLAB_BYTES", 1)
    asked |= {"block_size": f"{3 * MEMBERS[0].nbytes}B"}
    forecast(MEMBERS[:9], STARTS[:9])
    assert build(asked, threads=3).count("score") == 3
    forecast(MEMBERS[9:], STARTS[9:], "f2.nc")
    assert build(asked, threads=3).count("score") == 1
    xarray.testing.assert_allclose(result(asked), whole, rtol=2e-7, atol=1e-9)
    assert build(asked) == []


def test_starts_with_fewer_members():
    forecast(MEMBERS[:6], STARTS[:6])
    forecast(MEMBERS[6:, [0, 3]], STARTS[6:], "f2.nc", [0, 3])
    mean = np.r_[MEMBERS[:6].mean(1), MEMBERS[6:, [0, 3]].mean(1)]
    close(of(result(settings())).mae, over_map(np.abs(mean - OBSERVED)).mean(0))


def test_rain_must_cover_the_same_hours():
    rain, ends = {"t": {"units": "mm", "cell_methods": "time: sum"}}, 6.0 * np.arange(14)
    amounts = np.abs(MEMBERS)
    with_bounds(write("o.nc", {"t": np.abs(TRUTH)}, attrs=rain), np.c_[ends - 6, ends])
    with_bounds(forecast(amounts.cumsum(2), attrs=rain), [[0, 6], [0, 12]], "step")
    with refused("running total", "deaccumulate"):
        build(settings())
    asked = settings(source={"transforms": [{"deaccumulate": {"variables": "t"}}]})
    close(of(result(asked)).bias, over_map(amounts.mean(1) - np.abs(OBSERVED)).mean(0))
    with_bounds(write("o.nc", {"t": np.abs(TRUTH)}, attrs=rain), np.c_[ends, ends + 6])
    with refused("`label: end`"):
        build(asked)
    with_bounds(write("o.nc", {"t": np.abs(TRUTH)}, attrs=rain), np.c_[ends - 1, ends])
    with refused("over 6h", "over 1h"):
        build(asked)


def test_means_must_be_as_long_and_our_own_daily_forecast_is_scored():
    write("o.nc", {"t": noise(56, 6, 8)})
    daily = {"transforms": [{"resample": {"step": "1d"}}]}
    pre = preprocessor(config(windows({"x": {}, "y": {"offsets": ["1d"]}}), "o.nc", **daily))
    pre.forecast(persistence, "o.nc", 2, time="all").to_netcdf("f.nc")
    days = noise(56, 6, 8).reshape(14, 4, 6, 8).mean(1)
    expected = [over_map((days[lead:] - days[:-lead]) ** 2).mean() ** 0.5 for lead in (1, 2)]
    close(of(result(settings(truth=daily))).rmse, expected)
    with refused("over 1d", "over 12h"):
        build(settings(truth={"transforms": [{"resample": {"step": "12h"}}]}))
    with refused("`label: start`"):
        build(settings(truth={"transforms": [{"resample": {"step": "1d", "label": "end"}}]}))


def by_lead(values, starts, leads, attrs=None):
    """The forecast that is always right, for a truth of these hourly values."""
    right = values[np.add.outer(starts, leads)]
    return write("f.nc", {"t": right}, starts, extra={"step": (leads, {"units": "hours"})}, attrs=attrs or {})


def test_a_mean_is_not_scored_against_moments():
    daily, hourly = {"transforms": [{"resample": {"step": "1d"}}]}, noise(96, 6, 8)
    for path in "o.nc", "f.nc":
        write(path, {"t": hourly}, np.arange(96.0))
    with refused("over 1d in the forecast", "the truth has a value every 1h", "`resample`"):
        build(settings(source=daily))
    by_lead(hourly, np.array([0, 24]), [12, 24])
    with refused("over 1d in the truth", "the forecast has a value every 12h"):
        build(settings(truth=daily))
    by_lead(hourly, np.array([0, 24]), [24, 48], {"t": {"GRIB_stepType": "instant"}})
    with refused("single moments", "the truth's source `treat_as: {t: scalar}`"):
        build(settings(truth=daily))
    write("o.nc", {"t": hourly}, np.arange(96.0), attrs={"t": {"cell_methods": "time: mean"}})
    with_bounds("o.nc", np.arange(96)[:, None] + [-1, 0])
    close(of(result(settings(truth={"treat_as": {"t": "scalar"}}))).rmse, [0, 0])


def test_moments_picked_from_different_steps_are_scored():
    hourly = noise(25, 6, 8)
    write("o.nc", {"t": hourly}, np.arange(25.0))
    write("f.nc", {"t": hourly[::3] + 1}, np.arange(0.0, 25, 3))
    picked = {"transforms": [{"resample": {"step": "6h", "method": "point"}}]}
    close(of(result(settings(source=picked, truth=picked))).bias, [1])


def test_rain_without_a_period_covers_the_time_since_the_value_before():
    rain, hours = np.abs(noise(48, 6, 8)), np.arange(48.0)
    summed = {"t": {"units": "mm", "cell_methods": "time: sum"}}
    write("o.nc", {"t": rain}, hours, attrs=summed)
    by_lead(rain, np.array([0, 12, 24]), [6, 12], {"t": {"units": "mm"}})
    with refused("over 1h in the truth", "a value every 6h", "`treat_as: {t: {amount: 1h}}`"):
        build(settings())
    close(of(result(settings(source={"treat_as": {"t": {"amount": "1h"}}}))).rmse, [0, 0])
    with_bounds(by_lead(rain, np.array([0, 12, 24]), [6, 12], summed), [[0, 6], [6, 12]], "step")
    write("o.nc", {"t": rain}, hours, attrs={"t": {"units": "mm/hr"}})
    with refused("over 6h in the forecast", "a value every 1h"):
        build(settings())
    write("o.nc", {"t": rain}, hours, attrs=summed)
    by_lead(rain, np.array([0, 12, 24]), [6, 12], summed)
    as_rate = {"transforms": [{"convert": {"t": "mm/hr"}}]}
    with refused("over 6h in the forecast", "over 1h in the truth"):
        build(settings(source=as_rate, truth=as_rate))


def test_a_day_without_bounds_is_not_taken_to_end_at_its_date():
    days, summed = np.abs(noise(8, 6, 8)), {"t": {"units": "mm", "cell_methods": "time: sum"}}
    write("o.nc", {"t": days}, 24.0 * np.arange(8), attrs=summed)
    leads = {"step": ([24, 48], {"units": "hours"})}
    write("f.nc", {"t": np.stack([days[:5], days[1:6]], 1)}, 24.0 * np.arange(5), extra=leads, attrs=summed)
    with_bounds("f.nc", [[0, 24], [24, 48]], "step")
    with refused("no time bounds", "`label: start`"):
        build(settings())
    totals = np.stack([days[:5], days[:5] + days[1:6]], 1)
    write("total.nc", {"t": totals}, 24.0 * np.arange(5), extra=leads, attrs=summed)
    with_bounds("total.nc", [[0, 24], [0, 48]], "step")
    with refused("no time bounds"):
        build(settings("total.nc", {"transforms": [{"deaccumulate": {"variables": "t"}}]}))
    moved = [{"resample": {"step": "1d", "method": "sum", "label": label}} for label in ("start", "end")]
    close(of(result(settings(truth={"transforms": moved}))).rmse, [0, 0])
    write("o.nc", {"t": days}, 24.0 * np.arange(1, 9), attrs=summed)
    close(of(result(settings(truth={"transforms": moved[1:]}))).rmse, [0, 0])


def test_rain_at_a_threshold_is_an_event_in_any_units():
    rain = np.random.default_rng(0).integers(0, 30, TRUTH.shape) / 10
    write("o.nc", {"t": rain.astype("f4")}, attrs={"t": {"units": "mm"}})
    write("f.nc", {"t": (rain / 1000).astype("f4")}, attrs={"t": {"units": "m"}})
    assert (of(result(settings(thresholds={"t": (np.arange(1, 30) / 10).tolist()}))).csi == 1).all()


@pytest.mark.parametrize(
    "change, keys, words",
    [
        (lambda: forecast(name="tas"), {}, ["no channel in common", "`rename`"]),
        (lambda: forecast(starts=STARTS + 0.5), {}, ["valid times", "2000-01-01 03:00"]),
        (lambda: forecast(MEMBERS[..., ::2]), {}, ["grid", "`regrid`"]),
        (lambda: forecast(calendar="noleap"), {}, ["noleap"]),
        (lambda: forecast(path="o.nc"), {}, ["the truth has lead times"]),
        (forecast, {"regions": {"pole": {"latitude": [80, 90]}}}, ["'pole'", "no cell"]),
        (forecast, {"thresholds": {"tp": 1}}, ["`thresholds`", "'tp'"]),
        (forecast, {"windows": 3}, ["`thresholds`"]),
        (forecast, {"split": "test"}, ["'test'"]),
    ],
)
def test_what_does_not_fit_is_refused(change, keys, words):
    change()
    with refused(*words):
        build(settings(**keys))


def test_the_scorecard_compares_only_shared_starts():
    forecast(OBSERVED[:, None] + np.where(STARTS < 6, 100, 2)[:, None, None, None, None])
    forecast(OBSERVED[6:, None] + 1, STARTS[6:], "later.nc")
    asked = settings()
    asked["sources"]["g"] = {"files": "later.nc"}
    asked["scores"]["theirs"] = {"forecast": "g", "truth": "o"}
    build(asked)
    Report(loaded(asked)).draw(Path("figures"))
    page = Path("results/report.html").read_text()
    assert "the 6 starts" in page and page.count(">-50%<") == 2


def test_through_snakemake_and_after_damage():
    done = command("run", "my.yaml", settings=settings())
    rmse = np.sqrt(over_map((MEMBERS.mean(1) - OBSERVED) ** 2).mean(0))[1]
    assert f"t at 12h, rmse: forecast {rmse:.4g}, persistence" in done.stdout + done.stderr
    assert "rmse: root-mean-square error" in Path("results/report.html").read_text()
    assert command("verify", "my.yaml").returncode == 0
    assert command("verify", "results/scores/mine").stdout.startswith("results/scores/mine: sound")
    flip(Path("results/scores/mine/scores.nc"))
    assert command("verify", "results/scores/mine/scores.nc").stdout.startswith(
        "results/scores/mine: DAMAGED"
    )
    assert command("verify", "my.yaml").returncode == 1
    assert build(settings()) == ["scores"]
