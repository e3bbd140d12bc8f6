"""How the statistics pass shares its work among cores."""

import threading

import numpy as np
from support import close, noise, series_of, write

from gridshard.sources import slabs
from gridshard.stats.measure import measure, tasks_of
from gridshard.stats.sketch import SketchOptions
from gridshard.transforms.reader import ComputedReader


def test_a_block_that_is_one_task_is_read_on_the_spare_cores(monkeypatch):
    u, v = noise(2, 12, 6, 8)
    series = series_of(write("a.nc", {"u": u, "v": v}), transforms=[{"derive": {"speed": "hypot(u, v)"}}])
    assert len(tasks_of(series, 0)) == 1
    monkeypatch.setattr(slabs, "SLAB_BYTES", 1)
    alone = measure(series, 0, SketchOptions(), 1)

    read, both_reading = ComputedReader.read, threading.Barrier(2, timeout=30)

    def read_in_pairs(*arguments):
        both_reading.wait()
        return read(*arguments)

    monkeypatch.setattr(ComputedReader, "read", read_in_pairs)
    shared = measure(series, 0, SketchOptions(), 2)
    assert shared.traces.tobytes() == alone.traces.tobytes()
    close(shared.traces["high"][:, 0, 2], np.hypot(u, v).max((1, 2)))
