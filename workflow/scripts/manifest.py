"""Publish a dataset: move its files into place, remove those of the earlier one, and write its manifest."""

from pathlib import Path

from gridshard.layouts.manifest import write_manifest
from gridshard.pipeline.catalog import Catalog
from gridshard.pipeline.intermediates import load_result
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.products import Receipt
from gridshard.pipeline.publish import (
    find_products,
    move_into_place,
    remove_stale_files,
    remove_stale_statistics,
    remove_unused_blocks,
)
from gridshard.pipeline.scripts import parser_of


def main(catalog_file: Path, description_file: Path, manifest_file: Path) -> None:
    folder, paths = manifest_file.parent, OutputPaths(manifest_file.parents[2])
    description: Receipt = load_result(description_file)
    found = find_products(paths, description.products)

    manifest_file.unlink(missing_ok=True)  # it must never describe files that are not there
    move_into_place(found)
    remove_stale_files(folder, description.value)
    remove_unused_blocks(paths)
    if catalog := Catalog.read(catalog_file):
        remove_stale_statistics(paths, catalog.fitted_on)
    write_manifest(folder, description.value)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "catalog_file", "description_file", "manifest_file").parse_args()))
