"""What people are shown: the page, `info`, and the line of progress."""

import base64
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import build, config, loaded, manifest, noise, pairs, samples, script, windows, write

import gridshard
from gridshard.cli import main
from gridshard.commands import progress
from gridshard.layouts.manifest import read_manifest
from gridshard.pipeline.summary import summary
from gridshard.report.figures import draw_figures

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
        each.get("href") for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}image")
    )
    return [tf.io.decode_png(base64.b64decode(each.partition(",")[2])).numpy() for each in links]


def test_the_page_is_offline_and_escapes_text():
    values = noise(12, 6, 12)
    values[3, 2, 2] = np.nan
    write(f"{HOSTILE}.nc", {"a<i>": values}, attrs={"a<i>": {"units": "<u>&"}})
    build(config(pairs(patch=[6, 12]), f"{HOSTILE}.nc", missing="skip"))
    page = Path("results/report.html").read_text()
    found = tags(page)
    assert not {"script", "i", "u", "link"} & {tag for tag, _ in found} and "&lt;script&gt;" in page
    assert all(each.get("href", "#").startswith(("#", "data:")) and "src" not in each for _, each in found)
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
    for each in samples():
        expected[each["row"] : each["row"] + 4, (each["col"] + np.arange(6)) % 12] += 1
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
    log = ["Finished jobid: 7 (Rule: sample)\n", "300 of 1200 steps (25%) done\n"]
    assert list(progress.follow_progress(log)) == log and capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "LOGGED_EVERY", 0)
    list(progress.follow_progress(log))
    assert re.fullmatch(r"sample:  25%.* 300 of 1,200 jobs in .* left\n", capsys.readouterr().err)


def test_the_probe_takes_every_layout_and_says_where_it_ran(monkeypatch):
    from gridshard.report import probe

    monkeypatch.setattr(probe, "_SECONDS", 0.0)
    write("a.nc", {"a": noise(12, 2, 6, 12)}, extra={"lev": ([1, 2], {})})
    settings = config(pairs())
    settings["datasets"] |= {
        "w": windows(format="memmap"),
        "c": {"kind": "columns", "inputs": ["a"], "targets": ["a"]},
    }
    build(settings)
    script("probe")(Path("results"), ["d", "w", "c"])
    said = "\n".join(summary(loaded(settings), probed=True))
    assert ("no GPU" in said) == (probe.device_name() is None)
    assert re.findall(r"(\w): [\d,]+ samples per second in batches of (\d+), \d+%", said) == [
        ("d", "30"),
        ("w", "12"),
        ("c", "864"),
    ]
