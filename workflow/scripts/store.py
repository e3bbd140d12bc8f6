"""Copy input into .npy files: a block of the memmap store, or files whose chunks run along time."""

from pathlib import Path

from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.paths import OutputPaths
from gridshard.pipeline.products import Product, Receipt, products_in
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import CopySpec, StoreSpec
from gridshard.records.blocks import stored_slab, write_block
from gridshard.sources.files.copies import copy_slice
from gridshard.sources.slabs import map_slabs, slabs


def main(spec_file: Path, receipt_file: Path, threads: int) -> None:
    paths, job, spec = load_spec(spec_file)
    if isinstance(spec, CopySpec):
        for name, file_slice in spec.slices.items():
            copy_slice(file_slice, paths.copy(name))
        receipt = Receipt(None, [Product.at(paths, paths.copy(name)) for name in spec.slices])
    else:
        receipt = store_block(paths, job.id.key, spec, threads)
    save_result(receipt_file, receipt)


def store_block(paths: OutputPaths, key: str, spec: StoreSpec, threads: int) -> Receipt:
    folder, series = paths.store(spec.source), spec.series
    shape = (*series.present.shape, len(series.channels), *series.grid.shape)
    stored = map_slabs(
        lambda values: stored_slab(values, spec.precision), series, slabs(series), threads, True
    )
    written = write_block(folder, key, shape, stored, spec.precision)
    return Receipt(written, products_in(paths, [folder], written.entry))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "receipt_file", threads=True).parse_args()))
