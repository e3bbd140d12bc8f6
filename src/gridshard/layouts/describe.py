"""Putting a dataset's manifest together from the results of its jobs."""

import functools
import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import gridshard
from gridshard import native
from gridshard.errors import GridshardError, warn
from gridshard.grids.grid import Grid
from gridshard.layouts.layout import Entry, ShardResult
from gridshard.layouts.manifest import (
    DatasetOutline,
    SourceEntry,
    Split,
    SplitFiles,
    SplitOutline,
    StoreEntry,
    StoreOutline,
)
from gridshard.records.blocks import BlockEntry
from gridshard.records.entries import FileEntry, ManifestModel, write_array

_LIBRARIES = "numpy h5py hdf5plugin netCDF4 cftime dask imagecodecs isal snakemake eccodes zarr"
_ADVICE = {
    "keep": "Lower `keep`'s `above`, `fraction` or `valid`",
    "importance": "Raise the `floor` or `multiplier` of `importance`, or lower its `scale`",
    "missing": "Use `missing: fill`, a smaller `patch`, or `crop`",
}


def describe_splits(
    dataset: DatasetOutline,
    outlines: Mapping[str, SplitOutline],
    run_times: Mapping[str, np.ndarray],
    results: Mapping[str, Sequence[ShardResult]],
    staging: Path,
) -> dict[str, Split]:
    """Return the manifest's splits.

    A split whose samples were all dropped is left out, with a warning. It is an error if no split is left.
    """
    emptied = {name: parts[0].dropped for name, parts in results.items() if not parts[0].samples}
    for name, dropped in emptied.items():
        if len(emptied) == len(results):
            raise GridshardError(_why_empty(dataset, name, dropped))
        warn(f"{_why_empty(dataset, name, dropped)} The split is skipped.")
    splits = {}
    for name, parts in results.items():
        if name in emptied:
            continue
        first = parts[0]
        splits[name] = Split(
            **set_keys(outlines[name]),
            **_joined([part.files for part in parts]),
            samples=first.samples,
            dropped=first.dropped,
            coverage=write_array(staging, f"index/{name}.coverage.npy", first.coverage.astype("<u4")),
            run_times=write_array(staging, f"index/{name}.runs.npy", run_times[name].astype("<i8")),
        )
    return splits


def _joined(parts: Sequence[SplitFiles]) -> dict[str, Any]:
    """The files of all a split's `shard` jobs: their lists end to end, and their dicts united."""
    joined: dict[str, Any] = {}
    for part in parts:
        for key, files in set_keys(part).items():
            if key in joined:
                files = joined[key] + files if isinstance(files, list) else joined[key] | files
            joined[key] = files
    return joined


def describe_source(name: str, entry: SourceEntry, grid: Grid, staging: Path) -> SourceEntry:
    coordinates = {} if grid.moving else {"latitude": grid.latitude, "longitude": grid.longitude}
    files = {
        key: write_array(staging, f"grids/{name}.{key}.npy", values.astype("<f8"))
        for key, values in coordinates.items()
        if values is not None
    }
    return entry.model_copy(update=files)


def describe_store(
    name: str,
    outline: StoreOutline,
    times: np.ndarray,
    blocks: Mapping[int, BlockEntry],
    staging: Path,
    relative_folder: str,
) -> StoreEntry:
    """Return a store's entry in the manifest.

    `blocks` is keyed by each block's first step. `relative_folder` is the path from the dataset to the store.
    """

    def moved(entry: Entry) -> Entry:
        return entry.model_copy(update={"file": os.path.join(relative_folder, entry.file)})

    def placed(block: BlockEntry, first: int) -> BlockEntry:
        tables = {name: moved(table) for name, table in block if isinstance(table, FileEntry)}
        return moved(block).model_copy(update=tables | {"first": first})

    times_file = write_array(staging, f"grids/{name}.time.npy", times.astype("<i8"))
    return StoreEntry(
        **set_keys(outline), times=times_file, blocks=list(map(placed, blocks.values(), blocks))
    )


def set_keys(model: ManifestModel) -> dict[str, Any]:
    """The keys that were given a value. A manifest leaves out all others."""
    return {key: value for key, value in model if key in model.model_fields_set}


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {"gridshard": gridshard.__version__, "python": platform.python_version()}
    versions["kernels"] = "compiled" if native.kernels else "numpy"
    for name in _LIBRARIES.split():
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def _why_empty(dataset: DatasetOutline, split: str, dropped: dict[str, int]) -> str:
    reasons = {"missing": "hold a missing value", "importance": "were not drawn by `importance`"}
    conditions = []
    for rule in dataset.recipe.of_split(split).keep:
        conditions += (
            [f"less than {rule.fraction:g} of their cells above {rule.above:g}"] if rule.fraction else []
        )
        conditions += [f"a value in less than {rule.valid:g} of their cells"] if rule.valid else []
    reasons["keep"] = f"have {', or '.join(conditions)} (`keep`)"
    counts = " and ".join(f"{count:,} {reasons[why]}" for why, count in dropped.items())
    advice = _ADVICE[max(dropped, key=dropped.__getitem__)]
    return f"dataset '{dataset.name}': no sample is left in '{split}': {counts}. {advice}."
