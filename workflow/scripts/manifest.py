"""Publish a dataset: move its files into place, remove those of the earlier one, and write its manifest."""

from pathlib import Path

from gridshard.layouts.manifest import write_manifest
from gridshard.pipeline.catalog import Catalog, latest_catalogs
from gridshard.pipeline.intermediates import load_result
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.products import Receipt
from gridshard.pipeline.publish import (
    find_products,
    remove_stale_statistics,
    replace_files,
    unused_blocks,
)
from gridshard.pipeline.scripts import parser_of


def main(catalog_file: Path, description_file: Path, manifest_file: Path) -> None:
    folder, paths = manifest_file.parent, OutputPaths(manifest_file.parents[2])
    description: Receipt = load_result(description_file)
    found = find_products(paths, description.products)

    replace_files(folder, description.value, found)
    planned = (job for each in latest_catalogs(paths).values() for job in each.jobs(paths) or ())
    for block in unused_blocks(paths, planned, description.value):
        block.unlink(missing_ok=True)
    if catalog := Catalog.read(catalog_file):
        remove_stale_statistics(paths, catalog.fitted_on)
    write_manifest(folder, description.value)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "catalog_file", "description_file", "manifest_file").parse_args()))
