"""What `offsets` saves, and what `mix` costs."""

import json
from collections.abc import Iterator
from functools import partial

from archives import write_netcdf
from reading import check_alike, epochs
from timing import Row, Setting, gridshard


def read(setting: Setting, names: str, count: int, batch: int, mixed: bool = False, **options):
    arguments = json.dumps({"names": list(names), "batch": batch, "mixed": mixed, "options": options})
    return partial(epochs, "read_wrapped", setting.folder, arguments, count)


def fewer_offsets(setting: Setting) -> Iterator[Row]:
    write_netcdf(setting.folder / "input.nc", (4, 140, 180, 360), deflate=False)
    fields = {"x": {}, "y": {"offsets": {"from": 1, "to": 12}}}
    datasets = {"a": {"kind": "windows", "fields": fields, "format": "memmap"}}
    gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": datasets}, setting.folder)
    costs = setting.alternate(read(setting, "a", 6, 8, offsets={"y": 4}), read(setting, "a", 6, 8))
    check_alike(*costs)
    yield Row("4 of a target's 12 offsets, beside one input frame", "all 12", *costs)


def mixture(setting: Setting) -> Iterator[Row]:
    write_netcdf(setting.folder / "input.nc", (4, 32, 512, 1024), deflate=False)
    for layout, count in ("memmap", 4), ("tfrecord", 2):
        dataset = {"kind": "windows", "fields": {"x": {}}, "patch": [64, 64], "per_step": 100}
        datasets = {name: dataset | {"format": layout, "seed": n} for n, name in enumerate("ab")}
        gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": datasets}, setting.folder)
        costs = setting.alternate(read(setting, "ab", count, 32, mixed=True), read(setting, "ab", count, 32))
        check_alike(*costs)
        yield Row(f"`mix` of two {layout} datasets of 4 x 64 x 64 patches", "one after the other", *costs)
