"""gridshard beside copies of itself, each with one trick for speed turned off."""

import shutil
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


def allocator(setting: Setting) -> Iterator[Row]:
    write_blosc(path := setting.folder / "input.hdf5", SHAPE)
    plain = changed_copy(setting.folder, "runner/scripts.py", "    keep_freed_memory()\n", "")
    costs = builds_of_both(setting, {"sources": {"s": BARE}, "datasets": {"d": PAIRS}}, plain, path)
    yield Row("the reference workload", "without malloc's settings", *costs)


def warm_process(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", (2, 200, 128, 256), deflate=False)
    cold = changed_copy(setting.folder, "runner/workflow.py", "os.environ[WARM_SOCKET] = warm_socket", "pass")
    dataset = {"kind": "pairs", "patch": [32, 32], "per_step": 8, "max_lag": 2}
    config = {"sources": {"s": {"files": path.name}}, "datasets": {"d": dataset}, "block_size": "6MB"}
    yield Row(
        "a build of small jobs", "without the warm process", *builds_of_both(setting, config, cold, path)
    )


def one_pass(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", SHAPE, deflate=True)
    twice = changed_copy(setting.folder, "pipeline/plan/spooling.py", "SHARD = 200_000", "SHARD = 0")
    costs = builds_of_both(
        setting, {"sources": {"s": {"files": path.name}}, "datasets": {"d": PAIRS}}, twice, path
    )
    yield Row("the reference workload as NetCDF", "in two passes", *costs)


def store_in_one_pass(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", SHAPE, deflate=True)
    twice = changed_copy(setting.folder, "pipeline/plan/store.py", "if count == len(block)", "if False")
    dataset = {"kind": "windows", "fields": {"x": {}}, "format": "memmap", "precision": 16}
    config = {"sources": {"s": {"files": path.name}}, "datasets": {"d": dataset}}
    yield Row(
        "deflated NetCDF to a 16-bit store", "in two passes", *builds_of_both(setting, config, twice, path)
    )


def loader_turns(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    dataset = {"kind": "pairs", "patch": [24, 24], "per_step": 600, "max_lag": 2, "format": "memmap"}
    at_once = changed_copy(folder, "loading/prefetch.py", "threading.Lock() if", "None if")
    read = partial(epochs, "read_gridshard", folder, DATASET, "patch2", "batches", 3, 8)
    for ny, nx in (256, 512), (640, 1280):
        write_netcdf(folder / "input.nc", (2, 34, ny, nx), deflate=False)
        gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": dataset}}, folder)
        costs = setting.alternate(read, partial(read, project=at_once))
        check_alike(*costs)
        work = f"9 KB samples from a store of {ny} x {nx}, on 8 threads"
        yield Row(work, "without its threads taking turns", *costs)


def shared_tensors(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_netcdf(folder / "input.nc", (2, 60, 256, 512), deflate=False)
    plain = changed_copy(folder, "loading/torch.py", "if not get_worker_info():", "if True:")
    read = partial(epochs, "read_with_workers", folder, DATASET)
    for side, per_step in (160, 30), (24, 300):
        dataset = PAIRS | {"patch": [side, side], "per_step": per_step, "max_lag": 2, "format": "memmap"}
        gridshard({"sources": {"s": {"files": "input.nc"}}, "datasets": {"d": dataset}}, folder)
        costs = setting.alternate(read, partial(read, project=plain))
        check_alike(*costs)
        yield Row(f"pairs of {side} x {side} from two DataLoader workers", "with torch's own sharing", *costs)
