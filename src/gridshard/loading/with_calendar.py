"""Samples that say which calendar their `time` counts in."""

import numpy as np

from gridshard.layouts.samples import Samples
from gridshard.loading.wrapped_samples import WrappedSamples
from gridshard.predictions.batch_calendar import CALENDAR, CALENDARS
from gridshard.records.example import Batch
from gridshard.sampling.recipe import INTEGER


class WithCalendar(WrappedSamples):
    def __init__(self, samples: Samples, calendar: str | None) -> None:
        self._samples, self._number = samples, CALENDARS.index(calendar)
        self.features = {**samples.features, CALENDAR: INTEGER}
        self.threaded_bytes, self.part_bytes = samples.threaded_bytes, samples.part_bytes

    def fill(self, positions: np.ndarray, batch: Batch) -> None:
        self._samples.fill(positions, {name: batch[name] for name in self._samples.features})
        batch[CALENDAR][:] = self._number
