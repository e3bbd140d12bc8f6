"""Sketch each channel of one block of train, and trace each frame. All statistics come from these."""

from pathlib import Path

from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import MomentsSpec
from gridshard.stats.measure import measure


def main(spec_file: Path, sketches_file: Path, threads: int) -> None:
    spec: MomentsSpec = load_spec(spec_file)[2]
    save_result(sketches_file, measure(spec.series, spec.first, spec.options, threads))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "sketches_file", threads=True).parse_args()))
