"""What the audit and the report cost."""

import json
import sys
from collections.abc import Iterator
from functools import partial

import yaml
from archives import write_netcdf, write_tiny_grid
from reading import epochs
from timing import Row, Setting, gridshard, measure
from variants import ROOT

SHAPES = {
    "4 x 120 steps of 721 x 1440": (4, 120, 721, 1440),
    "4 x 3,000 steps of 64 x 128": (4, 3000, 64, 128),
}


def audit(setting: Setting) -> Iterator[Row]:
    """The statistics pass on one core, from deflated NetCDF, without Python's start."""
    for name, shape in SHAPES.items():
        write_netcdf(path := setting.folder / "input.nc", shape, deflate=True)
        run = partial(epochs, "statistics_pass", setting.folder, json.dumps({"files": path.name}))
        runs = partial(run, "audit"), partial(run, "plain")
        yield Row(
            f"statistics and audit of {name}", "statistics alone", *setting.alternate(*runs, inputs=[path])
        )


def report(setting: Setting) -> Iterator[Row]:
    folder, demo = setting.folder, yaml.safe_load((ROOT / "config.yaml").read_text())
    costs = setting.alternate(
        partial(gridshard, demo, folder), partial(gridshard, demo, folder, "--omit-from", "report")
    )
    yield Row("the demo", "without its report", *costs)


def million_steps(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    for steps in 100_000, 1_000_000:
        write_tiny_grid(folder / f"{steps}.nc", steps)
    runs = (
        partial(measure, [sys.executable, "-m", "gridshard", "audit", f"{n}.nc"], folder)
        for n in (100_000, 1_000_000)
    )
    yield Row(
        "`gridshard audit` of 4 x 100,000 steps of 3 x 4", "10 times the steps", *setting.alternate(*runs)
    )
