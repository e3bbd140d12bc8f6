"""Putting a split's samples in their final order: as shards, or as a memmap dataset's tables."""

from collections import Counter
from typing import Any

import numpy as np

from gridshard import limits
from gridshard.digest import digest
from gridshard.files import read_json, write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import load
from gridshard.pipeline.products import product, products_hold
from gridshard.pipeline.specs import Sampled, ShardSpec, TableSpec
from gridshard.records.entries import write_array
from gridshard.records.manifest import file_entries
from gridshard.records.shards import DEFAULT_SHARD_BYTES, shard_name, share, stored_order, write_shard
from gridshard.threads import ordered_map


def run(job: Job) -> None:
    spec: ShardSpec | TableSpec = job.spec()
    keys, tables, covered = [], [], np.zeros(1, np.int64)
    dropped: Counter[str] = Counter()
    for sample in spec.samples:
        found: Sampled = load(job.work, job.work.result(sample))
        keys.append(found.keys)
        tables.append(found.rows)
        covered = covered + found.coverage
        dropped.update(found.dropped)
    rows = np.concatenate(tables)
    del tables
    order, ends = stored_order(keys, spec.shuffle)

    entry: dict[str, Any] = {"samples": len(rows), "dropped": dict(sorted(dropped.items()))}
    if len(rows) and isinstance(spec, ShardSpec):
        entry |= _shards(job, spec, rows, ends, order)
    elif len(rows) and isinstance(spec, TableSpec):
        entry |= _tables(job, spec, rows[order])
    if len(rows) and (isinstance(spec, TableSpec) or spec.part[0] == 0):
        name = f"index/{spec.split}.coverage.npy"
        entry["coverage"] = write_array(job.work.staging(job.name), name, covered.astype("<u4"))
    write_json(job.result, _receipt(job, spec, entry))


def _receipt(job: Job, spec: ShardSpec | TableSpec, entry: dict[str, Any]) -> dict[str, Any]:
    folders = job.work.staging(job.name), job.work.dataset(spec.dataset)
    products = [
        product(job.work, *(folder / each["file"] for folder in folders)) for each in file_entries(entry)
    ]
    return {"products": products, "entry": entry}


def _shards(
    job: Job, spec: ShardSpec, rows: np.ndarray, ends: np.ndarray, order: np.ndarray
) -> dict[str, Any]:
    by_size = -(-int(rows["framed"].sum()) // DEFAULT_SHARD_BYTES)
    count = spec.shards or min(by_size, len(rows), limits.SHARDS)
    spools = [job.work.spool(sample) for sample in spec.samples]

    def write(number: int) -> dict[str, Any]:
        """Each shard has a receipt, so that a job that runs again writes only those that are gone."""
        folder, name = job.work.staging(job.name), shard_name(spec.split, number, count)
        own = order[share(len(rows), number, count)]
        # A forced run may have spooled other records under the same key.
        receipt = folder / f"{name}.{digest(rows['check'][own])}.json"
        if not products_hold(job.work, receipt):
            for earlier in folder.glob(f"{name}.*.json"):
                earlier.unlink()
            entry = write_shard(
                folder, name, spools, np.searchsorted(ends, own, side="right"), rows[own], spec.compression
            )
            write_json(receipt, _receipt(job, spec, entry))
        return read_json(receipt)["entry"]

    return {"shards": list(ordered_map(write, range(count)[share(count, *spec.part)], job.threads, count))}


def _tables(job: Job, spec: TableSpec, plan: np.ndarray) -> dict[str, Any]:
    folder = job.work.staging(job.name)
    plan["anchor"] = np.searchsorted(spec.index, plan["index"])
    frames = {
        name: write_array(folder, f"index/{spec.split}.frames-{n}.npy", table)
        for n, (name, table) in enumerate(spec.frames.items())
    }
    return {"plan": write_array(folder, f"index/{spec.split}.plan.npy", plan), "frames": frames}
