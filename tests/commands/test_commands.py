import os
import subprocess
import sys
from glob import glob
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from support import build, close, noise, samples, write, zscore

from gridshard.cli import main


def test_inspect(capsys):
    values = noise(6, 2, 4, 8)
    values[0, 0, 0, :4], values[1, 0, 0, 0] = np.nan, -9999
    level = {"level": ([500, 850], {"units": "hPa"})}
    write(
        "a.nc",
        {"z": values},
        [0, 6, 12, 48, 54, 60],
        extra=level,
        attrs={"z": {"units": "m\x1b[2J"}},
        chunksizes=(3, 1, 4, 8),
    )
    Path("b.nc").touch()
    assert main(["inspect", "*.nc"]) == 1
    out, error = capsys.readouterr()
    for words in [
        "4 x 8 cells, latitude 75 to -75, longitude 0 to 315; regular, wraps",
        "6 steps, 2000-01-01 00:00 to 2000-01-03 12:00, every 6h, standard calendar",
        "1: 2000-01-01 12:00 to 2000-01-03 00:00",
        "z [m?[2J]",
        "1.04% missing",
        "levels: 500, 850",
        "chunks of 3 x 1 x 4 x 8",
        "set `fill_values: {z: [-9999]}`",
    ]:
        assert words in out
    assert "b.nc: it is empty" in error


@pytest.mark.parametrize(
    ("days", "words"),
    [([0, 31, 60, 91, 182], "every month"), ([0, 366, 731], "every year"), ([0, 30, 60], "every 30d")],
)
def test_inspect_names_months_and_years(days, words, capsys):
    write("a.nc", {"a": noise(len(days), 4, 8)}, [24 * day for day in days])
    assert main(["inspect", "a.nc"]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["schema"], ["examples"]], ids=["much output", "little output"])
def test_a_reader_that_stops_early_causes_no_message(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "gridshard", *arguments],
        stdout=writing,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_inspect_shows_files_that_make_no_series(capsys):
    write("a.nc", {"a": noise(2, 4, 8)})
    write("b.nc", {"b": noise(3, 5, 8)})
    assert main(["inspect", "."]) == 1
    assert "b []: 5 x 8 cells" in capsys.readouterr().out


def many_files():
    for n in range(5):
        write(f"my data/é_{1998 + n}.nc", {"no": noise(4, 4, 8, seed=n)}, 6 * np.arange(4 * n, 4 * n + 4))
    return sorted(glob("my data/*"))


def overlapping_files_with_holes():
    values = np.where(noise(6, 4, 8) > 1, np.nan, noise(6, 4, 8))
    return [
        write(f"{n}.nc", {"a": values, "void": values * np.nan}, 6 * np.arange(5 * n, 5 * n + 6))
        for n in (0, 1)
    ]


def bare_array():
    with h5py.File("a.h5", "w") as file:
        file["fields"] = noise(2, 30, 4, 8)
    return ["a.h5"]


@pytest.mark.filterwarnings("ignore::gridshard.GridshardWarning")
@pytest.mark.parametrize(
    "files, words, count",
    [
        (many_files, ["files: my data/é_*.nc"], 15),
        (overlapping_files_with_holes, ["duplicates: first", "missing: {a: fill}", "variables: [a]"], 8),
        (bare_array, ["axes: [channel, time, y, x]"], 23),
        (lambda: [write("a.nc", {"land": noise(4, 8)})], [], 1),
    ],
)
def test_init_writes_a_config_that_runs(files, words, count):
    assert main(["init", *files()]) == 0
    assert all(word in Path("gridshard.yaml").read_text() for word in words)
    build(Path("gridshard.yaml"))
    assert len(samples(name="samples")) == count


def test_init_says_how_it_settled_overlapping_files(capsys):
    assert main(["init", *overlapping_files_with_holes()]) == 0
    assert "`init` writes `duplicates: first` for you" in capsys.readouterr().err


def test_init_does_not_overwrite(capsys):
    values = noise(3, 1, 4, 8)
    write("a.nc", {"a": values[:, 0]})
    Path("gridshard.yaml").write_text("mine")
    assert main(["init", "a.nc"]) == 1 and "--force" in capsys.readouterr().err
    assert Path("gridshard.yaml").read_text() == "mine"
    assert main(["init", "a.nc", "--force"]) == 0
    build(Path("gridshard.yaml"))
    close(min(samples(name="samples"), key=lambda each: each["index"])["y"], zscore(values, values)[1:2])


@pytest.mark.parametrize(
    "names, globs",
    [
        (["t_2000-01.nc", "t_2000-02.nc"], "data/t_*.nc"),
        (["2000/t2m_01.nc", "2000/t2m_02.nc"], "data/*/t2m_*.nc"),
        (["era5_t_1999.nc", "era5_t_2000.nc"], "data/era5_t_*.nc"),
    ],
)
def test_init_writes_a_glob_although_a_static_file_lies_beside_the_others(names, globs):
    for n, name in enumerate(names):
        write(f"data/{name}", {"t": noise(6, 4, 8)}, np.arange(6 * n, 6 * n + 6.0))
    write("data/static.nc", {"lsm": noise(1, 4, 8)})
    assert main(["init", "data/**/*.nc"]) == 0
    sources = yaml.safe_load(Path("gridshard.yaml").read_text())["sources"]
    assert (sources["input"]["files"], sources["static"]["files"]) == (globs, "data/static.nc")
