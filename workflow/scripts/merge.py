"""Add up the sketches of a source's blocks, audit their traces, and publish both."""

import os
from pathlib import Path

import numpy as np

from gridshard.audit.result import audit_source, joined
from gridshard.errors import about, warn
from gridshard.files import json_bytes
from gridshard.pipeline.intermediates import load_result, load_spec
from gridshard.pipeline.own_files import own_in_statistics
from gridshard.pipeline.paths import OUTDATED
from gridshard.pipeline.scanning import check_zarr_stores
from gridshard.pipeline.scripts import STANDALONE_OUTPUT, parser_of
from gridshard.pipeline.specs import MergeSpec
from gridshard.records.entries import array_bytes
from gridshard.stats.markers import refuse_markers
from gridshard.stats.sketch import add_up, summarize
from gridshard.stats.stored import AUDIT, MOMENTS, OVERVIEW, TIME_MEAN, write_statistics


def main(spec_file: Path, moments_file: Path) -> None:
    spec: MergeSpec
    paths, job, spec = load_spec(spec_file)
    check_zarr_stores(paths, job)
    sketches = add_up(load_result(paths.result(block)).sketches for block in spec.sketched)
    with about(f"source '{spec.source}'"):
        for channel, sketch in zip(spec.channels, sketches, strict=True):
            refuse_markers(sketch.histogram if channel.unchecked else None, channel.unchecked)
    audit = joined(
        [
            audit_source(
                each.source,
                ((steps, load_result(paths.result(block)).traces) for block, steps in each.traced),
                paths.work,
            )
            for each in spec.audited
        ]
    )
    if STANDALONE_OUTPUT not in os.environ:  # or else the run's summary has them
        for line in audit.summary:
            warn(f"source '{spec.source}': {line}")

    files = {AUDIT: json_bytes(audit.to_json()), OVERVIEW: audit.overview_bytes()}
    if spec.summary["time_mean"]:
        with np.errstate(invalid="ignore"):  # NaN where a cell never has a value
            maps = [np.divide(*each.by_cell).astype("<f4") for each in sketches if each.by_cell is not None]
        files[TIME_MEAN] = array_bytes(np.stack(maps))
    channels = {
        channel.name: summarize(sketch, spec.has_area) | {"units": channel.units}
        for channel, sketch in zip(spec.channels, sketches, strict=True)
    }

    own = own_in_statistics(paths, spec.source)
    names = [MOMENTS, *files]
    own.check_free(names)
    own.remove()
    own.add(names)
    moments_file.with_name(OUTDATED).unlink(missing_ok=True)
    write_statistics(moments_file.parent, spec.summary | {"channels": channels}, files)


if __name__ == "__main__":
    main(**vars(parser_of(__doc__, "spec_file", "moments_file").parse_args()))
