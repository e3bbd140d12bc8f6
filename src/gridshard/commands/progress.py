"""A line that says how far a run has come, going by the results that its jobs have written."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Self

from gridshard.pipeline.resources import seconds
from gridshard.pipeline.state import State
from gridshard.pipeline.work import Work

_LOGGED_EVERY = 30  # seconds, where the output is a file


class Meter:
    def __init__(self, work: Work, now: float) -> None:
        state = State(work)
        self._work, self._start = work, now
        self._left = {job: seconds(state.jobs[job]) for job in state.due()}
        self._jobs, self._weight = len(self._left), sum(self._left.values())
        self._end: float | None = None

    def line(self, now: float) -> str:
        left = {job: weight for job, weight in self._left.items() if not self._work.result(job).exists()}
        share = 1 - sum(left.values()) / (self._weight or 1)
        if len(left) < len(self._left) and share > 0.02:
            self._end = self._start + (now - self._start) / share
        self._left = left
        if not left:
            return f"every dataset is built; {_span(now - self._start)} so far"
        stage = next(iter(left)).partition("/")[0]
        text = f"{stage}: {self._jobs - len(left):,} of {self._jobs:,} jobs done, {share:.0%} of the work"
        text += f" in {_span(now - self._start)}"
        return text + (
            f", about {_span(self._end - now)} left" if self._end and self._end > now + 0.5 else ""
        )


class Progress:
    """Shown while the block runs. `find` gives the output folder, once the run has taken it."""

    def __init__(self, find: Callable[[], Work | None]) -> None:
        self._find, self._over, self._live = find, threading.Event(), sys.stderr.isatty()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()
        self.clear()

    def clear(self) -> None:
        if self._live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    def _show(self) -> None:
        meter, pause, shown = None, 0.5, time.monotonic()
        while not self._over.wait(pause):
            now, work = time.monotonic(), self._find()
            try:
                meter = meter or (Meter(work, now) if work and work.catalog.exists() else None)
                line = meter.line(now) if meter else "catalog: looking at the input"
            except OSError:
                continue
            pause = max(0.5, 50 * (time.monotonic() - now))  # looking must not weigh on a shared disk
            if self._live:
                print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
            elif now - shown > _LOGGED_EVERY:
                shown = now
                print(line, file=sys.stderr, flush=True)


def _span(duration: float) -> str:
    if duration < 90:
        return f"{duration:.0f} s"
    return f"{duration / 60:.0f} min" if duration < 5400 else f"{duration / 3600:.1f} h"
