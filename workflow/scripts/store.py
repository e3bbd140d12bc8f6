"""Copy input into .npy files: a block of the memmap store, or files whose chunks run along time."""

from pathlib import Path

from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.products import Product, Receipt, products_in
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import CopySpec
from gridshard.pipeline.stored_blocks import store_block
from gridshard.sources.files.copies import copy_slice


def main(spec_file: Path, receipt_file: Path, threads: int) -> None:
    paths, job, spec = load_spec(spec_file)
    if isinstance(spec, CopySpec):
        for name, file_slice in spec.slices.items():
            copy_slice(file_slice, paths.copy(name))
        receipt = Receipt(None, [Product.at(paths, paths.copy(name)) for name in spec.slices])
    else:
        folder = paths.store(spec.source)
        written = store_block(spec, folder, job.id.key, paths.staging(job.id), threads)
        receipt = Receipt(written, products_in(paths, [folder], written.entry))
    save_result(receipt_file, receipt)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "receipt_file", threads=True).parse_args()))
