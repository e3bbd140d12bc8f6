"""Publishing a dataset. Until this job, the one that was there before stays whole."""

import functools
import os
import platform
import shutil
from importlib import metadata
from typing import Any

import gridshard
from gridshard import native
from gridshard.errors import GridshardError, warn
from gridshard.files import json_bytes, read_json, write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import load
from gridshard.pipeline.products import find_product
from gridshard.pipeline.specs import VERSIONS, ManifestSpec
from gridshard.pipeline.stale import remove_stale_files, remove_stale_statistics, remove_unused_blocks
from gridshard.pipeline.work import Work
from gridshard.records.entries import write_array, write_file
from gridshard.records.manifest import FORMAT_VERSION, MANIFEST, file_entries, write_manifest
from gridshard.stats.normalization import to_json

_LIBRARIES = "numpy h5py hdf5plugin netCDF4 cftime dask imagecodecs isal snakemake eccodes zarr"
_ADVICE = {
    "keep": "Lower `keep`'s `above` or `fraction`",
    "missing": "Use `missing: fill`, a smaller `patch`, or `crop`",
}


def run(job: Job) -> None:
    spec: ManifestSpec = job.spec()
    work, folder = job.work, job.work.dataset(spec.dataset)
    results = {split: [read_json(work.result(each)) for each in jobs] for split, jobs in spec.shards.items()}
    splits = _splits(spec, results)
    constants = json_bytes(to_json(load(work, work.result(spec.normalize))))

    (folder / MANIFEST).unlink(missing_ok=True)
    for made in (made for parts in results.values() for part in parts for made in part["products"]):
        _move_into_place(work, made)
    manifest = {"format_version": FORMAT_VERSION, **spec.described, "splits": splits, "build": job.key}
    manifest["normalization"] = write_file(folder, "normalization.json", constants)
    for name, split in splits.items():
        split["run_times"] = write_array(folder, f"index/{name}.runs.npy", spec.run_times[name].astype("<i8"))
    for name, grid in spec.grids.items():
        for key, values in ("latitude", grid.latitude), ("longitude", grid.longitude):
            if values is not None and not grid.moving:
                manifest["sources"][name][key] = write_array(
                    folder, f"grids/{name}.{key}.npy", values.astype("<f8")
                )
    if spec.stores:
        manifest["stores"] = {name: _store(work, spec, name) for name in spec.stores}
    manifest["provenance"] |= {
        "versions": library_versions(),
        "stages": {name: VERSIONS[name] for name in VERSIONS if name != "report"},
    }
    remove_stale_files(folder, {each["file"] for each in file_entries(manifest)})
    remove_unused_blocks(work)
    remove_stale_statistics(work)
    write_manifest(folder, manifest)
    write_json(job.result, {})


def _splits(spec: ManifestSpec, results: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    splits = {}
    for split, parts in results.items():
        splits[split] = spec.described["splits"][split] | parts[0]["entry"]
        if "shards" in splits[split]:
            splits[split]["shards"] = [shard for part in parts for shard in part["entry"]["shards"]]
    emptied = {split: each["dropped"] for split, each in splits.items() if not each["samples"]}
    keep = spec.described["recipe"]["keep"]
    for split, dropped in emptied.items():
        reasons = {"missing": "hold a missing value"}
        if keep:
            reasons["keep"] = (
                f"have less than {keep['fraction']:g} of their cells above {keep['above']:g} (`keep`)"
            )
        counts = " and ".join(f"{count:,} {reasons[why]}" for why, count in dropped.items())
        message = (
            f"dataset '{spec.dataset}': no sample is left in '{split}': {counts}. "
            f"{_ADVICE[max(dropped, key=dropped.get)]}."
        )
        if len(emptied) == len(splits):
            raise GridshardError(message)
        warn(f"{message} The split is skipped.")
    return {split: each for split, each in splits.items() if split not in emptied}


def _move_into_place(work: Work, made: dict[str, Any]) -> None:
    found, target = find_product(work, made), work.output / made["places"][-1]
    if found is None:
        raise GridshardError(f"{target} was removed or changed during the run. Run again.")
    if found != target:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(found, target)  # a rename, unless `work` is a link to another disk


def _store(work: Work, spec: ManifestSpec, source: str) -> dict[str, Any]:
    folder, store = work.dataset(spec.dataset), spec.stores[source]
    blocks = [read_json(work.result(job))["entry"] | {"first": first} for first, job in store.blocks.items()]
    for entry in file_entries(blocks):
        entry["file"] = os.path.relpath(work.store(source) / entry["file"], folder)
    times = write_array(folder, f"grids/{source}.time.npy", store.times.astype("<i8"))
    return store.described | {"times": times, "blocks": blocks}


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
