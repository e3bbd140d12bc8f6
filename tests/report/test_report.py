"""What people are shown: the page, `info`, and the line of progress."""

import base64
import io
import json
import re
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support import build, config, loaded, manifest, noise, pairs, samples, windows, write

import gridshard
from gridshard.audit.choice import channels_to_show
from gridshard.audit.maps import MISSING, Ground, Scale
from gridshard.audit.overview import Overview
from gridshard.cli import main
from gridshard.config.source import Source
from gridshard.grids.grid import Grid
from gridshard.layouts.manifest import read_manifest
from gridshard.report import probe
from gridshard.report.coastlines import coastlines
from gridshard.report.figures import draw_figures
from gridshard.report.plots import draw_maps
from gridshard.runner import progress
from gridshard.runner.scripts import run_script, script_command
from gridshard.runner.summary import summary
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.sources.series import Channel

FOLDER = Path("results/datasets/d")
HOSTILE = "<script>x('\"&')<b>"


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def pictures(svg):
    import tensorflow as tf

    links = (
        link.get("href") for link in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}image")
    )
    return [tf.io.decode_png(base64.b64decode(link.partition(",")[2])).numpy() for link in links]


def test_the_page_is_offline_and_escapes_text():
    values = noise(12, 6, 12)
    values[3, 2, 2] = np.nan
    write(f"{HOSTILE}.nc", {"a<i>": values}, attrs={"a<i>": {"units": "<u>&"}})
    build(config(pairs(patch=[6, 12]), f"{HOSTILE}.nc", missing="skip"))
    page = Path("results/report.html").read_text()
    found = tags(page)
    assert not {"script", "i", "u", "link"} & {tag for tag, _ in found} and "&lt;script&gt;" in page
    assert all(
        attributes.get(key, "#").startswith(("#", "data:"))
        for _, attributes in found
        for key in ("href", "src")
    )
    assert f'<td class="n">{manifest()["splits"]["train"]["dropped"]["missing"]}</td>' in page
    Path("results/report.html").unlink()
    assert build(config(pairs(patch=[6, 12]), f"{HOSTILE}.nc", missing="skip")) == []
    assert Path("results/report.html").read_text() == page


def test_north_is_up_and_missing_is_grey():
    values = np.float32(np.arange(6)[:, None] + np.zeros((4, 6, 12)))
    values[:, 5, 0] = np.nan
    write("a.nc", {"a": values}, lat=np.linspace(-75, 75, 6))
    build(config(windows(), missing="fill"))
    picture = pictures(draw_figures(FOLDER, read_manifest(FOLDER))["samples"])[0].astype(int)
    assert picture[0, 0].tolist() == [190] * 3 and (np.diff(picture[:, 1].sum(1)) < 0).all()


@pytest.mark.parametrize("format", ["tfrecord", "memmap"])
def test_coverage_and_runs_are_those_of_the_samples(format):
    write("a.nc", {"a": noise(20, 100, 12)}, np.delete(np.arange(23), [7, 8, 15]) * 6.0)
    build(
        config(pairs(per_step=9, format=format, keep={"above": 0, "fraction": 0.5})) | {"block_size": "30KB"}
    )
    expected = np.zeros((100, 12), int)
    for sample in samples():
        expected[sample["row"] : sample["row"] + 4, (sample["col"] + np.arange(6)) % 12] += 1
    split = manifest()["splits"]["train"]
    assert np.load(FOLDER / split["coverage"]["file"]).tolist() == expected[::2].tolist()
    runs = (np.load(FOLDER / split["run_times"]["file"]) - 946684800) // 21600
    assert runs.tolist() == [[0, 6], [9, 14], [16, 22]]
    assert "3 runs" in draw_figures(FOLDER, read_manifest(FOLDER))["timeline"]


def test_info_and_its_reader_without_gridshard(capsys):
    write("a.nc", {"a": noise(12, 6, 12)})
    build(config(pairs(shards=1), missing="fill") | {"output": "odd [1] 'name'"})
    shutil.copytree("odd [1] 'name'", "results")
    capsys.readouterr()
    assert main(["info"]) == 0
    said = capsys.readouterr().out
    assert "train: 30 samples" in said and "(y, x, channel) = (4, 6, 1), normalized by log1p" in said
    assert main(["info", "odd [1] 'name'", "--tensorflow"]) == 0
    exec(code := capsys.readouterr().out, names := {})
    assert "gridshard" not in code
    np.testing.assert_equal(
        next(names["batches"].as_numpy_iterator()), next(gridshard.open(FOLDER).batches(32, shuffle=False))
    )
    assert main(["info", "nowhere"]) == 1 and "nothing that gridshard built" in capsys.readouterr().err


def test_progress_in_a_file_is_a_line_now_and_then(monkeypatch, capsys):
    with progress.progress_bar() as show:
        show("sample", 200, 1200)
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(progress, "LOGGED_EVERY", 0)
        show("sample", 300, 1200)
    assert re.fullmatch(r"sample:  25%.* 300 of 1,200 jobs in .* left\n", capsys.readouterr().err)


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_the_probe_takes_every_layout_and_says_where_it_ran(monkeypatch, framework):
    monkeypatch.setattr(probe, "find_spec", lambda name: name == framework)
    monkeypatch.setattr(probe, "_SECONDS", 0.0)
    write("a.nc", {"a": noise(12, 2, 6, 12)}, extra={"lev": ([1, 2], {})})
    settings = config(pairs())
    settings["datasets"] |= {
        "w": windows(format="memmap"),
        "c": {"kind": "columns", "inputs": ["a"], "targets": ["a"]},
    }
    build(settings)
    monkeypatch.setattr(sys, "argv", [])
    assert run_script([script_command("probe")[-1], "results"]) == 0
    said = "\n".join(summary(loaded(settings), probed=True))
    assert ("no GPU" in said) == (probe.installed_framework().device_name() is None)
    assert re.findall(r"(\w): [\d,]+ samples per second in batches of (\d+), \d+%", said) == [
        ("d", "30"),
        ("w", "12"),
        ("c", "864"),
    ]


def drawn(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.uri.partition(",")[2]))).convert("RGB"))


@pytest.mark.parametrize("north_first", [True, False])
@pytest.mark.parametrize("first_longitude", [0, -180])
def test_a_map_has_each_cell_where_it_lies(north_first, first_longitude):
    lat, lon = (
        np.arange(-85.0, 90, 10)[:: -1 if north_first else 1],
        first_longitude + np.arange(5.0, 360, 10),
    )
    values = np.zeros((1, 18, 36), "f4") + np.linspace(1, 2, 18)[:, None]
    values[0][np.ix_((lat < -20) & (lat > -50), (lon % 360 > 220) & (lon % 360 < 260))] = np.nan
    write("a.nc", {"a": values}, lat=lat, lon=lon)
    source = Source(files=["a.nc"])
    own = Ground(merge_headers(scan_source(source), source).grid).map(values[0], "a", "K", Scale.of(values))
    west, east, south, north = own.extent
    rows, cols = np.nonzero(own.shades == MISSING)
    assert north - (rows.mean() + 0.5) / own.shades.shape[0] * (north - south) == pytest.approx(-35, abs=2)
    assert (west + (cols.mean() + 0.5) / own.shades.shape[1] * (east - west)) % 360 == pytest.approx(
        240, abs=2
    )
    assert (drawn(draw_maps([own])) == 175).all(-1).sum() > 500


@pytest.mark.parametrize("width", [0.004, 0.9, 40])
@pytest.mark.parametrize("count, level, spread", [(2, 101325, 0.01), (3, -1.2345e-5, 1e-9)])
def test_no_label_of_a_map_is_cut_off(width, count, level, spread):
    latitude, longitude = (
        np.linspace(0, width / 2, 6)[:, None] + 52.7,
        np.linspace(0, width, 12)[None] - 179.9,
    )
    values = level + spread * noise(6, 12).astype("f8")
    title, units = "a_very_long_name_" * 9, "kg m**-2 s**-1 " * 9
    geo_map = Ground(Grid((6, 12), latitude, longitude)).map(values, title, units, Scale.of([values]))
    picture = drawn(draw_maps([geo_map] * count, share_scale=count == 3))
    assert (picture[:, [0, -1]] == 255).all() and (picture[[0, -1]] == 255).all()


@pytest.mark.parametrize("pole", [1, -1])
def test_a_polar_grid_is_seen_from_above_its_pole(pole):
    rows, cols = np.mgrid[-30:30:60j, -30:30:60j]
    latitude, longitude = pole * (90 - np.hypot(rows, cols)), np.degrees(np.arctan2(rows, cols))
    values = np.where((abs(longitude - 90) < 10) & (abs(abs(latitude) - 70) < 3), np.nan, 1)
    geo_map = Ground(Grid((60, 60), latitude, longitude)).map(values, "ice", "", Scale.of([values]))
    # 70 degrees at 90 E is to the right of either pole, two thirds of the way to the edge.
    place = np.argwhere(geo_map.shades == MISSING).mean(0) / geo_map.shades.shape
    assert geo_map.pole == pole and place == pytest.approx([0.5, 0.5 + 20 / 60], abs=0.02)
    assert (drawn(draw_maps([geo_map])) == 175).all(-1).sum() > 300


def test_upper_air_is_shown_beside_the_surface():
    channels = [Channel(f"s{n}", f"s{n}") for n in range(9)]
    channels += [Channel(f"z_{level}", "z", level=str(level)) for level in (500, 700, 850)]
    channels += [Channel(f"q_{level}", "q", level=str(level)) for level in range(1, 138)]
    assert [channels[n].name for n in channels_to_show(channels, 5)] == ["s0", "z_500", "s1", "q_69", "s2"]


def test_the_page_says_what_was_not_audited_and_which_offset_it_shows():
    values = noise(40, 6, 12)
    values[30:] += 100
    write("a.nc", {"a": values})
    fields = {"x": {"offsets": ["-12h", "0h"]}, "y": {"offsets": [1, 2], "reduce": "sum"}}
    fields["d"] = {"offsets": [1], "difference": "6h"}
    splits = {"train": 0.75, "eval": 0.25}
    build(config(windows(fields), splits=splits))
    page = Path("results/report.html").read_text()
    assert "<b>Not audited:</b> s." in page and "<code>statistics: {}</code>" in page
    assert "x: a</tspan>, offset -12h (1 of 2)" in page and "y: a</tspan>, sum up to offset +12h" in page
    assert "d: a</tspan>, offset +6h, change over 6h" in page

    build(config(windows(fields), splits=splits, statistics={}))
    page = Path("results/report.html").read_text()
    assert "Not audited:" not in page and "30 of 40 steps audited" in page and "audit: all" in page
    overview = Overview.model_validate(*json.loads(Path("results/sources/s/overview.json").read_text()))
    assert ((overview.spot_times - 946684800) / 21600).tolist() == list(range(30, 40))
    expected = [statistic(values[30:], (1, 2)) for statistic in (np.mean, np.min, np.max)]
    np.testing.assert_allclose(overview.curves[0].spot_values, expected, 1e-6)

    build(config(windows(fields), splits=splits, statistics={"audit": "all"}))
    assert "not audited" not in Path("results/report.html").read_text().lower()


def test_only_a_signed_field_has_colours_that_diverge_from_zero():
    signed, positive = Scale.of([noise(30, 30) + 0.3]), Scale.of([noise(30, 30) + 280])
    assert signed.signed and signed.low == -signed.high and not positive.signed and positive.low > 200


@pytest.mark.parametrize(
    "extent", [(-180, 180, -90, 90), (0, 360, -90, 90), (-30, 10, 30, 70), (340, 352, 34, 42)]
)
def test_coastlines_pass_a_known_cape_and_not_the_open_sea(extent):
    lon, lat = coastlines(extent)

    def distance(east, north):
        return np.nanmin(np.hypot((lon - east + 180) % 360 - 180, lat - north))

    assert distance(-8.99, 37.02) < 0.5 and distance(-14, 40) > 3  # Cape St Vincent, and the Atlantic


def test_two_hundred_channels_fit_a_page():
    values = {f"v{n}": np.arcsinh(noise(400, 50, 4, 8, seed=n)) for n in range(4)}
    values["v3"][77, 49] = 0
    write("a.nc", values, extra={"lev": (np.arange(50), {})})
    assert main(["audit", "a.nc"]) == 3
    page = Path("audit.html").read_text()
    assert len(page) < 10e6 and page.count("Its mean and range over time") == 200
    assert page.index("blank at 2000-01-20T06") < page.index("<img") and page.count("<details open>") == 1
