"""Steps that fit their neighbours far better upside down, or rolled by half the globe.

Only the two ends of a turned stretch show it. Within it, each step fits the one before.
"""

from collections.abc import Iterator

import numpy as np

from gridshard.audit.history import History, Stretch, runs_of
from gridshard.stats.traces import TURNS

_BETTER = 2  # how many times closer the turned thumbnail must be
_BY_CHANCE = 0.001  # how many steps of a sound channel may be expected to gain enough


def find(history: History) -> Iterator[Stretch]:
    steps = np.flatnonzero(history.sound & history.varies)
    usable = np.zeros(len(history), bool)
    usable[steps[1:]] = (np.diff(steps) == 1) & history.follows[steps[1:]]
    plain, turned = history.misfits[:, 0], np.nan_to_num(history.misfits[:, 1:], nan=np.inf)
    usable &= np.isfinite(plain)
    fits_turned = usable & (plain > _least_gain((plain / turned.min(1))[usable]) * turned.min(1))
    ordinary = plain[usable & ~fits_turned]
    # Sunshine twelve hours apart, and summer after winter, always fit better turned.
    if not fits_turned.any() or len(ordinary) < max(3, 2 * fits_turned.sum()):
        return
    usual = np.quantile(ordinary, 0.98, method="lower")
    edges = fits_turned & (plain > 1.3 * usual) & (turned.min(1) <= 1.5 * usual)
    # Each of TURNS is a set of two moves, and doing a move twice undoes it.
    moves = np.where(edges, turned.argmin(1) + 1, 0)
    for first, end in runs_of(np.ones(len(history), bool), history.follows) if edges.any() else ():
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


def _least_gain(gains: np.ndarray) -> float:
    """On a few cells, some steps fit better turned by chance. The lesser gains tell how far that goes."""
    slight, clear = np.histogram(gains, [1, _BETTER**0.5, _BETTER])[0].tolist()
    if clear < 3:
        return _BETTER
    decay = min(clear / (slight + 1), 0.8)  # of their number, from one such band of gains to the next
    bands = np.log(_BY_CHANCE * (1 - decay) / clear) / np.log(decay) - 1
    return float(_BETTER ** (1 + max(bands, 0) / 2))
