"""Two variables of a look-alike of ARCO-ERA5, at its real size, in a bucket on this machine."""

import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import Setting, gridshard, measure, program

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from arco import Arco, hours
from servers import GoogleStorage, serving

STEPS = range(hours("2020-01-01"), hours("2020-01-02"))
CHUNK = re.compile(r"(2m_temperature|geopotential)/\d")
UNITS = {"KB": 1e3, "MB": 1e6, "GB": 1e9}


def settings(url: str) -> dict:
    source = {
        "files": "gs://weather/era5.zarr-v3",
        "storage_options": {"anon": True, "endpoint_url": url},
        "variables": ["2m_temperature", "geopotential"],
        "levels": [500],
    }
    return {
        "sources": {"s": source},
        "splits": {"train": {"from": "2020-01-01", "to": "2020-01-01"}},
        "datasets": {
            "d": {"kind": "windows", "fields": {"x": {}, "y": {"offsets": [1]}}, "format": "memmap"}
        },
    }


def arco_requests(setting: Setting) -> Iterator[str]:
    counts = {}
    for variables in 2, 270:
        shutil.rmtree(setting.folder / "bucket", ignore_errors=True)
        Arco(setting.folder / "bucket/era5.zarr-v3", variables=variables).write(STEPS)
        with serving(setting.folder / "bucket", GoogleStorage) as server:
            asked: list[str] = []
            server.page, server.fault = 1000, lambda request, asked=asked: asked.append(request.path)
            gridshard(settings(server.url), setting.folder)
        counts[variables] = len(asked) - sum(bool(CHUNK.search(name)) for name, _ in server.sent)
    work = "requests for metadata and coordinates, with 270 variables in the store"
    yield f"| {work} | {counts[270]} | with 2 | {counts[2]} | {counts[270] / counts[2]:.3g}x |"


def arco_dry_run(setting: Setting) -> Iterator[str]:
    store = Arco(setting.folder / "bucket/era5.zarr-v3", (721, 1440))
    store.write(STEPS)
    with serving(setting.folder / "bucket", GoogleStorage) as server:
        server.page = 1000
        said = gridshard(settings(server.url), setting.folder, "--dry-run").output
        total = re.search(r"^total +\d+ +([\d.]+) (\w+) +[\d.]+ \w+ +([\d.]+) (\w+)", said, re.MULTILINE)
        planned_bytes, planned_memory = (float(total[n]) * UNITS[total[n + 1]] for n in (1, 3))
        server.sent.clear()
        gridshard(settings(server.url), setting.folder)
        chunks = [(name, size) for name, size in server.sent if CHUNK.search(name)]
        shutil.rmtree(setting.folder / "results")
        memory = program("jobs_together_memory", setting.folder, "config.yaml").said * 1e6
    idle = [sys.executable, "-c", "import snakemake.cli, snakemake.workflow, gridshard.runner.target_inputs"]
    snakemake = measure(idle, setting.folder).megabytes
    decoded = sum(4 * 721 * 1440 * (37 if "geopotential" in name else 1) for name, _ in chunks)
    for work, planned, taken in (
        ("bytes of decoded chunks", planned_bytes, decoded),
        ("bytes as they were sent, with Blosc", planned_bytes, sum(size for _, size in chunks)),
        ("memory of the largest job, with all its processes", planned_memory, memory),
        (
            "the same, with two Snakemake processes, as start it under Slurm",
            planned_memory,
            memory + 2e6 * snakemake,
        ),
    ):
        sizes = f"{taken / 1e9:.3g} GB | the dry run | {planned / 1e9:.3g} GB"
        yield f"| {work} | {sizes} | {planned / taken:.3g}x |"
