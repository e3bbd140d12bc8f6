"""Sketch each channel of one block of train, and trace each frame. All statistics come from these.

On the way, it cuts the patches that datasets want of those frames, and writes them to the memmap store.
"""

from pathlib import Path

from gridshard.pipeline.intermediates import load_spec, save_result
from gridshard.pipeline.riders import measure_and_carry
from gridshard.pipeline.scripts import parser_of


def main(spec_file: Path, sketches_file: Path, threads: int) -> None:
    paths, job, spec = load_spec(spec_file)
    save_result(sketches_file, measure_and_carry(paths, job.id, spec, threads))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "sketches_file", threads=True).parse_args()))
