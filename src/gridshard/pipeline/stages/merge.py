"""Adding up a source's sketches, and publishing its statistics."""

import numpy as np

from gridshard.files import write_json
from gridshard.pipeline.job import Job
from gridshard.pipeline.pickles import load, save
from gridshard.pipeline.specs import MergeSpec
from gridshard.records.entries import write_array
from gridshard.stats.sketch import Sketch, summarize


def run(job: Job) -> None:
    spec: MergeSpec = job.spec()
    work = job.work
    sketches = [Sketch()] * len(spec.channels)
    for block in spec.blocks:
        sketches = [
            total + part for total, part in zip(sketches, load(work, work.result(block)), strict=True)
        ]

    moments, time_mean = work.moments(spec.source), work.time_mean(spec.source)
    for path in moments, time_mean:
        path.unlink(missing_ok=True)
    if spec.summary["time_mean"]:
        with np.errstate(invalid="ignore"):  # NaN where a cell never has a value
            maps = [np.divide(*each.by_cell).astype("<f4") for each in sketches if each.by_cell is not None]
        write_array(time_mean.parent, time_mean.name, np.stack(maps))
    by_channel = dict(zip(spec.channels, sketches, strict=True))
    channels = {
        each.name: summarize(sketch, spec.has_area) | {"units": each.units}
        for each, sketch in by_channel.items()
    }
    write_json(moments, spec.summary | {"channels": channels})
    save(work, job.result, {each.name: sketch for each, sketch in by_channel.items()})
