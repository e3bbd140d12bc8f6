"""Planning the `moments` jobs of one source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gridshard.audit.table import with_steps_before
from gridshard.config.values import Duration
from gridshard.digest import digest
from gridshard.errors import GridshardError
from gridshard.pipeline.plan.blocks import in_blocks
from gridshard.pipeline.plan.sources import PlannedSources
from gridshard.pipeline.stage import JobId
from gridshard.pipeline.stages.moments import Moments
from gridshard.sampling.differences import differences, pairs_in_train
from gridshard.sampling.splits import SplitSource
from gridshard.stats.sketch import SketchOptions

Traced = list[tuple[JobId, np.ndarray]]  # jobs, each with the source's step for each of its traces, or -1


class StatisticsPass:
    """The pass over a source's train. Every target that needs it plans the same jobs, and so shares them."""

    def __init__(self, source: SplitSource, planned: PlannedSources) -> None:
        self.source, self._config, self._graph = source, planned.config, planned.graph

    @cached_property
    def fitted_on(self) -> str:
        """A digest of the values that the statistics are of, and of the code that measures them."""
        self._graph.digested += self._specs
        return digest([Moments.version, self._specs])

    @cached_property
    def jobs(self) -> list[JobId]:
        """One for each block of train. They are added to the graph when this is first asked."""
        if not self._specs:
            raise GridshardError(
                "statistics are computed from the split named train, which covers no time step of the source "
                f"({self.source.period()}). Change `splits`."
            )
        name = self.source.name
        options = SketchOptions(self._config.wants_time_mean(name), self._config.wants_area_weights(name))
        return [self._graph.add(replace(spec, options=options)) for spec in self._specs]

    def due_jobs_reading(self, times: np.ndarray) -> dict[JobId, int]:
        """The jobs that are yet to read any of these times, each with how many of them it reads."""
        train = self._train_times
        places = np.searchsorted(train, times).clip(max=len(train) - 1)
        numbers, counts = np.unique(places[train[places] == times] // len(self.blocks[0]), return_counts=True)
        jobs = {
            self.jobs[number]: count for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)
        }
        return {job: count for job, count in jobs.items() if not self._graph.cache.is_done(job)}

    def add_differences(self, difference: int | Duration, channels: Sequence[str]) -> list[JobId]:
        """Add jobs that sketch these channels' changes in train. Changes over one step need none."""
        source, pairs = self.source, pairs_in_train(self.source, difference)
        # The pass over the values subtracts plain numbers, so 350 to 10 degrees would be -340 there.
        kinds = {channel.quantity.kind for channel in source.series.channels if channel.name in channels}
        if np.array_equal(pairs, pairs_in_train(source, 1)) and ("direction" not in kinds or not pairs.size):
            return []
        if not pairs.size:
            raise GridshardError(
                f"the train split of '{source.name}' has no unbroken stretch as long as "
                f"`difference: {difference}`, so that change cannot be normalized. Shorten `difference`, or "
                "change `splits`."
            )
        (earlier, later), series = pairs, source.series.with_channels(source.series.channels_named(channels))
        jobs = []
        for n, steps in enumerate(self._in_blocks(later), 1):
            changes = differences(series, earlier[np.searchsorted(later, steps)], steps)
            label = f"{source.name}, changes over {difference}, block {n}"
            jobs.append(self._graph.add(Moments(changes, 0, SketchOptions(traces=False), label=label)))
        return jobs

    def traces_of_train(self) -> Traced:
        return list(zip(self.jobs, self.blocks, strict=True))

    def add_traces(self, already_traced: np.ndarray) -> Traced:
        """Add jobs that trace the source's other steps, for `audit: all`."""
        source, series, known = self.source, self.source.series, already_traced
        # The pass over train does not compare the first step of a run with the step before, in another split.
        run_starts = known[series.follows[known] & (source.runs[known] != source.runs[known - 1])]
        traced, wanted = [], np.union1d(np.setdiff1d(np.arange(len(series)), known), run_starts)
        for n, steps in enumerate(self._in_blocks(wanted), 1):
            part, traced_steps = with_steps_before(series, steps)
            spec = Moments(part, 0, SketchOptions(sketches=False), label=f"{source.name}, audit, block {n}")
            traced.append((self._graph.add(spec), traced_steps))
        return traced

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return self._in_blocks(self.source.fitted_steps())

    @cached_property
    def _train_times(self) -> np.ndarray:
        return self.source.series.times[self.source.fitted_steps()]

    @cached_property
    def _specs(self) -> list[Moments]:
        runs, specs = self.source.runs, []
        for n, steps in enumerate(self.blocks, 1):
            lead_in = int(steps[0] > 0 and runs[steps[0] - 1] == runs[steps[0]])
            part = self.source.series.select(np.r_[steps[0] - lead_in : steps[0], steps])
            specs.append(Moments(part, lead_in, SketchOptions(), label=f"{self.source.name}, block {n}"))
        return specs

    def _in_blocks(self, steps: np.ndarray) -> list[np.ndarray]:
        return in_blocks(self.source.series, steps, self._config.block_size)
