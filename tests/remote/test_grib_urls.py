"""GRIB on a server: the same as the downloaded file whatever its index says, with few requests."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from grib_buckets import write_ecmwf, write_gfs, write_hrrr
from grib_messages import SMALL_GRID, encode
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import serving
from support import build, command, config, frames, refused, same, samples, series_of, windows

from gridshard.sources.formats.grib import remote
from gridshard.sources.formats.grib.indexes import Line, parse_index

STARTS = [2024010100, 2024010106, 2024010112]
GFS = "gfs.20240101/*/atmos/*.f012"
ONE = Path("data/gfs.20240101/06/atmos/gfs.t06z.pgrb2.0p25.f012")


@pytest.fixture
def web():
    remote._layouts.clear()
    with serving("data") as server:
        yield server


@pytest.fixture(scope="module")
def gfs_files(tmp_path_factory):
    root = tmp_path_factory.mktemp("gfs")
    written = {key: values for start in STARTS for key, values in write_gfs(root, start, 12).items()}
    return written, {path.relative_to(root): path.read_bytes() for path in root.glob("*/*/*/*")}


@pytest.fixture
def gfs(gfs_files):
    for name, content in gfs_files[1].items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(content)
    return gfs_files[0]


def assert_as_downloaded(web, pattern, **keys):
    served, local = series_of(f"{web.url}/{pattern}", **keys), series_of(f"data/{pattern}", **keys)
    assert (served.channels, served.times.tolist()) == (local.channels, local.times.tolist())
    assert served.grid.fingerprint == local.grid.fingerprint
    same(frames(f"{web.url}/{pattern}", **keys), frames(f"data/{pattern}", **keys))


@pytest.mark.parametrize("variables", [None, ["v10"], ["tp_over6h", "isobaricInhPa/t", "sde"], ["u"]])
def test_gfs_is_as_its_download(web, gfs, variables):
    assert_as_downloaded(web, GFS, variables=variables)


def test_the_second_field_of_a_message_is_its_own(web, gfs):
    found = frames(f"{web.url}/{GFS}", variables=["v10", "u10"])
    same(
        found, [[gfs[name, "10 m above ground", start, 12] for name in ("VGRD", "UGRD")] for start in STARTS]
    )


@pytest.mark.filterwarnings("ignore:no file holds", "ignore:.*keeps only one")
@pytest.mark.parametrize("write, pattern", [(write_hrrr, "*/*/*.grib2"), (write_ecmwf, "*/*/*/*/*/*.grib2")])
def test_forecasts_with_a_file_for_each_lead(web, write, pattern):
    for start in STARTS[:2]:
        for lead in 0, 3, 6:
            write("data", start, lead)
    assert_as_downloaded(web, pattern, variables=["tp", "u10", "gh"])
    assert_as_downloaded(
        web, pattern, variables=["tp", "t2m"], axes={"time": "valid_time"}, duplicates="last"
    )


def write_large(start):
    """Forty messages of 20 kB, with ECMWF's index."""
    grid = SMALL_GRID | {"Ni": 100, "Nj": 100, "numberOfDataPoints": 10_000, "dataTime": start}
    messages = [
        encode(grid | {"discipline": 200, "parameterNumber": n}, np.arange(1e4) + n) for n in range(40)
    ]
    Path("data").mkdir(exist_ok=True)
    Path(f"data/{start:04}.grib2").write_bytes(b"".join(messages))
    lines = (f'{{"param": "{n}", "_offset": {n * len(messages[0])}}}\n' for n in range(40))
    Path(f"data/{start:04}.index").write_text("".join(lines))
    return len(messages[0])


def test_only_the_wanted_headers_and_messages_are_fetched(web):
    length, _ = map(write_large, (0, 600))
    series_of(f"{web.url}/*.grib2", variables=["p200_0_17"])
    first, second = ([size for name, size in web.sent if name == f"/{own}.grib2"] for own in ("0000", "0600"))
    assert len(first) > 40 and sum(first) < 0.06 * 40 * length
    assert len(second) < 10
    web.sent.clear()
    same(frames(f"{web.url}/0600.grib2", variables=["p200_0_17"]).ravel(), np.arange(1e4) + 17)
    assert [size for _, size in web.sent if size > 5000] == [length]


def test_a_dry_run_tells_the_bytes_that_the_run_fetches(web):
    for start in range(0, 2400, 600):
        write_large(start)
    source = {"variables": ["p200_0_3", "p200_0_17"], "crop": {"rows": [0, 5]}}
    wanted = config(windows(format="memmap"), f"{web.url}/*.grib2", **source)
    run = "run", "my.yaml", "results/datasets/d/manifest.json"
    said = command(*run, "--dry-run", settings=wanted).stdout
    web.sent.clear()
    assert command(*run).returncode == 0
    fetched = sum(size for _, size in web.sent if size > 5000)
    assert f"fetch {fetched / 1000:.0f} KB of GRIB" in said


def test_without_an_index_short_messages_are_fetched_many_at_once(web):
    write_large(0)
    Path("data/0000.index").unlink()
    assert len(series_of(f"{web.url}/0000.grib2").channels) == 40
    assert len(web.sent) < 20


def relabelled(text, one, other):
    return re.sub(f"{one}|{other}", lambda match: other if match[0] == one else one, text)


def moved(text, by):
    return re.sub(
        r"(?m)^([\d.]+):(\d+)", lambda match: f"{match[1]}:{int(match[2]) and int(match[2]) + by}", text
    )


LIES = {
    "moved": lambda text: moved(text, 14),
    "beyond the end": lambda text: moved(text, 10**9),
    "half written": lambda text: "".join(text.splitlines(True)[:9]),
    "cut within a line": lambda text: text[:300],
    "lacks the wanted line": lambda text: re.sub(r".*TMP:2 m.*\n", "", text),
    "lacks a second field": lambda text: re.sub(r".*VGRD:10 m.*\n", "", text),
    "calls it another field": lambda text: text.replace("TMP:2 m above ground", "RH:500 mb"),
    "swaps two fields": lambda text: relabelled(text, "TMP:2 m above ground", "RH:500 mb"),
    "swaps u and v": lambda text: relabelled(text, "UGRD", "VGRD"),
    "swaps two levels": lambda text: relabelled(text, "500 mb", "850 mb"),
    "another date": lambda text: text.replace("d=2024", "d=1999"),
    "an error page": lambda text: "<html>Busy</html>",
    "empty": lambda text: "",
}


@pytest.mark.parametrize("liars", ["06", "00", "*"])
@pytest.mark.parametrize("lie", LIES)
def test_an_index_that_lies_changes_nothing(web, gfs, lie, liars):
    for index in Path("data").glob(f"*/{liars}/*/*.idx"):
        index.write_text(LIES[lie](index.read_text()))
    found = frames(f"{web.url}/{GFS}", variables=["t2m", "v10", "isobaricInhPa/gh"], levels=[500])
    fields = ("TMP", "2 m above ground"), ("VGRD", "10 m above ground"), ("HGT", "500 mb")
    same(found, [[gfs[*field, start, 12] for field in fields] for start in STARTS])


def test_a_lie_under_a_label_with_a_new_period_changes_nothing(web):
    written = write_hrrr("data", STARTS[0], 2) | write_hrrr("data", STARTS[0], 3)
    (index,) = Path("data").glob("*/*/*f03.grib2.idx")
    labels = "GUST:surface:3 hour fcst", "APCP:surface:0-3 hour acc fcst"
    index.write_text(relabelled(index.read_text(), *labels))
    found = frames(f"{web.url}/*/*/*.grib2", variables=["tp_fromstart"], leads=["3h"])
    same(found[0, 0], written["APCP", "surface", STARTS[0], 3, 0])


def test_a_message_that_was_appended_after_the_index_is_found(web):
    for start in 0, 600:
        write_large(start)
    grid = SMALL_GRID | {"Ni": 100, "Nj": 100, "numberOfDataPoints": 10_000, "dataTime": 1200}
    with open("data/0600.grib2", "ab") as file:
        file.write(encode(grid | {"discipline": 200, "parameterNumber": 17}, np.arange(1e4)))
    assert len(series_of(f"{web.url}/*.grib2", variables=["p200_0_17"])) == 3


@pytest.mark.parametrize("status", [403, 404])
def test_an_index_that_is_not_served_is_done_without(web, gfs, status):
    web.fault = lambda request: status if request.path.endswith((".idx", ".index")) else None
    assert_as_downloaded(web, str(ONE.relative_to("data")), variables=["v10"])


def test_a_truncated_file_is_refused_although_its_wanted_messages_are_whole(web, gfs):
    ONE.write_bytes(ONE.read_bytes()[:-100])
    with refused(ONE.name, "truncated"):
        series_of(f"{web.url}/{GFS}", variables=["t2m"])


@pytest.mark.parametrize("change", ["another start", "shorter"])
def test_an_object_that_changes_after_the_scan_is_refused(web, gfs, change):
    reader = series_of(f"{web.url}/{ONE.relative_to('data')}", variables=["v10", "t2m"]).open()
    reader.read(range(1), range(1))
    before, content = ONE.stat(), ONE.read_bytes()
    ONE.write_bytes(
        content[:5000] if change == "shorter" else content.replace(b"\7\xe8\1\1\6", b"\7\xe8\1\2\6")
    )
    os.utime(ONE, ns=(before.st_atime_ns, before.st_mtime_ns))  # so that the ETag stays the same
    with refused("changed"):
        reader.read(range(1), range(1))


def test_a_build_goes_on_after_broken_answers_and_scans_again_for_another_variable(web, gfs, monkeypatch):
    monkeypatch.setattr("gridshard.remote.path.FIRST_WAIT", 0.001)
    broken = set()

    def break_once(request):
        if ".f012" in request.path and (key := (request.path, request.headers["Range"])) not in broken:
            broken.add(key)
            return "cut"

    web.fault = break_once
    for name, field in ("t2m", ("TMP", "2 m above ground")), ("prmsl", ("PRMSL", "mean sea level")):
        build(config(windows(), f"{web.url}/{GFS}", variables=[name]))
        same([sample["x"][0, 0] for sample in samples()], [gfs[*field, start, 12] for start in STARTS])


def test_mistakes_are_named(web, gfs):
    with refused("t2", "t2m"):
        series_of(f"{web.url}/{GFS}", variables=["t2"])
    with refused(".idx", "index of a GRIB file"):
        series_of(f"{web.url}/{GFS}*")


def test_lines_as_the_centres_write_them():
    noaa = (
        b"596:430008042:d=2026082600:APCP:surface:6-9 hour acc fcst:\n"
        b"6.2:3400:d=2026082600:VGRD:10 m above ground:6 hour fcst:ENS=+1\n"
        b"3:322:d=2026082600:var discipline=0 center=7 local_table=1 parmcat=16 parm=201:surface:anl:\r\n"
    )
    assert parse_index(noaa) == [
        Line(322, "var discipline=0 center=7 local_table=1 parmcat=16 parm=201:surface:", "anl"),
        Line(3400, "VGRD:10 m above ground:ENS=+1", "0 hour fcst"),
        Line(430008042, "APCP:surface:", "3 hour acc fcst"),
    ]
    ecmwf = b'{"date": "20261116", "time": "0000", "step": "6", "param": "2t", "_offset": 23, "_length": 9}'
    assert parse_index(ecmwf) == [Line(23, "param=2t", "0")]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'{}[]:,"-.\n1 é', '"_offset":', '{"step":', "1:2:d=3:", "true", "1e999"])))
def test_any_text_is_an_index_or_none(parts):
    assert all(line.offset >= 0 for line in parse_index("".join(parts).encode()))
