"""Tables of stations, and the union of stations."""

import csv
import io
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import (
    build,
    close,
    command,
    config,
    frames,
    quantities,
    refused,
    same,
    warned,
    whole,
    windows,
    write,
)

import gridshard
from gridshard.sources.formats import table as table_format

NAN = np.nan
CLEAN = """\
date,id,lat,lon,t2m,p
2000-01-13 00:00,Zürich,47.5,8.5,1.5,1013.25
2000-01-13 00:00,007,49.25,16.5,-2.125,998
2000-01-13 06:00,Zürich,47.5,8.5,,1012
2000-01-13 12:00,007,49.25,16.5,3,997.5
"""
EXPECTED = [[[-2.125, 1.5], [998, 1013.25]], [[NAN, NAN], [NAN, 1012]], [[3, NAN], [997.5, NAN]]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


def saved(text, path="a.csv", encoding="utf-8"):
    Path(path).write_bytes(text.encode(encoding))
    return path


def values(files, **keys):
    """(time, channel, station)."""
    return frames(files, **keys)[:, :, 0]


def times_of(*texts, **table):
    rows = "".join(f'"{text}",A,{n}\n' for n, text in enumerate(texts))
    found = gridshard.open_source(saved(f"time,station,t\n{rows}"), table=table).time.values
    return [str(time)[:16] for time in found]


def column(*texts, separator=";", **table):
    rows = [["time", "station", "t"], *([f"200{n}-01-01", "A", text] for n, text in enumerate(texts))]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows(rows)
    return values(saved(content.getvalue()), table=table).ravel()


def built(files, dataset=None, **source):
    build(config(dataset or windows(), files, missing="fill", **source))
    return gridshard.open("results/datasets/d")


def physical(data):
    batch = whole(data)
    return data.to_xarray("x", np.where(batch["x_mask"], batch["x"], NAN), batch).squeeze("lead", drop=True)


SPREADSHEETS = {
    "clean": (CLEAN, "utf-8"),
    "semicolons": (EUROPEAN.replace("\n", "\r\n"), "utf-8-sig"),
    "tabs": (CLEAN.replace(",", "\t"), "utf-16"),
    "windows": (EUROPEAN, "cp1252"),
    "old mac": (CLEAN.replace("\n", "\r"), "utf-8"),
    "title": (f'sep=,\n"Report, of\nsome date"\nDate:,2001-01-01\n\n,,,,,\n{CLEAN}', "utf-8"),
    "empty rows": (CLEAN.replace("\n", "\n\n,,,,,\n"), "utf-8"),
    "short empty rows": (CLEAN.replace("\n", "\n  \n,,\n"), "utf-8"),
    "empty columns": (CLEAN.replace("\n", ",,\n"), "utf-8"),
    "some empty columns": (CLEAN.replace("5\n", "5,,\n"), "utf-8"),
    "quotes": ("\n".join('"' + line.replace(",", '", "') + '"' for line in LINES), "utf-8"),
    "spaces": (CLEAN.replace(",", " , "), "utf-8"),
    "capitals": (CLEAN.replace(LINES[0], LINES[0].upper()), "utf-8"),
    "missing": (CLEAN.replace(",,", ",#N/A,"), "utf-8"),
    "zone": (CLEAN.replace("13 06:00", "13T08:00+02:00").replace("13 12:00", "13 12:00 UTC"), "utf-8"),
    "day first": (EUROPEAN.replace("2000-01-13", "13.01.2000").replace(" 00:00", ""), "utf-8"),
    "thousands": (EUROPEAN.replace("1013", "1.013").replace("1012", "1.012"), "utf-8"),
    "row numbers": ("\n".join(f"{n or ''},{line}" for n, line in enumerate(LINES)), "utf-8"),
}


@pytest.mark.parametrize("name", SPREADSHEETS)
def test_a_spreadsheet_gives_what_a_clean_table_does(name):
    text, encoding = SPREADSHEETS[name]
    found = physical(built(saved(text, encoding=encoding), variables=["t2m", "p"]))
    assert found.station.values.tolist() == ["007", "Zürich"] and found.t2m.dims == ("time", "station")
    assert found.time.dt.strftime("%F %H").values.tolist() == [f"2000-01-13 {hour:02}" for hour in (0, 6, 12)]
    assert found.latitude.values.tolist() == [49.25, 47.5]
    same(np.stack([found.t2m, found.p], 1), EXPECTED)


ROWS = st.dictionaries(
    st.tuples(st.integers(0, 5), st.sampled_from(["007", "7", "NA", "a b", "x;y,z", "Öl"])),
    st.integers(-(10**6), 10**6).map(lambda number: number / 100),
    min_size=1,
)


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    st.randoms(),
)
def test_any_rows_in_any_files_come_to_their_time_and_station(rows, separator, mark, encoding, random):
    files = {}
    for (step, station), value in random.sample(sorted(rows.items()), len(rows)):
        row = [datetime(2000, 1, 1) + timedelta(hours=step), station, str(value).replace(".", mark)]
        for _ in range(random.choice([1, 1, 2])):  # a row that is repeated counts once
            files.setdefault(f"{random.randrange(3)}.csv", [["time", "station", "t"]]).append(row)
    for path, own in files.items():
        with open(path, "w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(own)
    steps, stations = (sorted(set(keys)) for keys in zip(*rows, strict=True))
    same(values(list(files))[:, 0], [[rows.get((step, name), NAN) for name in stations] for step in steps])


@given(
    st.lists(st.datetimes(datetime(1850, 1, 1), datetime(2150, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(
        ["%FT%R", "%Y/%m/%d %H:%M:00", "%Y%m%d%H%M", "%d.%m.%Y %R", "%m/%d/%Y %I:%M %p", "%d %b %Y %R"]
    ),
)
def test_a_time_is_read_rightly_or_refused(moments, form):
    moments = sorted({moment.replace(second=0, microsecond=0) for moment in moments})
    texts = [moment.strftime(form) for moment in moments]
    is_open = all(moment.day <= 12 for moment in moments) and any(
        moment.day != moment.month for moment in moments
    )
    if is_open and form.startswith(("%d.", "%m/")):
        with refused("day_first"):
            times_of(*texts)
    table = {"day_first": form.startswith("%d")} if is_open else {}
    assert times_of(*texts, **table) == [f"{moment:%FT%R}" for moment in moments]


@given(st.integers(0, 3), st.sampled_from(["oops", "12 mm", "<0.1", "1.2.3", "#DIV/0!"]), st.integers(0, 3))
def test_a_stray_word_is_refused_with_its_line(row, word, empty_lines):
    lines = [*LINES]
    lines[row + 1] = "\n" * empty_lines + lines[row + 1].rpartition(",")[0] + f",{word}"
    with refused("a.csv", "'p'", f"line {row + 3 + empty_lines} ", word, "missing_words"):
        values(saved("\n".join(["A title", *lines])))
    same(values("a.csv", variables=["t2m"])[:, 0], np.array(EXPECTED)[:, 0])
    assert np.isfinite(values("a.csv", table={"missing_words": word})[:, 1]).sum() == 3


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2020-03-04 24:00", "2020-03-05T00:00"),
        ("2020030406", "2020-03-04T06:00"),
        ("20200304", "2020-03-04T00:00"),
        ("2020-03", "2020-03-01T00:00"),
        ("2020", "2020-01-01T00:00"),
        ("2020-03-04 06:00 UTC+1", "2020-03-04T05:00"),
        ("2020-03-04T06:00:00.000-0330", "2020-03-04T09:30"),
        ("March 4, 2020", "2020-03-04T00:00"),
        ("4-Mar-2020 1:30 pm", "2020-03-04T13:30"),
    ],
)
def test_forms_of_a_time(text, expected):
    assert times_of(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "03/04/20",
        "43831",
        "202003",
        "1583280000",
        "now",
        "2020-03-04 130",
        "2020-03-04-06",
        "06:00",
        "2020-02-30",
        "2020-03-04 06:00 CET",
        "",
    ],
)
def test_what_is_no_certain_time_is_refused(text):
    with refused("line 3", "time_format"):
        times_of("2020-01-01", text)


def test_times_by_a_setting_or_from_several_columns():
    assert times_of("03/04/20 0630", time_format="%d/%m/%y %H%M") == ["2020-04-03T06:30"]
    with refused("line 4", "01/13/2020"):
        times_of("13/01/2020", "14/01/2020", "01/13/2020")
    for header, row in (
        ("Year,Month,Day,Hour", "2020,3,4,6"),
        ("date,time", "2020-03-04,06:00"),
        ("date,hour", "20200304,6"),
    ):
        view = gridshard.open_source(saved(f"{header},site,t\n{row},A,1\n"))
        assert view.time.values == np.datetime64("2020-03-04T06") and list(view.channel) == ["t"]


def test_a_number_that_could_be_read_in_two_ways():
    for texts, separator in (
        (["1,234", "5"], ";"),
        (["1.234"], ";"),
        (["0.5", "1,234"], ","),
        (["0,5", "1.234"], "\t"),
    ):
        with refused("line", "234", "decimal"):
            column(*texts, separator=separator)
    with refused("line 4", "2,5"):
        column("0.5", "1.5", "2,5")
    same(column("1,234", decimal="."), [1234])
    same(column("1,234", decimal=","), [1.234])
    same(column("1,234", "0,5", "\u22121 000,5"), [1.234, 0.5, -1000.5])
    same(column("1,234", "2,000.5", separator=","), [1234, 2000.5])
    same(column("1.234", separator=","), [1.234])


@pytest.mark.parametrize(
    "row, words",
    [
        ("2000-01-14 00:00,007,49.25,16.5,1", "5 cells"),
        ("2000-01-14 00:00,007,49.25,16.5,1,5,1000", "7 cells"),
        ("2000-01-14 00:00,,49.25,16.5,1,1000", "no station"),
        ("2000-01-14 00:00,007,49.75,16.5,1,1000", "station: false"),
        ("2000-01-14 00:00,new,149.25,16.5,1,1000", "degrees"),
        ("2000-01-14 00:00,new,north,16.5,1,1000", "north"),
        ('2000-01-14 00:00,007,49.25,16.5,1,"1000', "quote"),
        ("2000-01-13 00:00,Zürich,47.5,8.5,9,1013.25", "duplicates"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_and_line(row, words):
    with refused("a.csv", "line 3", words):
        values(saved("\n".join([*LINES[:2], row, *LINES[2:]])))


def test_columns_that_are_absent_or_hold_text():
    with refused("a.csv", "dat", "Did you mean 'date'"):
        values(saved(CLEAN), table={"time": "dat"})
    with refused("when", "table: {time"):
        values(saved("when,where,t\n2000-01-01,A,1\n"))
    with refused("no rows"):
        values(saved(LINES[0] + "\n"))
    with warned("left out town: it holds text"):
        same(values(saved("time,id,town,remarks,t\n2000-01-01,1,Brno,,5\n")), [[[5]]])
    with refused("b.csv", "'t'", "line 2"):
        values(
            [saved("time,id,t,p\n2000-01-01,1,5,1\n"), saved("time,id,t,p\n2000-01-02,1,oops,1\n", "b.csv")]
        )


def test_units_directions_and_markers():
    text = "time,station,t,wind_dir,rain\nUTC,,[degC],degrees,mm\n"
    text += "2000-01-01,A,10,350,-999\n2000-01-01T12,A,20,20,1\n"
    found = quantities(saved(text))
    assert [quantity.units for quantity in found.values()] == ["degC", "degrees", "mm"]
    transforms = [{"convert": {"t": "K"}}, {"resample": {"step": "1d", "method": "mean"}}]
    close(values("a.csv", transforms=transforms, variables=["t", "wind_dir"]), [[[288.15], [5]]])
    same(values("a.csv", variables=["rain"], fill_values={"rain": -999}).ravel(), [NAN, 1])


def test_without_names_a_place_is_a_station():
    saved("time,Latitude,Longitude,t\n2000-01-01,50,350,1\n2000-01-01,40.5,8,2\n")
    saved("time,lat,lon,T\n2000-01-02,50.00001,-10,3\n", "b.csv")
    found = physical(built("*.csv"))
    assert found.station.values.tolist() == ["40.5,8", "50,-10"]
    same(found.t.values, [[2, 1], [NAN, 3]])


def test_parquet_with_types_of_its_own():
    rows = pd.read_csv(saved(CLEAN), dtype={"id": "category", "t2m": "f4"}, parse_dates=["date"])
    rows["date"] = rows["date"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    rows["id"] = rows["id"].cat.add_categories("unused")
    rows.iloc[[2, 0, 3, 1]].to_parquet("a.parquet")
    same(values("a.parquet"), EXPECTED)
    assert gridshard.open_source("a.parquet").time[0] == np.datetime64("2000-01-13")
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes()[:-20])
    with refused("a.parquet", "truncated"):
        values("a.parquet")


@pytest.mark.parametrize("second", ["a.csv", "b.csv"])
def test_two_different_values_need_duplicates(second):
    header = "time,station,t\n"
    earlier, later = "2000-01-01,A,1\n2000-01-02,A,2\n", "2000-01-01,A,\n2000-01-02,A,5\n2000-01-02,B,6\n"
    saved(header + earlier)
    saved(header + earlier * (second == "a.csv") + later, second)
    with refused("a.csv", second, "'A'", "2000-01-02", "duplicates"):
        built("*.csv")
    for keep, value in ("first", 2), ("last", 5):
        same(physical(built("*.csv", duplicates=keep)).t.values, [[1, NAN], [value, 6]])


def test_a_name_in_another_letter_case_is_the_same_station():
    saved("time,station,t\n2000-01-01,KÖLN,1\n2000-01-02,Köln,2\n2000-01-03,Köln,3\n")
    saved("time,station,t\n2000-01-04,ko\u0308ln,4\n", "b.csv")
    data = built("*.csv")
    same(physical(data).t.sel(station=["Köln"]).values, [[1], [2], [3], [4]])
    data.save_preprocessor("model.gridshard")
    assert gridshard.load_preprocessor("model.gridshard").inputs("b.csv")["x"].ravel().tolist() == [4]


def test_a_station_that_lies_elsewhere_in_another_file():
    with refused("'007'", "a.csv", "b.csv", "49.75"):
        values([saved(CLEAN), saved(CLEAN.replace("49.25", "49.75").replace("-13", "-14"), "b.csv")])


def test_the_union_of_named_stations_in_netcdf():
    for path, names, latitudes, day in (
        ("a.nc", ["C", "A"], [3.0, 1], 1),
        ("b.nc", ["B", "C"], [2.0, 3], 2),
        ("c.nc", ["D"], [4.0], 2),
    ):
        coords = {"station": names, "lat": ("station", latitudes), "lon": ("station", latitudes)}
        coords["time"] = [np.datetime64(f"2000-01-0{day}")]
        xarray.Dataset({"t": (("time", "station"), [np.multiply(latitudes, day)])}, coords).to_netcdf(path)
    data = built("*.nc")
    assert data.coords("x")["station"].tolist() == list("ABCD")
    same(physical(data).t.values, [[1, NAN, 3, NAN], [NAN, 4, 6, 8]])


def network(days=40, stations=5):
    """A long table, and its values as (time, variable, station). A tenth of the rows is absent."""
    random = np.random.default_rng(0)
    expected = random.normal(size=(days, 2, stations)).round(2)
    day, station = np.nonzero(is_held := random.random((days, stations)) > 0.1)
    rows = {"time": np.datetime64("2000-01-01") + day, "station": [f"S{n}" for n in station]}
    rows |= {
        "lat": 10.0 * station,
        "lon": 20.0 * station,
        "t": expected[day, 0, station],
        "q": expected[day, 1, station],
    }
    return pd.DataFrame(rows), np.where(is_held[:, None], expected, NAN)


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
@pytest.mark.parametrize("files_by", ["station", "time", "nothing"])
def test_in_blocks_with_a_crop_and_a_report(format, files_by):
    rows, expected = network()
    for n, (_, own) in enumerate(rows.assign(nothing=0).groupby(files_by)):
        own.drop(columns="nothing").to_csv(f"{n}.csv", index=False)
    dataset = windows(format=format, normalize={"method": "zscore"})
    build(config(dataset, "*.csv", missing="fill", crop={"latitude": [5, 35]}) | {"block_size": "200B"})
    found = physical(gridshard.open("results/datasets/d"))
    assert found.station.values.tolist() == ["S1", "S2", "S3"]
    close(np.stack([found.t, found.q], 1), expected[:, :, 1:4])


def test_a_table_is_parsed_by_its_scan_and_one_job():
    network()[0].to_csv("a.csv", index=False)
    run = gridshard.pipeline.cache.Cache.run

    def in_a_new_process(*arguments):
        table_format._parsed.cache_clear()
        return run(*arguments)

    with (
        mock.patch.object(table_format, "read_csv", side_effect=table_format.read_csv) as parse,
        mock.patch("gridshard.pipeline.cache.Cache.run", in_a_new_process),
    ):
        build(
            config(windows(normalize={"method": "zscore"}), "a.csv", missing="fill") | {"block_size": "200B"}
        )
    assert parse.call_count == 2


def test_a_grid_at_the_stations():
    rows, _ = network(4)
    rows.to_csv("a.csv", index=False)
    lat, lon = np.arange(-10.0, 60, 7), np.arange(-10.0, 100, 9)
    write(
        "a.nc",
        {"z": np.broadcast_to(lat[:, None] + 2 * lon, (4, 10, 13))},
        np.arange(4) * 24.0,
        lat=lat,
        lon=lon,
    )
    settings = config(windows({"x": {"source": "s"}, "y": {"source": "observed"}}))
    settings["sources"]["s"]["transforms"] = [{"regrid": {"to": "observed", "method": "bilinear"}}]
    settings["sources"]["observed"] = {"files": "a.csv", "missing": "fill"}
    build(settings)
    data = gridshard.open("results/datasets/d")
    found = data.to_xarray("x", (batch := whole(data))["x"], batch)
    close(found.z.sel(station=["S1", "S4"])[0, 0], [50, 200])


@pytest.mark.parametrize("to", ["out.nc", "out.zarr"])
def test_new_files_may_lack_stations_or_have_others(to):
    rows, _ = network()
    rows.rename(columns={"time": "day"}).to_csv("a.csv", index=False)
    fields = {"x": {"offsets": [0]}, "y": {"offsets": [1]}}
    built("a.csv", windows(fields), table={"time": "day"}).save_preprocessor("model.gridshard")
    preprocessor = gridshard.load_preprocessor("model.gridshard")
    saved(
        "DAY;STATION;LAT;LON;Q;T\n2001-01-01;S3;30;60;0,5;1,5\n2001-01-01;R9;0;5;1;1\n2001-01-01;S1;10;20;0;2\n",
        "new.csv",
    )
    inputs = preprocessor.inputs("new.csv", fields=["x"])
    same(inputs["x"][0, 0, :, 0], [[0, 2, 0, 1.5, 0], [0, 0, 0, 0.5, 0]])
    assert inputs["x_mask"][0, 0, 0, 0].tolist() == [0, 1, 0, 1, 0]
    forecast = preprocessor.forecast(lambda inputs: inputs["x"], "new.csv", steps=2, to=to)
    assert forecast.t.sel(station="S3").values.tolist() == [[1.5, 1.5]]
    assert built(to).coords("x")["station"].tolist() == [f"S{n}" for n in range(5)]  # it reads back
    with refused("'S3'", "in training"):
        preprocessor.inputs(saved("day,station,lat,lon,t,q\n2001-01-01,S3,31,60,0,0\n", "new.csv"))


@pytest.mark.parametrize("header", [LINES[0], "zeit,ort,lat,lon,t2m,p"])
def test_inspect_and_init(header):
    saved(CLEAN.replace(LINES[0], header))
    shown = command("inspect", "a.csv")
    assert shown.returncode == 0, shown.stderr
    assert all(word in shown.stdout for word in ("CSV", "2 points", "every 6h", "-2.125 to 3"))
    assert command("init", "a.csv", "-o", "my.yaml").returncode == 0
    build(yaml.safe_load(Path("my.yaml").read_text()))
    assert gridshard.open("results/datasets/samples").coords("x")["station"].tolist() == ["007", "Zürich"]


def test_a_table_without_pyarrow_names_the_extra():
    path = saved("time,station,t\n2020-01-01,a,1\n")
    program = "import sys; sys.modules['pyarrow'] = None; from gridshard.cli import main; main(sys.argv[1:])"
    done = subprocess.run([sys.executable, "-c", program, "inspect", path], capture_output=True, text=True)
    assert "`tables` extra" in done.stderr and "pip install pyarrow" in done.stderr
    assert "Traceback" not in done.stderr
