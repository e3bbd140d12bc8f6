"""Radar composites in ODIM_H5 and in KNMI's format."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    build,
    close,
    command,
    config,
    frames,
    moments,
    quantities,
    refused,
    same,
    samples,
    warned,
    windows,
)

import gridshard
from gridshard.cli import main

RAW = np.array([[0, 1, 2, 3], [10, 20, 30, 255], [0, 100, 200, 254]], "u1")
RATE = {"quantity": "RATE", "gain": 0.1, "offset": -0.05, "nodata": 255.0, "undetect": 0.0}
RAIN = np.where(RAW == 255, np.nan, np.where(RAW == 0, 0, RAW * 0.1 - 0.05))
BARE = {"array": "dataset1/data1/data", "axes": ["y", "x"]}
RADIUS = 6_371_000


def stereographic(x, y):
    """The textbook inverse of the polar projection of a sphere, true at 60 N, about 10 E."""
    latitude = 90 - 2 * np.degrees(np.arctan(np.hypot(x, y) / (RADIUS * (1 + np.sin(np.radians(60))))))
    return latitude, 10 + np.degrees(np.arctan2(x, -y))


def write_groups(path, groups, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
        for name, attrs in groups.items():
            fixed = {key: np.bytes_(each) if isinstance(each, str) else each for key, each in attrs.items()}
            file.require_group(name).attrs.update(fixed)
    return path


def where(west=0, inset=0):
    """An image of 2 km cells, whose top is 4,000 km from the pole."""
    found = {
        "projdef": f"+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +R={RADIUS}",
        "xscale": 2e3,
        "yscale": 2e3,
    }
    for row, y in ("U", -4_000_000 - inset), ("L", -4_006_000 + inset):
        for side, x in ("L", west + inset), ("R", west + 8000 - inset):
            found[f"{row}{side}_lat"], found[f"{row}{side}_lon"] = stereographic(x, y)
    return found


def write_odim(path, images=((RAW, RATE),), clock="120000", groups=None, arrays=None):
    """Each image is a dataset of its own, with its attributes in the nearest `what`."""
    top = {"/": {"Conventions": "ODIM_H5/V2_3"}, "where": where()}
    top["what"] = {"object": "COMP", "date": "20240229", "time": clock}
    top |= {f"dataset{n}/data1/what": what for n, (_, what) in enumerate(images, 1)}
    data = {f"dataset{n}/data1/data": values for n, (values, _) in enumerate(images, 1)}
    return write_groups(path, top | (groups or {}), data | (arrays or {}))


def channels(files, **keys):
    return gridshard.open_source(files, **keys).channel.values.tolist()


@pytest.mark.parametrize("keys", [{}, BARE])
@pytest.mark.parametrize("inset", [0, 1000])  # some writers give the centres of the corner cells
def test_odim_is_unpacked_dated_and_placed(keys, inset):
    view = gridshard.open_source(write_odim("a.h5", groups={"where": where(inset=inset)}), **keys)
    same(view.values[0, 0, 0], RAIN)
    assert str(view.time.values[0]) == "2024-02-29T12:00:00" and view.units.item() == "mm/h"
    latitude, longitude = stereographic(
        *np.meshgrid(1e3 + 2e3 * np.arange(4), -4_001_000 - 2e3 * np.arange(3))
    )
    close(view.latitude.values, latitude, 1e-9)
    close(view.longitude.values, longitude, 1e-9)


def test_the_nearest_what_wins_key_by_key():
    write_odim("a.h5", [(RAW, {"gain": 0.1})], groups={"dataset1/what": RATE | {"gain": 7.0}})
    same(frames("a.h5")[0, 0], RAIN)


@pytest.mark.parametrize(
    "quantity, no_echo", [("RATE", 0), ("ACRR", 0), ("DBZH", -32), ("DBZH_CORR", -32), ("VRADH_CORR", np.nan)]
)
def test_no_echo_in_a_composite_of_floats(quantity, no_echo):
    what = {"quantity": quantity, "gain": 1.0, "offset": 0.0, "nodata": -9999000.0, "undetect": -8888000.0}
    write_odim("a.h5", [(np.tile([-9999000, -8888000, 1.5, 2], (3, 1)), what)])
    same(frames("a.h5")[0, 0, 0], [np.nan, no_echo, 1.5, 2])
    same(frames("a.h5", scale={quantity: 2}, offset={quantity: 1})[0, 0, 0], [np.nan, 2 * no_echo + 1, 4, 5])


def test_no_echo_in_packed_reflectivity_is_the_bottom_of_its_scale():
    write_odim("a.h5", [(RAW, RATE | {"quantity": "DBZH", "gain": 0.4, "offset": -30.0})])
    close(frames("a.h5")[0, 0, 0], [-30, -29.6, -29.2, -28.8])


def test_a_config_that_unpacks_a_bare_composite_itself_gets_it_unpacked_once():
    write_odim("a.h5")
    with warned("take the place of the file's own"):
        close(frames("a.h5", **BARE, scale={"c0": 0.1}, offset={"c0": -0.05})[0, 0], RAIN)


def test_quantities_are_found_by_name_whatever_their_order():
    quality = np.full_like(RAW, 50), {"quantity": "QIND", "gain": 0.01, "offset": 0.0}
    write_odim("a.h5", [(RAW, RATE), quality])
    write_odim("b.h5", [quality, (RAW, RATE)], "120500")
    assert channels("*.h5") == ["RATE", "QIND"]
    same(frames("*.h5"), [[RAIN, np.full(RAW.shape, 0.5)]] * 2)


def test_a_quality_group_is_read_only_by_name_and_without_its_fields_packing():
    write_odim("a.h5", arrays={"dataset1/data1/quality1/data": RAW})
    assert channels("a.h5") == ["RATE"]
    same(frames("a.h5", variables=["dataset1/data1/quality1"])[0, 0], RAW)


def test_products_heights_and_nowcast_steps_are_told_apart():
    for extras, expected in [
        ([{"product": "MAX"}, {"product": "PPI"}], ["RATE_product=MAX", "RATE_product=PPI"]),
        ([{"product": "CAPPI", "prodpar": n} for n in (500.0, 1500.0)], ["RATE_500", "RATE_1500"]),
        ([{"enddate": "20240229", "endtime": n} for n in ("120500", "121000")], ["RATE_5min", "RATE_10min"]),
        ([{}, {}], ["dataset1/data1/data", "dataset2/data1/data"]),
    ]:
        assert channels(write_odim("a.h5", [(RAW, RATE | each) for each in extras])) == expected


def total(start, end):
    return RATE | {
        "quantity": "ACRR",
        "startdate": "20240229",
        "starttime": start,
        "enddate": "20240229",
        "endtime": end,
    }


@pytest.mark.filterwarnings("ignore:no file holds")
def test_totals_over_different_periods_are_not_joined_but_a_lost_scan_changes_nothing():
    for name, start, end in ("a", "110000", "120000"), ("b", "120500", "130000"), ("c", "080000", "140000"):
        write_odim(f"{name}.h5", [(RAW, total(start, end))], end)
    assert channels("[ab].h5") == ["ACRR"] and channels("*.h5") == ["ACRR_period=1h", "ACRR_period=6h"]


def test_a_nowcast_may_have_a_file_for_each_lead():
    for name, start, end in ("a", "115500", "120000"), ("b", "120000", "120500"), ("c", "122500", "123000"):
        write_odim(f"{name}.h5", [(RAW, total(start, end))])
    assert channels("[ab].h5") == ["ACRR_0h", "ACRR_5min"] and channels("c.h5") == ["ACRR_0.5h"]
    assert channels("b.h5") == ["ACRR"]  # as a scan that starts at its nominal time


def test_no_echo_is_never_read_as_its_marker():
    values = np.tile([np.nan, -1, 2, 3], (3, 1))
    write_odim("a.h5", [(values, {"quantity": "RATE", "undetect": np.nan, "nodata": -1})])
    same(frames("a.h5")[0, 0, 0], [0, np.nan, 2, 3])
    markers = {"quantity": "RATE", "undetect": np.float32(-888.8), "nodata": np.float32(-999.9)}
    same(
        frames(write_odim("a.h5", [(np.tile([-888.8, -999.9, 2, 3], (3, 1)), markers)]))[0, 0, 0],
        [0, np.nan, 2, 3],
    )
    with warned("has no `quantity` attribute"):
        same(frames(write_odim("a.h5", [(values, {"undetect": -1})]))[0, 0, 0], [np.nan, np.nan, 2, 3])


@pytest.mark.parametrize("projection", [{}, {"projdef": "+proj=unheard_of"}])
def test_radars_in_different_places_are_not_merged(projection):
    for name, clock, west in ("a", "120000", 0), ("b", "120500", 0), ("c", "121000", 1_300_000):
        write_odim(f"{name}.h5", clock=clock, groups={"where": where(west) | projection})
    assert ("latitude" in gridshard.open_source("[ab].h5").coords) == (not projection)
    with refused("c.h5", "elsewhere"):
        frames("*.h5")


def test_a_polar_volume_is_no_map():
    write_odim("a.h5", groups={"what": {"object": "PVOL"}, "where": {"lat": 50.0, "lon": 5.0}})
    with refused("PVOL", "Grid it"):
        frames("a.h5")
    same(frames("a.h5", **BARE)[0, 0], RAIN)


def write_knmi(path, projection, formula="GEO=0.01*PV+0.0", valid=(None,), end="01-MAR-2024;12:00:00.000"):
    raw = np.zeros((765, 700), "u2")
    raw[0, :3] = 65535, 65534, 250
    groups = {
        "overview": {"product_datetime_start": "01-MAR-2024;11:55:00.000", "product_datetime_end": end},
        "geographic": {"geo_row_offset": [3650.0], "geo_column_offset": [0.0]}
        | {"geo_pixel_size_x": [1.0], "geo_pixel_size_y": [-1.0]},
        "geographic/map_projection": {
            "projection_proj4_params": f"+proj=stere +lat_0=90 +lat_ts=60 {projection}"
        },
    }
    for n, time in enumerate(valid, 1):
        groups[f"image{n}"] = {"image_geo_parameter": "PRECIP_[MM]"} | (
            {"image_datetime_valid": time} if time else {}
        )
        groups[f"image{n}/calibration"] = {
            "calibration_formulas": formula,
            "calibration_missing_data": [65534],
            "calibration_out_of_image": [65535],
        }
    return write_groups(path, groups, {f"image{n + 1}/image_data": raw for n in range(len(valid))})


IN_KM = "+a=6378.137 +b=6356.752"


@pytest.mark.parametrize("earth", [IN_KM, "+a=6378137 +b=6356752 +units=km", "+a=6378137 +b=6356752"])
def test_knmi_is_unpacked_dated_and_placed(earth):
    view = gridshard.open_source(write_knmi("a.h5", earth))
    same(view.values[0, 0, 0, 0, :4], [np.nan, np.nan, 2.5, 0])
    assert (view.channel.item(), view.units.item()) == ("precipitation", "mm")
    assert str(view.time.values[0]) == "2024-03-01T12:00:00"
    # KNMI gives the outer corners as 0 E 55.974 N and 9.009 E 48.895 N. Centres are half a cell further in.
    close(view.latitude.values[[0, -1], [0, -1]], [55.974 - 0.0044, 48.895 + 0.005], 2e-5)
    np.testing.assert_allclose(view.longitude.values[[0, -1], [0, -1]], [0.008, 9.009 - 0.0053], atol=1e-3)


@pytest.mark.parametrize(
    "formula", ["GEO = 0.500000 * PV + -32.000000", "GEO=0.5*PV-32", "geo=5e-1*pv-3.2e1"]
)
def test_knmis_formula(formula):
    assert frames(write_knmi("a.h5", IN_KM, formula))[0, 0, 0, 2] == 93


def test_a_formula_that_is_not_linear_is_refused():
    with refused("GEO=10**PV"):
        frames(write_knmi("a.h5", IN_KM, "GEO=10**PV"))


def test_knmis_nowcast_has_leads_from_its_start():
    write_knmi("a.h5", IN_KM, valid=["01-MAR-2024;11:55:00.000", "01-MAR-2024;12:00:00.000"])
    assert channels("a.h5") == ["precipitation_0h", "precipitation_5min"]
    assert str(gridshard.open_source("a.h5").time.values[0]) == "2024-03-01T11:55:00"


def test_a_folder_of_composites_goes_through_inspect_init_and_run(capsys):
    for n in range(4):  # the names run against time, and each file has its own gain
        write_odim(f"{9 - n}.h5", [(RAW, RATE | {"gain": 0.1 * (n + 1), "offset": 0.0})], f"12{5 * n:02d}00")
    assert main(["inspect", "."]) == 0
    said = capsys.readouterr().out
    assert "every 5min" in said and "RATE [mm/h]: 0 to 101.6" in said and "does not wrap" in said
    assert main(["init", "*.h5", "-o", "my.yaml"]) == 0
    assert "missing: {RATE: fill}" in Path("my.yaml").read_text()
    done = command("run", "my.yaml")
    assert done.returncode == 0, done.stderr
    close(moments("input")["RATE"]["mean"], RAW[RAW != 255].mean() * 0.25)
    build(config(windows(), "*.h5", missing="fill") | {"output": "plain"})
    close([each["x"][0, 0, 0, 1] for each in samples(output="plain")], [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("clock, position", [("120000", 0), ("130000", 1), ("125500", 1)])
def test_a_total_may_be_dated_by_its_start(clock, position):
    period = {"startdate": "20240229", "starttime": "120000", "enddate": "20240229", "endtime": "130000"}
    write_odim("a.h5", [(RAW, RATE | period | {"quantity": "ACRR"})], clock)
    span = quantities("a.h5")["ACRR"].span
    assert (span.seconds, span.position) == (3600, position)
