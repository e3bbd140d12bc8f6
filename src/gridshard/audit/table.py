"""The traces (see stats/traces.py) of a whole source, in a temporary file that is read by channel."""

import tempfile
from pathlib import Path

import numpy as np

from gridshard.sources.series import Series
from gridshard.stats.traces import TRACE


class TraceTable:
    def __init__(self, series: Series, folder: Path) -> None:
        self._shape = (len(series.channels), series.present.shape[1], len(series))
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `close` closes it
        self._file.truncate(TRACE.itemsize * int(np.prod(self._shape)))
        self.traced = np.zeros(len(series), bool)

    def add(self, steps: np.ndarray, traces: np.ndarray) -> None:
        """`traces` is (time, member, channel). A trace whose entry in `steps` is -1 is ignored."""
        used = steps >= 0
        # Mapped anew each time, or every page ever touched would count towards the job's memory.
        table = np.memmap(self._file, TRACE, "r+", shape=self._shape)
        table[:, : traces.shape[1], steps[used]] = traces[used].T
        self.traced[steps[used]] = True

    def of(self, channel: int, member: int) -> np.ndarray:
        return np.array(np.memmap(self._file, TRACE, "r", shape=self._shape)[channel, member])

    def close(self) -> None:
        self._file.close()


def with_steps_before(series: Series, steps: np.ndarray) -> tuple[Series, np.ndarray]:
    """Select these steps, and the step before each, with which it is compared.

    Also returns the position of each selected step in `series`, or -1 if it is there only for comparison.
    """
    needed = np.union1d(steps, steps[series.follows[steps]] - 1)
    return series.select(needed), np.where(np.isin(needed, steps), needed, -1)
