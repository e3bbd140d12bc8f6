"""gridshard against itself: more input, more cores, more jobs, and nothing to do."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml
from archives import deflated_copy, write_netcdf
from building import BARE, SHAPE
from building import PAIRS as REFERENCE
from timing import Cost, Row, Setting, gridshard, measure, program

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
    folder, cores = setting.folder, [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
    if len(cores) < 2:
        return
    write_netcdf(netcdf := folder / "input.nc", SHAPE, deflate=True)
    places = [folder / name for name in ("two", "one", "other")]
    for place in places:
        place.mkdir()

    def on_two_and_one(wanted: dict) -> list[Callable[[], Cost]]:
        return [partial(gridshard, wanted, places[n], cores=",".join(cores[n:])) for n in (0, 1)]

    def check_alike() -> None:
        two, one = (library.open(place / "results/datasets/d").manifest["splits"] for place in places[:2])
        assert two == one, "the shards' checksums differ"

    def side_by_side() -> Cost:
        """Half the time of two builds that share nothing but the machine: all that its cores can give."""
        with ThreadPoolExecutor(2) as pool:
            costs = list(pool.map(lambda n: gridshard(reference, places[n + 1], cores=cores[n]), (0, 1)))
        return Cost(max(cost.seconds for cost in costs) / 2, max(cost.megabytes for cost in costs))

    reference = config(str(netcdf), datasets={"d": REFERENCE})
    two, one, apart = setting.alternate(*on_two_and_one(reference), side_by_side, inputs=[netcdf])
    check_alike()
    yield Row("the reference workload as NetCDF, on two cores", "one core", two, one)
    yield Row("two such builds at once, a core each; the time a build", "one core", apart, one)

    # Links to one file, so that all of it stays in the page cache.
    deflated_copy(netcdf, first := folder / "0.h5", SHAPE)
    netcdf.unlink()
    for n in 1, 2, 3:
        os.link(first, folder / f"{n}.h5")
    source = BARE | {"files": str(folder / "?.h5"), "contiguous": True}
    longer = {"sources": {"s": source}, "datasets": {"d": REFERENCE | {"per_step": 5}}}
    costs = setting.alternate(*on_two_and_one(longer), inputs=[first])
    check_alike()
    yield Row("four times its steps, with 5 pairs each, on two cores", "one core", *costs)


def more_jobs(setting: Setting) -> Iterator[Row]:
    """The CPU time of Snakemake and of the command around it, without that of the jobs."""
    folder = setting.folder

    def scheduled(steps: int) -> Cost:
        for name in "results", ".snakemake":
            shutil.rmtree(folder / name, ignore_errors=True)
        dataset = {"kind": "windows", "fields": {"x": {}}, "shards": 1}
        wanted = config(f"{steps}.nc", datasets={"d": dataset}, block_size=f"{4 * 16 * 32}B")  # one step
        (folder / "config.yaml").write_text(yaml.safe_dump(wanted))
        cost = program("scheduler_time", folder, "config.yaml")
        assert (
            samples(folder) == steps and len(list(folder.glob("results/work/logs/**/*.log"))) == 2 * steps + 8
        )
        return replace(cost, seconds=cost.said["seconds"])

    for steps in 125, 1285:
        write_netcdf(folder / f"{steps}.nc", (1, steps, 16, 32), deflate=False)
    costs = setting.alternate(partial(scheduled, 125), partial(scheduled, 1285))
    yield Row("the scheduler's CPU time for 258 jobs", "for 2,578 jobs", *costs)


def more_samples(setting: Setting) -> Iterator[Row]:
    """Each job runs by itself, and must stay within the memory that it would ask of Slurm."""
    folder = setting.folder
    write_netcdf(folder / "input.nc", (1, 20, 64, 128), deflate=False)

    def built(millions: int, keys: dict) -> Cost:
        shutil.rmtree(folder / "results", ignore_errors=True)
        dataset = {"kind": "windows", "fields": {"x": {}}, "patch": [2, 2], "per_step": millions * 50_000}
        (folder / "config.yaml").write_text(
            yaml.safe_dump(config("input.nc", datasets={"d": dataset | keys}))
        )
        cost = program("job_memory", folder, "config.yaml")
        print(f"{millions} million; per stage, the MB used and asked for: {cost.said}", file=sys.stderr)
        assert all(used < asked for used, asked in cost.said.values())
        return cost

    for name, keys in ("one shard", {"shards": 1, "compression": "none"}), ("memmap", {"format": "memmap"}):
        yield Row(f"a million samples, in {name}", "10 times the samples", built(1, keys), built(10, keys))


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
