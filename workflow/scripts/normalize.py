"""Fit a dataset's constants from the sketches, without reading any data."""

import functools
from pathlib import Path

from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import NormalizeSpec
from gridshard.stats.fit import FitRequest, fit
from gridshard.stats.normalization import Scaling
from gridshard.stats.sketch import add_up


def main(spec_file: Path, constants_file: Path) -> None:
    spec: NormalizeSpec
    paths, _, spec = load_spec(spec_file)
    sketches = {}
    for source, blocks in spec.moments.items():
        total = add_up(load_result(paths.result(block)) for block in blocks)
        sketches[source] = dict(zip(spec.channels[source], total, strict=True))

    @functools.cache  # several features may share a channel
    def fitted(request: FitRequest) -> Scaling:
        return fit(request, sketches[request.source][request.channel])

    normalization = {
        feature: {
            name: fitted(each) if isinstance(each, FitRequest) else each for name, each in wanted.items()
        }
        for feature, wanted in spec.wanted.items()
    }
    save_result(constants_file, normalization)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "constants_file").parse_args()))
