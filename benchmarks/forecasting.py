"""A forecast that is written as it comes, with ten times the starts and ten times the steps."""

from collections.abc import Iterator
from functools import partial

from archives import write_netcdf
from timing import Row, Setting, gridshard, program

import gridshard as library

STATE = ["c0", "c1", "c2", "c3"]
FIELDS = {
    "x": {"channels": STATE, "offsets": ["-6h", "0h"]},
    "sun": {"channels": ["tisr"], "offsets": ["6h"]},
    "y": {"channels": STATE, "offsets": ["6h"]},
}


def longer_forecasts(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (4, 101, 360, 720), deflate=True)
    source = {"files": "input.nc", "transforms": [{"forcings": ["tisr"]}]}
    dataset = {"kind": "windows", "fields": FIELDS, "format": "memmap"}
    gridshard({"sources": {"s": source}, "datasets": {"d": dataset}}, folder)
    library.open(folder / "results/datasets/d").save_preprocessor(folder / "model.gridshard")
    for to in "forecast.nc", "forecast.zarr":
        sizes = (10, 6), (100, 6), (10, 60)
        few, *more = costs = setting.alternate(
            *(partial(program, "forecast", folder, *size, to) for size in sizes)
        )
        for (starts, _), cost in zip(sizes, costs, strict=True):
            assert cost.said["frames"] == starts + 1, "a step of the files was read twice"
        for what, cost in zip(["starts", "steps"], more, strict=True):
            yield Row(f"10 starts of 6 steps into {to}", f"10 times the {what}", few, cost)
