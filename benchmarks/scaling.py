"""gridshard against itself: more input, more cores, and nothing to do."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from archives import deflated_copy, write_netcdf
from timing import PROGRAMS, Cost, Row, Setting, gridshard, measure

import gridshard as library

PAIRS = {"kind": "pairs", "patch": [96, 96], "per_step": 8, "max_lag": 8}


def config(files: str, **keys) -> dict:
    return {"sources": {"s": {"files": files}}, "datasets": {"d": PAIRS}, **keys}


def samples(folder: Path) -> int:
    return len(library.open(folder / "results/datasets/d"))


def more_steps(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    for steps in 100, 1000:
        write_netcdf(folder / f"{steps}.nc", (2, steps, 360, 720), deflate=True)
    runs = (partial(gridshard, config(f"{steps}.nc"), folder) for steps in (100, 1000))
    yield Row(
        "100 steps of 2 x 360 x 720",
        "10 times the steps",
        *setting.alternate(*runs, inputs=list(folder.glob("*.nc"))),
    )
    assert samples(folder) == (1000 - 8) * 8


def more_files(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    for n in range(1000):
        write_netcdf(folder / f"{n:03d}.nc", (2, 1, 128, 256), deflate=False, first=n)
    runs = (partial(gridshard, config(pattern), folder) for pattern in ("0??.nc", "???.nc"))
    yield Row("100 files of one step", "10 times the files", *setting.alternate(*runs))
    assert samples(folder) == (1000 - 8) * 8


def more_cores(setting: Setting) -> Iterator[Row]:
    folder, cores = setting.folder, sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        return
    write_netcdf(path := folder / "input.nc", (2, 128, 1280, 2560), deflate=True)
    dataset = {"kind": "pairs", "patch": [160, 160], "per_step": 20, "max_lag": 31, "shards": 2}
    wanted = config(path.name, datasets={"d": dataset})
    runs = (
        partial(gridshard, wanted | {"output": f"on{n}"}, folder, cores=",".join(map(str, cores[:n])))
        for n in (2, 1)
    )
    yield Row(
        "pairs from deflated NetCDF, on two cores", "one core", *setting.alternate(*runs, inputs=[path])
    )
    two, one = (library.open(folder / f"on{n}/datasets/d").manifest["splits"] for n in (2, 1))
    assert two == one, "the shards' checksums differ"

    def floor(count: int) -> Cost:
        confined = ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]
        cost = measure([*confined, sys.executable, PROGRAMS / "floor.py", "input.hdf5", "on1"], folder)
        return replace(cost, seconds=cost.said["seconds"])

    deflated_copy(path, folder / "input.hdf5", (2, 128, 1280, 2560))
    costs = setting.alternate(partial(floor, 2), partial(floor, 1), inputs=[folder / "input.hdf5"])
    yield Row("its floor, on two cores", "one core", *costs)


def nothing_to_do(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 100, 128, 256), deflate=False)
    gridshard(config("input.nc"), folder)
    (folder / "Empty").write_text("rule all:\n    input: []\n")
    costs = setting.alternate(
        partial(gridshard, config("input.nc"), folder, clean=False),
        partial(
            measure, [sys.executable, "-m", "snakemake", "--snakefile", "Empty", "--cores", "all"], folder
        ),
    )
    yield Row("a rerun with nothing to do", "Snakemake on an empty workflow", *costs)
