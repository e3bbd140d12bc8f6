"""Reading 16 bits beside 32."""

from collections.abc import Iterator
from functools import partial

from archives import write_netcdf
from reading import epochs
from timing import Row, Setting, gridshard

DATASETS = {  # keys, and epochs
    "410 KB records, zlib": ({}, 2),
    "410 KB records, uncompressed": ({"compression": "none"}, 6),
    "410 KB pairs from memmap": ({"format": "memmap"}, 6),
}


def sixteen_bits(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 34, 640, 1280), deflate=False)
    for work, (keys, count) in DATASETS.items():
        dataset = {"kind": "pairs", "patch": [160, 160], "per_step": 30, "max_lag": 2} | keys
        datasets = {f"d{bits}": dataset | {"precision": bits} for bits in (16, 32)}
        gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": datasets}, folder)
        half, full = setting.alternate(
            *(
                partial(
                    epochs, "read_gridshard", folder, f"results/datasets/{name}", "patch2", "batches", count
                )
                for name in datasets
            )
        )
        assert abs(half.said["total"] / full.said["total"] - 1) < 1e-4
        yield Row(f"`batches` of {work}, at 16 bits", "32 bits", half, full)
