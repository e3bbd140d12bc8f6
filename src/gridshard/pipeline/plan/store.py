"""Planning the blocks of a source's memmap store."""

import numpy as np

from gridshard.layouts.manifest import StoreOutline
from gridshard.pipeline.plan.blocks import block_length
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.plan.statistics import StatisticsPass
from gridshard.pipeline.stages.one_pass import Request
from gridshard.pipeline.stages.store import PlannedStore, StoreBlock
from gridshard.records.blocks import band_rows
from gridshard.sampling.splits import SplitSource


def plan_store(
    source: SplitSource,
    steps: np.ndarray,
    precision: int,
    planned: PlannedSources,
    measuring: StatisticsPass | None,
) -> PlannedStore:
    """Add the blocks that hold these steps. The source's datasets of that precision share them.

    If the dataset has the source measured, a block that one `moments` job reads whole is written by that job.
    """
    series, graph = source.series, planned.graph
    is_wanted = np.zeros(len(series), bool)
    is_wanted[steps] = True
    jobs = {}
    for n, block in enumerate(_store_blocks(source, planned.block_size), 1):
        if is_wanted[block].any():
            # A week's split must not fetch a whole block. Other datasets may use any step of a split, though.
            useful = block[is_wanted[block] | (source.labels[block] >= 0)]
            block = np.arange(useful[0], useful[-1] + 1)
            part = series.select(block)
            readers = measuring.due_jobs_reading(part.times) if measuring else {}
            writers = [job for job, count in readers.items() if count == len(block)]
            stage = StoreBlock(source.name, part, precision, bool(writers), label=f"{source.name}, block {n}")
            jobs[int(block[0])] = job = graph.add(stage, after=writers)
            for writer in writers:
                graph.requests[writer].append(Request(job, source.name))
    outline = StoreOutline(
        channels=[channel.name for channel in series.channels],
        variables=[channel.variable for channel in series.channels],
        level_units=[channel.level_units for channel in series.channels],
        members=series.present.shape[1],
        constant=series.constant,
        band_rows=band_rows(series.grid.shape, precision),
        precision=precision,
    )
    return PlannedStore(outline, series.times, jobs)


def _store_blocks(source: SplitSource, block_size: int) -> list[np.ndarray]:
    """Blocks are counted from train's first step, and one ends where train does.

    Where train is one stretch of time, they are then the blocks of the statistics pass.
    """
    steps, train = np.arange(len(source.series)), source.fitted_steps()
    length = block_length(source.series, steps, block_size)
    first, end = (train[0], train[-1] + 1) if len(train) else (0, 0)
    starts = np.union1d(steps[first % length :: length], [end])
    return np.split(steps, starts[(starts > 0) & (starts < len(steps))])
