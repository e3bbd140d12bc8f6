"""GRIB: the order of cells, what tells messages apart, and their times."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import yaml
from grib_messages import (
    GAUSSIAN_LATITUDES,
    GRIDS,
    SMALL_GRID,
    eccodes_degrees,
    encode,
    product,
    projected,
    surface,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build, close, config, refused, same, samples, warned, windows

import gridshard
from gridshard.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:no file holds")
CELLS = np.arange(12.0).reshape(3, 4)


def write(path, *messages, edition=2, first=0):
    """Message n holds CELLS + 100 n."""
    encoded = (
        encode(SMALL_GRID | keys, CELLS + 100 * n, f"regular_ll_sfc_grib{edition}")
        for n, keys in enumerate(messages, first)
    )
    Path(path).write_bytes(b"".join(encoded))
    return path


def held(files, **keys):
    """Per channel, the number of the message at each (time, member) that has one."""
    view = gridshard.open_source(files, **keys)
    numbers = view.values[..., 0, 0].transpose(2, 0, 1) / 100
    return {
        str(name): own[np.isfinite(own)].tolist()
        for name, own in zip(view.channel.values, numbers, strict=True)
    }


def dates(files, **keys):
    return [str(each) for each in gridshard.open_source(files, **keys).time.values]


def degrees(view):
    frame = view[0, 0, 0]
    return [view[key].broadcast_like(frame).transpose("y", "x").values for key in ("latitude", "longitude")]


@settings(max_examples=120)
@given(st.sampled_from(list(GRIDS)), st.integers(2, 5), st.integers(2, 5), st.tuples(*[st.booleans()] * 4))
def test_every_scanning_mode_puts_each_value_in_its_place(kind, ny, nx, flags):
    westward, southward, by_column, alternating = flags
    size = {"Nj": ny, "Ni": nx, "numberOfDataPoints": ny * nx}
    rows = GAUSSIAN_LATITUDES[40 : 40 + ny] if kind == "regular_gg" else 30.0 + np.arange(ny)
    axes = np.meshgrid(rows, 15.0 + 2 * np.arange(nx), indexing="ij")

    def corners(latitudes, longitudes, first, last):
        points = {"First": first} | ({} if kind in ("lambert", "polar_stereographic") else {"Last": last})
        return {
            f"{name}Of{which}GridPointInDegrees": float(own[cell])
            for which, cell in points.items()
            for name, own in (("latitude", latitudes), ("longitude", longitudes))
        }

    # ecCodes is right about a grid that runs east and north, row by row. Cell n of that has the value n.
    keys = GRIDS[kind] | size | {"jScansPositively": 1} | corners(*axes, (0, 0), (-1, -1))
    latitude, longitude = eccodes_degrees(encode(keys, np.zeros(ny * nx)), (ny, nx))
    js, eastward = list(range(ny))[:: -1 if southward else 1], list(range(nx))[:: -1 if westward else 1]
    lines = (
        [[(j, i) for j in js] for i in eastward] if by_column else [[(j, i) for i in eastward] for j in js]
    )
    order = [cell for n, line in enumerate(lines) for cell in (line[::-1] if alternating and n % 2 else line)]
    keys |= {"iScansNegatively": int(westward), "jScansPositively": int(not southward)}
    keys |= {"jPointsAreConsecutive": int(by_column), "alternativeRowScanning": int(alternating)}
    keys |= corners(*(axes if "_ll" in kind or "_gg" in kind else (latitude, longitude)), order[0], order[-1])
    if kind == "regular_gg":  # its rows are found from both corners, so those are the far ones
        keys |= corners(*axes, order[0], lines[-1][-1])
    Path("a.grib").write_bytes(encode(keys, [j * nx + i for j, i in order]))

    view = gridshard.open_source("a.grib")
    cells = view.values[0, 0, 0].astype(int)
    assert cells.shape == (ny, nx) and sorted(cells.ravel()) == list(range(ny * nx))
    for found, expected in zip(degrees(view), (latitude, longitude), strict=True):
        np.testing.assert_allclose(found, expected.ravel()[cells], atol=2e-5)


def space_view(cells, **keys):
    view = {"Nx": cells, "Ny": cells, "numberOfDataPoints": cells**2, "dx": 100, "dy": 100, "Nr": 6_610_700}
    return projected(90, **view, XpInGridLengths=50, YpInGridLengths=50, orientationOfTheGrid=0) | keys


@pytest.mark.parametrize("westward, northward", list(itertools.product((0, 1), repeat=2)))
def test_a_satellites_view_follows_its_scanning_mode(westward, northward):
    keys = space_view(3, Xo=50, Yo=50, iScansNegatively=westward, jScansPositively=northward)
    Path("a.grib").write_bytes(encode(keys, np.zeros(9)))
    latitude, longitude = degrees(gridshard.open_source("a.grib"))
    # By the law of sines, in the triangle of the satellite, the Earth's centre and the point seen.
    angles = np.arange(3) * 2 * np.arcsin(1 / 6.6107) / 100
    away = np.degrees(np.arcsin(6.6107 * np.sin(angles)) - angles)
    close(latitude[:, 0], away if northward else -away)
    close(longitude[0], -away if westward else away)


def test_a_full_disk_builds_although_its_corners_are_in_space():
    keys = space_view(101, Xo=0, Yo=0, productDefinitionTemplateNumber=31)
    Path("a.grib").write_bytes(encode(keys, np.arange(101**2) % 100))
    latitude, _ = degrees(gridshard.open_source("a.grib"))
    assert np.isnan(latitude[0, 0]) and latitude[50, 50] == 0
    build(config(windows(), "a.grib", statistics={}))
    same(samples()[0]["x"].ravel(), np.arange(101**2) % 100)


def test_grids_that_cannot_be_placed_open_without_coordinates_and_are_not_merged():
    for name, day, origin in ("a", 1, 40), ("b", 2, 40), ("c", 3, 10):
        keys = space_view(2, Xo=origin, Yo=40, orientationOfTheGrid=45_000_000, dataDate=20210300 + day)
        Path(f"{name}.grib").write_bytes(encode(keys, np.arange(4)))
    view = gridshard.open_source("[ab].grib")
    assert view.sizes["time"] == 2 and "latitude" not in view.coords
    with refused("c.grib", "lies elsewhere"):
        gridshard.open_source("*.grib")


def test_a_download_of_a_byte_range_may_end_in_a_stray_byte():
    whole = Path(write("a.grib", {})).read_bytes()
    Path("a.grib").write_bytes(whole + b"G")
    assert held("a.grib") == {"t": [0]}
    Path("a.grib").write_bytes(whole + whole[:3])
    with refused("truncated"):
        held("a.grib")


def rain(period):
    return product(8, 1, 8, typeOfStatisticalProcessing=1, stepRange=period) | {"centre": 7}


def sigma_layer(top, bottom):
    return product(0, 1, 1) | surface("First", 104, top, 2) | surface("Second", 104, bottom, 2)


def wavelength(value, factor):
    keys = {"scaleFactorOfFirstWavelength": factor, "scaledValueOfFirstWavelength": value}
    return product(48, 20, 102, aerosolType=62000, typeOfWavelengthInterval=11, **keys)


def above(limit):
    return product(5, probabilityType=1, scaleFactorOfUpperLimit=0, scaledValueOfUpperLimit=limit)


DIFFERENT_FIELDS = {
    "derivedForecast=0": [product(2, derivedForecast=n) for n in (0, 4)],
    "constituentType=7": [product(40, 20, 2, constituentType=n) for n in (7, 10000)],
    "firstWavelength=4.69e-07": [wavelength(n, 9) for n in (469, 550)],
    "percentileValue=10": [product(6, percentileValue=n) for n in (10, 90)],
    "upperLimit=273": [above(273), above(300)],
    "statisticalProcess=0": [product(15, statisticalProcess=n) for n in (0, 2)],
    "typeOfGeneratingProcess=7": [product(0, typeOfGeneratingProcess=n) for n in (7, 0)],
    "fromstart_6h": [rain("0-6"), rain("5-6")],
    "0.44-0.72": [sigma_layer(44, 72), sigma_layer(44, 100)],
}


@pytest.mark.parametrize("ending", DIFFERENT_FIELDS)
def test_different_fields_have_their_own_channels_in_one_file_or_on_different_days(ending):
    one, other = DIFFERENT_FIELDS[ending]
    together = held(write("both.grib", one, other))
    apart = held([write("a.grib", one), write("b.grib", other | {"dataDate": 20210302}, first=1)])
    assert together == apart and list(together.values()) == [[0], [1]]
    assert next(iter(together)).endswith(f"_{ending}")
    assert len(held("a.grib")) == 1 and "=" not in next(iter(held("a.grib")))


def test_fields_that_were_told_apart_are_chosen_by_either_name():
    write("a.grib", rain("0-6"), rain("5-6"), {})
    assert held("a.grib", variables=["tp"]) == {"tp_fromstart_6h": [0], "tp_over1h_6h": [1]}
    assert held("a.grib", variables=["tp_over1h"]) == {"tp_over1h_6h": [1]}


def test_gfs_has_rain_since_its_start_beside_rain_in_buckets():
    write("a.grib", *map(rain, ["0-6", "6-12", "0-12"]))
    expected = {"tp_fromstart_6h": [0], "tp_fromstart_12h": [2], "tp_over6h_6h": [0], "tp_over6h_12h": [1]}
    assert held("a.grib") == held("a.grib", variables=["surface/accum/tp"], leads=["6h", "12h"]) == expected
    assert held("a.grib", scale={"tp": 2})["tp_over6h_12h"] == [2]
    with warned("keeps only one"):
        assert held("a.grib", duplicates="first") == {"tp_6h": [0], "tp_12h": [1]}


@pytest.mark.parametrize("duplicates", ["first", "last"])
@pytest.mark.parametrize("edition", [1, 2])
def test_by_valid_time_the_zeros_at_lead_0_do_not_replace_rain(edition, duplicates):
    def total(hour, lead):
        ecmwf = {"localDefinitionNumber": 1, "marsType": "fc", "shortName": "tp", "step": lead}
        return {"hour": hour} | (ecmwf if edition == 1 else rain(f"0-{lead}"))

    forecasts = [total(hour, lead) for hour in (0, 6) for lead in (0, 3, 6)]
    for n, keys in enumerate(forecasts):
        write(f"{n}.grib", keys, edition=edition, first=n)
    keys = {"axes": {"time": "valid_time"}, "duplicates": duplicates}
    assert held("?.grib", **keys) == {"tp": [1, 2, 4, 5]}
    assert held(write("all.grib", *forecasts, edition=edition), **keys) == {"tp": [1, 2, 4, 5]}
    assert held("all.grib", duplicates=duplicates)["tp_0h"] == [0, 3]
    write("a.grib", *({"hour": hour, "step": lead} for hour in (0, 6) for lead in (0, 6)), edition=edition)
    assert list(held("a.grib", **keys).values()) == [[0, 1 + (duplicates == "last"), 3]]


SAME_FIELD = {
    "a new model version": [{"generatingProcessIdentifier": n, "hoursAfterDataCutoff": n} for n in (1, 2)],
    "a larger ensemble": [product(1, number=0, numberOfForecastsInEnsemble=n) for n in (21, 31)],
    "a member number at last": [product(0), product(1, number=0)],
    "another spelling of a number": [wavelength(55, 8), wavelength(550, 9)],
}


@pytest.mark.parametrize("change", SAME_FIELD)
def test_one_field_stays_one_channel_through_a_change_in_its_production(change):
    before, after = SAME_FIELD[change]
    assert list(held(write("a.grib", before, after | {"dataDate": 20210302})).values()) == [[0, 1]]


def test_an_archive_may_change_its_edition():
    spread = {"setLocalDefinition": 1, "localDefinitionNumber": 1, "marsStream": "enfo", "marsType": "es"}
    spread |= {"shortName": "t"}
    write("a.grib", spread, edition=1)
    write("b.grib", spread | product(2, derivedForecast=4) | {"day": 2}, first=1)
    assert held("*.grib") == {"t": [0, 1]}


def test_periods_and_layers_that_follow_from_the_lead_or_level_are_in_no_name():
    write("a.grib", *map(rain, ["0-3", "0-6", "6-9", "6-12"]))
    assert held("a.grib") == {"tp_3h": [0], "tp_6h": [1], "tp_9h": [2], "tp_12h": [3]}
    assert held("a.grib", axes={"time": "valid_time"}) == {"tp": [0, 1, 2, 3]}
    assert held(write("a.grib", sigma_layer(44, 72), sigma_layer(72, 94))) == {"r_0.44": [0], "r_0.72": [1]}


def test_a_mean_or_a_deterministic_run_is_no_member():
    members = [product(1, number=n) for n in (1, 2)]
    write("a.grib", *members, product(2, derivedForecast=0), product(0))
    with warned("t_deterministic"):
        assert held("a.grib") == {"t": [0, 1], "t_derivedForecast=0": [2, 2], "t_deterministic": [3, 3]}
    local = {"localDefinitionNumber": 1, "marsStream": "enfo", "shortName": "2t"}
    kinds = ("pf", 1), ("pf", 2), ("em", 0)
    write("a.grib", *(local | {"marsType": kind, "number": n} for kind, n in kinds), edition=1)
    assert held("a.grib") == {"t2m": [0, 1], "t2m_type=em": [2, 2]}


def test_spectral_bins():
    spectrum = {"localDefinitionNumber": 13, "paramId": 140251, "frequencyNumber": 1}
    write("a.grib", *(spectrum | {"directionNumber": n} for n in (1, 2)), edition=1)
    assert held("a.grib") == {"d2fd_direction=1": [0], "d2fd_direction=2": [1]}


def test_producers_are_told_apart_only_where_they_would_be_duplicates():
    write("a.grib", {"centre": 98}, {"centre": 98, "day": 2})
    write("b.grib", {"centre": 7}, {"centre": 7, "day": 2}, first=2)
    assert held("*.grib") == {"t_centre=ecmf": [0, 1], "t_centre=kwbc": [2, 3]}
    assert held("*.grib", duplicates="last") == {"t": [2, 3]}
    successor = {"centre": 98, "generatingProcessIdentifier": 1}  # it takes over, a day early
    write("b.grib", successor | {"day": 2}, successor | {"day": 3}, first=2)
    with refused("both hold", "duplicates"):
        held("*.grib")
    write("a.grib", {"backgroundProcess": 1}, {"backgroundProcess": 2})  # a key that nothing here names
    assert held("a.grib") == {"t_backgroundProcess=1": [0], "t_backgroundProcess=2": [1]}


def test_pressure_levels_between_whole_hectopascals():
    write("a.grib", *(surface("First", 100, pascals) for pascals in (96250, 50000, 150, 100)))
    assert held("a.grib") == {"t_962.5": [0], "t_500": [1], "t_1.5": [2], "t_1": [3]}


def test_seconds_count(capfd):
    write("a.grib", *({"indicatorOfUnitOfTimeRange": 13, "forecastTime": n} for n in (20, 40)))
    assert held("a.grib") == {"t_20s": [0], "t_40s": [1]}
    write("a.grib", {"second": 10}, {"second": 40})
    capfd.readouterr()
    assert dates("a.grib") == ["2021-03-01T00:00:10", "2021-03-01T00:00:40"]
    assert capfd.readouterr().err == ""


def test_eccodes_prints_nothing_for_grib_1_in_minutes(capfd):
    minutes = {"unitOfTimeRange": 0, "P1": 15}
    write("a.grib", minutes, minutes | {"timeRangeIndicator": 4, "P2": 100}, edition=1)
    capfd.readouterr()
    assert dates("a.grib", axes={"time": "valid_time"}) == ["2021-03-01T00:15:00", "2021-03-01T01:40:00"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mars_class", ["ea", "mc"])
def test_ecmwfs_monthly_means_are_dated_by_their_month(mars_class):
    local = {"localDefinitionNumber": 1, "marsStream": "moda", "marsClass": mars_class}
    analysed = [local | {"shortName": "2t", "dataDate": day} for day in (20210101, 20210201)]
    forecast = [
        local | {"shortName": "tp", "dataDate": day, "hour": 18, "P1": 12} for day in (20201231, 20210131)
    ]
    assert held(write("a.grib", *analysed, *forecast, edition=1)) == {"t2m": [0, 1], "tp": [2, 3]}
    assert dates("a.grib") == ["2021-01-01T00:00:00", "2021-02-01T00:00:00"]


def test_means_over_months_of_different_lengths_are_one_channel():
    months = (20210101, "0-744"), (20210201, "0-672")
    write(
        "a.grib", *(product(8, dataDate=day, typeOfStatisticalProcessing=0, stepRange=h) for day, h in months)
    )
    assert list(held("a.grib").values()) == [[0, 1]]
    forecast = (
        product(8, typeOfStatisticalProcessing=0, stepRange=f"0-{hours}") for hours in (720, 744, 768)
    )
    assert [name[-4:] for name in held(write("a.grib", *forecast))] == ["720h", "744h", "768h"]


def test_init_writes_the_axes_of_a_lagged_seasonal_forecast():
    local = {"localDefinitionNumber": 12, "marsStream": "msmm", "marsType": "fcmean", "shortName": "2t"}
    local |= {"indexingDate": 20210301, "indexingTime": 0, "timeRangeIndicator": 10}
    messages = [
        local
        | {
            "dataDate": day,
            "number": member,
            "step": hours + 24 * member,
            "verifyingMonth": 202102 + month,
            "forecastMonth": month,
        }
        for member, day in enumerate((20210301, 20210228))
        for month, hours in ((1, 744), (2, 1464))
    ]
    write("a.grib", *messages, edition=1)
    with warned("indexing_time"):
        gridshard.open_source("a.grib")
    assert main(["init", "a.grib", "-o", "my.yaml"]) == 0
    axes = yaml.safe_load(Path("my.yaml").read_text())["sources"]["input"]["axes"]
    assert held("a.grib", axes=axes) == {"t2m_1": [0, 2], "t2m_2": [1, 3]}
    assert dates("a.grib", axes=axes) == ["2021-03-01T00:00:00"]
    build(Path("my.yaml"))


def test_mrms_markers_are_missing_and_other_centres_numbers_are_values():
    values = np.where(CELLS < 2, -3, np.where(CELLS == 5, -999, CELLS))

    def read(**keys):
        Path("a.grib").write_bytes(encode(SMALL_GRID | {"decimalScaleFactor": 1} | keys, values))
        return gridshard.open_source("a.grib").values[0, 0, 0]

    close(read(), values)
    mrms = {"centre": 161, "discipline": 209, "parameterNumber": 1}
    close(read(**mrms, parameterCategory=6), np.where(values < 0, np.nan, values))
    read(**mrms, parameterCategory=6, second=38)
    assert dates("a.grib") == ["2021-03-01T00:00:00"]
    close(read(**mrms, parameterCategory=10), np.where(values == -999, np.nan, values))
