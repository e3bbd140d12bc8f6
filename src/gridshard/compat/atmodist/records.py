"""AtmoDist's three kinds of record, cut and written by the library."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gridshard.config.datasets import Pairs, Superres
from gridshard.errors import GridshardError
from gridshard.records.example import encode_examples
from gridshard.records.shards import nth_part, stored_order, write_records
from gridshard.records.spool import spooled_records, write_spool
from gridshard.sampling.encoder import Encoding
from gridshard.sampling.features import Cells, as_batch
from gridshard.sampling.kinds import kind_named
from gridshard.sampling.patches import Placement
from gridshard.sampling.plan import make_blocks, make_plan
from gridshard.sampling.sampler import Sampler
from gridshard.sampling.schema import check_record_size, dataset_schema, record_bytes
from gridshard.sampling.splits import SplitSource
from gridshard.threads import usable_cores

_COARSE = {"data_LR": "bytes"} | dict.fromkeys(["index", "h_LR", "w_LR", "c"], "int64")
FEATURES = {  # per mode: each feature's encoding
    "rplearn": dict.fromkeys(["index", "label", "T_max", "H", "W", "C"], "int64")
    | dict.fromkeys(["patch1", "patch2"], "bytes")
    | dict.fromkeys(["lat_start", "long_start", "lat_end", "long_end"], "float"),
    "stengel-train": _COARSE | {"data_HR": "bytes", "h_HR": "int64", "w_HR": "int64"},
    "stengel-eval": _COARSE,
}


def write_shards(
    source: SplitSource,
    dataset: Pairs | Superres,
    placement: Placement,
    mode: str,
    preprocess: Callable[[np.ndarray], np.ndarray],
    paths: list[Path],
) -> int:
    """Write the shards, and return how many steps were sampled.

    No shard is replaced before all the input is read.
    """
    schema = dataset_schema(dataset, [source])
    check_record_size(record_bytes(schema.features))
    kind, encodings = kind_named(dataset.kind), FEATURES[mode]
    anchors = kind.anchors(dataset, [source], "train")
    if not len(anchors.steps):
        raise GridshardError(f"no pair fits: {anchors.why_none}. Lower `T_max`.")

    def normalized(cells: np.ndarray) -> np.ndarray:
        # A view with the channel last, as `preprocess` takes it. NumPy still loops along the rows.
        patches = [preprocess(patch[0].transpose(1, 2, 0)).transpose(2, 0, 1) for patch in cells]
        return np.array(patches, np.float32)[:, None]

    def encode(plan: np.ndarray, raw: Cells) -> list[bytes]:
        made = kind.assemble(schema.recipe, plan, {name: normalized(cells) for name, cells in raw.items()})
        wanted = {name: schema.features[name] for name in encodings}
        return encode_examples(as_batch(made, plan, wanted), encodings)

    encoding, seed = Encoding(encode, dataset.compression != "none"), dataset.seed or 0
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spools-", dir=paths[0].parent) as folder:
        spools: list[Path] = []
        tables, keys = [], []
        for block in make_blocks(
            schema.recipe, placement, seed, {source.name: source}, "train", anchors, 2**62
        ):
            plan = make_plan(block)
            spools.append(Path(folder, str(len(spools))))
            sampler = Sampler(block, plan, encoding, advice="Fill it, or use the workflow's `missing`.")
            tables.append(write_spool(spools[-1], sampler.run(usable_cores()), len(plan)))
            keys.append(plan["key"])
        rows, (order, ends) = np.concatenate(tables), stored_order(keys, dataset.shuffle)
        # Each shard's number of records is a multiple of the number of records per step.
        by_step = order.reshape(len(anchors.steps), -1)
        for n, path in enumerate(paths):
            own = by_step[nth_part(len(by_step), n, len(paths))].ravel()
            records = spooled_records(spools, np.searchsorted(ends, own, side="right"), rows[own])
            write_records(path, records, len(own), dataset.compression)
    return len(anchors.steps)
