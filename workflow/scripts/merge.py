"""Add up the sketches of a source's blocks, and write its moments.json and its time mean."""

from pathlib import Path

import numpy as np

from gridshard.files import write_checked_json
from gridshard.pipeline.intermediates import load_result, load_spec
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import MergeSpec
from gridshard.records.entries import write_array
from gridshard.stats.sketch import add_up, summarize


def main(spec_file: Path, moments_file: Path) -> None:
    spec: MergeSpec
    paths, job, spec = load_spec(spec_file)
    sketches = add_up(load_result(paths.result(block)) for block in job.upstream)

    time_mean = paths.time_mean(spec.source)
    for earlier in moments_file, time_mean:
        earlier.unlink(missing_ok=True)
    if spec.summary["time_mean"]:
        with np.errstate(invalid="ignore"):  # NaN where a cell never has a value
            maps = [np.divide(*each.by_cell).astype("<f4") for each in sketches if each.by_cell is not None]
        write_array(time_mean.parent, time_mean.name, np.stack(maps))
    channels = {
        channel.name: summarize(sketch, spec.has_area) | {"units": channel.units}
        for channel, sketch in zip(spec.channels, sketches, strict=True)
    }
    write_checked_json(moments_file, spec.summary | {"channels": channels})


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "moments_file").parse_args()))
