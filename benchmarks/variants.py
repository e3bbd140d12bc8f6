"""gridshard beside copies of itself: release 1.0, and each trick for speed turned off."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from archives import write_blosc, write_netcdf
from building import BARE, PAIRS, SHAPE
from reading import DATASET, check_alike, epochs
from timing import Row, Setting, gridshard

import gridshard as library

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "537a218"


def changed_copy(folder: Path, module: str, old: str, new: str) -> Path:
    """A copy of the project with one change to one module."""
    copy = folder / "variant"
    for name in "src", "workflow", "profiles", "envs":
        shutil.copytree(ROOT / name, copy / name)
    shutil.copy(ROOT / "Snakefile", copy)
    path = copy / "src/gridshard" / module
    assert path.read_text().count(old) == 1, f"{module} has changed"
    path.write_text(path.read_text().replace(old, new))
    return copy


def builds_of_both(setting: Setting, config: dict, other: Path, input_file: Path) -> list:
    """Both must give the same values. Each builds into a folder of its own."""
    folder = setting.folder
    costs = setting.alternate(
        partial(gridshard, config, folder),
        partial(gridshard, config | {"output": "other"}, folder, project=other),
        inputs=[input_file],
    )
    ours, theirs = (library.open(folder / name / "datasets/d") for name in ("results", "other"))
    assert len(ours) == len(theirs)
    for n in range(0, len(ours), 97):
        for name, values in theirs[n].items():
            np.testing.assert_allclose(ours[n][name], values, rtol=2e-6, atol=1e-6)
    return costs


def release(setting: Setting) -> Iterator[Row]:
    folder, released = setting.folder, setting.folder / "release"
    subprocess.run(["git", "clone", "--quiet", ROOT, released], check=True)
    subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=released, check=True)
    # Its build hook compiles the kernels in place.
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--hooks-only", "-t", "wheel"], cwd=released, check=True
    )
    assert list(released.glob("src/gridshard/native/*.so"))
    write_blosc(path := folder / "input.hdf5", SHAPE)
    costs = builds_of_both(setting, {"sources": {"s": BARE}, "datasets": {"d": PAIRS}}, released, path)
    yield Row("the reference workload", "release 1.0", *costs)


def allocator(setting: Setting) -> Iterator[Row]:
    write_blosc(path := setting.folder / "input.hdf5", SHAPE)
    default = changed_copy(setting.folder, "pipeline/scripts.py", "    keep_freed_memory()\n", "")
    costs = builds_of_both(setting, {"sources": {"s": BARE}, "datasets": {"d": PAIRS}}, default, path)
    yield Row("the reference workload", "with malloc's default settings", *costs)


def warm_process(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", (2, 200, 128, 256), deflate=False)
    cold = changed_copy(setting.folder, "commands/run.py", "os.environ[WARM_SOCKET] = socket", "pass")
    dataset = {"kind": "pairs", "patch": [32, 32], "per_step": 8, "max_lag": 2}
    config = {"sources": {"s": {"files": path.name}}, "datasets": {"d": dataset}, "block_size": "6MB"}
    yield Row(
        "a build of small jobs", "without the warm process", *builds_of_both(setting, config, cold, path)
    )


def paused_collector(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 8, 32, 64), deflate=False)
    collecting = changed_copy(folder, "commands/run.py", "    gc.disable()\n", "    yield\n    return\n")
    config = {"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": {"kind": "superres"}}}
    gridshard(config, folder)
    rerun = partial(gridshard, config, folder, clean=False)
    costs = setting.alternate(rerun, partial(rerun, project=collecting))
    yield Row("a rerun with nothing to do", "with the garbage collector on during imports", *costs)


def hidden_clouds(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 8, 32, 64), deflate=False)
    importing = changed_copy(folder, "commands/run.py", "    _import_smart_open()\n", "    pass\n")
    config = {"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": {"kind": "superres"}}}
    gridshard(config, folder)
    rerun = partial(gridshard, config, folder, clean=False)
    costs = setting.alternate(rerun, partial(rerun, project=importing))
    yield Row("a rerun with nothing to do", "with the clouds' clients imported", *costs)


def one_pass(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", SHAPE, deflate=True)
    twice = changed_copy(setting.folder, "pipeline/route.py", "SHARD = 200_000", "SHARD = 0")
    costs = builds_of_both(
        setting, {"sources": {"s": {"files": path.name}}, "datasets": {"d": PAIRS}}, twice, path
    )
    yield Row("the reference workload as NetCDF", "in two passes", *costs)


def direct_writes(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", (4, 180, 721, 1440), deflate=False)
    cached = changed_copy(setting.folder, "records/direct.py", "128_000_000", "2**62")
    dataset = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "shuffle": False}
    config = {
        "sources": {"s": {"files": path.name}},
        "datasets": {"d": dataset | {"normalize": {"method": "none"}}},
    }
    yield Row(
        "3 GB of NetCDF to memmap, without statistics",
        "without direct writes",
        *builds_of_both(setting, config, cached, path),
    )


def loader_turns(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 34, 256, 512), deflate=False)
    dataset = {"kind": "pairs", "patch": [24, 24], "per_step": 600, "max_lag": 2, "format": "memmap"}
    gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": dataset}}, folder)
    at_once = changed_copy(folder, "loading/prefetch.py", "threading.Lock() if", "None if")
    read = partial(epochs, "read_gridshard", folder, DATASET, "patch2", "batches", 3, 8)
    costs = setting.alternate(read, partial(read, project=at_once))
    check_alike(*costs)
    yield Row("batches of 9 KB samples from memmap, on 8 threads", "without its threads taking turns", *costs)
