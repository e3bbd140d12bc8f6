"""Putting a split's samples in their final order: as shards, or as a memmap dataset's tables."""

import json
from collections import Counter
from typing import Any

import numpy as np

from gridshard import limits
from gridshard.files import write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.specs import ShardSpec, TableSpec
from gridshard.pipeline.state import product
from gridshard.records.entries import write_array
from gridshard.records.manifest import file_entries
from gridshard.records.shards import DEFAULT_SHARD_BYTES, shard_name, share, write_shard
from gridshard.threads import ordered_map


def run(job: Job) -> None:
    spec: ShardSpec | TableSpec = job.spec()
    keys, tables = [], []
    dropped: Counter[str] = Counter()
    for sample in spec.samples:
        with np.load(job.work.result(sample)) as saved:
            keys.append(saved["keys"])
            tables.append(saved["rows"])
            dropped.update(json.loads(str(saved["dropped"])))
    ends = np.cumsum([len(table) for table in tables])
    rows = np.concatenate(tables)
    del tables
    # Blocks and their rows are in time order, which also settles equal keys.
    order = np.argsort(np.concatenate(keys), kind="stable") if spec.shuffle else np.arange(len(rows))

    entry: dict[str, Any] = {"samples": len(rows), "dropped": dict(sorted(dropped.items()))}
    if len(rows):
        entry |= (
            _shards(job, spec, rows, ends, order)
            if isinstance(spec, ShardSpec)
            else _tables(job, spec, rows[order])
        )
    folders = job.work.staging(job.name), job.work.dataset(spec.dataset)
    products = [
        product(job.work, *(folder / each["file"] for folder in folders)) for each in file_entries(entry)
    ]
    write_json(job.result, {"products": products, "entry": entry})


def _shards(
    job: Job, spec: ShardSpec, rows: np.ndarray, ends: np.ndarray, order: np.ndarray
) -> dict[str, Any]:
    by_size = -(-int(rows["framed"].sum()) // DEFAULT_SHARD_BYTES)
    count = spec.shards or min(by_size, len(rows), limits.SHARDS)
    spools = [job.work.spool(sample) for sample in spec.samples]

    def write(number: int) -> dict[str, Any]:
        own = order[share(len(rows), number, count)]
        homes, name = np.searchsorted(ends, own, side="right"), shard_name(spec.split, number, count)
        return write_shard(job.work.staging(job.name), name, spools, homes, rows[own], spec.compression)

    return {"shards": list(ordered_map(write, range(count)[share(count, *spec.part)], job.threads, count))}


def _tables(job: Job, spec: TableSpec, plan: np.ndarray) -> dict[str, Any]:
    folder = job.work.staging(job.name)
    plan["anchor"] = np.searchsorted(spec.index, plan["index"])
    frames = {
        name: write_array(folder, f"index/{spec.split}.frames-{n}.npy", table)
        for n, (name, table) in enumerate(spec.frames.items())
    }
    return {"plan": write_array(folder, f"index/{spec.split}.plan.npy", plan), "frames": frames}
