"""gridshard beside copies of itself: release 1.0, and each trick for speed turned off."""

import json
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


def _reference_without(setting: Setting, trick: str, module: str, old: str, new: str) -> Row:
    write_blosc(path := setting.folder / "input.hdf5", SHAPE)
    plain = changed_copy(setting.folder, module, old, new)
    costs = builds_of_both(setting, {"sources": {"s": BARE}, "datasets": {"d": PAIRS}}, plain, path)
    return Row("the reference workload", f"without {trick}", *costs)


def allocator(setting: Setting) -> Iterator[Row]:
    yield _reference_without(
        setting, "malloc's settings", "pipeline/scripts.py", "    keep_freed_memory()\n", ""
    )


def huffman_coder(setting: Setting) -> Iterator[Row]:
    yield _reference_without(
        setting, "the Huffman coder", "records/deflate.py", "if native.kernels and", "if 0 and"
    )


def _statistics_pass_without(setting: Setting, trick: str, module: str, old: str, new: str) -> Row:
    """A small gain would be lost in the noise of a whole build."""
    write_blosc(path := setting.folder / "input.hdf5", SHAPE)
    plain = changed_copy(setting.folder, module, old, new)
    run = partial(epochs, "statistics_pass", setting.folder, json.dumps(BARE), "audit")
    costs = setting.alternate(run, partial(run, project=plain), inputs=[path])
    return Row("the reference workload's statistics pass", f"without {trick}", *costs)


def blosc_in_parts(setting: Setting) -> Iterator[Row]:
    yield _statistics_pass_without(setting, "decoding in parts", "sources/formats/blosc.py", "2**20", "2**40")


def hopeful_reading(setting: Setting) -> Iterator[Row]:
    yield _statistics_pass_without(
        setting, "hopeful reading", "stats/hopeful.py", "SLABS = 4", "SLABS = 2**40"
    )


def warm_process(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", (2, 200, 128, 256), deflate=False)
    cold = changed_copy(setting.folder, "commands/run.py", "os.environ[WARM_SOCKET] = socket", "pass")
    dataset = {"kind": "pairs", "patch": [32, 32], "per_step": 8, "max_lag": 2}
    config = {"sources": {"s": {"files": path.name}}, "datasets": {"d": dataset}, "block_size": "6MB"}
    yield Row(
        "a build of small jobs", "without the warm process", *builds_of_both(setting, config, cold, path)
    )


def _start_without(setting: Setting, trick: str, module: str, old: str, new: str) -> Row:
    write_netcdf(path := setting.folder / "input.nc", (2, 8, 32, 64), deflate=False)
    plain = changed_copy(setting.folder, module, old, new)
    config = {"sources": {"s": {"files": path.name}}, "datasets": {"d": {"kind": "superres"}}}
    return Row("a tiny build", f"without {trick}", *builds_of_both(setting, config, plain, path))


def paused_collector(setting: Setting) -> Iterator[Row]:
    pause = "    gc.disable()\n", "    yield\n    return\n"
    yield _start_without(setting, "pausing the garbage collector", "commands/quick_imports.py", *pause)


def hidden_clouds(setting: Setting) -> Iterator[Row]:
    yield _start_without(
        setting, "hiding remote clients", "commands/run.py", "  import_smart_open()", "  pass"
    )


def hidden_pandas(setting: Setting) -> Iterator[Row]:
    yield _start_without(setting, "putting off pandas", "commands/run.py", ", pandas_put_off():", ":")


def one_pass(setting: Setting) -> Iterator[Row]:
    write_netcdf(path := setting.folder / "input.nc", SHAPE, deflate=True)
    twice = changed_copy(setting.folder, "pipeline/route.py", "SHARD = 200_000", "SHARD = 0")
    costs = builds_of_both(
        setting, {"sources": {"s": {"files": path.name}}, "datasets": {"d": PAIRS}}, twice, path
    )
    yield Row("the reference workload as NetCDF", "in two passes", *costs)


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
