"""A few of the steps that the audit does not cover, read so that the report's curves go on over eval.

They are too far apart for the audit's rules. But a reader sees at once if eval is in other units.
"""

import numpy as np

from gridshard.errors import GridshardError, collected_warnings
from gridshard.sources.series import Series
from gridshard.stats.measure import measure
from gridshard.stats.sketch import SketchOptions

_STEPS_ACROSS = 160  # how many there would be if they covered the whole time axis
# The bytes to decode are a share of what the audit has covered, within these bounds.
_SHARE, _LEAST_BYTES, _MOST_BYTES = 0.02, 30_000_000, 1_000_000_000


def spot_checks(series: Series, audited: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps that were read, and (channel, 3, step): their mean, least and greatest value."""
    steps, nothing = _steps_to_read(series, audited), np.zeros((len(series.channels), 3, 0), np.float32)
    if not len(steps):
        return steps, nothing
    try:
        with collected_warnings():  # the jobs that make samples of these steps give the same ones
            traces = measure(series.select(steps), 0, SketchOptions(sketches=False), 1).traces
    except (GridshardError, OSError):  # the input may have been deleted, as a temp() download is
        return steps[:0], nothing
    used = series.select(steps).present[..., None] & (traces["count"] > 0)  # (step, member, channel)
    with np.errstate(invalid="ignore"):
        mean = np.where(used, traces["mean"], 0).sum(1, np.float64) / used.sum(1)
    low = np.fmin.reduce(np.where(used, traces["low"], np.nan), 1)
    high = np.fmax.reduce(np.where(used, traces["high"], np.nan), 1)
    return steps, np.array([mean, low, high], np.float32).transpose(2, 0, 1)


def _steps_to_read(series: Series, audited: np.ndarray) -> np.ndarray:
    """Evenly spread over the unaudited steps. Nothing is downloaded for the sake of a picture."""
    others = np.flatnonzero(~audited)
    if not len(others) or series.chunking.remote:
        return others[:0]
    step_bytes = series.decoded_step_bytes
    budget = np.clip(_SHARE * step_bytes * audited.sum(), _LEAST_BYTES, _MOST_BYTES)
    count = min(len(others), -(-_STEPS_ACROSS * len(others) // len(series)))
    if step_bytes * len(series) > budget:  # a step costs all the steps that share its chunks
        count = min(count, int(budget // (step_bytes * series.chunking.steps)))
    return others[((np.arange(count) + 0.5) * len(others) / max(count, 1)).astype(int)]
