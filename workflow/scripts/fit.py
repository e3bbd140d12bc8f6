"""Write what a transform fits once: regridding weights, or a part of a climatology."""

from pathlib import Path

from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.products import Product, Receipt
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import FitSpec
from gridshard.records.entries import measure_file


def main(spec_file: Path, receipt_file: Path, threads: int) -> None:
    spec: FitSpec
    paths, _, spec = load_spec(spec_file)
    fitted = paths.copy(spec.file)
    spec.fit.write(fitted, threads)
    save_result(receipt_file, Receipt({spec.file: measure_file(fitted)[1]}, [Product.at(paths, fitted)]))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "receipt_file", threads=True).parse_args()))
