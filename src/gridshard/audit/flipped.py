"""Steps that fit their neighbours far better upside down, or rolled by half the globe.

The statistics pass compares a thumbnail of each step with that of the step before, as it is and turned.
A step's gain is how many times better the turned thumbnail fits. If several steps in a row are turned, only
the first and the one after the last gain, since the others fit the step before them.
"""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch, runs_of
from gridshard.stats.traces import TURNS

_BETTER = 2  # the least gain that marks a step as turned
_APART = 1.25  # a lesser gain also counts, if it is this many times that of any other step
_LEAST_CELLS = 288  # for the lesser gain to count; on fewer cells, it happens by chance
_BY_CHANCE = 0.001  # the expected number of false alarms in a sound channel


def find(history: History) -> Iterator[Stretch]:
    steps = np.flatnonzero(history.sound & history.varies)
    usable = np.zeros(len(history), bool)
    usable[steps[1:]] = (np.diff(steps) == 1) & history.follows[steps[1:]]
    plain, turned = history.misfits[:, 0], np.nan_to_num(history.misfits[:, 1:], nan=np.inf)
    usable &= np.isfinite(plain)
    gains = np.where(usable, plain / turned.min(1), 0)
    paired = _paired(gains, turned.argmin(1), usable) & (np.median(history.count) >= _LEAST_CELLS)
    fits_turned = paired | (gains > _least_gain(gains[usable]))
    ordinary = plain[usable & ~fits_turned]
    # Sunshine twelve hours apart, and summer after winter, always fit better turned.
    if not fits_turned.any() or len(ordinary) < max(3, 2 * fits_turned.sum()):
        return
    usual = np.quantile(ordinary, 0.98, method="lower")
    edges = paired | (fits_turned & (plain > 1.3 * usual) & (turned.min(1) <= 1.5 * usual))
    # One bit means upside down and another rolled. Doing either twice undoes it, so XOR adds them up.
    moves = np.where(edges, turned.argmin(1) + 1, 0)
    # Steps cannot be compared across a gap or a damaged step, so each unbroken run is judged alone.
    for first, end in runs_of(np.ones(len(history), bool), usable) if edges.any() else ():
        orientations = np.bitwise_xor.accumulate(moves[first:end])
        orientations ^= np.bincount(orientations).argmax()  # the most common one is taken as right
        is_lone = np.count_nonzero(moves[first:end]) == 1
        for turn, text in enumerate(TURNS, 1) if orientations.any() else ():
            for start, stop in runs_of(orientations == turn):
                edge = first + (start or stop)
                if not is_lone or plain[edge] > 2.5 * usual or history.starts_file(edge):
                    yield Stretch(
                        "flipped", first + start, first + stop, f"fits the steps around it far better {text}"
                    )


def _paired(gains: np.ndarray, turns: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Mark pairs of steps that gain by the same turn, if hardly any other step gains at all."""
    paired, others = np.zeros(len(gains), bool), gains[usable & (gains <= _APART)]
    if len(others) >= 8 and np.quantile(others, 0.9) < 0.9:
        ends = np.flatnonzero(gains > _APART * max(1, others.max()))
        if len(ends) % 2 == 0 and (turns[ends[::2]] == turns[ends[1::2]]).all():
            paired[ends] = True
    return paired


def _least_gain(gains: np.ndarray) -> float:
    """The gain that chance will not reach, extrapolated from how often the small gains occur."""
    slight, clear = np.histogram(gains, [1, _BETTER**0.5, _BETTER])[0].tolist()
    if clear < 3:
        return _BETTER
    decay = min(clear / (slight + 1), 0.8)  # how much rarer each band of gains is than the last
    bands = np.log(_BY_CHANCE * (1 - decay) / clear) / np.log(decay) - 1
    return float(_BETTER ** (1 + max(bands, 0) / 2))
