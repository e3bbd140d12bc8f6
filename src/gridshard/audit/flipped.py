"""Steps that fit their neighbours far better upside down, or rolled by half the globe.

Only the two ends of a turned stretch show it. Within it, each step fits the one before.
"""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch, runs_of
from gridshard.stats.traces import TURNS

_BETTER = 2  # how many times closer the turned thumbnail must be
_APART = 1.25  # the same, as a multiple of the best gain of any other edge, in a field with a fixed pattern
_LEAST_CELLS = 288  # for that rule; on fewer, steps stand apart by chance
_BY_CHANCE = 0.001  # how many steps of a sound channel may be expected to gain enough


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
    # Each of TURNS is a set of two moves, and doing a move twice undoes it.
    moves = np.where(edges, turned.argmin(1) + 1, 0)
    # Nothing is known of how the steps on the two sides of a damaged one lie to each other.
    for first, end in runs_of(np.ones(len(history), bool), usable) if edges.any() else ():
        lie = np.bitwise_xor.accumulate(moves[first:end])
        lie ^= np.bincount(lie).argmax()
        is_lone = np.count_nonzero(moves[first:end]) == 1
        for turn, text in enumerate(TURNS, 1) if lie.any() else ():
            for start, stop in runs_of(lie == turn):
                edge = first + (start or stop)
                if not is_lone or plain[edge] > 2.5 * usual or history.starts_file(edge):
                    yield Stretch(
                        "flipped", first + start, first + stop, f"fits the steps around it far better {text}"
                    )


def _paired(gains: np.ndarray, turns: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Both ends of stretches, where they gain by the same turn and hardly any other step gains at all."""
    paired, others = np.zeros(len(gains), bool), gains[usable & (gains <= _APART)]
    if len(others) >= 8 and np.quantile(others, 0.9) < 0.9:
        ends = np.flatnonzero(gains > _APART * max(1, others.max()))
        if len(ends) % 2 == 0 and (turns[ends[::2]] == turns[ends[1::2]]).all():
            paired[ends] = True
    return paired


def _least_gain(gains: np.ndarray) -> float:
    """On a few cells, some steps fit better turned by chance. The lesser gains tell how far that goes."""
    slight, clear = np.histogram(gains, [1, _BETTER**0.5, _BETTER])[0].tolist()
    if clear < 3:
        return _BETTER
    decay = min(clear / (slight + 1), 0.8)  # of their number, from one such band of gains to the next
    bands = np.log(_BY_CHANCE * (1 - decay) / clear) / np.log(decay) - 1
    return float(_BETTER ** (1 + max(bands, 0) / 2))
