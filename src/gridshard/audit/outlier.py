"""Steps whose mean, std or extremes lie far from those of all others.

Rain and sunshine have no typical spread to measure by. So this looks for a wide gap among the sorted values,
which also finds several bad steps in a row.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from gridshard.audit.history import History, Stretch, runs_of

LEAST_STEPS = 5
_MANY_STEPS = 16  # the spread of this many steps or more can be trusted
_WIDE = 5  # a gap is wide if it is this many times the range of values within one step
_WIDE_IN_A_TAIL = 20  # for a heavy tail, as of rain, it must also be this many times the steps' spread
_UNHEARD_OF = 1000  # a gap of this many spreads is damage, however many steps lie beyond it


def find(history: History, jumps: Sequence[int]) -> Iterator[Stretch]:
    """The steps between two jumps are compared only with each other."""
    for first, end in itertools.pairwise([0, *jumps, len(history)]):
        usable = first + np.flatnonzero((history.sound & (history.count > 0))[first:end])
        steps = usable[history.varies[usable]] if history.varies[usable].any() else usable
        if len(steps) < LEAST_STEPS:
            continue
        frame_range = np.median((history.high - history.low)[steps])
        frame_std = np.median(history.std[steps])
        marked = np.zeros(len(history), bool)
        for name, values, side in (
            ("reaches", history.high, 1),
            ("reaches", history.low, -1),
            ("has the mean", history.mean, 1),
            ("has the mean", history.mean, -1),
            ("has the std", history.std, 1),
            ("has the std", history.std, -1),
        ):
            own = steps[~marked[steps]]
            is_extreme = name == "reaches"
            scale = _WIDE * frame_range, _WIDE * frame_range if is_extreme else frame_std / 2
            far = np.zeros(len(history), bool)
            far[own[_beyond_a_gap(side * values[own], history.is_intermittent and side > 0, *scale)]] = True
            others = values[own[~far[own]]]
            for start, stop in runs_of(far):
                worst = side * np.max(side * values[start:stop])
                # What lasts to an end of the archive may be a real change, such as the first snow.
                lasts = stop - start > 3 and (start <= steps[0] or stop > steps[-1])
                if not lasts or np.abs(worst - others).min() > _WIDE * max(frame_range, np.ptp(others)):
                    text = (
                        f"{name} {worst:.6g}, where other steps have {others.min():.4g} to {others.max():.4g}"
                    )
                    yield Stretch("outlier", start, stop, text)
                    marked[start:stop] = True


def _beyond_a_gap(values: np.ndarray, is_intermittent: bool, wide: float, narrow: float) -> np.ndarray:
    """Which of the highest values are cut off from the rest.

    A gap of at least `wide` cuts them off if it also exceeds the spread of the other values. A gap of at
    least `narrow` does so only if it is many times that spread.
    """
    ascending, none = np.sort(values), np.zeros(len(values), bool)
    if len(values) < LEAST_STEPS:
        return none
    low, middle, high = ascending[[len(values) // 10, len(values) // 2, (len(values) - 1) * 9 // 10]]
    gaps, spreads = np.diff(ascending), (ascending[:-1] - low).clip(0)
    rest = np.arange(1, len(values))  # how many lie below each gap
    if is_intermittent:
        spreads = ascending[:-1] - min(low, 0)
    if is_intermittent or (high - middle > 3 * (middle - low) and high - middle > wide / _WIDE / 10):
        # A few drizzles say little of the largest storm.
        is_thin = (rest < _MANY_STEPS) | ((rest < 8 * _MANY_STEPS) & (spreads > 10 * (middle - min(low, 0))))
        needed = np.maximum(wide, spreads * np.where(is_thin, 10, 1) * _WIDE_IN_A_TAIL)
    else:
        by_many = np.minimum(np.maximum(wide, 2 * spreads), np.maximum(narrow, 10 * spreads))
        by_few = np.minimum(np.maximum(wide, 10 * spreads), np.maximum(2 * narrow, 30 * spreads))
        needed = np.where(rest < _MANY_STEPS, by_few, by_many)
    cuts = (gaps > needed) & (needed > 0) & (rest >= LEAST_STEPS - 1)
    for n in np.flatnonzero(cuts & (rest >= len(values) / 2))[:50]:
        far = values > ascending[n]
        is_rare = far.mean() <= 0.25 and len(runs_of(far)) <= max(3, 0.01 * len(values))
        if is_rare or gaps[n] > _UNHEARD_OF / _WIDE_IN_A_TAIL * needed[n]:
            return far
    return none
