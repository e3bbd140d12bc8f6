"""GRIB's bytes: finding the messages and their fields, and unpacking them to the same bits as ecCodes."""

from pathlib import Path
from unittest import mock

import eccodes
import numpy as np
import pytest
from grib_messages import SMALL_GRID, eccodes_values, encode, in_one_message, product, surface
from hypothesis import given, settings
from hypothesis import strategies as st
from support import frames, refused, same, series_of, without_kernels

import gridshard
from gridshard import native
from gridshard.errors import GridshardError
from gridshard.sources.formats.grib import values as unpacking
from gridshard.sources.formats.grib.content import Content
from gridshard.sources.slabs import read_slabs

GRID = SMALL_GRID | {"Ni": 31, "Nj": 9, "numberOfDataPoints": 279}
GRID |= {"latitudeOfFirstGridPointInDegrees": 8, "longitudeOfLastGridPointInDegrees": 30}
CELLS = np.arange(279.0)
PACKINGS = [(2, f"grid_{name}") for name in ("ccsds", "jpeg", "ieee", "complex_spatial_differencing")]


def message(values=CELLS, edition=2, packing=None, **keys):
    grid = {key: value for key, value in GRID.items() if edition == 2 or key != "numberOfDataPoints"}
    return encode(grid | keys, values, f"regular_ll_sfc_grib{edition}", packing)


def read(*messages, **keys):
    """(field, cell), by time and then by channel."""
    Path("a.grib").write_bytes(b"".join(messages))
    return frames("a.grib", **keys).reshape(-1, 279)


@pytest.mark.skipif(not native.kernels, reason="ecCodes decodes everything then")
@settings(max_examples=300)
@given(
    st.sampled_from([(1, "grid_simple"), (2, "grid_simple"), (2, "grid_ccsds")]),
    st.sampled_from([8, 12, 16, 24]) | st.integers(1, 32),
    st.integers(-3, 5),
    st.sampled_from([-1e5, -3.3, 0, 1e-9, 281.7]),
    st.sampled_from([1e-6, 0.37, 3e4]),
    st.booleans(),
)
def test_simple_and_ccsds_packing_give_eccodes_bits_without_it(
    form, bits, decimals, mean, spread, has_bitmap
):
    values = mean + max(spread, abs(mean) / 1e4) * np.random.default_rng(bits).normal(size=279)
    values[::7] = 9999 if has_bitmap else values[::7]
    encoded = bytearray(message(values, *form, bitsPerValue=bits, bitmapPresent=int(has_bitmap)))
    handle = eccodes.codes_new_from_message(bytes(encoded))
    at = eccodes.codes_get_offset(handle, "decimalScaleFactor")  # setting the key would change the bits too
    is_plain = form[0] == 2 or eccodes.codes_get(handle, "section4Length") >= 120
    eccodes.codes_release(handle)
    encoded[at : at + 2] = 128 * (decimals < 0), abs(decimals)
    with mock.patch.object(unpacking, "opened", wraps=unpacking.opened) as opened:
        unpacking.decode(bytes(encoded), found := np.empty(279, "f4"))
    assert found.tobytes() == eccodes_values(bytes(encoded)).astype("f4").tobytes()
    assert opened.called != is_plain


@given(
    st.sampled_from([8, 16, 32, 64]), st.integers(1, 200), st.sampled_from([4, 8, 12, 14]), st.integers(3, 26)
)
def test_ccsds_with_other_settings(block, interval, flags, bits):
    handle = eccodes.codes_new_from_message(message(packing="grid_ccsds"))
    keys = {"ccsdsBlockSize": block, "ccsdsRsi": interval, "ccsdsFlags": flags, "bitsPerValue": bits}
    eccodes.codes_set_key_vals(handle, keys)
    eccodes.codes_set_values(handle, np.maximum(np.sin(CELLS / 20), 0))
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    unpacking.decode(encoded, found := np.empty(279, "f4"))
    same(found, eccodes_values(encoded))


@pytest.mark.parametrize("packing", ["grid_simple", "grid_ccsds"])
def test_a_sound_frame_around_too_few_values_is_refused(packing):
    whole = message(np.sin(CELLS), packing=packing)
    start = whole.index((6).to_bytes(4) + b"\6\xff") + 6
    short = whole[16:start] + (205).to_bytes(4) + whole[start + 4 : start + 205] + b"7777"
    with refused("a.grib", "Fetch it again"):
        read(whole[:8], (16 + len(short)).to_bytes(8), short)


@pytest.mark.parametrize("has_bitmap", [0, 1])
@pytest.mark.parametrize("edition, packing", [(1, "grid_simple"), (1, "grid_second_order"), *PACKINGS])
def test_each_packing_whole_cropped_and_scaled(edition, packing, has_bitmap):
    values = 273.15 + np.sin(CELLS)
    values[5::9] = 9999  # without a bitmap, it is a value
    encoded = message(values, edition, packing, bitmapPresent=has_bitmap)
    constant = message(np.full(279, 1.1), edition, packing, day=2)
    expected = np.stack([eccodes_values(encoded), eccodes_values(constant)])
    assert np.isnan(expected).sum() == 31 * has_bitmap
    same(read(encoded, constant), expected.astype("f4"))
    with without_kernels():
        same(read(encoded, constant), expected.astype("f4"))
    cropped = frames("a.grib", crop={"rows": [2, 5], "cols": [3, 9]})
    same(cropped[:, 0], expected.reshape(2, 9, 31)[:, 2:5, 3:9].astype("f4"))
    name = series_of("a.grib").channels[0].name
    same(read(encoded, constant, offset={name: -273.15}), (expected - 273.15).astype("f4"))  # rounded once


@pytest.mark.parametrize("from_section", [3, 4])
def test_fields_that_share_a_message(from_section):
    winds = [message(CELLS + 1000 * n, **product(0, 2, n)) for n in (2, 3, 8)]
    same(
        read(message(), in_one_message(*winds, from_section=from_section)),
        CELLS + np.c_[[0, 2000, 3000, 8000]],
    )
    same(frames("a.grib", variables=["v"]).ravel(), CELLS + 3000)


def test_a_field_may_use_the_bitmap_of_one_before_it():
    sea = CELLS % 4 == 0
    u, v = (message(np.where(sea, 9999, CELLS * n), bitmapPresent=1, **product(0, 2, n)) for n in (2, 3))
    both = in_one_message(u, v)
    start = both.rindex((6 + 35).to_bytes(4) + b"\6\0")
    both = both[:start] + (6).to_bytes(4) + bytes([6, 254]) + both[start + 6 + 35 :]
    same(read(both[:8], len(both).to_bytes(8), both[16:]), np.where(sea, np.nan, CELLS * [[2], [3]]))


def test_a_grib_1_message_too_long_for_its_length():
    grid = SMALL_GRID | {"Ni": 2100, "Nj": 2100, "bitsPerValue": 32}
    values = np.arange(2100**2) % 1000
    first, second = (encode(grid | {"day": day}, values + day, "regular_ll_sfc_grib1") for day in (1, 2))
    assert len(first) > 2**24
    Path("a.grib").write_bytes(first + second)
    same(frames("a.grib")[:, 0, -1, -3:], values[-3:] + np.c_[[1, 2]])


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.integers(0, 900)), min_size=1, max_size=4))
def test_padding_between_messages_is_skipped(layout):
    parts = [
        bytes(padding) + message(CELLS + n, edition, day=n + 1, shortName="sp")
        for n, (edition, padding) in enumerate(layout)
    ]
    same(read(*parts, b"\r\r\n\3"), CELLS + np.arange(len(layout))[:, None])


@settings(max_examples=150)
@given(st.sampled_from([1, 2]), st.data())
def test_a_cut_or_a_wrong_length_is_refused(edition, data):
    first, second = message(edition=edition), message(edition=edition, day=2)
    cut = data.draw(st.integers(2, len(second) - 1))
    with refused("truncated"):
        read(first, second[:cut])
    with refused("damaged"):
        read(first[: max(cut, 16) - 1] + first[max(cut, 16) :], second)  # a byte is lost


def test_a_scan_reads_no_values():
    grid = SMALL_GRID | {"Ni": 300, "Nj": 300, "numberOfDataPoints": 90_000, "bitmapPresent": 1}
    values = np.where(np.arange(90_000) % 9, np.arange(90_000), 9999)
    Path("a.grib").write_bytes(b"".join(encode(grid | {"day": day}, values) for day in range(1, 11)))
    with mock.patch.object(Content, "read", autospec=True, side_effect=Content.read) as reads:
        assert len(series_of("a.grib")) == 10
    assert sum(end - start for call in reads.call_args_list for start, end in call.args[1]) < 10 * 2500


def test_threads_decode_side_by_side():
    packings = ["grid_jpeg", "grid_complex", "grid_ccsds"] * 8
    read(*(message(CELLS + n, packing=packing, hour=n) for n, packing in enumerate(packings)))
    slabs = [(range(n, n + 1), range(1)) for n in range(24)]
    found = np.concatenate(list(read_slabs(series_of("a.grib"), slabs, threads=6)))
    same(found.reshape(24, -1), CELLS + np.arange(24)[:, None])


@given(st.sampled_from([1, 2]), st.lists(st.dates(), min_size=1, max_size=4), st.booleans())
def test_headers_that_differ_only_in_their_date_are_each_dated(edition, days, is_total):
    days = sorted({day.replace(year=1900 + day.year % 250, day=min(day.day, 28)) for day in days})
    total = product(8, typeOfStatisticalProcessing=1) if edition == 2 else {"timeRangeIndicator": 4}
    keys = (total | {"stepRange": "24-30"}) if is_total else {"step": 30}
    messages = (
        message(edition=edition, dataDate=int(f"{day:%Y%m%d}"), dataTime=1830, **keys) for day in days
    )
    Path("a.grib").write_bytes(b"".join(messages))
    valid = np.array(days, "M8[s]") + np.timedelta64((18 + 30) * 60 + 30, "m")
    assert series_of("a.grib", axes={"time": "valid_time"}).times.tolist() == valid.astype("i8").tolist()


@given(st.sampled_from([0, 1]), st.lists(st.integers(0, 2000), min_size=1, max_size=4), st.integers(0, 3))
def test_headers_that_differ_only_in_their_lead_each_have_their_own(template, leads, unit):
    keys = product(template, indicatorOfUnitOfTimeRange=(0, 1, 2, 11)[unit])
    Path("a.grib").write_bytes(b"".join(message(**keys, forecastTime=lead) for lead in set(leads)))
    valid = np.datetime64("2021-03-01T00:00:00") + np.unique(leads) * (60, 3600, 86400, 21600)[unit]
    assert series_of("a.grib", axes={"time": "valid_time"}).times.tolist() == valid.astype("i8").tolist()


@pytest.mark.parametrize("template", [8, 11, 12])
def test_a_period_ends_on_the_date_that_its_message_states(template):
    keys = product(template, typeOfStatisticalProcessing=1, stepRange="0-6") | surface("First", 1, 0)
    Path("a.grib").write_bytes(message(**keys) + message(**keys, day=2, dayOfEndOfOverallTimeInterval=3))
    times = gridshard.open_source("a.grib", axes={"time": "valid_time"}).time.values
    assert list(map(str, times)) == ["2021-03-01T06:00:00", "2021-03-03T06:00:00"]


def test_a_lead_without_a_unit_is_refused_unless_it_is_zero():
    same(read(message(indicatorOfUnitOfTimeRange=255)), [CELLS])
    with pytest.raises(GridshardError, match="no known unit"):
        read(message(forecastTime=3, indicatorOfUnitOfTimeRange=255))


@pytest.mark.parametrize("edition", [1, 2])
def test_spherical_harmonics_are_named_as_such(edition):
    handle = eccodes.codes_grib_new_from_samples(f"sh_ml_grib{edition}")
    with refused("its grid, sh,", "sp2gp"):
        read(eccodes.codes_get_message(handle))
