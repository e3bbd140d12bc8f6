"""Fit a dataset's constants from the sketches, without reading any data."""

import functools
from pathlib import Path

from gridshard.errors import about
from gridshard.pipeline.intermediates import load_result, load_spec, save_result
from gridshard.pipeline.jobs import JobId
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import NormalizeResult, NormalizeSpec
from gridshard.stats.fit import FitRequest, fit, fit_difference
from gridshard.stats.markers import refuse_markers
from gridshard.stats.normalization import Scaling
from gridshard.stats.sketch import Sketch, add_up, summarize


def main(spec_file: Path, constants_file: Path) -> None:
    spec: NormalizeSpec
    paths, _, spec = load_spec(spec_file)

    def added_up(jobs: list[JobId], channels: list[str]) -> dict[str, Sketch]:
        return dict(
            zip(channels, add_up(load_result(paths.result(each)).sketches for each in jobs), strict=True)
        )

    values = {source: added_up(jobs, spec.channels[source]) for source, jobs in spec.moments.items()}
    differences = {key: added_up(*each) for key, each in spec.differences.items()}

    @functools.cache  # several features may share a channel
    def fitted(request: FitRequest) -> Scaling:
        sketch = values[request.source][request.channel]
        if request.unchecked:
            with about(f"source '{request.source}'"):
                refuse_markers(sketch.histogram, request.unchecked)
        if not request.difference:
            return fit(request, sketch)
        if measured := differences.get((request.source, request.difference)):
            sketch = measured[request.channel]
            return fit_difference(request, sketch.area if request.by_area else sketch.plain)
        return fit_difference(request, sketch.area_changes if request.by_area else sketch.changes)

    normalization = {
        feature: {
            name: fitted(each) if isinstance(each, FitRequest) else each for name, each in wanted.items()
        }
        for feature, wanted in spec.wanted.items()
    }
    statistics = {
        source: {name: summarize(sketch, spec.has_area[source]) for name, sketch in sketches.items()}
        for source, sketches in values.items()
    }
    save_result(constants_file, NormalizeResult(normalization, statistics))


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "constants_file").parse_args()))
