"""Put a dataset's manifest together, and write its small files. The earlier dataset is not touched."""

import os
from pathlib import Path
from typing import Any

from gridshard.files import json_bytes
from gridshard.grids.orientation import Orientation
from gridshard.layouts.describe import (
    describe_source,
    describe_splits,
    describe_store,
    library_versions,
    set_keys,
)
from gridshard.layouts.describe_preparation import describe_preparation
from gridshard.layouts.manifest import Manifest
from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.products import Receipt, products_in
from gridshard.pipeline.publish import find_products
from gridshard.pipeline.scanning import check_zarr_stores
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import DescribeSpec, NormalizeResult
from gridshard.records.entries import file_entries, write_file
from gridshard.stats.given import normalization_json


def main(spec_file: Path, description_file: Path) -> None:
    spec: DescribeSpec
    paths, job, spec = load_spec(spec_file)
    check_zarr_stores(paths, job)
    outline, staging, folder = spec.outline, paths.staging(job.id), paths.dataset(spec.outline.name)
    results = {each: load_result(paths.result(each)) for each in job.upstream}
    fitted: NormalizeResult = results[job.upstream_of("normalize")[0]]
    normalization = fitted.normalization
    receipts = {each: results[each] for each in job.upstream if each.stage in ("shard", "store")}
    fits = [results[each] for each in job.upstream if each.stage in ("weights", "climatology")]
    find_products(paths, (product for each in fits for product in each.products))
    checksums = {name: checksum for each in fits for name, checksum in each.value.items()}

    sources = {
        name: outline.recipe.field_named(str(outline.features[name].field)).source for name in normalization
    }
    constants = normalization_json(
        normalization,
        {
            name: [
                each
                for each in spec.preparation.sources[source].entry.channels
                if each.name in normalization[name]
            ]
            for name, source in sources.items()
        },
        {name: Orientation.of(spec.grids[source]) for name, source in sources.items()},
    )
    shards = {split: [receipts[each].value for each in jobs] for split, jobs in spec.shards.items()}
    keys: dict[str, Any] = set_keys(outline) | {
        "splits": describe_splits(outline, spec.splits, spec.run_times, shards, staging),
        "sources": {
            name: describe_source(name, entry, spec.grids[name], staging)
            for name, entry in outline.sources.items()
        },
        "normalization": write_file(staging, "normalization.json", json_bytes(constants)),
        "provenance": outline.provenance.model_copy(update={"versions": library_versions()}),
        "preparation": describe_preparation(spec.preparation, fitted.statistics, checksums, staging),
        "build": job.id.key,
    }
    for name, store in spec.stores.items():
        blocks = {first: receipts[each].value.entry for first, each in store.blocks.items()}
        relative_folder = os.path.relpath(paths.store(name), folder)
        keys.setdefault("stores", {})[name] = describe_store(
            name, store.outline, store.times, blocks, staging, relative_folder
        )
    manifest = Manifest(**keys)

    written_here = [each for each in file_entries(manifest) if (staging / each.file).is_file()]
    products = products_in(paths, [staging, folder], written_here)
    products += [product for receipt in receipts.values() for product in receipt.products]
    find_products(paths, products)  # a lost file must stop the run now, before anything is replaced
    save_result(description_file, Receipt(manifest, products))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "description_file").parse_args()))
