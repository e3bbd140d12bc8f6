"""Add up the sketches of a source's blocks, and write its moments.json and its time mean."""

from pathlib import Path

import numpy as np

from gridshard.pipeline.intermediates import load_result, load_spec
from gridshard.pipeline.own_files import own_in_statistics
from gridshard.pipeline.paths import OUTDATED
from gridshard.pipeline.scanning import check_zarr_stores
from gridshard.pipeline.scripts import parser_of
from gridshard.pipeline.specs import MergeSpec
from gridshard.stats.sketch import add_up, summarize
from gridshard.stats.stored import MOMENTS, TIME_MEAN, write_statistics


def main(spec_file: Path, moments_file: Path) -> None:
    spec: MergeSpec
    paths, job, spec = load_spec(spec_file)
    check_zarr_stores(paths, job)
    sketches = add_up(load_result(paths.result(block)) for block in job.upstream)

    time_mean = None
    if spec.summary["time_mean"]:
        with np.errstate(invalid="ignore"):  # NaN where a cell never has a value
            maps = [np.divide(*each.by_cell).astype("<f4") for each in sketches if each.by_cell is not None]
        time_mean = np.stack(maps)
    channels = {
        channel.name: summarize(sketch, spec.has_area) | {"units": channel.units}
        for channel, sketch in zip(spec.channels, sketches, strict=True)
    }

    own = own_in_statistics(paths, spec.source)
    names = [MOMENTS] if time_mean is None else [MOMENTS, TIME_MEAN]
    own.check_free(names)
    own.remove()
    own.add(names)
    moments_file.with_name(OUTDATED).unlink(missing_ok=True)
    write_statistics(moments_file.parent, spec.summary | {"channels": channels}, time_mean)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "moments_file").parse_args()))
